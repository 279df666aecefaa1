// The taps of an axis of stride 1 or 2 as shifts of a whole buffer, with masks for its borders.
#pragma once

#include "cpu/plan.h"
#include "cpu/scratch.h"

namespace torch_pool::cpu {

class ShiftTable {
 public:
  // No shift is longer than `reach` elements.
  void set_up(const Plan& plan, int dim, int64_t weight, int64_t reach, Carver& scratch);

  const Shifts* of(Range dests, Range sources, int64_t inner);

 private:
  template <class Bits>
  void fill_valid(int64_t stride, int64_t source_row);

  const Plan* plan_;
  int dim_;
  int64_t weight_;
  Shifts shifts_;
  char* valid_;
  int64_t key_[4];
};

}  // namespace torch_pool::cpu
