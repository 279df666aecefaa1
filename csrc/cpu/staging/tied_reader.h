// The source of a sum over ties.
//
// Note [Ties]
// Each element gets a key, an integer that is greater for the better one. The reduction Tied finds
// the greatest key, and sums the values that have it. Over tangents that is the Jvp under the rule
// "all", and over ones it counts the ties, by which "split" divides.
//
// The Vjp is the same reduction, backward. No window's extreme is below an input that it holds. So
// the windows in which an input ties are those with the least extreme, provided that this is the
// input itself. Reversed keys find them, and sum their gradients:
//
//   input        2   5   5   1
//   maxima of 2    5   5   5          gradients a, b, c
//   least        5   5   5   5        sums a, a+b, b+c, c
//   result       0  a+b b+c  0
#pragma once

#include "cpu/staging/tensor_reader.h"

namespace torch_pool::cpu {

class TiedReader : public Reader {
 public:
  // The values are `tangents`, or ones if that has no data. The keys are those of the job's input.
  TiedReader(const Staging& staging, const Operand& tangents)
      : lane_(staging.plan.problem.lane),
        values_(staging, &Axis::input_size, tangents, tangents.data ? staging.job.type : lane_,
                lane_),
        input_(staging, &Axis::input_size, staging.job.input, staging.job.type,
               is_float(staging.job.type) || lane_ == Type::Float32 ? lane_ : Type::Int64,
               staging.job.minimum ? Reduction::Min : Reduction::Max),
        key_(kernels(staging.machine.isa, input_.whole().format.type)
                 .key(staging.job.minimum ? KeyOp::ForMinimum : KeyOp::ForMaximum)) {}

  const View& read(const View& tile) override {
    read_keys(tile);
    values_.read_into(tile, view_);
    return view_;
  }

  // A view whose offsets are the tile's keys. Those that were read last often hold them.
  View keys_of(const View& tile) {
    bool is_held = rank_ == tile.rank && pitch_ == tile.pitches[1];
    for (int d = 0; d < tile.rank && is_held; ++d)
      is_held = clipped(tile.ranges[d], view_.ranges[d]) == tile.ranges[d];
    if (!is_held) read_keys(tile);
    return view_.sliced(tile);
  }

 private:
  void read_keys(const View& tile) {
    const View& input = input_.read(tile);
    view_ = tile;
    view_.format = {lane_, bytes_of(lane_)};
    buffer_.hold(view_);
    rank_ = tile.rank, pitch_ = tile.pitches[1];
    for_each_slabs(input, view_, 0, -1, [&](const Slabs& slabs, int64_t length) {
      key_({input.values, view_.offsets, slabs, length});
    });
  }

  const Type lane_;
  TensorReader values_, input_;
  const KeyKernel key_;
  View view_;
  Buffer buffer_;
  int rank_ = 0;  // with the pitch, it tells whether the last tile had dimensions merged
  int64_t pitch_ = 0;
};

}  // namespace torch_pool::cpu
