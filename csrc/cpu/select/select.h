// The mechanism for reductions that must see a whole window, and cannot go a dimension at a time.
#pragma once

#include "cpu/machine/machine.h"

namespace torch_pool::cpu {

void select(const Job& job, const Machine& machine);

}  // namespace torch_pool::cpu
