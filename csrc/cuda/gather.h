// Winners by their offsets, or their indices. One thread follows one window's offset to its winner.
#pragma once

#include "core/job.h"
#include "cuda/padded.h"

namespace torch_pool::cuda {

template <class I>
struct Gather {
  using Index = I;

  Shape<I> shape;
  const void* offsets;
  int offset_bytes;
  uint64_t taps;
  const void* source;  // null for indices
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
  device.launch(
      Gather<I>{Shape<I>::of(geometry), job.offsets.data, geometry.offset_bytes(),
                uint64_t(geometry.taps()), job.source.data, job.dest.data, bytes_of(job.type)},
      geometry.product(&Axis::output_size));
}

// The same under a padding mode.
template <class Device>
void gather_padded(const Job& job, Device& device) {
  const PaddedGeometry geometry(job.geometry, job.padding);
  const PaddedShape shape = PaddedShape::of(geometry);
  const void *offsets = job.offsets.data, *source = job.source.data;
  void* const dest = job.dest.data;
  const int offset_bytes = job.offset_bytes(), bytes = bytes_of(job.dest.type);
  const uint64_t taps = geometry.padded.taps();
  for_each_index(device, job.geometry.product(&Axis::output_size), [=] POOL_THREAD(int64_t index) {
    int64_t offset = load_bits(offsets, offset_bytes, index), rest = index, position = 0,
            weight = 1;
    bool found = uint64_t(offset) < taps;
    for (int d = shape.rank - 1; d >= 0 && found; --d) {
      const PaddedAxis& axis = shape.axes[d];
      const int64_t window = peel(rest, axis.given.output_size);
      if (!source && !axis.given.pooled) continue;
      const int64_t input = axis.input_at(window, peel(offset, axis.padded.offset_range));
      found = input >= 0, position += input * weight, weight *= axis.given.input_size;
    }
    const uint64_t missing = source ? 0 : ~uint64_t(0);
    store_bits(dest, bytes, index,
               !found   ? missing
               : source ? load_bits(source, bytes, position)
                        : position);
  });
}

}  // namespace torch_pool::cuda
