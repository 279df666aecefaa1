// Reductions that select: by rank, or the most frequent. A window that holds a NaN gives its last
// NaN, and of equal elements the first is the winner.
#pragma once

#include "core/reduction.h"
#include "core/reductions/lanes.h"

namespace torch_pool {

// The median is one of these. With one more element, a rank must grow by 0 or 1.
struct Quantile {
  static constexpr const char* kName = "quantile";
  static constexpr Family kFamily = Family::Rank;

  template <class = void>
  static POOL_INLINE Rank rank(int64_t count, const Parameters& p) {
    // As in torch, a float32 q times 10 is rounded to float32, so that 0.7f gives 7 and not 6.99.
    const double product = p.q * double(count - 1);
    const double place = p.q_is_float && count - 1 <= kMaxExact ? float(product) : product;
    const double below = std::floor(place);
    switch (p.interpolation) {
      case Interpolation::Linear: return {int64_t(below), place - below};
      case Interpolation::Midpoint: return {int64_t(below), place > below ? 0.5 : 0};
      case Interpolation::Higher: return {int64_t(std::ceil(place)), 0};
      case Interpolation::Nearest: return {int64_t(std::nearbyint(place)), 0};
      default: return {int64_t(below), 0};
    }
  }
  static constexpr auto kRank = rank<>;
};

// The most frequent element, and the least of several such.
struct Mode {
  static constexpr const char* kName = "mode";
  static constexpr Family kFamily = Family::Rank;
  static constexpr std::nullptr_t kRank = nullptr;
};

// It lies between the two, and never falls as the weight rises. The second form serves where the
// gap overflows or is infinite; its two terms then both rise.
template <class T>
POOL_INLINE T interpolated(T low, T high, T weight) {
  if (weight == 0 || low == high) return low;
  const T gap = high - low;
  return gap < kHighest<T> ? min(low + weight * gap, high) : (1 - weight) * low + weight * high;
}

// Note [Keys]
// Elements are selected as keys: unsigned integers of their own width, in the same order, with
// one key for both zeros and all bits set for a NaN. V is such an integer K, or a vector of them.
template <class K>
struct KeyCode {
  static constexpr K kSign = K(1) << (8 * sizeof(K) - 1), kNan = K(-1);

  K flip;      // the sign bit, if the type has one
  K infinity;  // its bits, or 0 for integers

  template <class V>
  POOL_INLINE V key_of(V bits) const {
    if (!infinity) return V(bits ^ flip);
    const V size = V(bits & K(~kSign)), negates = ones_if_negative(bits);
    return V(V(V(V(size ^ negates) - negates) ^ kSign) | ones_if_negative(V(infinity - size)));
  }

  template <class V>
  POOL_INLINE V bits_of(V key) const {
    if (!infinity) return V(key ^ flip);
    const V number = V(key ^ kSign), negates = ones_if_negative(number);
    return V(V(V(number ^ negates) - negates) | V(number & kSign));
  }

  template <class V>
  static POOL_INLINE V ones_if_negative(V bits) {
    return V(0 - V(bits >> (8 * sizeof(K) - 1)));
  }
};

}  // namespace torch_pool
