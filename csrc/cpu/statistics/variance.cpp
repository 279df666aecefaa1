#include "cpu/statistics/variance.h"

#include "cpu/staging/passes.h"

namespace torch_pool::cpu {
namespace {

void apply(const Staging& staging, MomentOp op, const View& buffer) {
  staging.plan.problem.kernels->moments(op)(
      {buffer.values, buffer.field_pitch, buffer.size, staging.job.freedom});
}

// Each element as a window of its own; or just the values, if each stands for one element.
class MomentReader : public Reader {
 public:
  explicit MomentReader(const Staging& staging)
      : staging_(staging),
        ones_(staging, &Axis::input_size, {}, staging.plan.problem.lane, staging.plan.problem.lane),
        input_(staging, &Axis::input_size, {staging.job.source, staging.job.source_strides},
               staging.job.type, staging.plan.problem.lane, Reduction::Mean) {}

  const View& read(const View& tile) override {
    if (tile.format.fields == 1) return input_.read(tile);
    buffer_.hold(view_ = tile);
    ones_.read_into(tile, view_.field(0));
    input_.read_into(tile, view_.field(1));
    apply(staging_, MomentOp::Start, view_);
    return view_;
  }

 private:
  const Staging& staging_;
  TensorReader ones_, input_;
  View view_;
  Buffer buffer_;
};

class Variance : public Worker {
 public:
  explicit Variance(const Staging& staging) : staging_(staging), pass_(staging, staging.plan) {}

  void run(const View& tile, const View& dest) override {
    const Problem& problem = staging_.plan.problem;
    const View& moments = pass_.run(tile);
    apply(staging_, MomentOp::Finish, moments);
    convert_values(problem.isa, problem.lane, moments.field(0), dest);
    View kept = tile;
    kept.format = {problem.lane, 0};
    for (int i = 0; staging_.job.moments[0].data && i < kKeptMoments; ++i) {
      kept.values = const_cast<void*>(staging_.job.moments[i].data);
      convert_values(problem.isa, problem.lane, moments.field(i + 1), kept);
    }
  }

 private:
  const Staging& staging_;
  Pass<MomentReader> pass_;
};

}  // namespace

std::unique_ptr<Worker> make_variance(const Staging& staging) {
  return std::make_unique<Variance>(staging);
}

LineReader::LineReader(const Staging& staging)
    : staging_(staging),
      input_(staging, &Axis::input_size, staging.job.input, staging.job.type,
             staging.plan.problem.lane, Reduction::Mean) {
  const Job& job = staging.job;
  const Type lane = staging.plan.problem.lane;
  const auto add = [&](const Operand& tensor, Type type) {
    fields_.push_back(
        std::make_unique<TensorReader>(staging, &Axis::output_size, tensor, type, lane));
  };
  add({job.source, job.source_strides}, job.type);
  for (const Operand& moment : job.moments) add(moment, lane);
}

const View& LineReader::read(const View& windows) {
  buffer_.hold(view_ = windows, fields_.size());
  for (size_t i = 0; i < fields_.size(); ++i) fields_[i]->read_into(windows, view_.field(i));
  apply(staging_, MomentOp::StartBackward, view_);
  return view_;
}

void LineReader::evaluate(const View& tile, const View& lines) {
  input_.read_into(tile, lines.field(lines.format.fields));
  apply(staging_, MomentOp::FinishBackward, lines);
}

}  // namespace torch_pool::cpu
