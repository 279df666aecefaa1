// The folds of the second moments: the squares and products of deviations from a window's means.
//
// Note [Variance]
// Parts of a window are merged by their counts, means and squared deviations (Chan, Golub and
// LeVeque, 1979), so nothing large is subtracted. A float near 10,000 would round a mean to 0.001,
// so a mean is one of the elements, its anchor, plus a small rest.
//
// Forward keeps each window's anchor, rest and slope. An input's gradient is then the sum over its
// windows of gradient * slope * (input - mean). That is a straight line in the input, and lines are
// merged as well. With two inputs, a gradient may have a line in each.
#pragma once

#include "core/reductions/statistic.h"

namespace torch_pool {

// Its fields are the count, each input's anchor and rest, the sums of the products of deviations,
// and perhaps the first input's plain sum.
template <class L, bool Chained, int Inputs, bool HasSum = false,
          int Fields = 1 + 2 * Inputs + Inputs * (Inputs + 1) / 2 + HasSum>
struct MomentsOf : FoldOn<L, Chained, Beside::Nothing, Picks::None, Fields, Inputs> {
  using A = State<L, Fields>;
  using Value = typename L::Value;
  using Mask = typename L::Mask;
  static constexpr const char* kName = Inputs == 1 ? "variance" : "covariance";
  static constexpr bool kTakesElements = !Chained;
  static constexpr int kSum = Fields - 1;

  static POOL_INLINE int anchor(int input) { return 1 + 2 * input; }
  static POOL_INLINE int rest(int input) { return 2 + 2 * input; }
  static POOL_INLINE int product(int i, int j) { return 1 + 2 * Inputs + i + j; }

  // Of `count` copies of an element that is `value + rest` in each input.
  static POOL_INLINE A start(const Value* values, const Value* rests, Value count) {
    A state = {};
    state[0] = count;
    POOL_UNROLL
    for (int i = 0; i < Inputs; ++i) {
      state[anchor(i)] = values[i], state[rest(i)] = rests[i];
      const Value flaw = values[i] - values[i];  // an infinity makes a NaN
      state[product(i, i)] = flaw;
      if (i > 0) state[product(0, i)] = state[product(0, 0)] + flaw;
    }
    if (HasSum) state[kSum] = (values[0] + rests[0]) * count;
    return state;
  }

  static POOL_INLINE A tap(A source, typename L::Int, typename L::IntLane) {
    const Value values[] = {source[0], source[Inputs - 1]}, rests[kMaxInputs] = {};
    return Chained ? source : start(values, rests, L::splat(1));
  }

  static POOL_INLINE A join(A a, A b) {
    A both = {};
    both[0] = a[0] + b[0];
    const Value share = L::ratio(b[0], L::at_least(both[0], L::splat(1)));
    Value gaps[Inputs];
    POOL_UNROLL
    for (int i = 0; i < Inputs; ++i) {
      both[anchor(i)] = L::select(a[0] > 0, a[anchor(i)], b[anchor(i)]);
      gaps[i] = (b[anchor(i)] - both[anchor(i)]) + (b[rest(i)] - a[rest(i)]);
      const Value shift = gaps[i] * share;
      both[rest(i)] = a[rest(i)] + shift;
      POOL_UNROLL
      for (int j = 0; j <= i; ++j)
        both[product(i, j)] = a[product(i, j)] + (b[product(i, j)] + shift * a[0] * gaps[j]);
    }
    if (HasSum) both[kSum] = a[kSum] + b[kSum];
    return both;
  }

