// Reductions that select: by rank, or the most frequent. A window that holds a NaN gives its last
// NaN, and of equal elements the first is the winner.
#pragma once

#include "core/integer_mean.h"
#include "core/reduction.h"
#include "core/reductions/lanes.h"

namespace torch_pool {

// The median is one of these. With one more element, a rank must grow by 0 or 1.
struct Quantile {
  static constexpr const char* kName = "quantile";
  static constexpr Family kFamily = Family::Rank;

  // As in torch, q * (count - 1) is rounded to q's type, so that 0.7f * 10 gives 7 and not 6.99.
  // Integers do that here, since most GPUs are slow in float64. The product is `place` / 2^shift.
  template <class T>
  static POOL_INLINE Rank<T> rank(int64_t count, const Parameters& p) {
    constexpr uint64_t kOne = uint64_t(1) << 52;
    const uint64_t bits = bit_cast<uint64_t>(p.q);
    const int exponent = bits >> 52 & 0x7ff;
    const UInt128 product = UInt128(bits % kOne + (exponent ? kOne : 0)) * uint64_t(count - 1);
    const int digits = p.q_is_float && count - 1 <= int64_t(kMaxExact) ? 24 : 53;
    const int excess = max(bit_width(product) - digits, 0),
              shift = 1075 - max(exponent, 1) - excess;
    const uint64_t place = shifted_to_nearest(product, excess);
    if (shift <= 0) return {min(int64_t(place << -shift), count - 1), 0};
    const int64_t below = place >> min(shift, 63);
    const uint64_t rest = place - (below << min(shift, 63));
    switch (p.interpolation) {
      case Interpolation::Linear: return {below, std::ldexp(T(rest), -shift)};
      case Interpolation::Midpoint: return {below, T(rest ? 0.5 : 0)};
      case Interpolation::Higher: return {below + (rest > 0), 0};
      case Interpolation::Nearest: return {int64_t(shifted_to_nearest(place, min(shift, 63))), 0};
      default: return {below, 0};
    }
  }
  static constexpr auto kRank = rank<double>;

 private:
  template <class U>
  static POOL_INLINE int bit_width(U number) {
    int width = 0;
    for (int step = 4 * sizeof(U); step > 0; step /= 2) {
      if (number >> step) number >>= step, width += step;
    }
    return width + int(number);
  }

  // Halves go to the even neighbour.
  template <class U>
  static POOL_INLINE U shifted_to_nearest(U number, int shift) {
    return shift ? (number + (U(1) << (shift - 1)) - 1 + (number >> shift & 1)) >> shift : number;
  }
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
