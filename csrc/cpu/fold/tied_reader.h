// The source of the fold Tied. See Note [Ties] in core/reductions/extreme.h.
#pragma once

#include "cpu/fold/staged_fold.h"

namespace torch_pool::cpu {

class TiedReader : public Reader {
 public:
  // The keys are those of the job's input.
  TiedReader(const Staging& staging, const Operand& values)
      : lane_(staging.plan.problem.lane),
        values_(staging, &Axis::input_size, values, lane_),
        input_(staging, &Axis::input_size, staging.job.input,
               is_float(staging.job.type) || lane_ == Type::Float32 ? lane_ : Type::Int64,
               filler_for(picks_of(staging.job))),
        key_(kernels(staging.machine.isa, input_.whole().format.type)
                 .key(picks_of(staging.job) == Picks::Least ? KeyOp::ForMinimum
                                                            : KeyOp::ForMaximum)) {}

  const View& read(const View& tile) override {
    read_keys(tile);
    values_.read_into(tile, view_);
    return view_;
  }

  std::unique_ptr<Reader> fork() const override { return std::make_unique<TiedReader>(*this); }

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
  const RunKernel key_;
  View view_;
  Buffer buffer_;
  int rank_ = 0;  // with the pitch, it tells whether the last tile had dimensions merged
  int64_t pitch_ = 0;
};

// Counts each window's ties, and finds their key.
class TieCounter : public Pass<TiedReader> {
 public:
  explicit TieCounter(const StagedFold& staging)
      : Pass(staging, *staging.winners, ones_of(staging.plan.problem.lane)) {}
};

}  // namespace torch_pool::cpu
