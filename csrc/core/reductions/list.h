// Every reduction and every fold, and the way from one's number to its type.
#pragma once

#include "core/reductions/covariance.h"
#include "core/reductions/extreme.h"
#include "core/reductions/rank.h"
#include "core/reductions/sum.h"
#include "core/reductions/variance.h"

namespace torch_pool {

template <class... R>
struct ReductionList {
  // Calls f(Tag<R>) if the reduction is of that family.
  template <Family Wanted, class F>
  static void visit(const Reduction& reduction, const F& f) {
    int number = 0;
    const auto visit_one = [&](auto tag) {
      if constexpr (decltype(tag)::type::kFamily == Wanted) {
        if (number == reduction.number) f(tag);
      }
      ++number;
    };
    (visit_one(Tag<R>{}), ...);
  }
};

template <template <class, bool> class... R>
struct FoldList {
  using Any = Scalar<double>;
  static constexpr FoldTraits kTraits[] = {{R<Any, false>::kName, R<Any, false>::kBeside,
                                            R<Any, false>::kPicks, R<Any, false>::kFields}...};

  template <template <class, bool> class Wanted>
  static constexpr Fold find() {
    static_assert((std::is_same_v<Wanted<Any, false>, R<Any, false>> || ...), "list it in Folds");
    int number = 0;
    (void)((std::is_same_v<Wanted<Any, false>, R<Any, false>> || (++number, false)) || ...);
    return Fold(number);
  }

  // Calls f(Tag<R>) for the fold on lanes L, if it exists for those.
  template <class L, class F>
  static void visit(Fold fold, bool chained, const F& f) {
    int number = 0;
    ((number++ == int(fold) ? visit_one<R<L, false>, R<L, true>>(chained, f) : void()), ...);
  }

 private:
  template <class Plain, class Chained, class F>
  static void visit_one([[maybe_unused]] bool chained, [[maybe_unused]] const F& f) {
    if constexpr (Plain::kExists && Plain::kHasChainedForm) {
      chained ? f(Tag<Chained>{}) : f(Tag<Plain>{});
    } else if constexpr (Plain::kExists) {
      f(Tag<Plain>{});
    }
  }
};

using Maximum = Extreme<false>;
using Minimum = Extreme<true>;

using Reductions =
    ReductionList<Sum<false>, Sum<true>, Maximum, Minimum, Variance<false>, Variance<true>,
                  VarianceAndMean, Covariance, Correlation, Quantile, Mode, OwnRank>;
using Folds = FoldList<Add, MaskedMean, Maximum::Forward, Minimum::Forward, Maximum::WithOffsets,
                       Minimum::WithOffsets, ToWinner, Tied, Moments, MomentsAndSum, CoMoments,
                       OneLine, TwoLines>;

template <template <class, bool> class R>
constexpr Fold kFold = Folds::find<R>();

}  // namespace torch_pool
