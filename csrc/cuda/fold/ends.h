// The two ends of each family's fold: from a tensor's element to a state, and from a state to a
// result. Each struct has the fold R, kBackward, and:
//   start(call, at)          the state of a position of the input, or backward of a window
//   finish(call, at, cell)   writes the result of a window, or backward of an input
// One with kMayBePlain also has plain(call, at): `start`, for a dense tensor and no option.
#pragma once

#include "core/integer_mean.h"
#include "cuda/fold/cells.h"
#include "cuda/threads/walk.h"

namespace torch_pool::cuda {

// A job as a kernel argument.
template <class R>
struct Call {
  using T = typename R::Lane;
  using I = typename R::Int;

  Walk<I> walk;
  View<I> source, dest, input, mask, offsets;
  void* kept[kMaxKept];
  Type kept_type;
  Cells<R> known;  // for a derivative: each window's count of elements, or its ties and their key
  Parameters parameters;
  Counting counting;
  int64_t divisor;  // under Counting::Constant
  bool by_counts;   // a divisor is the number of elements, which the geometry does not tell
  bool is_least;    // it looks for minima
  bool splits;      // ties share the gradient
  bool is_jvp;
  I taps;  // offsets from here on mean that there is no winner

  // A tensor without data stands for ones, in padded zeros too.
  POOL_DEVICE T source_at(I at) const {
    return !source.data ? T(1) : at == kPaddedZero ? T(0) : source.template get<T>(at);
  }

  POOL_DEVICE bool has_too_few(T count) const { return count < T(parameters.min_count); }

  POOL_DEVICE T divisor_of(I window, T count) const {
    if (counting == Counting::Constant) return T(divisor);
    if (by_counts) return max(count, 1);
    T product = 1;
    walk.for_each_factor(window, 0, counting, [&](int64_t factor) {
      if constexpr (kIsFloat<T>) {
        product *= T(factor);
      } else {
        product = divisor_times(product, factor);
      }
    });
    return product;
  }

  // See Note [Ties] in core/reductions/extreme.h.
  POOL_DEVICE I key_at(I at) const {
    const auto key = [&](auto lanes) {
      using L = decltype(lanes);
      using Lane = typename L::Lane;
      const Lane value = at == kPaddedZero ? 0 : input.template get<Lane>(at);
      return is_least ? key_of<L, true>(value) : key_of<L, false>(value);
    };
    if constexpr (sizeof(I) == 8) {
      if (input.type > Type::BFloat16) return key(Scalar<int64_t>{});
    }
    return key(typename R::Lanes{});
  }

  POOL_DEVICE void set_gradient(I at, T sum) const { dest.set(at, mask.hides(at) ? 0 : sum); }
};

template <class Fold, bool Backward, bool MayBePlain = false>
struct Ends {
  using R = Fold;
  static constexpr bool kBackward = Backward;
  static constexpr bool kMayBePlain = MayBePlain && std::is_same_v<typename R::Lane, float>;
};

template <class L, class R = Add<L, false>, class T = typename L::Lane, class I = typename L::Int>
struct Sums : Ends<R, false, true> {
  static POOL_DEVICE State<L> start(const Call<R>& call, I at) { return {call.source_at(at), 0}; }
  static POOL_DEVICE State<L> plain(const Call<R>& call, I at) {
    return {load<T>(call.source.data, call.source.type, at), 0};
  }

  static POOL_DEVICE void finish(const Call<R>& call, I at, Cell<R> cell) {
    const T sum = cell.state.value, divisor = call.divisor_of(at, cell.count);
    if constexpr (kIsFloat<T>) {
      call.dest.set(at, call.has_too_few(cell.count) ? T(call.is_jvp ? 0 : NAN) : sum / divisor);
    } else {  // in 128 bits
      const bool negates = Int128(divisor) < 0;
      call.dest.set(at, integer_mean(sum, negates ? 0 - divisor : divisor, negates));
    }
  }
};

template <class L, class R = Add<L, false>, class T = typename L::Lane, class I = typename L::Int>
struct SumGradients : Ends<R, true, true> {
  static POOL_DEVICE State<L> start(const Call<R>& call, I at) {
    const T count = call.known.counts ? call.known.counts[at] : 0, gradient = call.source_at(at);
    if (call.has_too_few(count)) return {};
    return {call.counting == Counting::Constant ? gradient : gradient / call.divisor_of(at, count),
            0};
  }
  static POOL_DEVICE State<L> plain(const Call<R>& call, I at) { return Sums<L>::plain(call, at); }

