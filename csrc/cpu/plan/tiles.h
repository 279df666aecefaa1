// Cuts a pooling into tiles, and shares them among the threads. See Note [Plans] in plan.h.
#pragma once

#include "core/job.h"
#include "cpu/machine.h"

namespace torch_pool::cpu {

// For Extreme, Sum, Spread and Scatter.
void run_tiles(const Job& job, const Machine& machine);

}  // namespace torch_pool::cpu
