// The CUDA back end. `Device` is the GPU (launch.cu) or the tests' emulation of it, with
//   launch(body, count)             calls body(i) for each i < count, as grid.h lays out
//   launch_blocks(body, count)      calls body(Block&) for each block; see Note [Blocks] there
//   allocate(count, element_bytes)  memory that lasts as long as the Device
#pragma once

#include "cuda/fast/routes.h"
#include "cuda/gather.h"
#include "cuda/grid.h"
#include "cuda/stages.h"
#include "cuda/tied.h"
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

template <class I, class Device>
void run_with(const Job& job, Device& device) {
  switch (job.op) {
    case Op::Gather:
    case Op::Indices: return gather<I>(job, device);
    case Op::TiedSum:
    case Op::TiedSumBackward: return tied<I>(job, device);
    case Op::Take: return take<I>(job, device);
    case Op::Put: return put<I>(job, device);
    default: return Stages<I, Device>(job, device).run();  // a reduction
  }
}

template <class Device>
void run(const Job& job, Device& device, bool always_64_bits = false) {
  if (is_reduction(job.op) && !always_64_bits && run_fast(job, device)) return;
  if (fits_32_bits(job) && !always_64_bits) return run_with<int32_t>(job, device);
  run_with<int64_t>(job, device);
}

}  // namespace torch_pool::cuda
