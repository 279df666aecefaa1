// Maximum and minimum, with their winners, their gradient and their ties.
//
// Note [Order]
// Ties go to the first tap and NaNs to the last, so `join` needs its taps in row-major order. For
// that reason the CPU finds offsets a dimension at a time from the innermost outwards. The gradient
// takes the same way back.
#pragma once

#include "core/reductions/fold.h"

namespace torch_pool {

template <class L, bool Chained, bool Least>
struct Best : FoldOn<L, Chained, Beside::Nothing, Least ? Picks::Least : Picks::Greatest> {
  using A = State<L>;
  static constexpr const char* kName = Least ? "min" : "max";
  static constexpr bool kExists = true, kJoinsThree = true;

  template <class... More>
  static POOL_INLINE A join(A a, A b, More... more) {
    return {L::template extreme<Least>(a.value, b.value, more.value...), typename L::Int{}};
  }
};

// The extreme and its offset. Chained taps bring the offsets along other dimensions.
template <class L, bool Chained, bool Least>
struct Winner : FoldOn<L, Chained, Beside::FoundOffset, Least ? Picks::Least : Picks::Greatest> {
  using A = State<L>;
  using Int = typename L::Int;
  using Unsigned = typename L::Unsigned;
  static constexpr const char* kName = Least ? "min with offsets" : "max with offsets";
  static constexpr bool kExists = sizeof(typename L::Lane) > 2;

  static POOL_INLINE A tap(A source, Int offset, typename L::IntLane) {
    // Unsigned, because unused lanes hold anything.
    return {source.value, Chained ? Int(Unsigned(source.offset) + Unsigned(offset)) : offset};
  }
  // Needs 0 <= a.offset <= b.offset wherever b wins.
  static POOL_INLINE A join(A a, A b) {
    const typename L::Mask wins =
        (Least ? b.value < a.value : b.value > a.value) | (b.value != b.value);
    return {L::pick(wins, b.value, a.value), L::pick_offset(wins, b.offset, a.offset)};
  }
};

// Backward: an input takes the gradient of each window whose offset names it.
//
// If chained, inner dimensions follow. So it looks only at the offset along its own axis, and hands
// on the rest. In a 3x3 window, offset 7 names row 2, which takes the gradient and the rest 1.
// Windows that differ only along this axis, and whose extremes lie in the same row, have the same
// winner, so they hand on the same rest. Any other window's rest is too large, or wraps around to
// be, so `join` keeps the smallest.
template <class L, bool Chained>
struct ToWinner : FoldOn<L, Chained, Beside::GivenOffset> {
  using A = State<L>;
  using Int = typename L::Int;
  using Unsigned = typename L::Unsigned;
  static constexpr const char* kName = "max";

  static POOL_INLINE A tap(A source, Int offset, [[maybe_unused]] typename L::IntLane weight) {
    if constexpr (Chained) {
      const Unsigned rest = Unsigned(source.offset) - Unsigned(offset);
      return {L::keep(rest <= Unsigned(L::splat_int(weight - 1)), source.value), Int(rest)};
    } else {
      return {L::keep(source.offset == offset, source.value), Int{}};
    }
  }
  static POOL_INLINE A join(A a, A b) {
    return {a.value + b.value, L::template unsigned_extreme<true>(a.offset, b.offset)};
  }
};

// Note [Ties]
// Each element gets a key, an unsigned integer that is greater for the better one. The fold Tied
// finds the greatest key, and sums the values that have it. Over tangents that is the jvp under the
// rule "all", and over ones it counts the ties, by which "split" divides.
//
// The gradient is the same fold, backward. No window's maximum is below an input that it holds. So
// the windows in which an input ties are those with the least maximum, provided that this is the
// input itself. Inverted keys find them, and sum their gradients:
//
//   input        2   5   5   1
//   maxima of 2    5   5   5          gradients a, b, c
//   least        5   5   5   5        sums a, a+b, b+c, c
//   result       0  a+b b+c  0
template <class L, bool Chained>
struct Tied : FoldOn<L, Chained, Beside::Key> {
  using A = State<L>;
  static constexpr const char* kName = "sum of ties";
  static constexpr bool kJoinsThree = true;

  template <class... More>
  static POOL_INLINE A join(A a, A b, More... more) {
    typename L::Int key = L::template unsigned_extreme<false>(a.offset, b.offset);
    ((key = L::template unsigned_extreme<false>(key, more.offset)), ...);
    const auto first_two = L::keep(a.offset == key, a.value) + L::keep(b.offset == key, b.value);
    return {(first_two + ... + L::keep(more.offset == key, more.value)), key};
  }
};

// A NaN has the greatest key.
template <class L, bool Least>
POOL_INLINE typename L::Int key_of(typename L::Value value) {
  constexpr auto kSign = kLowest<typename L::IntLane>;
  const auto bits = L::bits(value + typename L::Lane(0));  // which turns -0 into 0
  auto key = bits ^ kSign;
  if constexpr (kIsFloat<typename L::Lane>) key = bits ^ (L::all_ones_if(bits < 0) | kSign);
  return (Least ? ~key : key) | L::all_ones_if(value != value);
}

template <bool Least>
struct Extreme : ReductionDefaults {
  static constexpr const char* kName = Least ? "min" : "max";
  static constexpr Family kFamily = Family::Extreme;

  template <class L, bool Chained>
  using Forward = Best<L, Chained, Least>;
  template <class L, bool Chained>
  using WithOffsets = Winner<L, Chained, Least>;
  template <class L, bool Chained>
  using Backward = ToWinner<L, Chained>;
};

}  // namespace torch_pool
