// Which jobs have a fast kernel: plain pooling of float32 and the halves, without atomics.
#pragma once

#include "cuda/fast/global.h"
#include "cuda/fast/window.h"

namespace torch_pool::cuda {

// Positions are ints, with room for a block to run past the end.
constexpr int64_t kMaxFastElements = INT32_MAX - (1 << 20);

// Returns nothing if the view's dimensions do not merge into the image's.
inline std::optional<Steps> steps_of(const Operand& tensor, const Image& image,
                                     int64_t Axis::* side) {
  Steps steps = {};
  const std::pair<int64_t, unsigned*> dims[] = {{image.inner, &steps.inner},
                                                {image.axes[2].*side, &steps.axes[2]},
                                                {image.axes[1].*side, &steps.axes[1]},
                                                {image.axes[0].*side, &steps.axes[0]},
                                                {image.outer, &steps.outer}};
  auto next = tensor.strides.rbegin();
  int64_t dense = 1;
  for (const auto& [size, step] : dims) {
    const bool is_dense = tensor.strides.empty();
    const int64_t elements = size == 1 ? 0 : is_dense ? dense : next->step;
    if (elements * bytes_of(tensor.type) > UINT32_MAX) return std::nullopt;
    *step = elements * bytes_of(tensor.type);
    for (int64_t merged = 1; !is_dense && merged < size; merged *= next++->size) {
      if (next->step != merged * elements) return std::nullopt;
    }
    dense *= size;
  }
  return steps;
}

// Returns nothing unless the pooled dimensions are adjacent, and at most three.
inline std::optional<Image> image_of(const Job& job) {
  const Geometry geometry = job.geometry.simplified();
  const Axis &last = geometry.axes[geometry.rank - 1], one = pass_through_axis(1);
  const int pooled = geometry.rank - (last.pooled ? 1 : 2);
  if (pooled > kImageAxes || !std::all_of(geometry.axes + 1, geometry.axes + 1 + pooled,
                                          [](const Axis& axis) { return axis.pooled; }))
    return std::nullopt;
  Image image = {geometry.axes[0].input_size,
                 {one, one, one},
                 last.pooled ? 1 : last.input_size,
                 pooled,
                 {},
                 {},
                 {},
                 job.counting,
                 common_divisor(job, geometry)};
  std::copy_n(geometry.axes + 1, pooled, image.axes + kImageAxes - pooled);
  // In one dimension, a strip runs down the lines.
  if (pooled == 1) image.axes[1] = pass_through_axis(std::exchange(image.outer, 1));
  const bool backward = is_backward(job.op);
  const auto source =
      steps_of(job.source, image, backward ? &Axis::output_size : &Axis::input_size);
  const auto dest = steps_of(job.dest, image, backward ? &Axis::input_size : &Axis::output_size);
  const auto offsets = steps_of(job.offsets, image, &Axis::output_size);
  if (!source || !dest || !offsets) return std::nullopt;
  image.source = *source, image.dest = *dest, image.offsets = *offsets;
  return image;
}

inline bool is_dense(const Job& job) {
  return job.source.strides.empty() && job.dest.strides.empty() && job.offsets.strides.empty();
}

inline bool is_aligned(const Job& job) {
  return (uintptr_t(job.source.data) | uintptr_t(job.dest.data) | uintptr_t(job.offsets.data)) %
             kPackBytes ==
         0;
}

// Whether every pooled axis has plain offsets, no dilation and no empty window, and passes the
// test.
template <class Test>
bool has_windows(const Image& image, const Test& test) {
  return std::all_of(image.axes + kImageAxes - image.pooled, image.axes + kImageAxes,
                     [&](const Axis& axis) {
                       return test(axis) && axis.dilation == 1 &&
                              axis.offset_range == axis.kernel && !has_empty_windows(axis);
                     });
}

template <class E, Kind Op, int Kernel, int Stride, class Device>
bool run_window(const Job& job, const Image& image, Device& device) {
  if (!has_windows(image, [](auto& a) { return a.kernel == Kernel && a.stride == Stride; }))
    return false;
  const bool has_packs = image.inner % kLanes<E> == 0 && is_dense(job) && is_aligned(job);
  if (image.pooled == 1) Window<E, Op, Kernel, Stride, 1, 1>::launch(job, image, device);
  if (image.pooled == 3) Window<E, Op, Kernel, Stride, 3, 1>::launch(job, image, device);
  if (image.pooled == 2)
    has_packs ? Window<E, Op, Kernel, Stride, 2, kLanes<E>>::launch(job, image, device)
              : Window<E, Op, Kernel, Stride, 2, 1>::launch(job, image, device);
  return true;
}

template <class E, Kind Op, class Device>
bool run_global(const Job& job, const Image& image, Device& device) {
  if (image.pooled > 1 || !Geometry::is_global(image.axes[2]) || !is_dense(job) ||
      !is_aligned(job) || (image.inner > 1 && image.inner % kLanes<E>))
    return false;
  const Lines lines = {image.axes[1].input_size, image.axes[2].input_size, image.inner,
                       float(*image.divisor), job.geometry.offset_bytes()};
  if constexpr (KindTraits<Op>::kBackward) {
    return image.inner == 1 ? GlobalBackward<E, Op, false>::launch(job, lines, device)
                            : GlobalBackward<E, Op, true>::launch(job, lines, device);
  } else {
    return image.inner == 1 ? Global<E, Op, false>::launch(job, lines, device)
                            : Global<E, Op, true>::launch(job, lines, device);
  }
}

template <class E, Kind Op, class Device>
bool run_kind(const Job& job, const Image& image, Device& device) {
  return run_global<E, Op>(job, image, device) || run_window<E, Op, 2, 2>(job, image, device) ||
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

// Returns false, having done nothing, if there is no fast kernel for this job.
template <class Device>
bool run_fast(const Job& job, Device& device) {
  const bool has_options = job.mask || job.input || job.padding != Padding::Ignore ||
                           job.min_count || job.geometry.footprint;
  if (has_options || job.only_indexes() || job.is_of(Family::Statistic) || !job.source ||
      job.source.type != job.type || job.geometry.larger_side() > kMaxFastElements)
    return false;
  const std::optional<Image> image = image_of(job);
  if (image && job.type == Type::Float32) return run_type<float>(job, *image, device);
  if (image && job.type == Type::Float16) return run_type<Half>(job, *image, device);
  return image && job.type == Type::BFloat16 && run_type<BFloat16>(job, *image, device);
}

}  // namespace torch_pool::cuda
