// The folds of core/reductions on vectors.
#pragma once

#include "cpu/simd/lanes.h"
// Only now, so that they are compiled for the instruction set that the line above switches to.
#include "core/reductions/list.h"

namespace torch_pool::POOL_TARGET {

template <class T>
using Accumulator = State<Vector<T>>;

// The lanes outside the mask take no part.
template <class R, class T = typename R::Lane>
POOL_INLINE Vec<T> masked(IntVec<T> mask, Vec<T> values) {
  return R::kAdds ? keep<T>(mask, values) : select<T>(mask, values, R::identity().value);
}

// f(Tag<R>) for the fold R on lanes of T, or null if there is none.
template <class Kernel, class T, class F>
Kernel visit_fold(Fold fold, bool chained, F f) {
  Kernel kernel = nullptr;
  Folds::visit<Vector<T>>(fold, chained, [&](auto tag) { kernel = f(tag); });
  return kernel;
}

}  // namespace torch_pool::POOL_TARGET
