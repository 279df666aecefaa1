// The CPU back end.
#pragma once

#include "core/job.h"
#include "cpu/machine/machine.h"

namespace torch_pool::cpu {

void run(const Job& job, const Machine& machine);

}  // namespace torch_pool::cpu
