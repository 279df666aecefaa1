// The padded input on a GPU: what each of its positions holds, and the way back for gradients.
#pragma once

#include "core/padding.h"
#include "cuda/folds.h"
#include "cuda/threads/grid.h"

namespace torch_pool::cuda {

// A PaddedGeometry as a kernel argument.
struct PaddedShape {
  int rank;
  PaddedAxis axes[kMaxRank];

  static PaddedShape of(const PaddedGeometry& geometry) {
    PaddedShape shape = {geometry.given.rank, {}};
    for (int d = 0; d < shape.rank; ++d) shape.axes[d] = geometry.axes[d];
    return shape;
  }
};

struct Position {
  int64_t input;    // -1 for a padded zero
  double weight;    // how many elements it stands for; see Note [Unfolded] in core/padding.h
  uint64_t copies;  // the same, wrapping

  // Ones, in padded zeros too, for a tensor without data.
  template <class T>
  POOL_INLINE T value_in(const Buffer& tensor) const {
    if (!tensor.values) return 1;
    if (input < 0 || weight == 0) return 0;
    return tensor.type > Type::BFloat16 ? T(load_as<int64_t>(tensor.values, tensor.type, input))
                                        : T(load_as<double>(tensor.values, tensor.type, input));
  }
};

struct PaddedInput {
  PaddedShape shape;
  const uint8_t* mask;  // dense, or null

  POOL_INLINE Position operator[](int64_t index) const {
    Position position = {0, 1, 1};
    bool is_zero = false;
    for (int64_t d = shape.rank - 1, pitch = 1; d >= 0; pitch *= shape.axes[d--].given.input_size) {
      const PaddedAxis& axis = shape.axes[d];
      const Segment segment = axis.segment_at(peel(index, axis.padded.input_size));
      if (segment.kind == Segment::Nothing) return {-1, 0, 0};
      is_zero |= segment.kind == Segment::Zero;
      position.input += segment.first * pitch;
      position.weight *= segment.weight, position.copies *= segment.weight;
    }
    if (is_zero) position.input = -1;
    return !is_zero && mask && !mask[position.input] ? Position{-1, 0, 0} : position;
  }
};

// Adds the doubles of each input's copies up, one axis at a time and always in the same order.
template <class Device>
Buffer unpadded(Device& device, Buffer copies, const PaddedGeometry& geometry, bool weighs) {
  int64_t outer = 1;
  for (int d = 0; d < geometry.given.rank; outer *= geometry.given.axes[d++].input_size) {
    const PaddedAxis axis = geometry.axes[d];
    if (axis.is_input) continue;
    const int64_t inner = geometry.padded.product(&Axis::input_size, d + 1);
    const int64_t count = outer * axis.given.input_size * inner;
    const double* from = static_cast<const double*>(copies.values);
    copies = new_buffer(device, count, Type::Float64);
    double* to = static_cast<double*>(copies.values);
    for_each_index(device, count, [=] POOL_THREAD(int64_t index) {
      int64_t slab = index, done = 0;
      const int64_t column = peel(slab, inner), input = peel(slab, axis.given.input_size);
      double sum = 0;
      axis.for_each_copy({input, input + 1}, [&](Range range) {
        for (int64_t at = max(done, range.begin); at < range.end; done = ++at) {
          const Segment segment = axis.segment_at(at);
          if (segment.kind != Segment::Input || segment.first != input) continue;
          sum += from[(slab * axis.padded.input_size + at) * inner + column] *
                 (weighs ? segment.weight : 1);
        }
      });
      to[index] = sum;
    });
  }
  return copies;
}

}  // namespace torch_pool::cuda
