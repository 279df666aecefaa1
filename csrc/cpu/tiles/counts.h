// How many elements each window has: for averages under a mask, and for `min_count`.
#pragma once

#include "cpu/tiles/tensor_reader.h"

namespace torch_pool::cpu {

// What the threads share. Windows along a dimension that the mask does not vary in have the same
// counts, so there may be few enough to count once and keep in cache. If not, each tile counts.
class Counts {
 public:
  Counts(const Job& job, Type lane, const Machine& machine);

  Staging staging;  // of a sum of ones
  Operand shared;   // shaped like the output, if they are kept

 private:
  void share();

  Scratch memory_;
};

// Gives the staging its counts, in that type or else one that is exact. Call it before
// `choose_cuts`.
void add_counts(Staging& staging, std::optional<Type> lane = {});

class Counter {
 public:
  explicit Counter(const Staging& staging);

  // As dense lanes in a Buffer.
  const View& of(const View& windows);

  // Gives the windows below `min_count` that value, and no winner.
  void fill_where_too_few(const View& windows, double value);

 private:
  bool are_all_full(const View& windows) const;

  const Staging& staging_;
  std::optional<TensorReader> shared_;
  std::optional<OverOnes> pass_;
  View view_;
  Buffer buffer_;
};

}  // namespace torch_pool::cpu
