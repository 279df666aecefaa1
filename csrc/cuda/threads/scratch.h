// The memory that a job holds for a while, and how much more it may take.
#pragma once

#include <functional>
#include <memory>

#include "core/job.h"

namespace torch_pool::cuda {

// Gives that many bytes of device memory, which work queued before its release may use.
using Allocate = std::function<std::shared_ptr<void>(int64_t)>;

class Scratch {
 public:
  // The limit is three times the input and the result together, but no less than `least`. A
  // footprint comes on top of that.
  Scratch(const Job& job, int64_t least, Allocate allocate) : allocate_(std::move(allocate)) {
    const int input_bytes =
        job.reduction->inputs * bytes_of(job.op == Op::Pool ? job.source.type : job.type);
    limit_ =
        max(3 * (job.geometry.product(&Axis::input_size) * input_bytes +
                 job.geometry.product(&Axis::output_size) * job.stacked() * bytes_of(job.type)),
            least);
    if (job.geometry.footprint) limit_ += job.geometry.taps();
  }

  void* allocate(int64_t count, int64_t bytes) {
    const int64_t size = checked_product(count, bytes, "a partial result's size");
    return blocks_.emplace_back(allocate_(size), held() + size).first.get();
  }

  int64_t limit() const { return limit_; }
  int64_t held() const { return blocks_.empty() ? 0 : blocks_.back().second; }
  // Never so little that a job which takes turns would take very many.
  int64_t room() const { return max(limit_ - held(), limit_ / 16); }

  // Releases what is allocated during its life.
  class Scope {
   public:
    explicit Scope(Scratch& scratch) : scratch_(scratch), blocks_(scratch.blocks_.size()) {}
    ~Scope() { scratch_.blocks_.resize(blocks_); }

   private:
    Scratch& scratch_;
    size_t blocks_;
  };

 private:
  Allocate allocate_;
  int64_t limit_;
  std::vector<std::pair<std::shared_ptr<void>, int64_t>> blocks_;  // with the bytes so far
};

}  // namespace torch_pool::cuda
