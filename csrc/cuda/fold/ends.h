// The two ends of each family's fold. Each struct has the fold R, and:
//   start(call, item)           the state of an input, or backward of a window
//   finish(call, state, item)   the result of a window, or backward of an input
#pragma once

#include "cuda/fold/call.h"

namespace torch_pool::cuda {

template <class L>
constexpr bool kIsNarrow = sizeof(typename L::Lane) == 4;

template <class L, class Fold, bool Backward, bool Counts = false>
struct Ends {
  using Lanes = L;
  using R = Fold;
  using Cell = cuda::Cell<R, typename L::Lane, Counts>;
  static constexpr bool kBackward = Backward, kReadsInput = false, kReadsOther = false,
                        kDivides = false;
};

template <class L, bool Counts, class T = typename L::Lane>
struct Sums : Ends<L, Add<L, false>, false, Counts> {
  static constexpr bool kDivides = true;

  static POOL_DEVICE State<L> start(const Call<L>&, const Item<L>& item) {
    return {T(item.value), 0};
  }

  static POOL_DEVICE Result<L> finish(const Call<L>& call, State<L> sum, const Item<L>& item) {
    const T divisor = Counts && call.by_counts ? max(item.count, 1) : item.divisor;
    if constexpr (kIsFloat<T>) {
      const T mean = quotient(sum.value, divisor);
      return {Counts && call.has_too_few(item.count) ? T(call.is_jvp ? 0 : NAN) : mean};
    } else {
      const bool negates = Int128(divisor) < 0;
      return {integer_mean(sum.value, negates ? 0 - divisor : divisor, negates)};
    }
  }
};

template <class L, class T = typename L::Lane>
struct SumGradients : Ends<L, Add<L, false>, true> {
  static constexpr bool kDivides = true;

  static POOL_DEVICE State<L> start(const Call<L>& call, const Item<L>& item) {
    if (!call.counts && call.counting == Counting::Constant) return {item.value, 0};
    const T count = call.counts ? static_cast<const T*>(call.counts)[item.position] : 0;
    const T divisor = call.by_counts ? max(count, 1) : item.divisor;
    const bool varies = call.by_counts || call.counting != Counting::Constant;
    return {L::keep(!call.has_too_few(count), quotient(item.value, varies ? divisor : 1)), 0};
  }

  static POOL_DEVICE Result<L> finish(const Call<L>& call, State<L> sum, const Item<L>&) {
    return {quotient(sum.value, call.divisor)};
  }
};

// In floats, extremes are folded as keys; see Note [Ties] in core/reductions/extreme.h. Those take
// one instruction to compare, and leave 0 for a tap that has no element.
using Keys = Scalar<unsigned, int>;

// The reverse of `key_of`.
template <class L, class Key = typename L::Unsigned>
POOL_DEVICE typename L::Lane float_of(typename L::Unsigned key) {
  constexpr int kSign = 8 * sizeof(Key) - 1;
  return bit_cast<typename L::Lane>(key ^ (Key(~typename L::Int(key) >> kSign) | Key(1) << kSign));
}

struct KeyWinner : Maximum::WithOffsets<Keys, true> {
  static POOL_DEVICE A join(A a, A b) {  // of two NaNs, the later wins
    return {max(a.value, b.value), b.value > min(a.value, ~1u) ? b.offset : a.offset};
  }
};

// Without keys, only the offsets tell the lowest element from a tap that has none.
template <class L, class Ordered = Maximum::WithOffsets<L, true>>
struct WideWinner : Ordered {
  static POOL_DEVICE State<L> join(State<L> a, State<L> b) { return join_unordered<Ordered>(a, b); }
};

template <class L, bool HasOffsets>
using ExtremeFold =
    std::conditional_t<!kIsNarrow<L>, WideWinner<L>,
                       std::conditional_t<HasOffsets, KeyWinner, Maximum::Forward<Keys, true>>>;

// The bits of an integer, changed so that the best is the greatest as an int64. It undoes itself.
POOL_DEVICE int64_t in_signed_order(int64_t bits, Type type, bool is_least) {
  return bits ^ (type == Type::UInt64 ? kLowest<int64_t> : 0) ^ -int64_t(is_least);
}

// A minimum is the maximum of the values in reversed order.
template <class L, bool HasOffsets, bool Counts, class R = ExtremeFold<L, HasOffsets>,
          class T = typename L::Lane>
struct Extremes : Ends<L, R, false, Counts> {
  static POOL_DEVICE T flipped(const Call<L>& call, T value) {
    if constexpr (kIsFloat<T>) {
      return value * T(call.is_least ? -1 : 1);
    } else {
      return in_signed_order(value, call.views.values[kSources].type, call.is_least);
    }
  }

