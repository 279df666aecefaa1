// Sums over ties along one dimension, of which the tie rules "all" and "split" are composed.
#pragma once

#include "core/axis.h"
#include "core/elements.h"

namespace torch_pool {

// `sum`, plus `value` if the keys are equal or both NaN. Integers wrap.
template <class T>
POOL_INLINE T add_if_tied(T sum, T value, T key, T other) {
  if constexpr (std::is_integral_v<T>) {
    return key == other ? T(uint64_t(sum) + uint64_t(value)) : sum;
  } else {
    // A mask, because a branch on ties cannot be predicted.
    using Bits = std::conditional_t<sizeof(T) == 4, uint32_t, uint64_t>;
    const Bits tied = (key == other) | ((key != key) & (other != other));
    return sum + bit_cast<T>(bit_cast<Bits>(value) & (0 - tied));
  }
}

template <class F>
void visit_tied(Type type, F f) {
  if (type == Type::Float32) return f(Tag<float>{});
  type == Type::Float64 ? f(Tag<double>{}) : f(Tag<int64_t>{});
}

}  // namespace torch_pool
