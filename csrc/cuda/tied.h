// TiedSum and TiedSumBackward: one thread per destination.
#pragma once

#include "core/job.h"
#include "core/tied.h"
#include "cuda/access.h"

namespace torch_pool::cuda {

template <class T, class I>
struct Tied {
  using Index = I;
  static constexpr I kPiece = 32;

  BasicAxis<I> axis;
  I inner;
  bool backward;
  const T *values, *source_keys, *dest_keys;
  T* sums;

  POOL_INLINE void operator()(I index) const {
    I slab = index;
    const I column = peel(slab, inner),
            dest = peel(slab, backward ? axis.input_size : axis.output_size);
    const BasicTaps<I> taps = backward ? axis.cover(dest) : axis.window(dest);
    const I step = backward ? axis.period : axis.dilation;
    const I first = slab * (backward ? axis.output_size : axis.input_size) + taps.first;
    const T key = dest_keys[index];
    // Short pieces are added up in a wide type, which keeps a long sum precise.
    std::conditional_t<std::is_integral_v<T>, uint64_t, double> total = 0;
    for (I piece = 0; piece < taps.count; piece += kPiece) {
      T sum = 0;
      for (I j = piece; j < min(piece + kPiece, taps.count); ++j) {
        const I at = (first + j * step) * inner + column;
        sum = add_if_tied(sum, values[at], source_keys[at], key);
      }
      total += sum;
    }
    sums[index] = T(total);
  }
};

template <class I, class Device>
void tied(const Job& job, Device& device) {
  const bool backward = is_backward(job.op);
  visit_tied(job.type, [&](auto tag) {
    using T = typename decltype(tag)::type;
    const Tied<T, I> body{job.geometry.axes[1].cast<I>(),
                          I(job.geometry.product(&Axis::input_size, 2)),
                          backward,
                          static_cast<const T*>(job.source),
                          static_cast<const T*>(backward ? job.output_keys : job.input_keys),
                          static_cast<const T*>(backward ? job.input_keys : job.output_keys),
                          static_cast<T*>(job.dest)};
    device.launch(body, job.geometry.product(backward ? &Axis::input_size : &Axis::output_size));
  });
}

}  // namespace torch_pool::cuda
