// One number as a lane.
//
// Note [Lanes]
// A reduction's arithmetic is written once, for any lanes L. A CUDA thread has the Scalar below,
// and the CPU has the Vector of cpu/simd/lanes.h, with the same members. Comparing values gives a
// Mask, which takes `&` and `|`.
#pragma once

#include <cmath>

#include "core/elements.h"

namespace torch_pool {

template <class T, class I = int64_t>
struct Scalar {
  using Lane = T;
  using IntLane = I;
  using Value = T;
  using Int = I;
  using Unsigned = std::make_unsigned_t<I>;
  using Mask = bool;

  static POOL_INLINE T splat(T value) { return value; }
  static POOL_INLINE I splat_int(I value) { return value; }

  static POOL_INLINE bool invert(bool mask) { return !mask; }
  static POOL_INLINE I all_ones_if(bool mask) { return -I(mask); }
  static POOL_INLINE T select(bool mask, T a, T b) { return mask ? a : b; }
  static POOL_INLINE I select_int(bool mask, I a, I b) { return mask ? a : b; }
  // The same as those two, for `a` and `b` that were compared, and for `a` >= `b` >= 0.
  static POOL_INLINE T pick(bool mask, T a, T b) { return mask ? a : b; }
  static POOL_INLINE I pick_offset(bool mask, I a, I b) { return mask ? a : b; }
  // Zero outside the mask, whatever was there.
  static POOL_INLINE T keep(bool mask, T value) { return mask ? value : T(0); }

  // Integers wrap.
  static POOL_INLINE T add(T a, T b) {
    if constexpr (std::is_same_v<T, int64_t>) return T(uint64_t(a) + uint64_t(b));
    return a + b;
  }

  // NaN if any argument is.
  template <bool Least>
  static POOL_INLINE T extreme(T a, T b) {
#if defined(__CUDA_ARCH__) && __CUDA_ARCH__ >= 800
    if constexpr (std::is_same_v<T, float> && !Least) {
      asm("max.NaN.f32 %0, %0, %1;" : "+f"(a) : "f"(b));
      return a;
    } else
#endif
      return (Least ? b < a : b > a) | (b != b) ? b : a;
  }

  template <bool Least>
  static POOL_INLINE T extreme(T a, T b, T c) {
    return extreme<Least>(extreme<Least>(a, b), c);
  }

  template <bool Least>
  static POOL_INLINE I unsigned_extreme(I a, I b) {
    return (Unsigned(b) < Unsigned(a)) == Least ? b : a;
  }

  // For a count `b`. It may be off by two units in the last place, or by one if `a` is 1.
  static POOL_INLINE T ratio(T a, T b) {
#if defined(__CUDA_ARCH__)
    if constexpr (std::is_same_v<T, float>) {
      asm("rcp.approx.ftz.f32 %0, %0;" : "+f"(b));
      return a * b;
    } else
#endif
      return a / b;
  }

  static POOL_INLINE T at_least(T value, T least) { return value > least ? value : least; }
  static POOL_INLINE T with_nans_of(T value, T other) { return other != other ? other : value; }
  static POOL_INLINE T abs(T value) { return std::fabs(value); }
  static POOL_INLINE T sqrt(T value) { return std::sqrt(value); }
  static POOL_INLINE T rounded_to_float(T value) { return float(value); }
  static POOL_INLINE T converted(I value) { return T(value); }
  static POOL_INLINE I bits(T value) { return bit_cast<I>(value); }
};

}  // namespace torch_pool
