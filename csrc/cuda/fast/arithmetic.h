// What the fast kernels compute with. None of it divides, which a GPU does in software.
#pragma once

#include <cmath>

#include "core/reductions/table.h"
#include "cuda/fast/packs.h"
#include "cuda/threads/divider.h"

namespace torch_pool::cuda {

// Minima are maxima too; see Flip.
enum class Kind { Max, ArgMax, Sum, MaxBackward, SumBackward };

template <Kind Op>
struct KindTraits {
  static constexpr Kind kKind = Op;
  static constexpr bool kBackward = Op == Kind::MaxBackward || Op == Kind::SumBackward;
  static constexpr bool kCompares = Op == Kind::Max || Op == Kind::ArgMax;
  static constexpr bool kReadsOffsets = Op == Kind::MaxBackward,
                        kWritesOffsets = Op == Kind::ArgMax;
  static constexpr float kIdentity = kCompares ? kLowest<float> : 0;
};

template <class E, Kind Op>
POOL_DEVICE E identity() {
  constexpr uint32_t kMinusInfinity =
      std::is_same_v<E, Half> ? 0xfc00 : 0xff800000 >> (32 - 8 * sizeof(E));
  return bit_cast<E>(Bits<E>(KindTraits<Op>::kCompares ? kMinusInfinity : 0));
}

template <class E, Kind Op>
struct Tensors {
  const E* source;
  E* dest;
  uint8_t* offsets;
  Flip<E> minimum;
  float sign;  // the same, for `flipped`

  static Tensors of(const Job& job) {
    const bool is_least = picks_of(job) == Picks::Least;
    return {static_cast<const E*>(job.source.data), static_cast<E*>(job.dest.data),
            static_cast<uint8_t*>(job.offsets.data), Flip<E>::of(is_least), is_least ? -1.f : 1.f};
  }

  template <class T>
  POOL_DEVICE T flip(T elements) const {
    return KindTraits<Op>::kCompares ? minimum(elements) : elements;
  }
};

template <Kind Op>
POOL_DEVICE float flipped(float value, float sign) {
  return KindTraits<Op>::kCompares ? value * sign : value;
}

using Tap = State<Scalar<float, int>>;

// The fold of a forward kernel.
template <Kind Op, class L = Scalar<float, int>>
using FoldOf = std::conditional_t<
    Op == Kind::ArgMax, Maximum::WithOffsets<L, false>,
    std::conditional_t<Op == Kind::Max, Maximum::Forward<L, false>, Add<L, false>>>;

}  // namespace torch_pool::cuda
