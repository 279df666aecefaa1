// Which jobs have a fast kernel: one launch, with no temporary and no atomic.
#pragma once

#include "core/directed_axis.h"
#include "cuda/fast/channels_last.h"
#include "cuda/fast/global.h"
#include "cuda/fast/planar.h"

namespace torch_pool::cuda {

// Positions are ints, with room for a block to run past the end.
constexpr int64_t kMaxFastElements = INT32_MAX - (1 << 20);

inline bool has_window(const Axis& axis, int kernel, int stride) {
  return axis.kernel == kernel && axis.stride == stride && axis.dilation == 1 &&
         axis.offset_range == kernel && !has_empty_windows(axis);
}

template <class E, Kind Op, int Kernel, int Stride, class Device>
bool run_window(const Job& job, const Image& image, Device& device) {
  if (!has_window(image.rows, Kernel, Stride) ||
      (image.columns.pooled && !has_window(image.columns, Kernel, Stride)))
    return false;
  image.inner == 1 ? Planar<E, Op, Kernel, Stride>::launch(job, image, device)
                   : ChannelsLast<E, Op, Kernel, Stride>::launch(job, image, device);
  return true;
}

template <class E, Kind Op, bool HasChannels>
using GlobalKernel =
    std::conditional_t<KindTraits<Op>::kBackward, GlobalBackward<E, Op, HasChannels>,
                       Global<E, Op, HasChannels>>;

template <class E, Kind Op, class Device>
bool run_kind(const Job& job, const Image& image, Device& device) {
  if (image.inner > 1 && image.inner % kLanes<E>) return false;
  if (!image.columns.pooled && Geometry::is_global(image.rows)) {
    const Lines lines = {image.outer, image.rows.input_size, image.inner, float(*image.divisor),
                         job.geometry.offset_bytes()};
    return image.inner == 1 ? GlobalKernel<E, Op, false>::launch(job, lines, device)
                            : GlobalKernel<E, Op, true>::launch(job, lines, device);
  }
  return run_window<E, Op, 2, 2>(job, image, device) ||
         run_window<E, Op, 3, 2>(job, image, device) || run_window<E, Op, 3, 1>(job, image, device);
}

template <class E, class Device>
bool run_type(const Job& job, const Image& image, Device& device) {
  const bool backward = is_backward(job.op);
  if (job.is_of(Family::Linear))
    return backward ? run_kind<E, Kind::SumBackward>(job, image, device)
                    : run_kind<E, Kind::Sum>(job, image, device);
  if (backward) return run_kind<E, Kind::MaxBackward>(job, image, device);
  return job.offsets ? run_kind<E, Kind::ArgMax>(job, image, device)
                     : run_kind<E, Kind::Max>(job, image, device);
}

// Returns false, having done nothing, if there is no fast kernel for this job, which needs no
// staging.
template <class Device>
bool run_fast(const Job& job, Device& device) {
  const Geometry geometry = job.geometry.simplified();
  const int pooled = geometry.rank > 2 && geometry.axes[2].pooled ? 2 : 1;
  const bool has_inner = geometry.rank > pooled + 1;
  if (geometry.rank > pooled + 2 || (has_inner && geometry.axes[pooled + 1].pooled)) return false;
  if ((uintptr_t(job.source.data) | uintptr_t(job.dest.data) | uintptr_t(job.offsets.data)) %
      kPackBytes)
    return false;
  if (geometry.larger_side() > kMaxFastElements) return false;
  const Image image = {geometry.axes[0].input_size,
                       geometry.axes[1],
                       pooled == 2 ? geometry.axes[2] : pass_through_axis(1),
                       has_inner ? geometry.axes[pooled + 1].input_size : 1,
                       job.counting,
                       common_divisor(job, geometry)};
  if (job.type == Type::Float32) return run_type<float>(job, image, device);
  if (job.type == Type::Float16) return run_type<Half>(job, image, device);
  return job.type == Type::BFloat16 && run_type<BFloat16>(job, image, device);
}

}  // namespace torch_pool::cuda
