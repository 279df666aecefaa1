// The sources of a backward plan.
#pragma once

#include "cpu/fold/offset_mender.h"
#include "cpu/fold/tied_reader.h"

namespace torch_pool::cpu {

// The gradients as they were passed, with their offsets if they have any.
class GradientReader : public Reader {
 public:
  explicit GradientReader(const StagedFold& staging)
      : values_(staging, &Axis::output_size, staging.job.source, staging.job.type),
        offsets_(values_.whole(), nullptr, staging.job.offsets.strides, {}, staging.machine.isa),
        has_dense_offsets_(staging.job.offsets.strides.empty()) {}

  const View& read(const View& tile) override {
    if (!tile.offsets) return values_.read(tile);
    if (has_dense_offsets_ && values_.lies_in_place(tile)) {
      view_ = values_.read(tile);
      view_.format = tile.format;
      view_.offsets = advance(tile.offsets, tile.at - view_.at, tile.format.offset_bytes);
    } else {
      buffer_.hold(view_ = tile);
      values_.read_into(tile, view_);
      offsets_.read(tile.offsets, tile, view_.of_offsets());
    }
    return view_;
  }

 private:
  TensorReader values_;
  TileCopier offsets_;
  const bool has_dense_offsets_;
  View view_;
  Buffer buffer_;
};

// The gradients with what pooling the input tells of their windows: divided by the number of
// elements or ties, and with the winners' offsets or reversed keys.
class WindowGradients {
 public:
  explicit WindowGradients(const StagedFold& staging)
      : problem_(staging.plan.problem),
        splits_(staging.job.ties == Ties::Split && staging.job.op != Op::Switches),
        gradients_(staging, &Axis::output_size, gradient_of(staging), gradient_of(staging).type),
        divides_(staging.divides_by_counts()),
        has_min_count_(staging.job.min_count),
        mender_(staging) {
    if (problem_.traits.has_keys()) {
      ties_.emplace(staging);
    } else if (problem_.has_offsets()) {
      const Problem& own = staging.winners->problem;
      winners_.emplace(staging, *staging.winners, &Axis::input_size,
                       as_pooled(staging.job.input, own), own.source.type,
                       filler_for(own.traits.picks));
    }
    if (staging.counts) elements_.emplace(staging);
  }

  // `windows` is a part of the plan's whole source.
  const View& of(const View& windows) {
    view_ = windows;
    view_.format = {problem_.lane, 0};
    buffer_.hold(view_);
    const View* pooled = ties_      ? &ties_->run(windows)
                         : winners_ ? &winners_->run(windows)
                                    : nullptr;
    const void* divisors = divides_  ? elements_->of(windows).values
                           : splits_ ? pooled->values
                                     : nullptr;
    convert_values(problem_.isa, problem_.lane, gradients_.read(windows), view_, divisors);
    if (has_min_count_) elements_->fill_where_too_few(view_, 0);
    if (!pooled) return view_;
    if (winners_) mender_.run(*pooled, winners_->reader);
    if (ties_) {
      const RunKernel reverse = problem_.kernels->key(KeyOp::Reverse);
      reverse({pooled->offsets, pooled->offsets, {1, 0, 0, 0, 0}, pooled->size});
    }
    view_.format = problem_.source;
    view_.offsets = pooled->offsets;
    return view_;
  }

  // Zeroes the sums of the inputs that tie in none of their windows. See Note [Ties].
  void keep_tied(const View& tile, const View& sums) {
    const View keys = ties_->reader.keys_of(tile);
    const RunKernel kernel = problem_.kernels->key(KeyOp::KeepTied);
    for_each_slabs(keys, sums, 0, -1, [&](const Slabs& slabs, int64_t length) {
      kernel({keys.offsets, sums.values, slabs, length, sums.offsets});
    });
  }

 private:
  static Operand gradient_of(const Staging& staging) {
    return staging.job.source ? staging.job.source : ones_of(staging.plan.problem.lane);
  }

  const Problem& problem_;
  const bool splits_;
  TensorReader gradients_;
  const bool divides_, has_min_count_;
  std::optional<TieCounter> ties_;
  std::optional<Pass<>> winners_;
  std::optional<Counter> elements_;
  OffsetMender mender_;
  View view_;
  Buffer buffer_;
};

}  // namespace torch_pool::cpu
