// Tiles of one tensor. See Note [Staging] in staging.h.
#pragma once

#include "cpu/staging/staging.h"
#include "cpu/staging/tile_copier.h"

namespace torch_pool::cpu {

// The bits of a value as an element of that type.
uint64_t bits_of_identity(Reduction reduction, Type type);

class TensorReader : public Reader {
 public:
  // The tensor has elements of type `own`, and its tiles get `wanted`: the same, or lanes. One with
  // no data is all ones, in the padding too. A tensor shaped like the input is padded and masked as
  // `reduction` needs: Mean, for one, wants the elements as they are, and zeros in the padding.
  TensorReader(const Staging& staging, int64_t Axis::* side, const Operand& tensor, Type own,
               Type wanted, Reduction reduction = Reduction::Sum);

  // Where it lies, if it can.
  const View& read(const View& tile) override;
  bool lies_in_place(const View& tile) const;
  void read_into(const View& tile, const View& buffer) {
    read_unweighted(tile, buffer);
    weigh(tile, buffer);
  }

  // The two halves of `read_into`. See Note [Unfolded] in core/padding.h for the weights.
  void read_unweighted(const View& tile, const View& buffer);
  void weigh(const View& tile, const View& buffer) {
    if (weighs_) copier_.weigh(tile, buffer);
  }

  // Whether an element since the last call may have been the identity.
  bool saw_identity() { return std::exchange(saw_identity_, false); }

  // For integers. From now on, `largest` bounds the magnitudes of those read since its last call.
  void note_magnitudes() { magnitude_of_ = kernels(isa_, Type::Float32).magnitude(own_); }
  double largest() { return std::exchange(magnitude_, 0) + 1.0; }

  const View& whole() const { return whole_; }

 private:
  void note(const View& elements);

  const View whole_;
  const Isa isa_;
  const Type own_;
  const bool weighs_;
  TileCopier copier_;
  const void* data_;
  uint64_t one_ = 0;
  int64_t block_;
  bool saw_identity_ = false;
  MagnitudeKernel magnitude_of_ = nullptr;
  uint64_t magnitude_ = 0;
  View view_;
  Buffer buffer_, unconverted_;
};

}  // namespace torch_pool::cpu