  // First the means and then the deviations from them, which takes a third of the work of merging.
  template <int Count>
  static POOL_INLINE A of_elements(const Value (&values)[Inputs][Count]) {
    A state = {};
    state[0] = L::splat(Count);
    POOL_UNROLL
    for (int i = 0; i < Inputs; ++i) {
      Value sum = values[i][0] - values[i][0];
      POOL_UNROLL
      for (int t = 1; t < Count; ++t) sum += values[i][t] - values[i][0];
      state[anchor(i)] = values[i][0], state[rest(i)] = sum * typename L::Lane(1.0 / Count);
      POOL_UNROLL
      for (int j = 0; j <= i; ++j) {
        Value products = state[rest(i)] * state[rest(j)];
        POOL_UNROLL
        for (int t = 1; t < Count; ++t) {
          products += ((values[i][t] - values[i][0]) - state[rest(i)]) *
                      ((values[j][t] - values[j][0]) - state[rest(j)]);
        }
        state[product(i, j)] = products;
      }
    }
    POOL_UNROLL
    for (int t = 0; HasSum && t < Count; ++t) state[kSum] += values[0][t];
    return state;
  }

  // Whether float32 has neither overflowed nor underflowed on the way to a state. If it is exact,
  // squares of zero have not. See Note [Range] in statistic.h.
  static POOL_INLINE Mask is_safe(A state, bool is_exact) {
    Mask is_safe = state[0] >= 0;
    POOL_UNROLL
    for (int i = 0; i < Inputs; ++i) {
      const Value squares = state[product(i, i)];
      const Mask is_within = (squares >= state[0] * 0x1p-110f) & (squares <= 0x1p124f);
      is_safe = is_safe & (is_exact ? Mask(is_within | (squares == 0)) : is_within);
    }
    return is_safe;
  }
};

template <class L, bool Chained>
using Moments = MomentsOf<L, Chained, 1>;
template <class L, bool Chained>
using MomentsAndSum = MomentsOf<L, Chained, 1, true>;
template <class L, bool Chained>
using CoMoments = MomentsOf<L, Chained, 2>;

// Makes the mean itself the anchor, as far as float32 holds it, so that the rest is small.
template <class L, class Value>
POOL_INLINE void anchor_at_mean(Value& anchor, Value& rest) {
  const Value mean = L::select(L::abs(rest) > 0, L::rounded_to_float(anchor + rest), anchor);
  rest += anchor - mean, anchor = mean;
}

// Each line is slope * (input - anchor) + height, with its fields in that order. A sum keeps the
// anchor of the steeper one, so that a far anchor counts only as much as its line does.
template <class L, int Count>
struct Lines : FoldOn<L, true, Beside::Nothing, Picks::None, 3 * Count> {
  using A = State<L, 3 * Count>;
  using Value = typename L::Value;
  static constexpr const char* kName = Count == 1 ? "variance" : "correlation";
  static constexpr bool kHasChainedForm = false;

  // A line through a window's mean. With no slope, it is nothing even if the gradient is NaN.
  static POOL_INLINE void set(A& state, int line, Value gradient, Value slope, Value anchor,
                              Value rest) {
    slope = L::keep(slope != 0, gradient * slope);
    state[3 * line] = slope, state[3 * line + 1] = anchor, state[3 * line + 2] = -slope * rest;
  }

  static POOL_INLINE Value at(A state, int line, Value input) {
    const Value slope = state[3 * line];
    return L::keep(slope != 0, slope * (input - state[3 * line + 1])) + state[3 * line + 2];
  }

  static POOL_INLINE A join(A a, A b) {
    POOL_UNROLL
    for (int i = 0; i < 3 * Count; i += 3) {
      const typename L::Mask steeper = L::bits(L::abs(b[i])) > L::bits(L::abs(a[i]));
      const Value moved = L::select(steeper, a[i], -b[i]) * (b[i + 1] - a[i + 1]);
      a[i] += b[i], a[i + 1] = L::select(steeper, b[i + 1], a[i + 1]), a[i + 2] += b[i + 2] + moved;
    }
    return a;
  }

  // Whether float32 cannot hold a line's slope, which is the product of these two.
  static POOL_INLINE typename L::Mask is_out_of_range(Value gradient, Value slope) {
    const Value size = L::abs(L::rounded_to_float(gradient * slope));
    return (size > 0x1p100f) | ((size < 0x1p-120f) & (slope != 0) & (gradient != 0));
  }
};

template <class L, bool>
using OneLine = Lines<L, 1>;
template <class L, bool>
using TwoLines = Lines<L, 2>;

}  // namespace torch_pool
