// Reductions that select the element of some rank. A window that holds a NaN gives its last NaN,
// and of equal elements the first is the winner.
#pragma once

#include "core/reductions/extreme.h"

namespace torch_pool {

struct Median {
  static constexpr const char* kName = "median";
  static constexpr Family kFamily = Family::Rank;

  // From 0, the least. With one more element, it must grow by 0 or 1.
  static constexpr int64_t rank(int64_t count) { return (count - 1) / 2; }
};

}  // namespace torch_pool
