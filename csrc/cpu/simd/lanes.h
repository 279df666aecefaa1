// A vector as the lanes of a reduction. See Note [Lanes] in core/reductions/lanes.h.
#pragma once

#include "cpu/simd/vectors.h"

namespace torch_pool::POOL_TARGET {

namespace simd = torch_pool::POOL_TARGET;

template <class T>
struct Vector {
  using Lane = T;
  using IntLane = simd::Int<T>;
  using Value = Vec<T>;
  using Int = IntVec<T>;
  using Unsigned = UnsignedVec<T>;
  using Mask = IntVec<T>;

  static POOL_INLINE Value splat(T value) { return simd::splat(value); }
  static POOL_INLINE Int splat_int(IntLane value) { return simd::splat(value); }

  static POOL_INLINE Mask invert(Mask mask) { return ~mask; }
  static POOL_INLINE Int all_ones_if(Mask mask) { return mask; }
  static POOL_INLINE Value select(Mask mask, Value a, Value b) {
    return simd::select<T>(mask, a, b);
  }
  static POOL_INLINE Int select_int(Mask mask, Int a, Int b) {
    return simd::select<IntLane>(mask, a, b);
  }
  static POOL_INLINE Value pick(Mask mask, Value a, Value b) {
    if constexpr (kHasSlowBlend) return select(mask, a, b);
    return mask ? a : b;
  }
  static POOL_INLINE Int pick_offset(Mask mask, Int a, Int b) {
    if constexpr (kHasSlowBlend) return extreme_of<IntLane, false>(a & mask, b);
    return mask ? a : b;
  }
  static POOL_INLINE Value keep(Mask mask, Value value) { return simd::keep<T>(mask, value); }

  static POOL_INLINE Value add(Value a, Value b) {
    if constexpr (std::is_integral_v<T>) return Value(Unsigned(a) + Unsigned(b));
    return a + b;
  }

  template <bool Least>
  static POOL_INLINE Value extreme(Value a, Value b) {
#if POOL_NEON  // whose instructions pass NaNs on
    if constexpr (std::is_same_v<T, float>) return Least ? vminq_f32(a, b) : vmaxq_f32(a, b);
#endif
    return simd::with_nans_of<T>(extreme_of<T, Least>(a, b), a, a);
  }

  // `extreme_of` keeps a NaN in its last argument, and one test finds those in the other two.
  template <bool Least>
  static POOL_INLINE Value extreme(Value a, Value b, Value c) {
    if constexpr (POOL_NEON) return extreme<Least>(extreme<Least>(a, b), c);
    return simd::with_nans_of<T>(extreme_of<T, Least>(extreme_of<T, Least>(a, b), c), a, b);
  }

  template <bool Least>
  static POOL_INLINE Int unsigned_extreme(Int a, Int b) {
    return Int(extreme_of<std::make_unsigned_t<IntLane>, Least>(Unsigned(a), Unsigned(b)));
  }

  static POOL_INLINE Value ratio(Value a, Value b) { return a / b; }
  static POOL_INLINE Value at_least(Value a, Value least) { return extreme_of<T, false>(a, least); }
  static POOL_INLINE Value with_nans_of(Value a, Value b) { return simd::with_nans_of<T>(a, b, b); }
  static POOL_INLINE Value abs(Value value) { return keep(splat_int(kHighest<IntLane>), value); }
  static POOL_INLINE Value sqrt(Value value) { return square_root<T>(value); }
  static POOL_INLINE Value rounded_to_float(Value value) {
    return __builtin_convertvector(__builtin_convertvector(value, Vec<float, 4 * kLanes<T>>),
                                   Value);
  }
  static POOL_INLINE Value converted(Int value) { return __builtin_convertvector(value, Value); }
  static POOL_INLINE Int bits(Value value) { return Int(value); }

 private:
  // With AVX2, more ports run an `and` and a maximum than run a blend.
  static constexpr bool kHasSlowBlend = POOL_X86 == 32 && sizeof(T) == 4;
};

}  // namespace torch_pool::POOL_TARGET
