// What all statistics share. A statistic folds a state of several fields, of which the first is the
// number of elements. It has:
//   Forward                          that fold; start(value, rest, count) is the state of an
//                                    element `value + rest`
//   is_defined(count, parameters)    whether so many elements have a result
//   finish(state, parameters)        the result, and the kKept numbers that backward needs
//   Backward                         a fold over the windows of each input
//   start_backward(gradient, kept)   a window's state in that; the identity if `kept` is all zero
//   finish_backward(state, input)    the input's gradient
// The parameters are those of Parameters, which a GPU has already converted to its lanes.
//
// Note [Range]
// float32 may overflow or underflow on the way to a result that it could hold. So the CPU pools a
// tile again in doubles if it has results outside kSafeResults and elements outside kSafeElements,
// and replaces the results that have suffered. The others keep their bits. What is kept is float32
// all the same, and for that a statistic has:
//   fit_to_floats(outcome)           changes what is kept, so that float32 holds it
//   restore(kept)                    the reverse
//   needs_doubles(gradient, kept)    whether backward must take this window in doubles
#pragma once

#include "core/reductions/fold.h"

namespace torch_pool {

// A double holds only the upper bits of an int64. These are its rest.
constexpr int64_t kLowerBits = (1 << 11) - 1;

template <class L, int Kept>
struct Outcome {
  typename L::Value result, kept[Kept];
};

template <class S, class L, class P>
POOL_INLINE typename L::Mask has_result(typename L::Value count, const P& parameters) {
  return (count > 0) & (count >= typename L::Lane(parameters.min_count)) &
         S::template is_defined<L>(count, parameters);
}

template <class L>
POOL_INLINE typename L::Mask is_within(typename L::Value value, SafeRange range) {
  return (L::abs(value) >= range.low) & (L::abs(value) <= range.high);
}

// S::finish, with NaN and no gradient where there is no result.
template <class S, class L, class A, class P>
POOL_INLINE Outcome<L, S::kKept> outcome_of(A state, const P& parameters, bool keeps_floats) {
  Outcome<L, S::kKept> outcome = S::template finish<L>(state, parameters);
  if (sizeof(typename L::Lane) == 8 && keeps_floats) S::template fit_to_floats<L>(outcome);
  const typename L::Mask exists = has_result<S, L>(state.value, parameters);
  outcome.result = L::select(exists, outcome.result, L::splat(NAN));
  POOL_UNROLL
  for (int i = 0; i < S::kKept; ++i) outcome.kept[i] = L::keep(exists, outcome.kept[i]);
  return outcome;
}

}  // namespace torch_pool
