// Unpooling and its gradient: elements moved by their indices. Both skip index -1 and throw on any
// other that is out of range.
#pragma once

#include "core/job.h"
#include "cpu/machine.h"

namespace torch_pool::cpu {

void take(const Job& job, const Machine& machine);
void put(const Job& job, const Machine& machine);

}  // namespace torch_pool::cpu
