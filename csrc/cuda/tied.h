// TiedSum and TiedSpread: one thread per destination.
#pragma once

#include "core/job.h"
#include "core/tied.h"
#include "cuda/access.h"

namespace torch_pool::cuda {

template <class T, class I>
struct Tied {
  using Index = I;

  BasicAxis<I> axis;
  I inner;
  bool backward;
  const T *values, *source_keys, *dest_keys;
  T* totals;

  POOL_INLINE void operator()(I index) const {
    I slab = index;
    const I column = peel(slab, inner), dest = peel(slab, backward ? axis.size : axis.count);
    const BasicTaps<I> taps = backward ? axis.cover(dest) : axis.window(dest);
    const I step = backward ? axis.period : axis.dilation;
    const I first = slab * (backward ? axis.count : axis.size) + taps.first;
    const T key = dest_keys[index];
    T total = 0;
    for (I j = 0; j < taps.count; ++j) {
      const I at = (first + j * step) * inner + column;
      total = add_if_tied(total, values[at], source_keys[at], key);
    }
    totals[index] = total;
  }
};

template <class I, class Device>
void tied(const Job& job, Device& device) {
  const bool backward = writes_cells(job.op);
  visit_tied(job.type, [&](auto tag) {
    using T = typename decltype(tag)::type;
    const Tied<T, I> body{job.geometry.axes[1].cast<I>(),
                          I(job.geometry.product(&Axis::size, 2)),
                          backward,
                          static_cast<const T*>(job.source),
                          static_cast<const T*>(backward ? job.window_keys : job.cell_keys),
                          static_cast<const T*>(backward ? job.cell_keys : job.window_keys),
                          static_cast<T*>(job.dest)};
    device.launch(body, job.geometry.product(backward ? &Axis::size : &Axis::count));
  });
}

}  // namespace torch_pool::cuda
