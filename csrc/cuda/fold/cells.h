// What a thread folds: a fold's state and, if that is wanted, the number of its elements.
#pragma once

#include "core/reductions/table.h"
#include "cuda/threads/grid.h"

namespace torch_pool::cuda {

template <class R, class T, bool Counts>
struct Cell {
  typename R::A state;
  T count;

  // As it lies in a tile or between two launches, without the members that the fold does not use.
  static constexpr bool kHasOffset = R::kReadsOffsets || R::kWritesOffsets;
  static constexpr int kWords = R::kFields + kHasOffset + Counts;
  struct alignas(kWords % 2 ? sizeof(T) : kWords % 4 && sizeof(T) == 4 ? 8 : 16) Packed {
    typename R::Lane words[kWords];
  };

  static POOL_DEVICE Cell empty() { return {R::identity(), 0}; }

  static POOL_DEVICE Cell of(Packed packed) {
    Cell cell = {};
    POOL_UNROLL
    for (int f = 0; f < R::kFields; ++f) cell.state[f] = packed.words[f];
    if constexpr (kHasOffset)
      cell.state.offset = bit_cast<typename R::Int>(packed.words[R::kFields]);
    if constexpr (Counts) cell.count = bit_cast<T>(packed.words[kWords - 1]);
    return cell;
  }

  POOL_DEVICE Packed packed() {
    Packed packed;
    POOL_UNROLL
    for (int f = 0; f < R::kFields; ++f) packed.words[f] = state[f];
    if constexpr (kHasOffset) packed.words[R::kFields] = bit_cast<typename R::Lane>(state.offset);
    if constexpr (Counts) packed.words[kWords - 1] = bit_cast<typename R::Lane>(count);
    return packed;
  }

  POOL_DEVICE Cell as_tap(typename R::Int offset, typename R::Int weight) const {
    return {R::tap(state, offset, weight), count};
  }

  POOL_DEVICE Cell then(const Cell& later) const {
    return {R::join(state, later.state), count + later.count};
  }

  // The two may be in either order.
  POOL_DEVICE void join(const Cell& other) {
    state = join_unordered<R>(state, other.state), count += other.count;
  }

  // The fold of that many copies.
  POOL_DEVICE Cell repeated(int64_t copies) const {
    if (copies == 1) return *this;
    Cell total = empty();
    POOL_LOOP
    for (Cell power = *this; copies > 0; copies /= 2) {
      if (copies % 2) total.join(power);
      power.join(Cell(power));
    }
    return total;
  }
};

// Joins any number of cells in groups of 16, and those in groups again, so that sums round little.
template <class Cell>
struct Total {
  static constexpr int kLevels = 4, kBits = 4;

  Cell levels[kLevels] = {Cell::empty(), Cell::empty(), Cell::empty(), Cell::empty()};
  unsigned added = 0;

  POOL_DEVICE void join(const Cell& cell) {
    levels[0].join(cell), ++added;
    POOL_UNROLL
    for (int i = 1; i < kLevels; ++i) {
      if (added % (1 << kBits * i)) return;
      levels[i].join(levels[i - 1]), levels[i - 1] = Cell::empty();
    }
  }

  POOL_DEVICE Cell result() {
    POOL_UNROLL
    for (int i = 1; i < kLevels; ++i) {
      if (added >> kBits * i) levels[0].join(levels[i]);
    }
    return levels[0];
  }
};

}  // namespace torch_pool::cuda
