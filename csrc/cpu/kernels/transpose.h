// Turns rows into lanes and back. Each 16-byte piece of a vector transposes a square of its own,
// and the loads put the pieces in place:
//
//   a0 a1 a2 a3 | e0 e1 e2 e3        a0 b0 c0 d0 | e0 f0 g0 h0
//   b0 b1 b2 b3 | f0 f1 f2 f3   ->   a1 b1 c1 d1 | e1 f1 g1 h1
//   ...                              ...
#pragma once

#include "cpu/kernels/access.h"
#include "cpu/simd/shuffles.h"

namespace torch_pool::POOL_TARGET {

// Rows have elements E: lanes, or offsets of one byte.
template <class T, class E>
void to_columns(const TransposeParams& params) {
  constexpr int kSide = kPiece<T>;
  const TransposeParams p = params;  // a copy, which no store can alias
  T* columns = static_cast<T*>(p.columns);
  const E* rows[kLanes<T>];
  each<kLanes<T>>([&](int i) POOL_LAMBDA { rows[i] = static_cast<E*>(p.rows) + p.starts[i]; });
  if (p.length < kSide) {
    for (int64_t c = 0; c < p.length; ++c) {
      for (int i = 0; i < kLanes<T>; ++i) columns[c * p.pitch + i] = rows[i][c];
    }
    return;
  }
  uintptr_t ahead = p.ahead;
  const auto block = [&](int64_t c, T* to) POOL_LAMBDA {
    transpose_block<T>([&](int i) POOL_LAMBDA { return rows[i] + c; },
                       [&](int j, Vec<T> v) POOL_LAMBDA { store<T>(to + j * p.pitch, v); });
    // Without a next group, each row in turn is prefetched one tile further on.
    const int64_t further = p.starts[uint64_t(c) / kSide % kLanes<T>] + c + p.length;
    prefetch<kSide * kLanes<T> * sizeof(E)>(p.ahead ? ahead
                                                    : uintptr_t(p.rows) + further * sizeof(E));
    ahead += kSide * kLanes<T> * sizeof(E);
  };
  const int64_t last = p.length - kSide;
  T* to = columns;
  for (int64_t c = 0; c < last; c += kSide, to += kSide * p.pitch) block(c, to);
  block(last, columns + last * p.pitch);
}

// The inverse, for a whole group of rows.
template <class T, class E>
void to_rows(const TransposeParams& params) {
  constexpr int kSide = kPiece<T>, kGroup = transposed_group(kLanes<T>);
  const TransposeParams p = params;
  uintptr_t ahead = p.ahead ? p.ahead : uintptr_t(p.columns);
  for (int lane = 0; lane < kGroup; lane += kSide) {
    const T* columns = static_cast<const T*>(p.columns) + lane;
    E* rows[kSide];
    each<kSide>([&](int j) POOL_LAMBDA { rows[j] = static_cast<E*>(p.rows) + p.starts[lane + j]; });
    const auto block = [&](int64_t c, int64_t count) POOL_LAMBDA {
      transpose_block<T>(
          [&](int i) POOL_LAMBDA { return columns + (c + min<int64_t>(i, count - 1)) * kGroup; },
          [&](int j, Vec<T> vector) POOL_LAMBDA {
            if constexpr (sizeof(E) < sizeof(T)) vector = saturated<T, E>(vector);
            store_within<T>(rows[j] + c, vector, count);
          });
      prefetch<kSide * kLanes<T> * sizeof(E)>(ahead);
      ahead += kSide * kLanes<T> * sizeof(E);
    };
    const int64_t last = p.length - kLanes<T>;
    for (int64_t c = 0; c < last; c += kLanes<T>) block(c, kLanes<T>);
    last < 0 ? block(0, p.length) : block(last, kLanes<T>);
  }
}

// Transposing only moves bits, so T is an integer.
template <class T>
TransposeKernel find_transpose(bool into_lanes, int row_bytes) {
  if constexpr (sizeof(T) > 2) {
    if (row_bytes == 1) return into_lanes ? to_columns<T, uint8_t> : to_rows<T, uint8_t>;
  }
  return into_lanes ? to_columns<T, T> : to_rows<T, T>;
}

}  // namespace torch_pool::POOL_TARGET
