// A reader puts a filler where there is no element, and that may win: in a window with no element,
// or with none better. This corrects the offsets of those windows.
#pragma once

#include "cpu/fold/staged_fold.h"

namespace torch_pool::cpu {

class OffsetMender {
 public:
  explicit OffsetMender(const StagedFold& staging) : staging_(staging) {}

  void run(const View& winners, TensorReader& reader);

 private:
  const StagedFold& staging_;
  std::optional<OverOnes> firsts_;
};

}  // namespace torch_pool::cpu
