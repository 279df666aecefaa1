// Keys, a vector at a time. See Note [Ties] in core/reductions/extreme.h.
#pragma once

#include "cpu/kernels/folds.h"
#include "cpu/simd/memory.h"

namespace torch_pool::POOL_TARGET {

template <class T, KeyOp Which>
void apply_to_keys(const RunParams& params) {
  const RunParams p = params;  // a copy, which no store can alias
  for (int64_t slab = 0; slab < p.slabs.count; ++slab) {
    const int64_t from = p.slabs.from(slab), to = p.slabs.to(slab);
    const auto apply = [&](int64_t i, int64_t room) POOL_LAMBDA {
      const auto get = [&](const void* buffer, int64_t at) POOL_LAMBDA {
        return load_inside<T>(static_cast<const T*>(buffer) + at + i, 0, room);
      };
      auto result = IntVec<T>(get(p.source, from));
      if constexpr (Which == KeyOp::KeepTied) {
        result = IntVec<T>(get(p.dest, to)) & (result == ~IntVec<T>(get(p.operand, to)));
      } else if constexpr (Which == KeyOp::Reverse) {
        result = ~result;
      } else {
        result = key_of<Vector<T>, Which == KeyOp::ForMinimum>(Vec<T>(result));
      }
      store_within<T>(static_cast<T*>(p.dest) + to + i, Vec<T>(result), room);
    };
    int64_t i = 0;
    for (; i + 2 * kLanes<T> <= p.length; i += 2 * kLanes<T>) {
      each<2>([&](int u) POOL_LAMBDA { apply(i + u * kLanes<T>, kLanes<T>); });
      prefetch<2 * kVectorBytes>(static_cast<const T*>(p.source) + from + i, kPrefetchBytes / 2);
    }
    for (; i < p.length; i += kLanes<T>) apply(i, p.length - i);
  }
}

template <class T>
RunKernel find_key([[maybe_unused]] KeyOp op) {
  if constexpr (sizeof(T) > 2) {
    if (op == KeyOp::ForMaximum) return apply_to_keys<T, KeyOp::ForMaximum>;
    if (op == KeyOp::ForMinimum) return apply_to_keys<T, KeyOp::ForMinimum>;
  }
  if constexpr (kIsFloat<T>) {
    if (op == KeyOp::Reverse) return apply_to_keys<T, KeyOp::Reverse>;
    return apply_to_keys<T, KeyOp::KeepTied>;
  }
  return nullptr;
}

}  // namespace torch_pool::POOL_TARGET
