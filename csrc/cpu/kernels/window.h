// The arithmetic of the common windows, which both layouts share.
#pragma once

#include "cpu/kernels/folds.h"
#include "cpu/simd/memory.h"

namespace torch_pool::POOL_TARGET {

template <int Kernel, int Stride, bool Square, bool Padded = false>
struct Window {
  static constexpr bool kPadded = Padded;
  static constexpr int kWidth = Kernel, kStrideW = Stride;
  static constexpr int kHeight = Square ? Kernel : 1, kStrideH = Square ? Stride : 1;
  // How many windows hold one input.
  static constexpr int kCoverH = (kHeight - 1) / kStrideH + 1, kCoverW = (Kernel - 1) / Stride + 1;
};

// How a direct kernel's buffers hold offsets.
template <class R>
using OffsetOf = std::conditional_t<R::kKeyed, int32_t, uint8_t>;

template <class R>
constexpr Fit kFitOf = R::kAdds       ? Fit::Sum
                       : R::kCompares ? Fit::Exact
                                      : Fit::Any;

// Count accumulators in a row as one. Each one's offset grows by `weight` over the one before.
template <class R, int Count, class A>
POOL_INLINE A join_row(const A* parts, int weight) {
  A placed[Count];
  each<Count>([&](int i) POOL_LAMBDA {
    placed[i] = {parts[i].value,
                 parts[i].offset + Int<typename R::Lane>(R::kNumbersTaps ? i * weight : 0)};
  });
  A result = placed[0];
  each<(Count - 1) / 2>(
      [&](int i) POOL_LAMBDA { result = join<R>(result, placed[2 * i + 1], placed[2 * i + 2]); });
  return Count % 2 ? result : R::join(result, placed[Count - 1]);
}

// The gradient that one row of windows sends to the input at tap (i, column) of windows[0].
// windows[d] lies d windows further left.
template <class R, class W, class A>
POOL_INLINE A gradient_of(const A* windows, int i, int column) {
  const auto from = [&](int d) POOL_LAMBDA {
    // A constant for each row and each column takes fewer registers than one for each tap.
    A window = windows[d];
    if constexpr (R::kFollowsOffsets) window.offset -= column + d * W::kStrideW;
    return R::tap(window, splat<int32_t>(i * W::kWidth), 1);
  };
  if (W::kCoverW == 3) return join<R>(from(0), from(1), from(2));
  A total = from(0);
  each<W::kCoverW, 1>([&](int d) POOL_LAMBDA {
    if (column + d * W::kStrideW < W::kWidth) total = R::join(total, from(d));
  });
  return total;
}

// Kernels<R, E, W>::find(arguments), for the R, E and W that are asked for, if they have kernels.
// Only the types of training and of images are worth compiling; others are converted first.
template <template <class, class, class> class Kernels, class Kernel, class... Arguments>
class FindCommon {
 public:
  static Kernel find([[maybe_unused]] CommonWindow window, [[maybe_unused]] Fold fold,
                     [[maybe_unused]] Type type, [[maybe_unused]] Arguments... arguments) {
    // x86 without AVX2 is too rare to compile them for, and only x86 vectorises converting halves.
    if constexpr (kVectorBytes > 16 || POOL_NEON) {
      if (type == Type::Float32) return of_element<float>(window, fold, arguments...);
      if (type == Type::UInt8) return of_element<uint8_t>(window, fold, arguments...);
      if (type == Type::UInt16) return of_element<uint16_t>(window, fold, arguments...);
    }
    if constexpr (POOL_X86 > 0) {
      if (type == Type::Float16) return of_element<Half>(window, fold, arguments...);
      if (type == Type::BFloat16) return of_element<BFloat16>(window, fold, arguments...);
    }
    return nullptr;
  }

 private:
  template <class E>
  static Kernel of_element(CommonWindow window, Fold fold, Arguments... arguments) {
    return visit_fold<Kernel, Wide<E>>(fold, false, [&](auto tag) {
      using R = typename decltype(tag)::type;
      return (window.square ? of_size<R, E, true> : of_size<R, E, false>)(window, arguments...);
    });
  }

  template <class R, class E, bool Square>
  static Kernel of_size([[maybe_unused]] CommonWindow window,
                        [[maybe_unused]] Arguments... arguments) {
    constexpr bool kChained = R::kReadsOffsets && R::kWritesOffsets && !R::kKeyed;
    constexpr bool kMinimum = R::kPicks == Picks::Least;
    if constexpr (!kChained && R::kFields == 1 &&
                  !(kIsHalf<E> && (kMinimum || !Square || !R::kNumbersTaps))) {
      const auto is = [&](int k, int s) { return window.kernel == k && window.stride == s; };
      if constexpr (std::is_same_v<E, float> && Square && !R::kReadsOffsets) {
        if (window.padded && is(3, 2))
          return Kernels<R, E, Window<3, 2, true, true>>::find(arguments...);
        if (window.padded && is(3, 1))
          return Kernels<R, E, Window<3, 1, true, true>>::find(arguments...);
      }
      if (window.padded) return nullptr;
      if (is(2, 2)) return Kernels<R, E, Window<2, 2, Square>>::find(arguments...);
      if (is(3, 2)) return Kernels<R, E, Window<3, 2, Square>>::find(arguments...);
      if (is(3, 1)) return Kernels<R, E, Window<3, 1, Square>>::find(arguments...);
      if constexpr (!kIsHalf<E> && R::kNumbersTaps) {
        if (is(5, 1)) return Kernels<R, E, Window<5, 1, Square>>::find(arguments...);
      }
      if constexpr (std::is_same_v<E, float> && !kMinimum && R::kNumbersTaps) {
        if (is(3, 3)) return Kernels<R, E, Window<3, 3, Square>>::find(arguments...);
        if (is(4, 4)) return Kernels<R, E, Window<4, 4, Square>>::find(arguments...);
        if constexpr (Square) {
          if (is(1, 2)) return Kernels<R, E, Window<1, 2, Square>>::find(arguments...);
        }
      }
    }
    return nullptr;
  }
};

}  // namespace torch_pool::POOL_TARGET
