// The reductions on vectors. Each one has:
//   tap(source, offset, w)   the accumulator of one tap. `offset` is the tap's part of an offset,
//                            and w the weight of its dimension; see Note [Offsets] in core/axis.h
//   join(earlier, later)     two accumulators as one; see also `join` for three
//
// Note [Order]
// Ties go to the first tap and NaNs to the last, so `join` needs its taps in row-major order. For
// that reason offsets are found a dimension at a time from the innermost outwards. Max backward
// takes the same way back.
#pragma once

#include "cpu/simd/vectors.h"

namespace torch_pool::POOL_TARGET {

template <class T>
struct Accumulator {
  Vec<T> value;
  IntVec<T> offset;

  POOL_INLINE Vec<T>& operator[](int) { return value; }
};

// One of several fields, of which `value` is the first. The routes `along`, `planar` and
// `channels-last` do not take it.
template <class T, int Fields>
struct Record {
  Vec<T> value;
  IntVec<T> offset;
  Vec<T> rest[Fields - 1];

  POOL_INLINE Vec<T>& operator[](int field) { return field ? rest[field - 1] : value; }
};

// The offset of a window with no element: above all others, with room for more to be added.
template <class T>
constexpr Int<T> kNoOffset = Int<T>(1) << (8 * sizeof(T) - 2);

template <class T, Reduction Which, bool ReadsOffsets, bool WritesOffsets>
struct ReductionTraits {
  using Lane = T;
  static constexpr Reduction kReduction = Which;
  static constexpr int kFields = fields_of(Which);
  static constexpr int kFieldsRead = Which == Reduction::VarianceOfValues ? 1 : kFields;
  static constexpr bool kReadsOffsets = ReadsOffsets, kWritesOffsets = WritesOffsets;
  static constexpr bool kKeyed = Which == Reduction::Tied;   // its offsets are keys
  static constexpr bool kCounts = Which == Reduction::Mean;  // its offsets are counts
  static constexpr bool kNumbersTaps = !kKeyed && !kCounts;
  static constexpr bool kAdds =
      Which == Reduction::Sum || Which == Reduction::MaxBackward || !kNumbersTaps;
  static constexpr bool kCompares = compares(Which);
  static constexpr bool kDivides = Which == Reduction::Sum && std::is_floating_point_v<T>;

  // Of a window with no element.
  static POOL_INLINE Accumulator<T> identity() {
    return {splat(identity_of<T>(Which)), splat<Int<T>>(kNumbersTaps ? kNoOffset<T> : 0)};
  }
};

template <class T>
struct Sum : ReductionTraits<T, Reduction::Sum, false, false> {
  using A = Accumulator<T>;

  static POOL_INLINE A tap(A source, IntVec<T>, Int<T>) { return source; }
  static POOL_INLINE A join(A a, A b) {
    if constexpr (std::is_integral_v<T>) {  // wraps
      return {Vec<T>(UnsignedVec<T>(a.value) + UnsignedVec<T>(b.value)), IntVec<T>{}};
    } else {
      return {a.value + b.value, IntVec<T>{}};
    }
  }
};

template <class T, bool Minimum>
struct Extreme : ReductionTraits<T, Minimum ? Reduction::Min : Reduction::Max, false, false> {
  using A = Accumulator<T>;

