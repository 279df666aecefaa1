// Compiles the family of kernels in the header POOL_FAMILY, for the instruction set that POOL_X86
// names; see simd/target.h. The folders baseline/, avx2/ and avx512/ have a source for each family,
// so that they build in parallel, and an edit to one kernel rebuilds only its family.
#pragma once

#if !POOL_X86 || defined(__x86_64__)

#include "cpu/kernels/table.h"
// After the table, because it switches the instruction set.
#include "cpu/simd/target.h"

namespace torch_pool::POOL_TARGET {

// Each puts its family's kernels for one type of lane into the table.
using AddFamily = void(Kernels&, Type lane);
AddFamily add_along, add_channels_last, add_disjoint, add_general, add_planar, add_rows,
    add_shuffled, add_sliding;

// Calls f(T{}) for the lanes T of that type. Rare ones are not worth compiling for AVX-512.
template <class F>
void visit_lane(Type lane, const F& f) {
  if (lane == Type::Float32) f(float{});
  if (lane == Type::UInt8) f(uint8_t{});
  if (lane == Type::UInt16) f(uint16_t{});
  if constexpr (POOL_X86 < 64) {
    if (lane == Type::Float64) f(double{});
    if (lane == Type::Int64) f(int64_t{});
  }
}

}  // namespace torch_pool::POOL_TARGET

#include POOL_FAMILY

#if POOL_X86 && defined(__clang__)
#pragma clang attribute pop
#endif

#endif
