// Gather and Indices: one thread follows one window's offset to its winner.
#pragma once

#include "core/job.h"
#include "cuda/access.h"

namespace torch_pool::cuda {

template <class I>
struct Follow {
  using Index = I;

  Shape<I> shape;
  const void* offsets;
  int offset_bytes;
  uint64_t taps;
  const void* source;  // null for Indices
  void* dest;
  int element_bytes;

  POOL_INLINE void operator()(I index) const {
    const uint64_t offset = load_bits(offsets, offset_bytes, index);
    bool found = offset < taps;
    I digits = I(offset), rest = index, position = 0, weight = 1;
    for (int d = shape.rank - 1; d >= 0 && found; --d) {
      const BasicAxis<I>& axis = shape.axes[d];
      const I window = peel(rest, axis.count);
      if (!source && !axis.pooled) continue;
      const I cell = axis.origin(window) + peel(digits, axis.radix) * axis.dilation;
      found = 0 <= cell && cell < axis.size;
      if (found) position += cell * weight;
      weight *= axis.size;
    }
    if (source) {
      store_bits(dest, element_bytes, index,
                 found ? load_bits(source, element_bytes, position) : 0);
    } else {
      static_cast<int64_t*>(dest)[index] = found ? position : -1;
    }
  }
};

template <class I, class Device>
void follow(const Job& job, Device& device) {
  const Geometry& geometry = job.geometry;
  device.launch(Follow<I>{Shape<I>::of(geometry), job.offsets, geometry.offset_bytes(),
                          uint64_t(geometry.taps()), job.source, job.dest, bytes_of(job.type)},
                geometry.product(&Axis::count));
}

}  // namespace torch_pool::cuda
