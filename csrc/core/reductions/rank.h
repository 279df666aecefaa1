// Reductions that select. Each has a Question, and of(numbers, result) gives it with the parameters
// of one result. A window that holds a NaN gives its last NaN, and of equal elements the first is
// the winner.
#pragma once

#include "core/integer_mean.h"
#include "core/reduction.h"
#include "core/reductions/lanes.h"

namespace torch_pool {

enum class Interpolation { Linear, Lower, Higher, Midpoint, Nearest };

// The median is one of these. A rank must not fall as the count rises.
struct Quantile : ReductionDefaults {
  static constexpr const char* kName = "quantile";
  static constexpr Family kFamily = Family::Rank;
  static constexpr Question kAsks = Question::AtRanks;
  static constexpr Parameter kParameters[kMaxParameters] = {
      {"interpolation", 0, 4}, {"q_is_float", 0, 1}, {"q", 0, 1}};
  static constexpr bool kStacks = true;

  double q;
  Interpolation interpolation;
  bool q_is_float;  // it was given as a float32

  template <class List>
  static Quantile of(const List& numbers, int result) {
    return {{}, numbers[2 + result], Interpolation(int(numbers[0])), numbers[1] != 0};
  }

  // Whether a result may lie between two elements.
  template <class = void>
  bool blends() const {
    return interpolation == Interpolation::Linear || interpolation == Interpolation::Midpoint;
  }

  // As in torch, q * (count - 1) is rounded to q's type, so that 0.7f * 10 gives 7 and not 6.99.
  template <class T>
  POOL_INLINE Rank<T> rank(int64_t count) const {
    const Place<T> place =
        place_among(count - 1, q_is_float && count <= int64_t(kMaxExact) + 1, T{});
    const int64_t below = min(place.below, count - 1);
    switch (interpolation) {
      case Interpolation::Linear: return {below, place.rest};
      case Interpolation::Midpoint: return {below, T(place.is_between ? 0.5 : 0)};
      case Interpolation::Higher: return {below + place.is_between, 0};
      case Interpolation::Nearest: return {below + place.rounds_up, 0};
      default: return {below, 0};
    }
  }

 private:
  template <class T>
  struct Place {
    int64_t below;
    T rest;
    bool is_between, rounds_up;  // halves go to the even neighbour
  };

  template <class = void>
  POOL_INLINE Place<double> place_among(int64_t steps, bool in_floats, double) const {
    const double product = q * double(steps), place = in_floats ? float(product) : product;
    const int64_t below = int64_t(place);
    const double rest = place - double(below);
    return {below, rest, rest > 0, rest > 0.5 || (rest == 0.5 && below % 2)};
  }

  // The same in integers, since most GPUs are slow in float64. The product is `place` / 2^shift.
  template <class = void>
  POOL_INLINE Place<float> place_among(int64_t steps, bool in_floats, float) const {
    constexpr uint64_t kOne = uint64_t(1) << 52;
    const uint64_t bits = bit_cast<uint64_t>(q);
    const int exponent = bits >> 52 & 0x7ff;
    const UInt128 product = UInt128(bits % kOne + (exponent ? kOne : 0)) * uint32_t(steps);
    const uint64_t upper = product >> 64;
    const int width =
        upper ? 128 - __builtin_clzll(upper) : 64 - __builtin_clzll(uint64_t(product) | 1);
    const int excess = max(width - (in_floats ? 24 : 53), 0),
              shift = 1075 - max(exponent, 1) - excess;
    const uint64_t place = shifted_to_nearest(product, excess);
    if (shift <= 0) return {int64_t(place << -shift), 0, false, false};
    const uint64_t below = place >> min(shift, 63), rest = place - (below << min(shift, 63));
    return {int64_t(below), std::ldexp(float(rest), -shift), rest > 0,
            shifted_to_nearest(place, min(shift, 63)) > below};
  }

  template <class U>
  static POOL_INLINE U shifted_to_nearest(U number, int shift) {
    return shift ? (number + (U(1) << (shift - 1)) - 1 + (number >> shift & 1)) >> shift : number;
  }
};

struct Mode : ReductionDefaults {
  static constexpr const char* kName = "mode";
  static constexpr Family kFamily = Family::Rank;
  static constexpr Question kAsks = Question::MostFrequent;

  template <class List>
  static Mode of(const List&, int) {
    return {};
  }
};

// Each input's rank within its own window, from 1. Equal elements share the lowest of their ranks,
// the average or the highest, as `ties` is 0, 0.5 or 1.
struct OwnRank : ReductionDefaults {
  static constexpr const char* kName = "rank";
  static constexpr Family kFamily = Family::Rank;
  static constexpr Question kAsks = Question::OwnRank;
  static constexpr Parameter kParameters[kMaxParameters] = {
      {"ties", 0, 1}, {"ascending", 0, 1}, {"pct", 0, 1}};

  float ties;
  bool is_ascending, is_fraction;

  template <class List>
  static OwnRank of(const List& numbers, int) {
    return {{}, float(numbers[0]), numbers[1] != 0, numbers[2] != 0};
  }

  template <class T>
  POOL_INLINE T score(T below, T equal, T count) const {
    const T rank = (is_ascending ? below : count - below - equal) + 1 + ties * (equal - 1);
    return is_fraction ? rank / count : rank;
  }
};

// It lies between the two, and never falls as the weight rises. The second form serves where the
// gap overflows or is infinite; its two terms then both rise. V is a T, or a vector of them.
template <class T, class V>
POOL_INLINE V interpolated(V low, V high, V weight) {
  const V gap = high - low, near = low + weight * gap;
  const V between =
      gap < kHighest<T> ? (high < near ? high : near) : (1 - weight) * low + weight * high;
  return (weight == 0) | (low == high) ? low : between;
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
