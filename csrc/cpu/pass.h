// One pass on one thread: keeps the tables that its kernel needs, and calls it.
#pragma once

#include "cpu/plan.h"
#include "cpu/shift_table.h"
#include "cpu/tap_table.h"

namespace torch_pool::cpu {

class Pass {
 public:
  void set_up(const Plan& plan, const PassPlan& pass, Carver& scratch);

  // `call` gives the buffers, `outer`, `inner`, the source's strides and the finishing touches.
  bool run(PassKernel kernel, PassCall& call, Range dests, Range sources);

 private:
  struct Columns {
    char *values, *labels;
  };

  void describe(PassCall& call, Range dests, Range sources);
  void run_transposed(const PassCall& call, Range dests, Range sources);
  void run_lanes(const PassCall& call, Range dests, int64_t dest_base, int64_t source_base,
                 const int64_t* source_starts, const int64_t* dest_starts);

  const Plan* plan_;
  const PassPlan* pass_;
  TapTable table_;
  ShiftTable shifts_;
  char* suffixes_;
  Columns columns_in_, columns_out_;
};

}  // namespace torch_pool::cpu
