// The reductions as data, and the fold that a job comes down to.
#pragma once

#include <array>
#include <string_view>

#include "core/job.h"
#include "core/reductions/list.h"

namespace torch_pool {

template <class R>
constexpr Reduction describe(int number) {
  Reduction row = {};
  row.name = R::kName, row.number = number, row.family = R::kFamily;
  for (const Parameter& parameter : R::kParameters) {
    if (parameter.name) row.parameters[row.parameter_count++] = parameter;
  }
  row.stacks = R::kStacks, row.inputs = R::kInputs, row.results = R::kResults, row.kept = R::kKept;
  static_assert(R::kInputs <= kMaxInputs && R::kResults <= kMaxResults);
  if constexpr (R::kFamily == Family::Rank) {
    row.asks = R::kAsks, row.backward = kFold<ToWinner>;
    if constexpr (R::kAsks == Question::AtRanks) {
      row.blends = [](const Numbers& numbers) { return R::of(numbers, 0).blends(); };
      row.rank = [](const Numbers& numbers, int result, int64_t count) {
        return R::of(numbers, result).template rank<double>(count);
      };
    } else if constexpr (R::kAsks == Question::OwnRank) {
      row.score = [](const Numbers& numbers, double below, double equal, double count) {
        return R::of(numbers, 0).score(below, equal, count);
      };
    }
  } else {
    row.forward = kFold<R::template Forward>, row.backward = kFold<R::template Backward>;
  }
  if constexpr (R::kFamily == Family::Linear) row.averages = R::kAverages;
  if constexpr (R::kFamily == Family::Extreme) row.with_offsets = kFold<R::template WithOffsets>;
  return row;
}

template <class... R>
constexpr std::array<Reduction, sizeof...(R)> describe_all(ReductionList<R...>) {
  int number = 0;
  return {describe<R>(number++)...};
}

inline constexpr auto kReductions = describe_all(Reductions{});

inline const Reduction* reduction_named(std::string_view name) {
  for (const Reduction& reduction : kReductions) {
    if (name == reduction.name) return &reduction;
  }
  fail("there is no reduction '", std::string(name), "'");
}

// See Note [Parameters] in core/reduction.h.
inline void check_parameters(const Reduction& reduction, const Numbers& numbers) {
  const size_t count = reduction.parameter_count;
  require(reduction.stacks ? numbers.size() >= count : numbers.size() == count, "reduction '",
          reduction.name, "' takes ", count, " parameters, got ", numbers.size());
  for (size_t i = 0; i < numbers.size(); ++i) {
    const auto [name, low, high] = reduction.parameters[min(i, count - 1)];
    if (low <= numbers[i] && numbers[i] <= high) continue;
    if (high == INFINITY) fail(name, " must be ", int(low), " or more, got ", numbers[i]);
    fail(name, " must be from ", int(low), " to ", int(high), ", got ", numbers[i]);
  }
}

inline const FoldTraits& traits_of(Fold fold) { return Folds::kTraits[int(fold)]; }

// For a job that neither selects nor only indexes.
inline Fold fold_of(const Job& job) {
  if (job.finds_winners() && job.ties != Ties::First) return kFold<Tied>;
  if (is_backward(job.op)) return job.reduction->backward;
  return job.offsets ? job.reduction->with_offsets : job.reduction->forward;
}

// Of the job's reduction, whichever fold it is running.
inline Picks picks_of(const Job& job) {
  return job.is_of(Family::Extreme) ? traits_of(job.reduction->forward).picks : Picks::None;
}

}  // namespace torch_pool
