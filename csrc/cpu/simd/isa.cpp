#include "cpu/simd/kernels.h"

#if defined(__x86_64__)
#include <cpuid.h>
#endif

namespace torch_pool::cpu {

Isa best_isa() {
#if defined(__x86_64__)
  unsigned eax, ebx, ecx, edx;  // older compilers cannot ask for F16C by name
  const bool f16c = __get_cpuid(1, &eax, &ebx, &ecx, &edx) && (ecx & bit_F16C);
  if (f16c && __builtin_cpu_supports("avx2")) {
    const bool avx512 = __builtin_cpu_supports("avx512f") && __builtin_cpu_supports("avx512bw") &&
                        __builtin_cpu_supports("avx512dq") && __builtin_cpu_supports("avx512vl");
    return avx512 ? Isa::Avx512 : Isa::Avx2;
  }
#endif
  return Isa::Baseline;
}

const Kernels& kernels([[maybe_unused]] Isa isa, Type lane) {
#if defined(__x86_64__)
  if (isa == Isa::Avx512) return avx512::kernels(lane);
  if (isa == Isa::Avx2) return avx2::kernels(lane);
#endif
  return baseline::kernels(lane);
}

}  // namespace torch_pool::cpu
