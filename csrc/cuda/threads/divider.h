// Quick division, which a GPU would otherwise do in software.
#pragma once

#include <cmath>

#include "core/reductions/lanes.h"
#include "cuda/threads/grid.h"

namespace torch_pool::cuda {

POOL_DEVICE uint32_t upper_product(uint32_t a, uint32_t b) {
#if defined(__CUDA_ARCH__)
  return __umulhi(a, b);
#else
  return uint64_t(a) * b >> 32;
#endif
}

template <class I>
struct Divider {
  I divisor;

  static Divider by(int64_t divisor) { return {divisor}; }
  POOL_DEVICE I quotient(I number) const { return divisor == 1 ? number : number / divisor; }
};

// For numbers from 0 to 2^31 - 1, with a multiplication and a shift (Granlund and Montgomery,
// 1994).
template <>
struct Divider<int> {
  int divisor;
  uint32_t magic, shift;

  static Divider by(int64_t divisor) {
    uint32_t shift = 0;
    while (int64_t(1) << shift < divisor) ++shift;
    return {int(divisor), uint32_t((((int64_t(1) << shift) - divisor) << 32) / divisor + 1), shift};
  }

  POOL_DEVICE int quotient(int number) const {
    return (upper_product(number, magic) + uint32_t(number)) >> shift;
  }
};

// Quicker still, where both numbers are below 2^15, as they are within a tile.
struct SmallDivider {
  int divisor;
  uint32_t magic;

  static SmallDivider by(int64_t divisor) {
    return {int(divisor), uint32_t(ceil_div(int64_t(1) << 31, divisor))};
  }
  POOL_DEVICE int quotient(int number) const { return upper_product(2 * number, magic); }
};

// Removes the innermost coordinate from a flat index and returns it.
template <class I, class AnyDivider>
POOL_DEVICE I peel(I& index, const AnyDivider& size) {
  const I rest = size.quotient(index), coordinate = index - rest * size.divisor;
  index = rest;
  return coordinate;
}

// One step of Newton's method, so that exact sums give exact averages. For elements E of a half
// type, rounding does that.
template <class E = float>
POOL_DEVICE float quotient(float sum, float divisor) {
  const float factor = Scalar<float>::ratio(1, divisor), rough = sum * factor;
  if (kIsHalf<E>) return rough;
  const float error = fmaf(-rough, divisor, sum);
  return fabsf(error) > 0 ? fmaf(error, factor, rough) : rough;  // an infinity's error is NaN
}

POOL_DEVICE double quotient(double sum, double divisor) {
  return divisor == 1 ? sum : sum / divisor;
}

}  // namespace torch_pool::cuda