  static POOL_INLINE A tap(A source, IntVec<T>, Int<T>) { return source; }
  static POOL_INLINE A join(A a, A b) {
#if POOL_NEON  // whose instructions pass NaNs on
    if constexpr (std::is_same_v<T, float>)
      return {Minimum ? vminq_f32(a.value, b.value) : vmaxq_f32(a.value, b.value), IntVec<T>{}};
#endif
    const Vec<T> value = extreme_of<T, Minimum>(a.value, b.value);
    return {with_nans_of<T>(value, a.value, a.value), IntVec<T>{}};
  }
};

// The extreme and its offset. Chained: the taps bring the offsets of inner dimensions.
template <class T, bool Minimum, bool Chained>
struct ArgExtreme
    : ReductionTraits<T, Minimum ? Reduction::ArgMin : Reduction::ArgMax, Chained, true> {
  using A = Accumulator<T>;

  static POOL_INLINE A tap(A source, IntVec<T> offset, Int<T>) {
    if constexpr (!Chained) return {source.value, offset};
    // Unsigned, because unused lanes hold anything.
    return {source.value, IntVec<T>(UnsignedVec<T>(source.offset) + UnsignedVec<T>(offset))};
  }
  // Needs 0 <= a.offset <= b.offset wherever b wins.
  static POOL_INLINE A join(A a, A b) {
    const auto wins = (Minimum ? b.value < a.value : b.value > a.value) | (b.value != b.value);
    if constexpr (POOL_X86 == 32 && sizeof(T) == 4) {  // more ports run these two than one blend
      return {select<T>(wins, b.value, a.value),
              extreme_of<Int<T>, false>(b.offset & wins, a.offset)};
    } else {
      return {wins ? b.value : a.value, wins ? b.offset : a.offset};
    }
  }
};

// An input takes the gradient of each window whose offset names it.
//
// Chained: inner dimensions follow, so this step looks only at the offset along its own axis, and
// hands on the rest. In a 3x3 window, offset 7 names row 2, which takes the gradient and the
// rest 1. Windows that differ only along this axis, and whose winners lie in the same row, have the
// same winner, so they hand on the same rest. Any other window's rest is too large, or wraps around
// to be, so `join` keeps the smallest.
template <class T, bool Chained>
struct MaxBackward : ReductionTraits<T, Reduction::MaxBackward, true, Chained> {
  using A = Accumulator<T>;
  using Unsigned = std::make_unsigned_t<Int<T>>;

  static POOL_INLINE A tap(A source, IntVec<T> offset, Int<T> weight) {
    if constexpr (!Chained) return {keep<T>(source.offset == offset, source.value), IntVec<T>{}};
    const auto rest = UnsignedVec<T>(source.offset) - UnsignedVec<T>(offset);
    const IntVec<T> named = rest <= splat(Unsigned(weight - 1));
    return {keep<T>(named, source.value), IntVec<T>(rest)};
  }
  static POOL_INLINE A join(A a, A b) {
    const auto rest = extreme_of<Unsigned, true>(Vec<Unsigned>(a.offset), Vec<Unsigned>(b.offset));
    return {a.value + b.value, IntVec<T>(rest)};
  }
};

// The greatest key, and the sum of the values that have it. Keys are unsigned, and take the place
// of offsets. See Note [Ties] in staging/tied_reader.h.
template <class T>
struct Tied : ReductionTraits<T, Reduction::Tied, true, true> {
  using A = Accumulator<T>;

  static POOL_INLINE A tap(A source, IntVec<T>, Int<T>) { return source; }
  template <class... More>
  static POOL_INLINE A join(A a, More... more) {
    using Unsigned = std::make_unsigned_t<Int<T>>;
    auto key = UnsignedVec<T>(a.offset);
    ((key = extreme_of<Unsigned, false>(key, UnsignedVec<T>(more.offset))), ...);
    const auto tied = [&](A tap)
                          POOL_LAMBDA { return keep<T>(tap.offset == IntVec<T>(key), tap.value); };
    return {(tied(a) + ... + tied(more)), IntVec<T>(key)};
  }
};

// The sum of the values under a mask of ones, and their count. The mask takes the place of offsets.
// Only kernels that see whole windows have it, since they also divide.
struct Mean : ReductionTraits<float, Reduction::Mean, true, false> {
  using A = Accumulator<float>;

  static POOL_INLINE A tap(A source, IntVec<float>, int32_t) {
    return {keep<float>(source.offset > 0, source.value), source.offset};
  }
  static POOL_INLINE A join(A a, A b) { return {a.value + b.value, a.offset + b.offset}; }
  static POOL_INLINE Vec<float> result(A a) {
    const auto count = extreme_of<int32_t, false>(a.offset, splat<int32_t>(1));
    return a.value / __builtin_convertvector(count, Vec<float>);
  }
};

// Its fields are the count, the anchor, the mean less the anchor, and the sum of squared
// deviations. See Note [Variance] in statistics/variance.h.
template <class T, Reduction Which>
struct Variance : ReductionTraits<T, Which, false, false> {
  using A = Record<T, 4>;

