// TiedSum and TiedSpread.
#pragma once

#include "core/job.h"
#include "cpu/machine.h"

namespace torch_pool::cpu {

void tied(const Job& job, const Machine& machine);

}  // namespace torch_pool::cpu
