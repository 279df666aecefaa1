// What the planar and the channels-last route share.
#pragma once

#include "cpu/plan/routes.h"

namespace torch_pool::cpu {

// The window along `dim`, and whether the dimension before has the same. Its kernel is 0 if it can
// have no kernel of its own.
inline CommonWindow window_at(const Geometry& geometry, int dim) {
  const Axis &height = geometry.axes[dim - 1], &width = geometry.axes[dim];
  if (width.dilation > 1 || width.kernel > 5 || width.stride > 4 ||
      width.offset_range != width.kernel)
    return {0, 0, false};
  return {int(width.kernel), int(width.stride),
          height.pooled && height.dilation == 1 && height.kernel == width.kernel &&
              height.stride == width.stride};
}

// A step that is the whole plan reads and writes the tensor's own type, if has_kernel(Type) allows.
// Any other works on the lanes' type.
template <class HasKernel>
void ask_for_direct_formats(const Problem& problem, Step& step, const HasKernel& has_kernel) {
  const Type own = problem.source.type;
  const bool is_whole = step.first == 1 && own == problem.dest.type;
  const Type type = is_whole && has_kernel(own) ? own : problem.lane;
  const int offset_bytes = problem.has_keys() ? bytes_of(problem.lane) : 1;
  step.reads = {type, step.reads.offset_bytes ? offset_bytes : 0};
  step.writes = {type, step.writes.offset_bytes ? offset_bytes : 0};
  step.takes_any_divisor = problem.geometry.axes[step.last].kernel <= 3;
}

}  // namespace torch_pool::cpu