  static POOL_INLINE A identity() { return A(); }
  static POOL_INLINE A tap(A source, IntVec<T>, Int<T>) {
    if constexpr (Which == Reduction::Variance) return source;
    const Vec<T> value = source.value;  // an infinity makes a NaN
    return {splat(T(1)), IntVec<T>{}, {value, Vec<T>{}, value - value}};
  }
  static POOL_INLINE A join(A a, A b) {
    const Vec<T> count = a[0] + b[0], anchor = select<T>(a[0] > 0, a[1], b[1]);
    const Vec<T> gap = (b[1] - anchor) + (b[2] - a[2]);
    const Vec<T> shift = gap * (b[0] / extreme_of<T, false>(count, splat(T(1))));
    return {count, IntVec<T>{}, {anchor, a[2] + shift, a[3] + (b[3] + shift * a[0] * gap)}};
  }
};

// A line, slope * (input - anchor) + height, with the fields in that order. A sum keeps the anchor
// of the steeper one, so that a far anchor counts only as much as its line does.
template <class T>
struct VarianceBackward : ReductionTraits<T, Reduction::VarianceBackward, false, false> {
  using A = Record<T, 3>;

  static POOL_INLINE A identity() { return A(); }
  static POOL_INLINE A tap(A source, IntVec<T>, Int<T>) { return source; }
  static POOL_INLINE A join(A a, A b) {
    const auto size = [&](Vec<T> slope) POOL_LAMBDA { return IntVec<T>(slope) & kHighest<Int<T>>; };
    const IntVec<T> steeper = size(b[0]) > size(a[0]);
    const Vec<T> moved = select<T>(steeper, a[0], -b[0]) * (b[1] - a[1]);
    return {a[0] + b[0], IntVec<T>{}, {select<T>(steeper, b[1], a[1]), a[2] + (b[2] + moved)}};
  }
};

// Three accumulators as one, in their order.
template <class R, class A>
POOL_INLINE A join(A a, A b, A c) {
  using T = typename R::Lane;
  if constexpr (R::kCompares && !R::kWritesOffsets && !POOL_NEON) {
    // `extreme_of` keeps a NaN in its last argument, and one test finds those in the other two.
    constexpr bool kMinimum = R::kReduction == Reduction::Min;
    const Vec<T> value =
        extreme_of<T, kMinimum>(extreme_of<T, kMinimum>(a.value, b.value), c.value);
    return {with_nans_of<T>(value, a.value, b.value), IntVec<T>{}};
  } else if constexpr (R::kKeyed) {
    return R::join(a, b, c);
  } else {
    return R::join(R::join(a, b), c);
  }
}

// The lanes outside the mask take no part.
template <class R, class T = typename R::Lane>
POOL_INLINE Vec<T> masked(IntVec<T> mask, Vec<T> values) {
  return R::kAdds ? keep<T>(mask, values) : select<T>(mask, values, R::identity().value);
}

// Calls f(Tag<R>) for the reduction R on lanes of T. Returns null if there is none.
template <class Kernel, class T, class F>
Kernel visit_reduction(Reduction reduction, [[maybe_unused]] bool chained, F f) {
  constexpr bool kWide = sizeof(T) > 1;  // a byte has room for neither a sum nor an offset
  switch (reduction) {
    case Reduction::Max: return f(Tag<Extreme<T, false>>{});
    case Reduction::Min: return f(Tag<Extreme<T, true>>{});
    case Reduction::Sum:
      if constexpr (kWide) return f(Tag<Sum<T>>{});
      break;
    case Reduction::ArgMax:
      if constexpr (kWide)
        return chained ? f(Tag<ArgExtreme<T, false, true>>{})
                       : f(Tag<ArgExtreme<T, false, false>>{});
      break;
    case Reduction::ArgMin:
      if constexpr (kWide)
        return chained ? f(Tag<ArgExtreme<T, true, true>>{}) : f(Tag<ArgExtreme<T, true, false>>{});
      break;
    case Reduction::MaxBackward:
      if constexpr (kIsFloat<T>)
        return chained ? f(Tag<MaxBackward<T, true>>{}) : f(Tag<MaxBackward<T, false>>{});
      break;
    case Reduction::Tied:
      if constexpr (kIsFloat<T>) return f(Tag<Tied<T>>{});
      break;
    case Reduction::Mean:
      if constexpr (std::is_same_v<T, float>) return f(Tag<Mean>{});
      break;
    case Reduction::Variance:
      if constexpr (kIsFloat<T>) return f(Tag<Variance<T, Reduction::Variance>>{});
      break;
    case Reduction::VarianceOfValues:
      if constexpr (kIsFloat<T>) return f(Tag<Variance<T, Reduction::VarianceOfValues>>{});
      break;
    case Reduction::VarianceBackward:
      if constexpr (kIsFloat<T>) return f(Tag<VarianceBackward<T>>{});
      break;
  }
  return nullptr;
}

}  // namespace torch_pool::POOL_TARGET
