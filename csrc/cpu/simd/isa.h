// The instruction set, chosen at run time.
#pragma once

#include "cpu/simd/kernels.h"

namespace torch_pool::cpu {

enum class Isa { Baseline, Avx2, Avx512 };

inline const char* name_of(Isa isa) {
  return isa == Isa::Avx512 ? "avx512" : isa == Isa::Avx2 ? "avx2" : "baseline";
}

// The best that this CPU runs.
Isa best_isa();

const Kernels& kernels(Isa isa, Type lane);

}  // namespace torch_pool::cpu
