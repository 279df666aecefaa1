// Gather and Indices: one thread follows one window's offset to its winner.
#pragma once

#include "core/job.h"
#include "cuda/access.h"

namespace torch_pool::cuda {

template <class I>
struct Gather {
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
    I offset_left = I(offset), index_left = index, position = 0, weight = 1;
    for (int d = shape.rank - 1; d >= 0 && found; --d) {
      const BasicAxis<I>& axis = shape.axes[d];
      const I window = peel(index_left, axis.output_size);
      if (!source && !axis.pooled) continue;
      const I coordinate =
          axis.origin(window) + peel(offset_left, axis.offset_range) * axis.dilation;
      found = 0 <= coordinate && coordinate < axis.input_size;
      if (found) position += coordinate * weight;
      weight *= axis.input_size;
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
void gather(const Job& job, Device& device) {
  const Geometry& geometry = job.geometry;
  device.launch(Gather<I>{Shape<I>::of(geometry), job.offsets, geometry.offset_bytes(),
                          uint64_t(geometry.taps()), job.source, job.dest, bytes_of(job.type)},
                geometry.product(&Axis::output_size));
}

}  // namespace torch_pool::cuda
