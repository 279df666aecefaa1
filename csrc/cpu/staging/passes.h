// Forward reductions of the padded input that serve a job's own plan.
#pragma once

#include "cpu/staging/tied_reader.h"

namespace torch_pool::cpu {

// Pools what a reader R brings.
template <class R>
class Pass {
 public:
  template <class... Arguments>
  Pass(const Staging& staging, const Plan& plan, const Arguments&... for_reader)
      : reader(staging, for_reader...),
        format_(plan.problem.dest),
        pipeline_(plan, &reader),
        whole_(whole_source(plan.problem)) {}

  // The results of these windows, in a Buffer.
  const View& run(const View& windows) {
    results_ = windows;
    results_.format = format_;
    buffer_.hold(results_);
    if (results_.size > 0) pipeline_.fill(whole_, results_);
    return results_;
  }

  R reader;

 private:
  const Format format_;
  Pipeline pipeline_;
  const View whole_;
  View results_;
  Buffer buffer_;
};

// Over ones. Their sum counts each window's elements, and the winner of their maximum is its first.
class OverOnes : public Pass<TensorReader> {
 public:
  OverOnes(const Staging& staging, const Plan& plan)
      : Pass(staging, plan, &Axis::input_size, Operand{}, plan.problem.source.type,
             plan.problem.source.type, plan.problem.reduction) {}
};

// Counts each window's ties, and finds their key.
class TieCounter : public Pass<TiedReader> {
 public:
  explicit TieCounter(const Staging& staging) : Pass(staging, *staging.helper, Operand{}) {}
};

// A reader puts the identity where there is no element, and that may win: in a window with no
// element, or with none better. This corrects the offsets of those windows.
class OffsetMender {
 public:
  explicit OffsetMender(const Staging& staging) : staging_(staging) {}

  void run(const View& winners, TensorReader& reader);

 private:
  const Staging& staging_;
  std::optional<OverOnes> firsts_;
};

}  // namespace torch_pool::cpu
