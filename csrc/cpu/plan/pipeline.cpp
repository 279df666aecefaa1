#include "cpu/plan/pipeline.h"

namespace torch_pool::cpu {

Pipeline::Pipeline(const Plan& plan) : plan_(plan) {
  stages_.reserve(plan.steps.size());
  for (const Step& step : plan.steps) {
    stages_.push_back((step.route ? step.route->make_stage : make_conversion)(plan.problem, step));
  }
}

void Pipeline::run(const View& source, const View& dest) {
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

}  // namespace torch_pool::cpu
