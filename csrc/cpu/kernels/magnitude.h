// How large a tile's integers are, which tells whether their sums are exact.
#pragma once

#include "cpu/simd/memory.h"

namespace torch_pool::POOL_TARGET {

template <class E>
uint64_t magnitude(const void* values, const Slabs& runs, int64_t length) {
  Vec<E> bits = {};
  const auto note = [&](Vec<E> value) POOL_LAMBDA { bits |= value ^ Vec<E>(value < Vec<E>{}); };
  for (int64_t run = 0; run < runs.count; ++run) {
    const E* from = static_cast<const E*>(values) + runs.from(run);
    int64_t i = 0;
    for (; i + 2 * kLanes<E> <= length; i += 2 * kLanes<E>) {
      each<2>([&](int u) POOL_LAMBDA { note(load<E>(from + i + u * kLanes<E>)); });
      prefetch<2 * kVectorBytes>(from + i, kPrefetchBytes);
    }
    for (; i < length; i += kLanes<E>) note(load_inside<E>(from, i, length));
  }
  uint64_t result = 0;
  for (int lane = 0; lane < kLanes<E>; ++lane) result |= bits[lane];
  return result;
}

inline MagnitudeKernel find_magnitude(Type type) {
  return visit(type, [](auto tag) -> MagnitudeKernel {
    using E = typename decltype(tag)::type;
    if constexpr (std::is_integral_v<E>)
      return magnitude<std::conditional_t<std::is_same_v<E, bool>, uint8_t, E>>;
    return nullptr;
  });
}

}  // namespace torch_pool::POOL_TARGET
