// All the passes of a small window as one kernel call per tile, on one thread.
#pragma once

#include "cpu/box.h"
#include "cpu/shift_table.h"
#include "cpu/tap_table.h"

namespace torch_pool::cpu {

class Fusion {
 public:
  void set_up(const Job& job, const Plan& plan, Carver& scratch);

  // Returns whether it may have read a NaN.
  bool run(const Box& dest);

 private:
  void choose_prefetch();
  void describe_shifts();
  void set_up_flat(Carver& scratch);
  const float* list_products(char* memory, int64_t margin) const;
  Range alike_along(DirectedAxis axis) const;
  void aim_at_pixels(Range dests);
  void aim_at_flat(const Box& dest);
  void aim_at_squares(Range rows);
  const float* list_factors(const Axis& axis, char* memory) const;

  const Job* job_;
  const Plan* plan_;
  FusedCall call_;
  TapTable tables_[kFusedAxes - 1];
  ShiftTable borders_[kFusedAxes];
};

}  // namespace torch_pool::cpu
