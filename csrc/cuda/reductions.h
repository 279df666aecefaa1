// The reductions, on one element at a time. Each one has:
//   identity()                   the accumulator of a window with no element
//   add(later, source, offset)   folds in a tap that lies before all those in `later`. `offset` is
//                                the tap's part of an offset; see Note [Offsets] in core/axis.h
//   join(a, b)                   two accumulators as one, in any order; not for max backward
#pragma once

#include "core/job.h"
#include "cuda/access.h"

namespace torch_pool::cuda {

template <class T, class I>
struct Accumulator {
  T value;
  I offset;
};

template <class T, class I, Reduction Which, bool ReadsOffsets, bool WritesOffsets>
struct ReductionTraits {
  using Scalar = T;
  using Index = I;
  static constexpr Reduction kReduction = Which;
  static constexpr bool kReadsOffsets = ReadsOffsets, kWritesOffsets = WritesOffsets;
  static constexpr bool kAdds = Which == Reduction::Sum || Which == Reduction::MaxBackward;
  static constexpr bool kCompares = Which == Reduction::Max || Which == Reduction::ArgMax;
  static constexpr bool kDivides = Which == Reduction::Sum && std::is_floating_point_v<T>;

  I weight;  // of the innermost axis that the kernel reduces
};

template <class T, class I>
struct Sum : ReductionTraits<T, I, Reduction::Sum, false, false> {
  using A = Accumulator<T, I>;

  POOL_INLINE A identity() const { return {}; }
  POOL_INLINE A add(A later, A source, I) const { return join(later, source); }
  static POOL_INLINE A join(A a, A b) {
    if constexpr (std::is_integral_v<T>) {  // wraps
      return {T(uint64_t(a.value) + uint64_t(b.value)), 0};
    } else {
      return {a.value + b.value, 0};
    }
  }
};

// Minima too: the kernel reverses the order of their values.
template <class T, class I>
struct Max : ReductionTraits<T, I, Reduction::Max, false, false> {
  using A = Accumulator<T, I>;

  POOL_INLINE A identity() const { return {kLowest<T>, 0}; }
  POOL_INLINE A add(A later, A source, I) const { return join(later, source); }
  static POOL_INLINE A join(A a, A b) {
    if constexpr (std::is_floating_point_v<T>) {
      if (b.value != b.value) return b;
    }
    return {max(a.value, b.value), 0};
  }
};

// The maximum and its offset. Equal values go to the lower offset, so dimensions can be reduced in
// any order. Chained: the taps bring the offsets that an earlier launch found.
template <class T, class I, bool Chained>
struct ArgMax : ReductionTraits<T, I, Reduction::ArgMax, Chained, true> {
  using A = Accumulator<T, I>;
  using Unsigned = std::make_unsigned_t<I>;
  // The offset of a window with no element: above all others, with room for more to be added.
  static constexpr I kNoOffset = I(1) << (8 * sizeof(I) - 2);

  POOL_INLINE A identity() const { return {kLowest<T>, kNoOffset}; }
  POOL_INLINE A add(A later, A source, I offset) const {
    if constexpr (!Chained && !std::is_floating_point_v<T>) {
      return {max(later.value, source.value), source.value >= later.value ? offset : later.offset};
    } else {
      return join(later,
                  {source.value, Chained ? I(Unsigned(source.offset) + Unsigned(offset)) : offset});
    }
  }

  static POOL_INLINE A join(A a, A b) {
    if constexpr (std::is_floating_point_v<T>) {  // the last NaN wins
      if (b.value != b.value) return a.value != a.value && a.offset > b.offset ? a : b;
    }
    const I kept = b.value == a.value ? min(a.offset, b.offset) : a.offset;
    return {max(a.value, b.value), b.value > a.value ? b.offset : kept};
  }
};

// An input takes the gradient of each window whose offset names it. A launch looks only at the
// offset along its own axes, and hands the rest to the next. Windows that differ only along those
// axes, and whose winners agree along them, have the same winner; so one rest serves them all.
template <class T, class I>
struct MaxBackward : ReductionTraits<T, I, Reduction::MaxBackward, true, true> {
  using A = Accumulator<T, I>;
  using Unsigned = std::make_unsigned_t<I>;

  POOL_INLINE A identity() const { return {0, -1}; }
  POOL_INLINE A add(A later, A source, I offset) const {
    const Unsigned rest = Unsigned(source.offset) - Unsigned(offset);
    const bool named = rest < Unsigned(this->weight);
    return {named ? later.value + source.value : later.value, named ? I(rest) : later.offset};
  }
};

// Calls f(Tag<R>) for the reduction R on sources of type E.
template <class E, class I, class F>
void visit_reduction(Reduction reduction, bool chained, F f) {
  using T = ScalarOf<E>;
  switch (reduction) {
    case Reduction::Sum: return f(Tag<Sum<T, I>>{});
    case Reduction::Max:
    case Reduction::Min: return f(Tag<Max<T, I>>{});
    case Reduction::ArgMax:
    case Reduction::ArgMin:
      if (!chained) return f(Tag<ArgMax<T, I, false>>{});
      if constexpr (!kIsHalf<E>) f(Tag<ArgMax<T, I, true>>{});  // partial results are never halves
      return;
    case Reduction::MaxBackward:
      if constexpr (kIsFloat<E>) f(Tag<MaxBackward<T, I>>{});
      return;
    default: return;  // only for jobs that are staged
  }
}

}  // namespace torch_pool::cuda
