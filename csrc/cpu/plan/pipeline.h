// Takes a tile through the steps of a plan, on one thread.
#pragma once

#include "cpu/plan/routes.h"

namespace torch_pool::cpu {

// Gives dense memory to a view whose ranges and format are set.
class Buffer {
 public:
  void hold(View& view) {
    view.make_dense();
    view.values = values_.reserve(view.size * bytes_of(view.format.type));
    view.offsets =
        view.format.offset_bytes ? offsets_.reserve(view.size * view.format.offset_bytes) : nullptr;
  }

 private:
  Scratch values_, offsets_;
};

class Pipeline {
 public:
  explicit Pipeline(const Plan& plan) : plan_(plan) {
    stages_.reserve(plan.steps.size());
    for (const Step& step : plan.steps) {
      stages_.push_back(
          (step.route ? step.route->make_stage : make_conversion)(plan.problem, step));
    }
  }

  void run(const View& source, const View& dest) {
    View between[2];
    const View* from = &source;
    for (size_t i = 0; i + 1 < stages_.size(); ++i) {
      const Step& step = plan_.steps[i];
      View& to = between[i % 2];
      to.format = step.writes;
      to.rank = dest.rank;
      for (int d = 0; d < dest.rank; ++d) {
        to.ranges[d] = (step.first <= d && d <= step.last ? dest : *from).ranges[d];
      }
      buffers_[i % 2].hold(to);
      stages_[i]->run(*from, to);
      from = &to;
    }
    stages_.back()->run(*from, dest);
  }

 private:
  const Plan& plan_;
  std::vector<std::unique_ptr<Stage>> stages_;
  Buffer buffers_[2];  // the stages take turns
};

}  // namespace torch_pool::cpu
