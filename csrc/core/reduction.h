// What code that knows no particular reduction is told about one. core/reductions/ has them all.
#pragma once

#include <vector>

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

// What a reduction of the family Rank asks of a window.
enum class Question {
  None,
  AtRanks,       // for each result, the element at a Rank
  MostFrequent,  // and the least of several such
  OwnRank,       // how many elements lie below the input at the result's own position, and equal it
};

// Note [Parameters]
// A call has a list of numbers whose meaning only its reduction knows, such as a variance's
// correction. The reduction names each in kParameters, with its bounds, and reads the list into a
// struct of its own. If it has kStacks, the last number may repeat, and gives a result each time.
using Numbers = std::vector<double>;

struct Parameter {
  const char* name;  // null after the last
  double low, high;
};

constexpr int kMaxParameters = 3;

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

// See Note [Range] in reductions/statistic.h.
constexpr SafeRange kSafeElements = {0x1p-30f, 0x1p36f};

constexpr int kMaxInputs = 2, kMaxResults = 2;  // of a statistic

struct Reduction {
  const char* name;
  int number;  // its place in `Reductions`, in reductions/list.h
  Family family;
  Parameter parameters[kMaxParameters];
  int parameter_count;
  bool stacks;
  int inputs, results, kept;  // the last counts a statistic's numbers for each window
  bool averages;
  Fold forward, with_offsets, backward;
  // Of the family Rank; see reductions/rank.h.
  Question asks;
  bool (*blends)(const Numbers&);
  Rank<double> (*rank)(const Numbers&, int result, int64_t count);
  double (*score)(const Numbers&, double below, double equal, double count);
};

// A reduction may replace these.
struct ReductionDefaults {
  static constexpr Parameter kParameters[kMaxParameters] = {};
  static constexpr bool kStacks = false;
  static constexpr int kInputs = 1, kResults = 1, kKept = 0;
};

}  // namespace torch_pool
