// Carries out a plan: takes each tile from the source tensor, through the passes, to the result.
#pragma once

#include "cpu/plan.h"

namespace torch_pool::cpu {

void run_tiles(const Job& job, const Plan& plan, const Machine& machine);

}  // namespace torch_pool::cpu
