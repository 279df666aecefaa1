// Division by a number that is fixed for a launch. A GPU divides integers in software.
#pragma once

#include "cuda/threads/grid.h"

namespace torch_pool::cuda {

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
#if defined(__CUDA_ARCH__)
    const uint32_t high = __umulhi(number, magic);
#else
    const uint32_t high = uint64_t(number) * magic >> 32;
#endif
    return (high + uint32_t(number)) >> shift;
  }
};

// Removes the innermost coordinate from a flat index and returns it.
template <class I>
POOL_DEVICE I peel(I& index, const Divider<I>& size) {
  const I rest = size.quotient(index), coordinate = index - rest * size.divisor;
  index = rest;
  return coordinate;
}

}  // namespace torch_pool::cuda
