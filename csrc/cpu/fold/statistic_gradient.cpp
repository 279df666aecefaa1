#include "cpu/fold/statistic.h"

namespace torch_pool::cpu {

StatisticGradient::StatisticGradient(const Staging& staging, bool only_left_out)
    : staging_(staging),
      only_left_out_(only_left_out),
      inputs_(readers_of(staging, staging.job.input, staging.plan.problem.lane)),
      pipeline_(staging.plan, this) {
  const Job& job = staging.job;
  for (int i = 0; i <= job.reduction->kept; ++i) {
    fields_.push_back(std::make_unique<TensorReader>(staging, &Axis::output_size,
                                                     i ? job.kept_field(i - 1) : job.source,
                                                     staging.plan.problem.lane));
  }
}

View StatisticGradient::of(const View& tile) {
  View states = tile;
  buffer_.hold(states, states.format.fields + inputs_.size());
  pipeline_.fill(whole_source(staging_.plan.problem), states);
  for (size_t i = 0; i < inputs_.size(); ++i)
    inputs_[i]->read_into(tile, states.field(states.format.fields + i));
  run_phase(staging_, Phase::FinishBackward, states);
  if (std::exchange(has_left_out_, false)) add_left_out(states);
  return states;
}

const View& StatisticGradient::read(const View& windows) {
  windows_buffer_.hold(windows_ = windows, max<int>(fields_.size(), windows.format.fields));
  for (size_t i = 0; i < fields_.size(); ++i) fields_[i]->read_into(windows, windows_.field(i));
  has_left_out_ |= run_phase(staging_, Phase::StartBackward, windows_, only_left_out_);
  return windows_;
}

void StatisticGradient::add_left_out(const View& gradients) {
  if (!in_doubles_) {
    again_.emplace(staging_.job, staging_.machine, true);
    in_doubles_ = std::make_unique<StatisticGradient>(*again_, true);
  }
  const View shares = in_doubles_->of(grown_for(again_->plan, gradients)).sliced(gradients);
  for_each_pair(shares, gradients, [&](int64_t from, int64_t to) {
    field_of<float>(gradients, 0)[to] += float(field_of<double>(shares, 0)[from]);
  });
}

}  // namespace torch_pool::cpu
