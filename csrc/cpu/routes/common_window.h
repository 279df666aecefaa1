// What the planar and the channels-last route share.
#pragma once

#include <algorithm>

#include "cpu/routes/routes.h"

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

// Whether the step's windows reach one tap into the problem's padding at most, and never beyond it.
inline bool has_thin_padding(const Problem& problem, const Step& step) {
  const Axis* axes = problem.geometry.axes;
  return problem.padding != Padding::Ignore && !problem.backward &&
         std::all_of(axes + step.first, axes + step.last + 1, [](const Axis& axis) {
           return axis.input_size > 2 && axis.before <= 1 && axis.after <= 1 &&
                  axis.stop(axis.output_size - 1) <= axis.input_size + axis.after;
         });
}

// The input that a padding mode puts just before the first one, or just after the last.
inline int64_t stand_in(const Axis& axis, Padding padding, bool after) {
  const int64_t inset = padding == Padding::Reflect;
  return after != (padding == Padding::Circular) ? axis.input_size - 1 - inset : inset;
}

// A step that is the whole plan reads and writes the tensor's own type, if has_kernel(Fold,
// Type) allows. Any other works on the lanes' type.
template <class HasKernel>
void ask_for_direct_formats(const Problem& problem, Step& step, const HasKernel& has_kernel) {
  const Type own = problem.source.type;
  const bool is_whole = step.first == 1 && own == problem.dest.type;
  const Type type = is_whole && has_kernel(problem.fold, own) ? own : problem.lane;
  const int offset_bytes = problem.traits.has_keys() ? bytes_of(problem.lane) : 1;
  step.reads = {type, step.reads.offset_bytes ? offset_bytes : 0};
  step.writes = {type, step.writes.offset_bytes ? offset_bytes : 0};
  step.takes_mask = has_kernel(kFold<MaskedMean>, type);
  step.takes_any_divisor = problem.geometry.axes[step.last].kernel <= 3;
}

}  // namespace torch_pool::cpu
