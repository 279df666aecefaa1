#include "cpu/kernels/table.h"

#if defined(__x86_64__)
#include <cpuid.h>
#endif

namespace torch_pool::cpu {

// Asks the processor itself: under zig, `__builtin_cpu_supports` denies everything.
Isa best_isa() {
#if defined(__x86_64__)
  const auto has = [](unsigned bits, unsigned wanted) { return (bits & wanted) == wanted; };
  unsigned eax, ebx, ecx, edx;
  if (!__get_cpuid(1, &eax, &ebx, &ecx, &edx) || !has(ecx, bit_OSXSAVE | bit_AVX | bit_F16C))
    return Isa::Baseline;
  unsigned saved;  // the registers that the operating system saves
  constexpr unsigned kYmm = 0x06, kZmm = 0xe6;
  asm volatile("xgetbv" : "=a"(saved), "=d"(edx) : "c"(0));
  if (has(saved, kYmm) && __get_cpuid_count(7, 0, &eax, &ebx, &ecx, &edx) && has(ebx, bit_AVX2)) {
    const unsigned avx512 = bit_AVX512F | bit_AVX512BW | bit_AVX512DQ | bit_AVX512VL;
    return has(saved, kZmm) && has(ebx, avx512) ? Isa::Avx512 : Isa::Avx2;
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
