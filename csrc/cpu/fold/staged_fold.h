// The plans of a fold that is staged, and the workers that run them. See Note [Staging].
#pragma once

#include "cpu/tiles/counts.h"

namespace torch_pool::cpu {

struct StagedFold : Staging {
  // With `in_doubles`, it computes in those even if float32 is precise enough.
  StagedFold(const Job& job, const Machine& machine, bool in_doubles = false);

  // Whether a worker divides by `counts`, because the geometry does not tell the divisors.
  bool divides_by_counts() const {
    return plan.problem.traits.is_linear() && job.counting != Counting::Constant &&
           (job.mask || geometry.unfolded || geometry.given.footprint);
  }

  // Whether backward has to pool the input, or count its elements, before it can start.
  bool looks_forward() const { return is_backward(job.op) && (job.finds_winners() || counts); }

  std::unique_ptr<Plan> winners;  // finds a derivative's winners, or counts their ties
  std::unique_ptr<Plan> firsts;   // finds each window's first element, for OffsetMender
  Cut span_cuts[kMaxRank];        // for the parts of the padded input that backward takes at once

 private:
  void make_own_plan(bool in_doubles);
  void make_serving_plans();
  void allow_for_pooling_again();
};

// The input of a problem, which may take bools for bytes.
inline Operand as_pooled(Operand input, const Problem& problem) {
  if (problem.traits.picks != Picks::None) input.type = problem.source.type;
  return input;
}

using MakeWorker = std::unique_ptr<Worker>(const StagedFold&);
MakeWorker make_forward, make_backward, make_integer_average, make_statistic;

// Whether the job averages integers in float32 that could, by their type, be too large for that.
bool may_round_integers(const Job& job);

}  // namespace torch_pool::cpu
