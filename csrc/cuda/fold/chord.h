// Folds a run of taps for a few destinations at once, in registers.
//
// Where each destination starts one tap after the one before, all hold the same middle. Each is
// then a suffix of what lies before that, the middle, and a prefix of what lies after:
//
//   sources    a b | c d e f g | h i
//   dest 0     a b + middle
//   dest 1       b + middle + h
//   dest 2           middle + h i
#pragma once

#include "cuda/fold/cells.h"

namespace torch_pool::cuda {

template <class R, class Cell, int Dests>
struct Chord {
  using I = typename R::Int;

  int advance, step;  // from one destination's taps to the next's; from one tap to the next
  I offset_step, weight;

  // Each has `count` taps, and the first has them from `cells` on.
  template <class Cells>
  POOL_DEVICE void fold(Cells cells, int count, I offset, Cell (&results)[Dests]) const {
    const auto next = [&] {
      const Cell cell = Cell::of(cells[0]);
      const I own = offset;
      cells = cells + step, offset += offset_step;
      return R::kFollowsOffsets ? cell : cell.as_tap(own, weight);
    };
    if (Dests > 1 ? advance != step : R::kFollowsOffsets)
      return one_by_one(cells, count, offset, results);
    if (Dests > 1 && (R::kFollowsOffsets || count < Dests)) {
      rotate(next, count, offset, results);
    } else {
      slide(next, count, results);
    }
    POOL_UNROLL
    for (int j = 1; R::kFindsOffsets && j < Dests; ++j)
      results[j] = results[j].as_tap(-j * offset_step, weight);
  }

 private:
  template <class Cells>
  POOL_DEVICE void one_by_one(Cells cells, int count, I offset, Cell (&results)[Dests]) const {
    const auto tap = [&](int j) {
      return Cell::of((cells + j * advance)[0]).as_tap(offset, weight);
    };
    POOL_UNROLL
    for (int j = 0; j < Dests; ++j) results[j] = tap(j);
    POOL_LOOP
    while (--count > 0) {
      cells = cells + step, offset += offset_step;
      POOL_UNROLL
      for (int j = 0; j < Dests; ++j) results[j] = results[j].then(tap(j));
    }
  }

  template <class Next>
  POOL_DEVICE void slide(const Next& next, int count, Cell (&results)[Dests]) const {
    POOL_UNROLL
    for (Cell& result : results) result = next();
    Cell& middle = results[Dests - 1];
    POOL_LOOP
    for (count -= Dests; count >= 4; count -= 4) {  // in groups, which rounds less
      const Cell four[] = {next(), next(), next(), next()};
      middle = middle.then(four[0].then(four[1]).then(four[2].then(four[3])));
    }
    POOL_LOOP
    for (; count > 0; --count) middle = middle.then(next());
    POOL_UNROLL
    for (int j = Dests - 2; j >= 0; --j) results[j] = results[j].then(results[j + 1]);
    Cell prefix = {};
    POOL_UNROLL
    for (int j = 1; j < Dests; ++j) {
      prefix = j == 1 ? next() : prefix.then(next());
      results[j] = results[j].then(prefix);
    }
  }

  // Shares only the loads: for short windows, and where a tap depends on its destination.
  template <class Next>
  POOL_DEVICE void rotate(const Next& next, int count, I offset, Cell (&results)[Dests]) const {
    const auto tap = [&](const Cell& cell) {
      return R::kFollowsOffsets ? cell.as_tap(offset, weight) : cell;
    };
    Cell held[Dests];
    POOL_UNROLL
    for (int j = 0; j < Dests; ++j) results[j] = tap(held[j] = next());
    POOL_LOOP
    do {
      POOL_UNROLL
      for (int turn = 0; turn < (R::kFollowsOffsets ? Dests : Dests - 2); ++turn) {
        if (--count == 0) return;
        held[turn] = next(), offset += offset_step;
        POOL_UNROLL
        for (int j = 0; j < Dests; ++j)
          results[j] = results[j].then(tap(held[(turn + 1 + j) % Dests]));
      }
    } while (R::kFollowsOffsets);
  }
};

}  // namespace torch_pool::cuda
