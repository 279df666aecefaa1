// TiedSum and TiedSpread.
#pragma once

#include "cpu/run.h"

namespace torch_pool::cpu {

void tied(const Job& job, const Machine& machine);

}  // namespace torch_pool::cpu
