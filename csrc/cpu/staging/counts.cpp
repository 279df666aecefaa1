#include "cpu/staging/counts.h"

namespace torch_pool::cpu {

std::unique_ptr<SharedCounts> SharedCounts::of(const Job& job, Type lane, const Machine& machine) {
  if (job.mask.strides.empty()) return nullptr;
  // A sum of ones, without the dimensions that pass through and along which the mask is expanded.
  Job sum = {Op::Sum, lane, {}};
  sum.padding = job.padding;
  sum.mask.data = job.mask.data;
  Strides strides;
  auto next = job.mask.strides.begin();
  for (int d = 0; d < job.geometry.rank; ++d) {
    const Axis& axis = job.geometry.axes[d];
    for (int64_t taken = 1; taken < axis.input_size; taken *= next++->size) {
      if (axis.pooled || next->step) sum.mask.strides.push_back(*next);
      if (axis.pooled) continue;
      if (next->step) sum.geometry.append(pass_through_axis(next->size));
      strides.push_back({next->size, next->step != 0});
    }
    if (axis.pooled) sum.geometry.append(axis);
    if (axis.pooled && axis.output_size > 1) strides.push_back({axis.output_size, 1});
  }
  int64_t count = 1;
  for (auto dim = strides.rbegin(); dim != strides.rend(); ++dim) {
    if (dim->step) dim->step = std::exchange(count, count * dim->size);
  }
  if (count == job.geometry.product(&Axis::output_size) ||
      count > 4 * machine.tuning.largest / bytes_of(lane))
    return nullptr;
  auto shared = std::make_unique<SharedCounts>();
  sum.dest = shared->memory_.reserve(count * bytes_of(lane));
  shared->counts = {sum.dest, strides};
  run_staged(sum, machine);
  return shared;
}

}  // namespace torch_pool::cpu
