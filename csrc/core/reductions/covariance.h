// Covariance and correlation of two inputs, x and y. See Note [Variance] in moments.h.
#pragma once

#include "core/reductions/variance.h"

namespace torch_pool {

// Both keep the two means first.
struct OfTwoInputs : Statistic {
  static constexpr int kInputs = 2;
  enum { kAnchorX, kRestX, kAnchorY, kRestY, kMeans };

  template <class L, bool Chained>
  using Forward = CoMoments<L, Chained>;

  template <class L, class AnyOutcome>
  static POOL_INLINE void fit_to_floats(AnyOutcome& outcome) {
    anchor_at_mean<L>(outcome.kept[kAnchorX], outcome.kept[kRestX]);
    anchor_at_mean<L>(outcome.kept[kAnchorY], outcome.kept[kRestY]);
  }

  // Whether an input's distance from an anchor might overflow.
  template <class L, class Value>
  static POOL_INLINE typename L::Mask is_far(const Value* kept) {
    return (L::abs(kept[kAnchorX]) > 0x1p100f) | (L::abs(kept[kAnchorY]) > 0x1p100f);
  }
};

// The gradient of each input is a line in the other.
struct Covariance : OfTwoInputs {
  static constexpr const char* kName = "cov";
  static constexpr Parameter kParameters[kMaxParameters] = {{"correction", 0, INFINITY}};
  enum { kSlope = kMeans, kKept };

  template <class T>
  using Parameters = Variance<false>::Parameters<T>;
  using Gradient = Covariance;
  template <class L, bool Chained>
  using Backward = OneLine<L, Chained>;

  template <class L, class A, class P>
  static POOL_INLINE Outcome<L, 1, kKept> finish(A moments, const P& p) {
    const auto degrees = moments[0] - p.correction;
    const auto result = moments[Forward<L, true>::product(0, 1)] / degrees;
    const auto slope = L::with_nans_of(1 / degrees, result);
    return {degrees > 0, {result}, {moments[1], moments[2], moments[3], moments[4], slope}};
  }

  template <class L, class Value>
  static POOL_INLINE State<L, 3> start_backward(Value gradient, const Value* kept, int which) {
    State<L, 3> line = {};
    Lines<L, 1>::set(line, 0, gradient, kept[kSlope], which ? kept[kAnchorX] : kept[kAnchorY],
                     which ? kept[kRestX] : kept[kRestY]);
    return line;
  }

  template <class L, class Value>
  static POOL_INLINE Value finish_backward(State<L, 3> line, const Value* inputs, int which) {
    return Lines<L, 1>::at(line, 0, which ? inputs[0] : inputs[1]);
  }

  template <class L, class Value>
  static POOL_INLINE typename L::Mask needs_doubles(Value gradient, const Value* kept) {
    return is_far<L>(kept) | Lines<L, 1>::is_out_of_range(gradient, kept[kSlope]);
  }
};

// With the sums of products xx, xy and yy, it is r = xy / d, where d^2 = xx * yy + eps * count^2.
// The gradient of x has the slope 1 / d in y, and -r * yy / d^2 in x. Those may lie beyond float32,
// so it keeps their signed roots.
struct Correlation : OfTwoInputs {
  static constexpr const char* kName = "corr";
  static constexpr Parameter kParameters[kMaxParameters] = {{"eps", 0, INFINITY}};
  enum { kRootXX = kMeans, kRootXY, kRootYY, kKept };

  template <class T>
  struct Parameters {
    T root_of_eps;

    static Parameters of(const Numbers& numbers) { return {T(std::sqrt(numbers[0]))}; }
  };

  using Gradient = Correlation;
  template <class L, bool Chained>
  using Backward = TwoLines<L, Chained>;

  template <class L, class A, class P, class Value = typename L::Value>
  static POOL_INLINE Outcome<L, 1, kKept> finish(A moments, const P& p) {
    const auto product = Forward<L, true>::product;
    const Value xx = moments[product(0, 0)], xy = moments[product(0, 1)],
                yy = moments[product(1, 1)];
    const Value x_size = L::sqrt(xx), y_size = L::sqrt(yy), one = L::splat(1);
    Value d = L::select(xx == yy, xx, x_size * y_size);  // so that equal inputs give exactly 1
    if (p.root_of_eps > 0) {  // a hypotenuse, whose sides are not squared lest they overflow
      const Value least = moments[0] * p.root_of_eps, longer = L::select(d < least, least, d);
      const Value ratio = L::select(d < least, d, least) / longer;
      d = longer * L::sqrt(1 + ratio * ratio);
    }
    const Value rough = xy / d, size = L::select(L::abs(rough) > 1, one, L::abs(rough));
    const Value sign = L::select(rough < 0, -one, one), factor = -sign * L::sqrt(size) / d;
    return {typename L::Mask((d != 0) & (moments[0] > 0)),
            {sign * size},
            {moments[1], moments[2], moments[3], moments[4], factor * y_size, 1 / L::sqrt(d),
             factor * x_size}};
  }

  template <class L, class Value>
  static POOL_INLINE State<L, 6> start_backward(Value gradient, const Value* kept, int which) {
    State<L, 6> lines = {};
    Lines<L, 2>::set(lines, 0, gradient, slope<L>(which ? kept[kRootXY] : kept[kRootXX]),
                     kept[kAnchorX], kept[kRestX]);
    Lines<L, 2>::set(lines, 1, gradient, slope<L>(which ? kept[kRootYY] : kept[kRootXY]),
                     kept[kAnchorY], kept[kRestY]);
    return lines;
  }

  template <class L, class Value>
  static POOL_INLINE Value finish_backward(State<L, 6> lines, const Value* inputs, int) {
    return Lines<L, 2>::at(lines, 0, inputs[0]) + Lines<L, 2>::at(lines, 1, inputs[1]);
  }

  template <class L, class Value>
  static POOL_INLINE typename L::Mask needs_doubles(Value gradient, const Value* kept) {
    typename L::Mask needs = is_far<L>(kept);
    POOL_UNROLL
    for (int i = kRootXX; i < kKept; ++i) {
      const Value root = L::abs(kept[i]);
      needs = needs | (root > 0x1p60f) | ((root < 0x1p-60f) & (root > 0)) |
              Lines<L, 2>::is_out_of_range(gradient, L::rounded_to_float(root * root));
    }
    return needs;
  }

 private:
  template <class L, class Value>
  static POOL_INLINE Value slope(Value root) {
    return root * L::abs(root);
  }
};

}  // namespace torch_pool
