// What all statistics share. A statistic folds a state of several fields, of which the first is the
// number of elements. It has kInputs, kResults and kKept, and:
//   Parameters<T>                            see Note [Parameters] in core/reduction.h
//   Forward                                  that fold; see moments.h for what else it has
//   finish(state, parameters)                the Outcome
//   Gradient                                 itself, or another that has the same three below, so
//                                            that their kernels are compiled once
//   Backward                                 a fold over the windows of each input
//   start_backward(gradient, kept, which)    a window's state in that, for the gradient of input
//                                            `which`; the identity if `kept` is all zero
//   finish_backward(state, inputs, which)    that gradient
//
// Note [Range]
// float32 may overflow or underflow on the way to a result that it could hold. So the CPU pools a
// tile again in doubles if it has states that are not safe and elements outside kSafeElements, and
// replaces the results that have suffered. The others keep their bits. What is kept is float32 all
// the same, and for that a statistic has:
//   fit_to_floats(outcome)           changes what is kept, so that float32 holds it
//   restore(kept)                    the reverse
//   needs_doubles(gradient, kept)    whether backward must take this window in doubles
#pragma once

#include "core/reductions/fold.h"

namespace torch_pool {

struct Statistic : ReductionDefaults {
  static constexpr Family kFamily = Family::Statistic;

  template <class L, class Value>
  static POOL_INLINE void restore(Value*) {}
};

template <class L, int Results, int Kept>
struct Outcome {
  typename L::Mask exists;  // if not, the first result is NaN and has no gradient
  typename L::Value results[Results], kept[Kept];
};

// A double holds only the upper bits of a 64-bit integer, so that becomes two, which add up to it.
template <class L, class Value = typename L::Value>
POOL_INLINE void split_long(typename L::Int bits, bool is_unsigned, Value& upper, Value& rest) {
  constexpr typename L::IntLane kLowerBits = (1 << 11) - 1;
  upper = L::converted(bits & ~kLowerBits), rest = L::converted(bits & kLowerBits);
  if (is_unsigned) upper += L::keep(bits < 0, L::splat(0x1p64));
}

template <class L>
POOL_INLINE typename L::Mask is_within(typename L::Value value, SafeRange range) {
  return (L::abs(value) >= range.low) & (L::abs(value) <= range.high);
}

// S::finish, with NaN and no gradient where there is no result.
template <class S, class L, class A, class P>
POOL_INLINE auto outcome_of(A state, const P& parameters, typename L::Lane min_count,
                            bool keeps_floats) {
  Outcome<L, S::kResults, S::kKept> outcome = S::template finish<L>(state, parameters);
  if (sizeof(typename L::Lane) == 8 && keeps_floats) S::template fit_to_floats<L>(outcome);
  const typename L::Mask has_enough = state.value >= min_count;
  outcome.exists = outcome.exists & has_enough;
  POOL_UNROLL
  for (int i = 0; i < S::kResults; ++i)
    outcome.results[i] =
        L::select(i ? has_enough : outcome.exists, outcome.results[i], L::splat(NAN));
  POOL_UNROLL
  for (int i = 0; i < S::kKept; ++i) outcome.kept[i] = L::keep(outcome.exists, outcome.kept[i]);
  return outcome;
}

}  // namespace torch_pool
