// Means of int64, rounded toward zero, whose sums may need more than 64 bits.
//
// Sums of int64 wrap, so they give the true ones modulo 2^64. Where the elements are large enough
// for that to matter, a second sum, of only their upper halves, tells the rest.
#pragma once

#include "core/base.h"

namespace torch_pool {

__extension__ using Int128 = __int128;
__extension__ using UInt128 = unsigned __int128;

inline void require_summable(double elements) {
  require(elements <= 0x1p32, "kernel_size gives windows of ", elements,
          " elements, whose sums overflow; for such large int64 values the limit is 2^32");
}

// A product that stops growing once it is above every sum.
POOL_INLINE UInt128 divisor_times(UInt128 divisor, uint64_t factor) {
  const UInt128 above_every_sum = UInt128(1) << 96;
  return divisor >> 64 && factor >> 32 ? above_every_sum : min(divisor * factor, above_every_sum);
}

// The true sum, from the one that has wrapped and that of the upper halves.
POOL_INLINE Int128 unwrap(int64_t wrapped, int64_t upper) {
  const Int128 near = Int128(upper) * (int64_t(1) << 32);
  return near + uint64_t(wrapped - near);
}

// A quotient beyond int64, which only a constant divisor can give, wraps as a sum does.
POOL_INLINE int64_t integer_mean(Int128 sum, UInt128 divisor, bool negates) {
  const UInt128 size = sum < 0 ? 0 - UInt128(sum) : sum;
  const bool is_narrow = (size | divisor) >> 64 == 0;  // which is much faster
  const uint64_t result = is_narrow ? uint64_t(size) / uint64_t(divisor) : size / divisor;
  return negates != (sum < 0) ? 0 - result : result;
}

}  // namespace torch_pool
