// Jobs whose tensors do not lie in memory as a plan sees them.
//
// Note [Staging]
// Plans know only dense tensors and ignored padding. For anything else, a tile goes through a
// buffer in cache. On the way in it is gathered from its strides, padded, and given the reduction's
// identity where the mask is false. On the way back, each padded copy is added to its input. So
// every route serves every option, and no copy of a whole tensor is made.
#pragma once

#include "cpu/plan/pipeline.h"

namespace torch_pool::cpu {

class SharedCounts;

// What the threads of one job share.
struct Staging {
  // With `in_doubles`, it computes in those even if float32 is precise enough.
  Staging(const Job& job, const Machine& machine, bool in_doubles = false);

  // Whether each window's divisor is counted by a sum of ones, since the geometry does not tell it.
  bool counts() const {
    return plan.problem.reduction == Reduction::Sum && job.counting != Counting::Constant &&
           (job.mask.data || geometry.unfolded);
  }

  // Whether backward has to pool the input, or the mask, before it can start.
  bool looks_forward() const { return is_backward(job.op) && (follows_extremes() || counts()); }
  bool follows_extremes() const { return job.input.data && job.op != Op::VarianceBackward; }

  Type result_type() const { return job.op == Op::Switches ? Type::Bool : job.type; }

  const Job& job;
  const Machine& machine;
  const PaddedGeometry geometry;
  Plan plan;  // over the padded input
  // Forward plans that serve it, if it needs them. One counts elements or ties, or finds winners.
  // The other finds each window's first element, for OffsetMender.
  std::unique_ptr<Plan> helper, firsts;
  std::shared_ptr<SharedCounts> shared_counts;  // in place of a helper
  // For tiles of the job's destination, and for their spans in the padded input.
  Cut cuts[kMaxRank], span_cuts[kMaxRank];
  int buffer_bytes;  // that a worker holds for each element of a tile
  // A worker met integers whose sums float32 may round, so the job must start again in doubles.
  mutable std::atomic<bool> has_rounded = false;
};

// Fills tiles of a job's destination, on one thread.
class Worker {
 public:
  virtual ~Worker() = default;

  // `tile` is a part of the destination as if that were dense, and `dest` is where it goes.
  virtual void run(const View& tile, const View& dest) = 0;
};

std::unique_ptr<Worker> make_forward(const Staging& staging);
std::unique_ptr<Worker> make_backward(const Staging& staging);
std::unique_ptr<Worker> make_integer_average(const Staging& staging);

// Whether the job averages integers in float32 that could, by their type, be too large for that.
bool may_round_integers(const Job& job);

// Whether the job must be staged for some other reason than its padding.
bool needs_staging(const Job& job);
void run_staged(const Job& job, const Machine& machine, bool in_doubles = false);

}  // namespace torch_pool::cpu
