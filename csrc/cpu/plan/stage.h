// A step of a plan at work on one thread: its kernel, with the tables and scratch that it needs.
#pragma once

#include "cpu/plan/plan.h"

namespace torch_pool::cpu {

class Stage {
 public:
  Stage(const Problem& problem, const Step& step) : problem_(problem), step_(step) {}
  virtual ~Stage() = default;

  // Fills `dest`. `source` differs from it only in the step's dimensions, where it holds their
  // reach.
  virtual void run(const View& source, const View& dest) = 0;

 protected:
  // For a divisor that is the same for all windows. Results are divided, so that exact sums give
  // exact averages; for gradients, and powers of two, the reciprocal serves.
  Scale scale() const {
    const double divisor = step_.divisor.constant;
    const bool divides = !problem_.backward && bit_cast<uint64_t>(divisor) << 12 != 0;
    return {divides ? divisor : 1 / divisor, divides};
  }

  const Problem& problem_;
  const Step& step_;
};

// The parts of a route; see routes.h.
using Condition = bool(const Problem&, const Step&);
using SetUp = void(const Problem&, Step&, Cut* cuts);
using MakeStage = std::unique_ptr<Stage>(const Problem&, const Step&);

}  // namespace torch_pool::cpu
