// The CUDA back end. `Device` is the GPU (launch.cu) or the tests' emulation of it, with
//   launch(body, count)             calls body(i) for each i < count, as grid.h lays out
//   launch_blocks(body, count)      calls body(Block&) for each block; see Note [Blocks] there
//   allocate(count, element_bytes)  memory that lasts as long as the Device
#pragma once

#include "cuda/fast/routes.h"
#include "cuda/gather.h"
#include "cuda/staged.h"
#include "cuda/threads/grid.h"
#include "cuda/unpool.h"

namespace torch_pool::cuda {

// Whether every position, bound and offset, of partial results too, fits 32 bits.
inline bool fits_32_bits(const Job& job) {
  double elements = 1, taps = 1;
  for (int d = 0; d < job.geometry.rank; ++d) {
    const Axis& axis = job.geometry.axes[d];
    const double reach = axis.adaptive()
                             ? double(axis.input_size + 1) * double(axis.output_size + 1)
                             : double(axis.input_size) + axis.before + axis.after + axis.span() +
                                   axis.stride + axis.dilation;
    if (reach > INT32_MAX / 2) return false;
    elements *= max(axis.input_size, axis.output_size);
    taps *= axis.pooled ? max(axis.offset_range, axis.input_size) : 1;  // as sliding counts them
  }
  // Sharing a window among threads makes up to four times as many partial results.
  return elements <= INT32_MAX / 4 && taps <= INT32_MAX / 4;
}

inline Problem problem_of(const Job& job) {
  Problem problem = {fold_of(job), is_backward(job.op), job.geometry.simplified(),
                     buffer_of(job.source), buffer_of(job.dest)};
  Buffer& with_offsets = problem.backward ? problem.source : problem.dest;
  with_offsets.offsets = job.offsets.data;
  with_offsets.offset_bytes = job.offsets ? job.offset_bytes() : 0;
  const std::optional<double> common = common_divisor(job, problem.geometry);
  problem.counting = common ? Counting::Constant : job.counting;
  problem.divisor = common.value_or(1);
  return problem;
}

template <class I, class Device>
void run_with(const Job& job, Device& device) {
  if (job.op == Op::Unpool) return unpool<I>(job, device);
  if (job.op == Op::UnpoolBackward) return unpool_backward<I>(job, device);
  if (!job.only_indexes()) return Launcher<I, Device>(problem_of(job), device).run();
  job.padding == Padding::Ignore ? gather<I>(job, device) : gather_padded(job, device);
}

template <class Device>
void run(const Job& job, Device& device, bool always_64_bits = false) {
  if (!job.only_indexes()) {
    require(!job.is_of(Family::Rank), "reduction '", job.reduction->name, "' has no CUDA kernel");
    require(!job.geometry.footprint, "footprints have no CUDA kernel");
    if (needs_staging(job)) return StagedFold<Device>{job, device}.run();
    if (!always_64_bits && run_fast(job, device)) return;
  }
  if (fits_32_bits(job) && !always_64_bits) return run_with<int32_t>(job, device);
  run_with<int64_t>(job, device);
}

}  // namespace torch_pool::cuda
