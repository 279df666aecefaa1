// The source of the fold MaskedMean: the input as it is, and beside it a one for each element.
#pragma once

#include "cpu/fold/staged_fold.h"

namespace torch_pool::cpu {

class MaskedReader : public Reader {
 public:
  explicit MaskedReader(const StagedFold& staging)
      : values_(staging, &Axis::input_size, staging.job.source, staging.job.type, Filler::Unmasked),
        ones_(staging, &Axis::input_size, ones_of(Type::UInt8), Type::UInt8) {}

  const View& read(const View& tile) override {
    buffer_.hold(view_ = tile);
    ones_.read_into(tile, view_.of_offsets());
    // Values and offsets share their pitches, so only a tile without gaps stays where it is.
    if (tile.extent() == view_.size && values_.lies_in_place(tile)) {
      const View& values = values_.read(tile);
      view_.values = advance(values.values, values.at, bytes_of(values.format.type));
      view_.margin = min(view_.margin, min(values.at, values.size - values.at - view_.size));
    } else {
      values_.read_into(tile, view_);
    }
    return view_;
  }

 private:
  TensorReader values_, ones_;
  View view_;
  Buffer buffer_;
};

}  // namespace torch_pool::cpu
