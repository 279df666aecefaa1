// Variance and standard deviation. See Note [Variance] in moments.h.
#pragma once

#include "core/reductions/moments.h"

namespace torch_pool {

template <bool TakesRoot>
struct Variance : Statistic {
  static constexpr const char* kName = TakesRoot ? "std" : "var";
  static constexpr Parameter kParameters[kMaxParameters] = {{"correction", 0, INFINITY}};
  enum { kAnchor, kRest, kSlope, kKept };

  template <class T>
  struct Parameters {
    T correction;

    static Parameters of(const Numbers& numbers) { return {T(numbers[0])}; }
  };

  template <class L, bool Chained>
  using Forward = Moments<L, Chained>;
  using Gradient = Variance<false>;
  template <class L, bool Chained>
  using Backward = OneLine<L, Chained>;

  template <class L, class A, class P>
  static POOL_INLINE Outcome<L, 1, kKept> finish(A moments, const P& p) {
    const auto degrees = moments[0] - p.correction;
    const auto result = TakesRoot ? L::sqrt(moments[3] / degrees) : moments[3] / degrees;
    const auto slope = TakesRoot ? L::keep(result != 0, 1 / (degrees * result)) : 2 / degrees;
    return {degrees > 0, {result}, {moments[1], L::with_nans_of(moments[2], result), slope}};
  }

  template <class L, class Value>
  static POOL_INLINE State<L, 3> start_backward(Value gradient, const Value* kept, int) {
    State<L, 3> line = {};
    return Lines<L, 1>::set(line, 0, gradient, kept[kSlope], kept[kAnchor], kept[kRest]), line;
  }

  template <class L, class Value>
  static POOL_INLINE Value finish_backward(State<L, 3> line, const Value* inputs, int) {
    return Lines<L, 1>::at(line, 0, inputs[0]);
  }

  // A window whose variance is out of range keeps minus its slope's root, and its rest times that
  // root. The square of a float32 overflows from 2e19 on, and underflows below 1e-19.
  template <class L, class AnyOutcome>
  static POOL_INLINE void fit_to_floats(AnyOutcome& outcome) {
    auto& [anchor, rest, slope] = outcome.kept;
    anchor_at_mean<L>(anchor, rest);
    const SafeRange safe =
        TakesRoot ? SafeRange{0x1p-55f, 0x1p55f} : SafeRange{0x1p-110f, 0x1p110f};
    const auto result = outcome.results[0], root = L::sqrt(L::abs(slope));
    const typename L::Mask is_unsafe = (result > 0) & L::invert(is_within<L>(result, safe));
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
    return (kept[kSlope] < 0) | Lines<L, 1>::is_out_of_range(gradient, kept[kSlope]);
  }
};

// Its gradient is that of the variance alone. The mean comes from a plain sum, since an anchor that
// is an outlier would round it, and an infinite one would make it NaN.
struct VarianceAndMean : Variance<false> {
  static constexpr const char* kName = "var_mean";
  static constexpr int kResults = 2;

  template <class L, bool Chained>
  using Forward = MomentsAndSum<L, Chained>;

  template <class L, class A, class P>
  static POOL_INLINE Outcome<L, 2, kKept> finish(A moments, const P& p) {
    const Outcome<L, 1, kKept> own = Variance::finish<L>(moments, p);
    const auto mean = L::select(moments[3] == 0, moments[1] + moments[2], moments[4] / moments[0]);
    return {own.exists, {own.results[0], mean}, {own.kept[0], own.kept[1], own.kept[2]}};
  }
};

}  // namespace torch_pool
