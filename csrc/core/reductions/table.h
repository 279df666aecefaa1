// The reductions as data, and the fold that a job comes down to.
#pragma once

#include <string_view>

#include "core/job.h"
#include "core/reductions/list.h"

namespace torch_pool {

template <class R>
constexpr Reduction describe(int number) {
  Reduction row = {};
  row.name = R::kName, row.number = number, row.family = R::kFamily;
  if constexpr (R::kFamily == Family::Rank) {
    row.rank = R::kRank, row.backward = kFold<ToWinner>;
  } else {
    row.forward = kFold<R::template Forward>, row.backward = kFold<R::template Backward>;
  }
  if constexpr (R::kFamily == Family::Linear)
    row.averages = R::kAverages, row.in_doubles = R::kInDoubles;
  if constexpr (R::kFamily == Family::Extreme) row.with_offsets = kFold<R::template WithOffsets>;
  if constexpr (R::kFamily == Family::Statistic) {
    constexpr int kFields = R::template Forward<Scalar<double>, true>::kFields;
    static_assert(R::kKept <= kMaxKept && R::kKept < kFields, "the outcome replaces the state");
    row.kept = R::kKept, row.safe_elements = R::kSafeElements, row.safe_results = R::kSafeResults;
  }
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
