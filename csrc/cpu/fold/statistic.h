// What a statistic's two directions share. See core/reductions/statistic.h.
#pragma once

#include "cpu/fold/staged_fold.h"

namespace torch_pool::cpu {

inline bool run_phase(const Staging& staging, Phase phase, const View& buffer,
                      bool only_left_out = false) {
  const Job& job = staging.job;
  return staging.plan.problem.kernels->phase(
      *job.reduction, phase)({buffer.values, buffer.field_pitch, buffer.size, job, only_left_out});
}

using Readers = std::vector<std::unique_ptr<TensorReader>>;

// One for each of the statistic's inputs, of which this is the first.
inline Readers readers_of(const Staging& staging, const Operand& first, Type wanted) {
  Readers readers;
  for (int i = 0; i < staging.job.reduction->inputs; ++i) {
    readers.push_back(std::make_unique<TensorReader>(
        staging, &Axis::input_size, i ? staging.job.other : first, wanted, Filler::Unmasked));
  }
  return readers;
}

template <class T>
T* field_of(const View& view, int number) {
  return static_cast<T*>(view.values) + number * view.field_pitch;
}

// A tile of another plan's destination, grown to all of each dimension that this plan cannot cut.
inline View grown_for(const Plan& plan, const View& tile) {
  View grown = whole_dest(plan.problem);
  for (int d = 0; d < tile.rank; ++d) {
    if (plan.cuts[d].min_extent != Cut::kNever) grown.slice(d, tile.ranges[d]);
  }
  return grown;
}

// Gives the gradients of tiles of the padded input. The gradient is a sum over windows, so those
// that float32 must leave out are taken in doubles, and their share is added.
class StatisticGradient : private Reader {
 public:
  StatisticGradient(const Staging& staging, bool only_left_out);

  // As lanes in a Buffer.
  View of(const View& tile);

 private:
  const View& read(const View& windows) override;
  void add_left_out(const View& gradients);

  const Staging& staging_;
  const bool only_left_out_;
  Readers fields_;  // the gradient, and what was kept
  const Readers inputs_;
  Pipeline pipeline_;
  bool has_left_out_ = false;
  View windows_;
  Buffer windows_buffer_, buffer_;
  std::optional<StagedFold> again_;
  std::unique_ptr<StatisticGradient> in_doubles_;
};

}  // namespace torch_pool::cpu
