// The CPU back end.
#pragma once

#include "core/job.h"
#include "cpu/machine.h"

namespace torch_pool::cpu {

void run(const Job& job, const Machine& machine);

struct Matrices {
  int64_t outer, rows, columns;
};

// [outer, rows, columns] to [outer, columns, rows], as between the default layout and
// channels-last. It is faster than torch's copy.
void transpose(const void* source, void* dest, Matrices shape, int element_bytes,
               const Machine& machine);

}  // namespace torch_pool::cpu
