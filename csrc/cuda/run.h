// The CUDA back end. `Device` is the GPU (launch.cu) or the tests' emulation of it. It is a
// Scratch, with
//   launch(route, body, blocks)    calls body(Block&); see Note [Blocks] in threads/grid.h
//   launch_if(flags, ...)          the same, unless there are two flags and either is 0
//   launch_fast(...)               the same, for a body that must keep up with the memory
//   allocate_zeros(count, bytes)   as Scratch::allocate, but cleared
//   is_wide                        for tests: run as if the tensors were too large for 32 bits
#pragma once

#include "cuda/fast/routes.h"
#include "cuda/fold/fold.h"
#include "cuda/indexing/unpool.h"
#include "cuda/select/select.h"

namespace torch_pool::cuda {

template <class I, class Device>
void follow_offsets(const Job& job, const PaddedGeometry& geometry, Device& device) {
  const Locator<I> locator = Locator<I>::of(job, geometry);
  const int64_t windows = job.geometry.product(&Axis::output_size);
  if (!is_backward(job.op)) return fetch<I>(job, locator, {0, windows}, device);
  const bool has_copies = !geometry.is_input;
  scatter<I>(job, locator, has_copies ? windows : TapCounts(geometry.given, true).together, device);
}

template <class Device>
void run(const Job& job, Device& device);

// Gives the job offsets in scratch, and writes them by pooling its input.
template <class Device>
Job with_offsets(Job job, Device& device) {
  const int64_t windows = job.geometry.product(&Axis::output_size);
  job.as_indices = false;
  job.offsets = {device.allocate(windows, job.offset_bytes()), integer_of(job.offset_bytes())};
  const Scratch::Scope scope(device);
  Job pool = job;
  if (job.op != Op::Pool) {
    pool.op = Op::Pool, pool.source = std::exchange(pool.input, {});
    pool.dest = {device.allocate(windows, bytes_of(job.type)), job.type};
  }
  run(pool, device);
  job.input = job.mask = {}, job.min_count = 0;  // the offsets know of those
  return job;
}

template <class Device>
void run(const Job& job, Device& device) {
  if (job.op >= Op::Unpool) {
    return !device.is_wide && job.geometry.larger_side() < INT32_MAX ? unpool<int>(job, device)
                                                                     : unpool<int64_t>(job, device);
  }
  if (job.as_indices) {
    Job indices = with_offsets(job, device);
    indices.op = Op::Indices, indices.source = {}, indices.dest = job.offsets;
    return run(indices, device);
  }
  if (job.finds_winners() && job.ties == Ties::First) return run(with_offsets(job, device), device);
  if (job.op == Op::Pool && job.is_of(Family::Rank)) return select(job, device);
  if (!device.is_wide && run_fast(job, device)) return;
  if (job.op == Op::Pool || !job.offsets) return fold(job, device);
  // An input looks for itself among the offsets of a few windows, but not of many.
  const PaddedGeometry geometry = padded_geometry_of(job);
  const TapCounts taps(geometry.padded, true);
  if (is_backward(job.op) && !geometry.unfolded && !geometry.repeats &&
      (job.has_any_winners() ? taps.together : taps.by_axis) <= 128)
    return fold(job, device);
  if (!device.is_wide && fits_32_bits(job, geometry))
    return follow_offsets<int>(job, geometry, device);
  follow_offsets<int64_t>(job, geometry, device);
}

}  // namespace torch_pool::cuda
