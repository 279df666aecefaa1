// The operators that follow each window's offset to its winner, one window at a time. Their cost
// does not depend on the window's size. An offset that leads outside the tensor is skipped.
#pragma once

#include "core/job.h"
#include "cpu/machine.h"

namespace torch_pool::cpu {

void gather(const Job& job, const Machine& machine);
void indices(const Job& job, const Machine& machine);

}  // namespace torch_pool::cpu
