// What code that knows no particular reduction is told about one. core/reductions/ has them all.
#pragma once

#include "core/elements.h"

namespace torch_pool {

// A way to join two groups of elements into one: its place in `Folds`, in reductions/list.h.
enum class Fold : int {};

// What a fold carries beside its values, in an integer. See Note [Offsets] in axis.h.
enum class Beside {
  Nothing,
  FoundOffset,  // that of the winner so far
  GivenOffset,  // that of a window's winner, which it follows back to the input
  Key,          // see Note [Ties] in reductions/extreme.h
  Count,
};

// Whether a fold gives one of its taps, and so never rounds.
enum class Picks { None, Greatest, Least };

struct FoldTraits {
  const char* name;
  Beside beside;
  Picks picks;
  int fields;  // of its state, apart from what is beside them

  constexpr bool finds_offsets() const { return beside == Beside::FoundOffset; }
  constexpr bool follows_offsets() const { return beside == Beside::GivenOffset; }
  constexpr bool has_keys() const { return beside == Beside::Key; }
  constexpr bool counts() const { return beside == Beside::Count; }
  // Such a fold is its own transpose, over the windows of each input.
  constexpr bool is_linear() const {
    return beside == Beside::Nothing && picks == Picks::None && fields == 1;
  }

  // The value of a window with no element.
  template <class T>
  constexpr T identity() const {
    return picks == Picks::Greatest ? kLowest<T> : picks == Picks::Least ? kHighest<T> : T(0);
  }
};

enum class Family {
  Linear,     // a linear fold, perhaps over a divisor
  Extreme,    // a fold that picks, with a rule for ties
  Statistic,  // a fold of several fields; see reductions/statistic.h
  Rank,       // selected, not folded; see reductions/rank.h
};

enum class Interpolation { Linear, Lower, Higher, Midpoint, Nearest };

struct Parameters {
  int64_t min_count = 0;  // a window with fewer elements gives NaN, no winner and no gradient
  double correction = 0;
  double q = 0.5;
  Interpolation interpolation = Interpolation::Lower;
  bool q_is_float = false;  // it was given as a float32

  bool interpolates() const {
    return interpolation == Interpolation::Linear || interpolation == Interpolation::Midpoint;
  }
};

// A place among a window's sorted elements: `weight` of the way from rank `lower` to the next.
template <class T>
struct Rank {
  int64_t lower;
  T weight;
};

// The magnitudes with which float32 neither overflows nor underflows.
struct SafeRange {
  float low, high;
};

constexpr int kMaxKept = 3;

struct Reduction {
  const char* name;
  int number;  // its place in `Reductions`, in reductions/list.h
  Family family;
  bool averages;
  bool in_doubles;  // it sums in those, and its result is a float even for int64
  Fold forward, with_offsets, backward;
  int kept;  // of a statistic, as are the ranges
  SafeRange safe_elements, safe_results;
  Rank<double> (*rank)(int64_t count,
                       const Parameters&);  // null for one that selects the most frequent
};

}  // namespace torch_pool
