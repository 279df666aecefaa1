// How many elements each window has, where a mask or an unfolded axis decides that.
#pragma once

#include "cpu/staging/passes.h"

namespace torch_pool::cpu {

// The counts of a whole job. A mask that broadcasts gives many windows the same, so that there may
// be few enough to keep in cache.
class SharedCounts {
 public:
  // Null if they would be too many, or save nothing.
  static std::unique_ptr<SharedCounts> of(const Job& job, Type lane, const Machine& machine);

  Operand counts;  // shaped like the output

 private:
  Scratch memory_;
};

class Counter {
 public:
  explicit Counter(const Staging& staging) {
    const Type lane = staging.plan.problem.lane;
    if (staging.shared_counts) {
      shared_.emplace(staging, &Axis::output_size, staging.shared_counts->counts, lane, lane);
    } else {
      pass_.emplace(staging, *staging.helper);
    }
  }

  // As dense lanes in a Buffer.
  const void* of(const View& windows) {
    if (pass_) return pass_->run(windows).values;
    const View tile = shared_->whole().sliced(windows);
    View counts = tile;
    buffer_.hold(counts);
    shared_->read_into(tile, counts);
    return counts.values;
  }

 private:
  std::optional<TensorReader> shared_;
  std::optional<OverOnes> pass_;
  Buffer buffer_;
};

}  // namespace torch_pool::cpu