  static POOL_DEVICE typename R::A start(const Call<L>& call, const Item<L>& item) {
    const T value = flipped(call, item.value);
    if constexpr (kIsNarrow<L>) {
      return {unsigned(key_of<L, false>(value)), 0};
    } else {
      return {value, 0};
    }
  }

  static POOL_DEVICE Result<L> finish(const Call<L>& call, typename R::A best,
                                      const Item<L>& item) {
    Result<L> result = {T(best.value), best.offset < call.taps ? best.offset : -1};
    if constexpr (kIsNarrow<L>)
      result = {float_of<L>(max(best.value, key_of<L, false>(kLowest<T>))),
                best.value ? best.offset : -1};
    if (Counts && kIsFloat<T> && call.has_too_few(item.count))
      return {T(kIsFloat<T> ? NAN : 0), -1};
    return {flipped(call, result.value), result.offset};
  }
};

// Chained, it may take a dimension at a time; see ToWinner in core/reductions/extreme.h.
template <class L, bool Chained>
struct WinnerGradients : Ends<L, ToWinner<L, Chained>, true> {
  static POOL_DEVICE State<L> start(const Call<L>&, const Item<L>& item) {
    return {item.value, item.offset};
  }
  static POOL_DEVICE Result<L> finish(const Call<L>&, State<L> sum, const Item<L>&) {
    return {sum.value};
  }
};

template <class L, bool Backward, bool Counts, class T = typename L::Lane>
struct TiedSums : Ends<L, Tied<L, false>, Backward, Counts> {
  static constexpr bool kReadsInput = true;

  static POOL_DEVICE State<L> start(const Call<L>& call, const Item<L>& item) {
    if (!Backward) return {item.value, key_at(call, item)};
    return {share_of(call, item.position, item.value),
            ~known<unsigned, typename L::Int>(call, call.keys, item.position)};
  }

  static POOL_DEVICE Result<L> finish(const Call<L>& call, State<L> tied, const Item<L>& item) {
    if (Backward) return {L::keep(tied.offset == ~key_at(call, item), tied.value)};
    if (Counts && call.has_too_few(item.count)) return {0, tied.offset};
    return {share_of(call, item.position, tied.value), tied.offset};
  }

 private:
  template <class Short, class Own>
  static POOL_DEVICE Own known(const Call<L>& call, const void* numbers, typename L::Int window) {
    if (!kIsNarrow<L> && call.has_short_ties) return static_cast<const Short*>(numbers)[window];
    return static_cast<const Own*>(numbers)[window];
  }

  static POOL_DEVICE T share_of(const Call<L>& call, typename L::Int window, T total) {
    if (!call.counts) return total;
    const T ties = known<float, T>(call, call.counts, window);
    return L::keep(ties > 0, call.splits ? quotient(total, ties) : total);
  }

  static POOL_DEVICE typename L::Int key_at(const Call<L>& call, const Item<L>& item) {
    const T input = item.input * T(call.is_least ? -1 : 1);
    if constexpr (!kIsNarrow<L>) {
      if (call.has_short_ties) return unsigned(key_of<Scalar<float, int>, false>(input));
      if (const Type type = call.views.input.type; is_long(type)) {
        const int64_t value =
            item.position < 0 ? 0 : call.views.input.template get<int64_t>(item.position);
        return key_of<Scalar<int64_t>, false>(in_signed_order(value, type, call.is_least));
      }
    }
    return key_of<L, false>(input);
  }
};

}  // namespace torch_pool::cuda
