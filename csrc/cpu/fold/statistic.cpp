#include "cpu/fold/statistic.h"

namespace torch_pool::cpu {
namespace {

// Each element as a window of its own; or just the values, if each stands for one element.
class StateReader : public Reader {
 public:
  explicit StateReader(const Staging& staging)
      : staging_(staging),
        ones_(staging, &Axis::input_size, ones_of(staging.plan.problem.lane),
              staging.plan.problem.lane),
        inputs_(readers_of(staging, staging.job.source,
                           is_long(staging.job.source.type) ? staging.job.source.type
                                                            : staging.plan.problem.lane)) {}

  const View& read(const View& tile) override {
    if (tile.format.fields == 1) return noted(inputs_[0]->read(tile));
    const bool makes_states = tile.format.fields > int(inputs_.size());
    buffer_.hold(view_ = tile);
    for (size_t i = 0; i < inputs_.size(); ++i) {
      View elements = view_.field(makes_states + i);
      elements.format = inputs_[i]->whole().format;
      inputs_[i]->read_into(tile, elements);
      noted(elements);
    }
    if (!makes_states) return view_;
    ones_.read_into(tile, view_.field(0));
    return run_phase(staging_, Phase::Start, view_), view_;
  }

  std::unique_ptr<Reader> fork() const override {
    auto other = std::make_unique<StateReader>(staging_);
    other->looks_ = looks_;
    return other;
  }

  void rejoin(const Reader& fork) override {
    saw_unsafe_ |= static_cast<const StateReader&>(fork).saw_unsafe_;
  }

  // Whether the plan has just read an element outside the safe range, for these windows. Most
  // tensors never raise the question, so the reader starts to look only once it has been asked.
  bool has_read_unsafe(const View& windows) {
    if (!std::exchange(looks_, true)) {
      const Problem& problem = staging_.plan.problem;
      const int64_t fitting = problem.machine->tuning.buffer / sizeof(float);
      const Cut anywhere[kMaxRank];
      for_each_slice(
          reach_of(problem, whole_source(problem), windows), anywhere,
          [&](const View& slice) { return slice.elements() > fitting; },
          [&](const View& slice) { read(slice); });
    }
    return saw_unsafe_;
  }

  void start_tile() { saw_unsafe_ = false; }

 private:
  const View& noted(const View& values) {
    if (!looks_) return values;
    const RangeKernel has_unsafe = staging_.plan.problem.kernels->has_unsafe;
    for_each_slabs(values, values, 0, -1, [&](const Slabs& runs, int64_t length) {
      saw_unsafe_ |= has_unsafe(field_of<float>(values, 0), runs, length, kSafeElements);
    });
    return values;
  }

  const Staging& staging_;
  TensorReader ones_;
  const Readers inputs_;
  bool looks_ = false, saw_unsafe_ = false;
  View view_;
  Buffer buffer_;
};

// Finds windows' results and what is kept of them, in that order of fields.
class Outcomes {
 public:
  explicit Outcomes(const StagedFold& staging) : staging_(staging), pass_(staging, staging.plan) {}

  const View& of(const View& windows) {
    pass_.reader.start_tile();
    const View& outcomes = pass_.run(windows, fields_ + 1);
    const bool has_unsafe = run_phase(staging_, Phase::Finish, outcomes);
    if (has_unsafe && pass_.reader.has_read_unsafe(windows)) replace_unsafe(outcomes);
    return outcomes;
  }

 private:
  // See Note [Range] in core/reductions/statistic.h.
  void replace_unsafe(const View& outcomes) {
    if (!in_doubles_) {
      in_doubles_ =
          std::make_unique<Outcomes>(again_.emplace(staging_.job, staging_.machine, true));
    }
    const View exact = in_doubles_->of(grown_for(again_->plan, outcomes)).sliced(outcomes);
    for_each_pair(exact, outcomes, [&](int64_t from, int64_t to) {
      if (field_of<double>(exact, fields_)[from] == 0) return;
      for (int f = 0; f < (staging_.job.kept ? fields_ : staging_.job.reduction->results); ++f)
        field_of<float>(outcomes, f)[to] = float(field_of<double>(exact, f)[from]);
    });
  }

  const StagedFold& staging_;
  const int fields_ = staging_.job.reduction->results + staging_.job.reduction->kept;
  Pass<StateReader> pass_;
  std::optional<StagedFold> again_;
  std::unique_ptr<Outcomes> in_doubles_;
};

class StatisticWorker : public Worker {
 public:
  explicit StatisticWorker(const StagedFold& staging) : staging_(staging), outcomes_(staging) {}

  void run(const View& tile, const View& dest) override {
    const Problem& problem = staging_.plan.problem;
    const View& outcomes = outcomes_.of(tile);
    convert_values(problem.isa, problem.lane, outcomes.field(0), dest);
    const Job& job = staging_.job;
    int field = 1;
    const auto write = [&](const Operand& dense) {
      View own = tile;
      own.values = dense.data, own.format = {dense.type, 0};
      convert_values(problem.isa, problem.lane, outcomes.field(field++), own);
    };
    for (const Operand& result : job.further) write(result);
    for (int i = 0; job.kept && i < job.reduction->kept; ++i) write(job.kept_field(i));
  }

 private:
  const StagedFold& staging_;
  Outcomes outcomes_;
};

}  // namespace

std::unique_ptr<Worker> make_statistic(const StagedFold& staging) {
  return std::make_unique<StatisticWorker>(staging);
}

}  // namespace torch_pool::cpu
