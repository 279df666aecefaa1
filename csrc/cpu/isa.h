// The instruction set, chosen at run time.
#pragma once

#include "cpu/kernel_set.h"

namespace torch_pool::cpu {

enum class Isa { Baseline, Avx2, Avx512 };

// The best that this CPU runs.
Isa best_isa();

const KernelSet& kernel_set(Isa isa, Lane lane);

}  // namespace torch_pool::cpu
