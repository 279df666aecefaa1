// See Note [Variance] and Note [Range] in variance.h.
#include <cmath>

#include "cpu/statistics/variance.h"

namespace torch_pool::cpu {
namespace {

// The source of the reduction VarianceBackward: each window's line.
class LineReader : public Reader {
 public:
  LineReader(const Staging& staging, bool only_unsafe)
      : staging_(staging), only_unsafe_(only_unsafe) {
    const Job& job = staging.job;
    const auto add = [&](const Operand& tensor, Type type) {
      fields_.push_back(std::make_unique<TensorReader>(staging, &Axis::output_size, tensor, type,
                                                       staging.plan.problem.lane));
    };
    add({job.source, job.source_strides}, job.type);
    for (const Operand& moment : job.moments) add(moment, type_of_moments(job));
  }

  const View& read(const View& windows) override {
    buffer_.hold(view_ = windows, fields_.size());
    for (size_t i = 0; i < fields_.size(); ++i) fields_[i]->read_into(windows, view_.field(i));
    if (narrows_moments(staging_)) restore_moments();
    left_out_ |= apply(staging_, MomentOp::StartBackward, view_);
    return view_;
  }

  // Whether it has left out a window since the last call.
  bool left_out() { return std::exchange(left_out_, false); }

 private:
  void restore_moments() {
    for (int64_t i = 0; i < view_.size; ++i) {
      double &rest = field_of<double>(view_, 2)[i], &slope = field_of<double>(view_, 3)[i];
      const float size = std::abs(float(field_of<double>(view_, 0)[i]) * float(slope));
      if (slope < 0) {
        rest /= -slope, slope *= slope;
      } else if (only_unsafe_ && !(size < kSafeWeights.low || size > kSafeWeights.high)) {
        field_of<double>(view_, 1)[i] = rest = slope = 0;
      }
    }
  }

  const Staging& staging_;
  const bool only_unsafe_;
  std::vector<std::unique_ptr<TensorReader>> fields_;
  bool left_out_ = false;
  View view_;
  Buffer buffer_;
};

class Lines : public VarianceGradient {
 public:
  Lines(const Staging& staging, bool only_unsafe)
      : staging_(staging),
        reader_(staging, only_unsafe),
        pipeline_(staging.plan, &reader_),
        windows_(whole_source(staging.plan.problem)),
        input_(staging, &Axis::input_size, staging.job.input, staging.job.type,
               staging.plan.problem.lane, Reduction::Mean) {}

  View of(const View& tile) override {
    View lines = tile;
    buffer_.hold(lines, lines.format.fields + 1);
    pipeline_.fill(windows_, lines);
    input_.read_into(tile, lines.field(lines.format.fields));
    apply(staging_, MomentOp::FinishBackward, lines);
    if (reader_.left_out()) add_unsafe(lines);
    return lines;
  }

 private:
  void add_unsafe(const View& gradients) {
    if (!in_doubles_) {
      in_doubles_ =
          std::make_unique<Lines>(again_.emplace(staging_.job, staging_.machine, true), true);
    }
    const View shares = in_doubles_->of(grown_for(again_->plan, gradients)).sliced(gradients);
    for_each_pair(shares, gradients, [&](int64_t from, int64_t to) {
      field_of<float>(gradients, 0)[to] += float(field_of<double>(shares, 0)[from]);
    });
  }

  const Staging& staging_;
  LineReader reader_;
  Pipeline pipeline_;
  const View windows_;
  TensorReader input_;
  Buffer buffer_;
  std::optional<Staging> again_;
  std::unique_ptr<Lines> in_doubles_;
};

}  // namespace

std::unique_ptr<VarianceGradient> make_variance_gradient(const Staging& staging) {
  return std::make_unique<Lines>(staging, false);
}

}  // namespace torch_pool::cpu
