// The mechanism for reductions whose parts can be joined, and for the gradients of all.
#pragma once

#include "cpu/machine/machine.h"

namespace torch_pool::cpu {

void fold(const Job& job, const Machine& machine);

// Whether the job is staged even if a kernel could read its padding in place.
bool needs_staging(const Job& job);

}  // namespace torch_pool::cpu
