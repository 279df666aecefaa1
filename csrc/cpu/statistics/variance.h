// Variances, and their gradient.
//
// Note [Variance]
// Parts of a window are merged by their counts, means and squared deviations (Chan, Golub and
// LeVeque, 1979), so nothing large is subtracted. A float near 10,000 would round a mean to 0.001,
// so a mean is one of the elements, its anchor, plus a small rest.
//
// Forward keeps each window's anchor, rest and slope. An input's gradient is then the sum over its
// windows of gradient * slope * (input - mean). That is a straight line in the input, and lines are
// merged as well.
//
// Note [Range]
// The square of a float32 overflows from 2e19 on and underflows below 1e-19, where a deviation is
// still an ordinary number. So a tile that has such elements is pooled again in doubles, and those
// replace the results that have suffered. The others keep their bits. Such a window's slope may not
// fit float32 either, so it keeps minus the slope's root, and its rest times that root.
//
// The gradient is a sum over windows, so backward takes the safe windows in float32 and adds the
// others' share in doubles.
#pragma once

#include "cpu/staging/tensor_reader.h"

namespace torch_pool::cpu {

std::unique_ptr<Worker> make_variance(const Staging& staging);

// Gives the gradients of tiles of the padded input.
class VarianceGradient {
 public:
  virtual ~VarianceGradient() = default;

  // As lanes in a Buffer.
  virtual View of(const View& tile) = 0;
};

std::unique_ptr<VarianceGradient> make_variance_gradient(const Staging& staging);

// What forward and backward share.

inline bool apply(const Staging& staging, MomentOp op, const View& buffer) {
  return staging.plan.problem.kernels->moments(op)(
      {buffer.values, buffer.field_pitch, buffer.size, staging.job.freedom});
}

// Whether it computes in doubles, but keeps moments of float32.
inline bool narrows_moments(const Staging& staging) {
  return staging.plan.problem.lane != type_of_moments(staging.job);
}

template <class T>
T* field_of(const View& view, int number) {
  return static_cast<T*>(view.values) + number * view.field_pitch;
}

// A tile of another plan's destination, grown to all of each dimension that this plan cannot cut.
inline View grown_for(const Plan& plan, const View& tile) {
  View grown = whole_dest(plan.problem);
  for (int d = 0; d < tile.rank; ++d) {
    if (plan.cuts[d].min_extent != Cut::kNever) grown.slice(d, tile.ranges[d]);
  }
  return grown;
}

// Calls f(position in a, position in b) for each element of two views with the same ranges.
template <class F>
void for_each_pair(const View& a, const View& b, const F& f) {
  for_each_slabs(a, b, 0, -1, [&](const Slabs& runs, int64_t length) {
    for (int64_t run = 0; run < runs.count; ++run) {
      for (int64_t i = 0; i < length; ++i) f(runs.from(run) + i, runs.to(run) + i);
    }
  });
}

}  // namespace torch_pool::cpu
