// Variance and standard deviation.
//
// Note [Variance]
// Parts of a window are merged by their counts, means and squared deviations (Chan, Golub and
// LeVeque, 1979), so nothing large is subtracted. A float near 10,000 would round a mean to 0.001,
// so a mean is one of the elements, its anchor, plus a small rest.
//
// Forward keeps each window's anchor, rest and slope. An input's gradient is then the sum over its
// windows of gradient * slope * (input - mean). That is a straight line in the input, and lines are
// merged as well.
#pragma once

#include "core/reductions/statistic.h"

namespace torch_pool {

// Its fields are the count, the anchor, the rest, and the sum of squared deviations.
template <class L, bool Chained>
struct Moments : FoldOn<L, Chained, Beside::Nothing, Picks::None, 4> {
  using A = State<L, 4>;
  using Value = typename L::Value;
  using Int = typename L::Int;
  static constexpr const char* kName = "variance";
  static constexpr bool kTakesElements = !Chained;

  static POOL_INLINE A start(Value value, Value rest, Value count) {
    return {count, Int{}, {value, rest, value - value}};  // an infinity makes a NaN
  }
  static POOL_INLINE A tap(A source, Int, typename L::IntLane) {
    return Chained ? source : start(source.value, Value{}, L::splat(1));
  }
  static POOL_INLINE A join(A a, A b) {
    const Value count = a[0] + b[0], anchor = L::select(a[0] > 0, a[1], b[1]);
    const Value gap = (b[1] - anchor) + (b[2] - a[2]);
    const Value shift = gap * L::ratio(b[0], L::at_least(count, L::splat(1)));
    return {count, Int{}, {anchor, a[2] + shift, a[3] + (b[3] + shift * a[0] * gap)}};
  }
  // First the mean and then the deviations from it, which takes a third of the work of merging.
  template <int Count>
  static POOL_INLINE A of_elements(const Value (&values)[Count]) {
    Value sum = values[0] - values[0];
    POOL_UNROLL
    for (int i = 1; i < Count; ++i) sum += values[i] - values[0];
    const Value rest = sum * typename L::Lane(1.0 / Count);
    Value squares = rest * rest;
    POOL_UNROLL
    for (int i = 1; i < Count; ++i) {
      const Value deviation = (values[i] - values[0]) - rest;
      squares += deviation * deviation;
    }
    return {L::splat(Count), Int{}, {values[0], rest, squares}};
  }
};

// A line, slope * (input - anchor) + height, with the fields in that order. A sum keeps the anchor
// of the steeper one, so that a far anchor counts only as much as its line does.
template <class L, bool>
struct Lines : FoldOn<L, true, Beside::Nothing, Picks::None, 3> {
  using A = State<L, 3>;
  static constexpr const char* kName = "variance";
  static constexpr bool kHasChainedForm = false;

  static POOL_INLINE A join(A a, A b) {
    const typename L::Mask steeper = L::bits(L::abs(b[0])) > L::bits(L::abs(a[0]));
    const auto moved = L::select(steeper, a[0], -b[0]) * (b[1] - a[1]);
    return {
        a[0] + b[0], typename L::Int{}, {L::select(steeper, b[1], a[1]), a[2] + (b[2] + moved)}};
  }
};

template <bool TakesRoot>
struct Variance {
  static constexpr const char* kName = TakesRoot ? "std" : "var";
  static constexpr Family kFamily = Family::Statistic;
  enum { kAnchor, kRest, kSlope, kKept };
  // The square of a float32 overflows from 2e19 on, and underflows below 1e-19.
  static constexpr SafeRange kSafeElements = {0x1p-30f, 0x1p36f};
  static constexpr SafeRange kSafeResults =
      TakesRoot ? SafeRange{0x1p-55f, 0x1p55f} : SafeRange{0x1p-110f, 0x1p110f};

  template <class L, bool Chained>
  using Forward = Moments<L, Chained>;
  template <class L, bool Chained>
  using Backward = Lines<L, Chained>;

  template <class L, class P>
  static POOL_INLINE typename L::Mask is_defined(typename L::Value count, const P& p) {
    return count > typename L::Lane(p.correction);
  }

  template <class L, class P>
  static POOL_INLINE Outcome<L, kKept> finish(State<L, 4> moments, const P& p) {
    const auto degrees = moments[0] - typename L::Lane(p.correction);
    const auto result = TakesRoot ? L::sqrt(moments[3] / degrees) : moments[3] / degrees;
    const auto slope = TakesRoot ? L::keep(result != 0, 1 / (degrees * result)) : 2 / degrees;
    return {result, {moments[1], L::with_nans_of(moments[2], result), slope}};
  }

  template <class L, class Value>
  static POOL_INLINE State<L, 3> start_backward(Value gradient, const Value* kept) {
    const Value slope = L::keep(kept[kSlope] != 0, gradient * kept[kSlope]);
    return {slope, typename L::Int{}, {kept[kAnchor], -slope * kept[kRest]}};
  }

  template <class L, class Value>
  static POOL_INLINE Value finish_backward(State<L, 3> line, Value input) {
    return L::keep(line[0] != 0, line[0] * (input - line[1])) + line[2];
  }

  // An unsafe window keeps minus its slope's root, and its rest times that root.
  template <class L>
  static POOL_INLINE void fit_to_floats(Outcome<L, kKept>& outcome) {
    auto& [anchor, rest, slope] = outcome.kept;
    const typename L::Mask varies = outcome.result > 0;
    const auto mean = L::select(varies, L::rounded_to_float(anchor + rest), anchor);
    rest += L::keep(varies, anchor - mean), anchor = mean;
    const SafeRange safe = {kSafeResults.low, kSafeResults.high};
    const typename L::Mask is_unsafe = varies & L::invert(is_within<L>(outcome.result, safe));
    const auto root = L::sqrt(L::abs(slope));
    rest = L::select(is_unsafe, rest * root, rest), slope = L::select(is_unsafe, -root, slope);
  }

  template <class L, class Value>
  static POOL_INLINE void restore(Value* kept) {
    const Value slope = kept[kSlope];
    kept[kRest] = L::select(slope < 0, kept[kRest] / -slope, kept[kRest]);
    kept[kSlope] = L::select(slope < 0, slope * slope, slope);
  }

  template <class L, class Value>
  static POOL_INLINE typename L::Mask needs_doubles(Value gradient, const Value* kept) {
    const Value slope = kept[kSlope], size = L::abs(L::rounded_to_float(gradient * slope));
    return (slope < 0) | (size > 0x1p100f) | ((size < 0x1p-120f) & (slope != 0) & (gradient != 0));
  }
};

}  // namespace torch_pool
