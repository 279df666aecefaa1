// What a thread folds: a fold's state and the number of its elements. Buffers of those lie between
// two launches.
#pragma once

#include "core/reductions/table.h"
#include "cuda/threads/grid.h"

namespace torch_pool::cuda {

template <class R>
struct Cell {
  typename R::A state;
  typename R::Lane count;

  static POOL_DEVICE Cell empty() { return {R::identity(), 0}; }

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

template <class R>
struct Cells {
  using T = typename R::Lane;
  using I = typename R::Int;

  T* fields;  // null if there is no buffer
  I* offsets;
  T* counts;  // null unless they are needed
  I size;

  template <class Device>
  static Cells allocate(Device& device, int64_t size, bool has_counts) {
    return {static_cast<T*>(device.allocate(size, R::kFields * sizeof(T))),
            R::kWritesOffsets ? static_cast<I*>(device.allocate(size, sizeof(I))) : nullptr,
            has_counts ? static_cast<T*>(device.allocate(size, sizeof(T))) : nullptr, I(size)};
  }

  POOL_DEVICE Cell<R> get(I at) const {
    Cell<R> cell = {};
    POOL_UNROLL
    for (int f = 0; f < R::kFields; ++f) cell.state[f] = fields[f * size + at];
    if constexpr (R::kWritesOffsets) cell.state.offset = offsets[at];
    if (counts) cell.count = counts[at];
    return cell;
  }

  POOL_DEVICE void set(I at, Cell<R> cell) const {
    POOL_UNROLL
    for (int f = 0; f < R::kFields; ++f) fields[f * size + at] = cell.state[f];
    if constexpr (R::kWritesOffsets) offsets[at] = cell.state.offset;
    if (counts) counts[at] = cell.count;
  }
};

}  // namespace torch_pool::cuda