  static POOL_DEVICE void finish(const Call<R>& call, I at, Cell<R> cell) {
    call.set_gradient(at, cell.state.value / T(call.divisor));
  }
};

// A minimum is the maximum of the values in reversed order.
template <class L, class R = Maximum::WithOffsets<L, true>, class T = typename L::Lane,
          class I = typename L::Int>
struct Winners : Ends<R, false, true> {
  static POOL_DEVICE T flipped(const Call<R>& call, T value) {
    if constexpr (kIsFloat<T>) {
      return call.is_least ? -value : value;
    } else {
      return call.is_least ? ~value : value;
    }
  }

  static POOL_DEVICE State<L> start(const Call<R>& call, I at) {
    return {flipped(call, call.source_at(at)), 0};
  }
  static POOL_DEVICE State<L> plain(const Call<R>& call, I at) {
    return {flipped(call, load<T>(call.source.data, call.source.type, at)), 0};
  }

  static POOL_DEVICE void finish(const Call<R>& call, I at, Cell<R> cell) {
    T value = flipped(call, cell.state.value);
    I offset = cell.state.offset < call.taps ? cell.state.offset : -1;
    if constexpr (kIsFloat<T>) {
      if (call.has_too_few(cell.count)) value = NAN, offset = -1;
    }
    call.dest.set(at, value);
    if (call.offsets.data) call.offsets.set_bits(at, int64_t(offset));
  }
};

template <class L, class R = ToWinner<L, false>, class I = typename L::Int>
struct WinnerGradients : Ends<R, true> {
  static POOL_DEVICE State<L> start(const Call<R>& call, I at) {
    return {call.source_at(at), I(call.offsets.bits(at))};
  }
  static POOL_DEVICE void finish(const Call<R>& call, I at, Cell<R> cell) {
    call.dest.set(at, cell.state.value);
  }
};

template <class L, class R = Tied<L, false>, class T = typename L::Lane, class I = typename L::Int>
struct TiedSums : Ends<R, false> {
  static POOL_DEVICE T share_of(const Call<R>& call, I window, T total, T count) {
    if (call.has_too_few(count)) return 0;
    return call.splits ? total / max(call.known.fields[window], 1) : total;
  }

  static POOL_DEVICE State<L> start(const Call<R>& call, I at) {
    return {call.source_at(at), call.key_at(at)};
  }
  static POOL_DEVICE void finish(const Call<R>& call, I at, Cell<R> cell) {
    call.dest.set(at, share_of(call, at, cell.state.value, cell.count));
  }
};

template <class L, class R = Tied<L, false>, class I = typename L::Int>
struct TiedGradients : Ends<R, true> {
  static POOL_DEVICE State<L> start(const Call<R>& call, I at) {
    const Cell<R> ties = call.known.get(at);
    return {TiedSums<L>::share_of(call, at, call.source_at(at), ties.count), ~ties.state.offset};
  }
  static POOL_DEVICE void finish(const Call<R>& call, I at, Cell<R> cell) {
    call.set_gradient(at, L::keep(cell.state.offset == ~call.key_at(at), cell.state.value));
  }
};

// Statistics run in doubles, where no float32 overflows; see Note [Range].
template <class S, class L = Scalar<double>, class R = typename S::template Forward<L, true>>
struct Statistics : Ends<R, false> {
  static POOL_DEVICE typename R::A start(const Call<R>& call, int64_t at) {
    if (call.source.type != Type::Int64 || at == kPaddedZero)
      return R::start(call.source_at(at), 0, 1);
    const int64_t element = call.source.template get<int64_t>(at);
    return R::start(element & ~kLowerBits, element & kLowerBits, 1);
  }

  static POOL_DEVICE void finish(const Call<R>& call, int64_t at, Cell<R> cell) {
    const auto outcome =
        outcome_of<S, L>(cell.state, call.parameters, call.kept_type == Type::Float32);
    call.dest.set(at, outcome.result);
    POOL_UNROLL
    for (int f = 0; f < S::kKept; ++f) {
      if (call.kept[0]) store(call.kept[f], call.kept_type, at, outcome.kept[f]);
    }
  }
};

template <class S, class L = Scalar<double>, class R = typename S::template Backward<L, true>>
struct StatisticGradients : Ends<R, true> {
  static POOL_DEVICE typename R::A start(const Call<R>& call, int64_t at) {
    const bool has_floats = call.kept_type == Type::Float32;
    double kept[S::kKept];
    POOL_UNROLL
    for (int f = 0; f < S::kKept; ++f) {
      kept[f] = has_floats ? static_cast<const float*>(call.kept[f])[at]
                           : static_cast<const double*>(call.kept[f])[at];
    }
    if (has_floats) S::template restore<L>(kept);
    return S::template start_backward<L>(call.source_at(at), kept);
  }

  static POOL_DEVICE void finish(const Call<R>& call, int64_t at, Cell<R> cell) {
    call.set_gradient(
        at, S::template finish_backward<L>(cell.state, call.input.template get<double>(at)));
  }
};

}  // namespace torch_pool::cuda
