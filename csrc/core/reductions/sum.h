// Sum and mean.
#pragma once

#include "core/reductions/fold.h"

namespace torch_pool {

template <class L, bool Chained>
struct Add : FoldOn<L, Chained, Beside::Nothing> {
  using A = State<L>;
  static constexpr const char* kName = "sum";
  static constexpr bool kExists = sizeof(typename L::Lane) > 2;

  static POOL_INLINE A join(A a, A b) { return {L::add(a.value, b.value), typename L::Int{}}; }
};

// The sum of the values under a mask of ones, and their count, in one pass. The mask lies beside
// the values. Only kernels that see whole windows have it, since they also divide.
template <class L, bool Chained>
struct MaskedMean : FoldOn<L, Chained, Beside::Count> {
  using A = State<L>;
  static constexpr const char* kName = "masked mean";
  static constexpr bool kExists = std::is_same_v<typename L::Lane, float>;

  static POOL_INLINE A tap(A source, typename L::Int, typename L::IntLane) {
    return {L::keep(source.offset > 0, source.value), source.offset};
  }
  static POOL_INLINE A join(A a, A b) { return {a.value + b.value, a.offset + b.offset}; }
  static POOL_INLINE typename L::Value result(A a) {
    return a.value / L::converted(L::template unsigned_extreme<false>(a.offset, L::splat_int(1)));
  }
};

template <bool Averages>
struct Sum : ReductionDefaults {
  static constexpr const char* kName = Averages ? "mean" : "sum";
  static constexpr Family kFamily = Family::Linear;
  static constexpr bool kAverages = Averages;

  template <class L, bool Chained>
  using Forward = Add<L, Chained>;
  template <class L, bool Chained>
  using Backward = Add<L, Chained>;
};

}  // namespace torch_pool
