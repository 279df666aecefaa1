#include "cpu/statistics/variance.h"

#include <cmath>

#include "cpu/staging/passes.h"

namespace torch_pool::cpu {
namespace {

// Each element as a window of its own; or just the values, if each stands for one element.
class MomentReader : public Reader {
 public:
  explicit MomentReader(const Staging& staging)
      : staging_(staging),
        ones_(staging, &Axis::input_size, {}, staging.plan.problem.lane, staging.plan.problem.lane),
        input_(staging, &Axis::input_size, {staging.job.source, staging.job.source_strides},
               staging.job.type, staging.plan.problem.lane, Reduction::Mean) {}

  const View& read(const View& tile) override {
    if (tile.format.fields == 1) return noted(input_.read(tile));
    buffer_.hold(view_ = tile);
    ones_.read_into(tile, view_.field(0));
    input_.read_into(tile, view_.field(1));
    apply(staging_, MomentOp::Start, view_);
    noted(view_.field(1));
    return view_;
  }

  // Whether the plan has just read an element outside kSafeElements, for these windows. Most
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
    const UnsafeKernel has_unsafe = staging_.plan.problem.kernels->has_unsafe;
    for_each_slabs(values, values, 0, -1, [&](const Slabs& runs, int64_t length) {
      saw_unsafe_ |= has_unsafe(field_of<float>(values, 0), runs, length);
    });
    return values;
  }

  const Staging& staging_;
  TensorReader ones_, input_;
  bool looks_ = false, saw_unsafe_ = false;
  View view_;
  Buffer buffer_;
};

// Finds the result, anchor, rest and slope of windows, in that order of fields.
class Moments {
 public:
  explicit Moments(const Staging& staging) : staging_(staging), pass_(staging, staging.plan) {}

  const View& of(const View& windows) {
    pass_.reader.start_tile();
    const View& moments = pass_.run(windows);
    const bool has_unsafe = apply(staging_, MomentOp::Finish, moments);
    if (narrows_moments(staging_)) fit_to_floats(moments);
    if (has_unsafe && pass_.reader.has_read_unsafe(windows)) replace_unsafe(moments);
    return moments;
  }

 private:
  bool is_safe(double result) const {
    const SafeRange range = staging_.job.freedom.takes_root ? kSafeRoots : kSafeVariances;
    return range.low <= result && result <= range.high;
  }

  // See Note [Range] in variance.h for these two.
  void fit_to_floats(const View& moments) const {
    for (int64_t i = 0; i < moments.size; ++i) {
      const double result = field_of<double>(moments, 0)[i];
      double &anchor = field_of<double>(moments, 1)[i], &rest = field_of<double>(moments, 2)[i],
             &slope = field_of<double>(moments, 3)[i];
      if (!(result > 0)) continue;
      const double mean = float(anchor + rest);
      rest += std::exchange(anchor, mean) - mean;
      if (is_safe(result)) continue;
      slope = -std::sqrt(slope), rest *= -slope;
    }
  }

  void replace_unsafe(const View& moments) {
    if (!in_doubles_) {
      in_doubles_ = std::make_unique<Moments>(again_.emplace(staging_.job, staging_.machine, true));
    }
    const View exact = in_doubles_->of(grown_for(again_->plan, moments)).sliced(moments);
    for_each_pair(exact, moments, [&](int64_t from, int64_t to) {
      const double rough = field_of<float>(moments, 0)[to],
                   result = field_of<double>(exact, 0)[from];
      if (is_safe(rough) || !(result > 0) || std::abs(rough - result) < 0x1p-17 * result) return;
      for (int f = 0; f <= kKeptMoments; ++f)
        field_of<float>(moments, f)[to] = float(field_of<double>(exact, f)[from]);
    });
  }

  const Staging& staging_;
  Pass<MomentReader> pass_;
  std::optional<Staging> again_;
  std::unique_ptr<Moments> in_doubles_;
};

class Variance : public Worker {
 public:
  explicit Variance(const Staging& staging) : staging_(staging), moments_(staging) {}

  void run(const View& tile, const View& dest) override {
    const Problem& problem = staging_.plan.problem;
    const View& moments = moments_.of(tile);
    convert_values(problem.isa, problem.lane, moments.field(0), dest);
    View kept = tile;
    kept.format = {type_of_moments(staging_.job), 0};
    for (int i = 0; staging_.job.moments[0].data && i < kKeptMoments; ++i) {
      kept.values = const_cast<void*>(staging_.job.moments[i].data);
      convert_values(problem.isa, problem.lane, moments.field(i + 1), kept);
    }
  }

 private:
  const Staging& staging_;
  Moments moments_;
};

}  // namespace

std::unique_ptr<Worker> make_variance(const Staging& staging) {
  return std::make_unique<Variance>(staging);
}

}  // namespace torch_pool::cpu
