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
        input_(staging, &Axis::input_size, staging.job.source,
               staging.job.source.type == Type::Int64 ? Type::Int64 : staging.plan.problem.lane,
               Filler::Unmasked) {}

  const View& read(const View& tile) override {
    if (tile.format.fields == 1) return noted(input_.read(tile));
    buffer_.hold(view_ = tile);
    ones_.read_into(tile, view_.field(0));
    View elements = view_.field(1);
    elements.format = input_.whole().format;
    input_.read_into(tile, elements);
    run_phase(staging_, Phase::Start, view_);
    noted(view_.field(1));
    return view_;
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
      saw_unsafe_ |= has_unsafe(field_of<float>(values, 0), runs, length,
                                staging_.job.reduction->safe_elements);
    });
    return values;
  }

  const Staging& staging_;
  TensorReader ones_, input_;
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
    const View& outcomes = pass_.run(windows);
    const bool has_unsafe = run_phase(staging_, Phase::Finish, outcomes);
    if (has_unsafe && pass_.reader.has_read_unsafe(windows)) replace_unsafe(outcomes);
    return outcomes;
  }

 private:
  bool is_safe(double result) const {
    const SafeRange range = staging_.job.reduction->safe_results;
    return range.low <= std::abs(result) && std::abs(result) <= range.high;
  }

  // See Note [Range] in core/reductions/statistic.h.
  void replace_unsafe(const View& outcomes) {
    if (!in_doubles_) {
      in_doubles_ =
          std::make_unique<Outcomes>(again_.emplace(staging_.job, staging_.machine, true));
    }
    const View exact = in_doubles_->of(grown_for(again_->plan, outcomes)).sliced(outcomes);
    for_each_pair(exact, outcomes, [&](int64_t from, int64_t to) {
      const double rough = field_of<float>(outcomes, 0)[to],
                   result = field_of<double>(exact, 0)[from];
      const double size = std::abs(result);
      if (is_safe(rough) || !(size > 0) || std::abs(rough - result) < 0x1p-17 * size) return;
      for (int f = 0; f <= staging_.job.reduction->kept; ++f)
        field_of<float>(outcomes, f)[to] = float(field_of<double>(exact, f)[from]);
    });
  }

  const StagedFold& staging_;
  Pass<StateReader> pass_;
  std::optional<StagedFold> again_;
  std::unique_ptr<Outcomes> in_doubles_;
};

class Statistic : public Worker {
 public:
  explicit Statistic(const StagedFold& staging) : staging_(staging), outcomes_(staging) {}

  void run(const View& tile, const View& dest) override {
    const Problem& problem = staging_.plan.problem;
    const View& outcomes = outcomes_.of(tile);
    convert_values(problem.isa, problem.lane, outcomes.field(0), dest);
    View kept = tile;
    kept.format = {staging_.job.kept_type(), 0};
    for (int i = 0; i < kMaxKept && staging_.job.kept[i]; ++i) {
      kept.values = staging_.job.kept[i].data;
      convert_values(problem.isa, problem.lane, outcomes.field(i + 1), kept);
    }
  }

 private:
  const StagedFold& staging_;
  Outcomes outcomes_;
};

}  // namespace

std::unique_ptr<Worker> make_statistic(const StagedFold& staging) {
  return std::make_unique<Statistic>(staging);
}

}  // namespace torch_pool::cpu
