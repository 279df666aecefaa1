#include "cpu/kernels/table.h"

#if defined(__x86_64__)
#include <cpuid.h>
#endif

namespace torch_pool::cpu {
namespace {

// A development build leaves some out.
#if defined(POOL_LEAST_ISA)
constexpr Isa kLeastBuilt = Isa(POOL_LEAST_ISA), kBestBuilt = Isa(POOL_BEST_ISA);
#elif defined(__x86_64__)
constexpr Isa kLeastBuilt = Isa::Baseline, kBestBuilt = Isa::Avx512;
#else
constexpr Isa kLeastBuilt = Isa::Baseline, kBestBuilt = Isa::Baseline;
#endif

// Asks the processor itself: under zig, `__builtin_cpu_supports` denies everything.
Isa best_of_processor() {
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

bool is_amd() {
#if defined(__x86_64__)
  unsigned vendor = 0;
  return __get_cpuid_max(0, &vendor) && vendor == signature_AMD_ebx;
#endif
  return false;
}

}  // namespace

const bool kIsAmd = is_amd();

Isa best_isa(Isa limit) { return clamp(min(limit, best_of_processor()), kLeastBuilt, kBestBuilt); }

const Kernels& kernels([[maybe_unused]] Isa isa, Type lane) {
  if constexpr (kBestBuilt == Isa::Avx512) {
    // It has kernels only for these lanes; see `visit_lane` in compiled.h.
    if (isa == Isa::Avx512 && bytes_of(lane) < 8) return avx512::kernels(lane);
  }
  if constexpr (kLeastBuilt == Isa::Avx2) {
    return avx2::kernels(lane);
  } else if constexpr (kBestBuilt == Isa::Baseline) {
    return baseline::kernels(lane);
  } else {
    return isa == Isa::Baseline ? baseline::kernels(lane) : avx2::kernels(lane);
  }
}

}  // namespace torch_pool::cpu
