// The kernel for windows that no tile holds: long or sparse ones, and those under vast padding. It
// resolves each tap by itself. Neighbouring threads have neighbouring destinations, or share one.
//
// Note [Pyramid]
// For long windows that overlap, a first launch folds the sources in aligned groups of 4, 16, 64
// and so on: the nodes of a pyramid. A window then takes the largest nodes that lie inside it, at
// most six of each size, and subtracts nothing:
//
//   sources   13 14 15 | 16 ... 31 | 32 ... 35 | 36 37
//   reads     three      one of 16   one of 4    two
//
// Taps that lie `step` apart have a pyramid for each remainder of their positions.
#pragma once

#include "cuda/fold/ends.h"

namespace torch_pool::cuda {

// Nodes have 2^lowest to 2^highest sources. Each size lies as [outer, node, remainder, inner].
template <class I>
struct Pyramid {
  static constexpr int kGrowth = 2;  // as a power of 2

  int lowest, highest;
  I length;  // of the sources that have one remainder
  I lines;   // how many such sequences there are

  POOL_INLINE I nodes(int size) const { return (length >> size) * lines; }
};

// Some destinations, and 2^shift threads for each.
template <class I>
struct Batch {
  I dests;
  int shift;

  // For that many taps each. Threads that have neighbouring columns read more than one sector.
  static POOL_INLINE Batch sharing(I dests, I taps, I inner) {
    const int most = inner < 8 ? kBlockShift : kBlockShift - 3;
    int shift = 0;
    while (shift < most && taps >> shift > 8 && (inner < 8 || dests < kBusyThreads >> shift))
      ++shift;
    return {dests, shift};
  }

  POOL_INLINE I blocks() const { return ceil_div(dests, kBlockThreads >> shift); }
};

template <class E>
struct Step {
  using R = typename E::R;
  using I = typename R::Int;
  using Cell = typename E::Cell;
  static constexpr bool kBackward = E::kBackward;
  static constexpr int kBlocks = kIsNarrow<typename E::Lanes> ? 2 : 1;

  Call<typename E::Lanes> call;
  Walk<I> walk;
  Divider<I> along;  // its destinations along the line, which start with `first_dest`
  I first_dest;
  typename Cell::Packed* nodes;  // if it has a pyramid
  Pyramid<I> pyramid;
  bool builds;  // its destinations are the nodes, in place of `batch`
  Batch<I> batch;
  Divider<I> splits;  // each window leaves that many results, which a further step joins

  template <class Block>
  POOL_DEVICE void operator()(Block& block) const {
    const auto cells = block.template shared<Cell, kBlockThreads, 0>();
    const Task task = task_of(block.index());
    block.each([=, self = this](int thread) {
      const Share share = self->share_of(task, thread);
      if (share.dest < task.batch.dests) cells[thread] = self->fold(task, share);
    });
    POOL_LOOP
    for (int half = 1 << task.batch.shift >> 1; half > 0; half /= 2) {
      block.sync();
      block.each([=, self = this](int thread) {
        const Share share = self->share_of(task, thread);
        if (share.dest < task.batch.dests && share.part < half)
          cells[thread].join(cells[thread + half * share.to_next_part]);
      });
    }
    block.each([=, self = this](int thread) {
      const Share share = self->share_of(task, thread);
      if (share.dest >= task.batch.dests || share.part > 0) return;
      const auto& call = self->call;
      const I at = call.cells[kDests] ? task.base + share.dest
                                      : call.first[kDests] + call.band.whole(share.dest);
      Cell own[] = {cells[thread]};
      finish_cells<E>(call, Place{{call.views, kDests, at}, self->walk, 0}, own);
    });
  }

  POOL_INLINE Batch<I> batch_of_nodes(int size) const {
    return Batch<I>::sharing(pyramid.nodes(size), I(1) << size, walk.inner.divisor);
  }

 private:
  using Row = typename Walk<I>::Row;

  struct Place : Position<I> {
    const Walk<I>& walk;
    I column;

    POOL_DEVICE I column_of(int) const { return column; }
    template <class L>
    POOL_DEVICE void set_divisors(const Call<L>& call, Item<L> (&items)[1]) const {
      items[0].divisor = divisor_of(call, walk, items[0].position);
    }
    POOL_DEVICE const Walk<I>& pooled() const { return walk; }
  };

  // What a block does. If it builds, its nodes have 2^size sources and lie from `base` on.
  struct Task {
    Batch<I> batch;
    I block, base;
    int size;
  };

  struct Share {
    I dest;
    int part, to_next_part;  // the latter in threads
  };

  POOL_DEVICE Task task_of(I block) const {
    if (!builds) return {batch, block, 0, 0};
    POOL_LOOP
    for (Task task = {{}, block, 0, pyramid.lowest};; task.size += pyramid.kGrowth) {
      task.batch = batch_of_nodes(task.size);
      if (task.block < task.batch.blocks()) return task;
      task.block -= task.batch.blocks(), task.base += task.batch.dests;
    }
  }

  POOL_DEVICE Share share_of(const Task& task, int thread) const {
    const int shift = task.batch.shift, dests = kBlockThreads >> shift;
    if (walk.inner.divisor < 8)
      return {task.block * dests + (thread >> shift), thread & ((1 << shift) - 1), 1};
    return {task.block * dests + (thread & (dests - 1)), thread >> (kBlockShift - shift), dests};
  }

  POOL_DEVICE const Dimension<I>& dim() const { return walk.dims[walk.line]; }
  POOL_DEVICE I step() const { return dim().template step<kBackward>(); }

  // Some of a destination's taps along the line: `part`, and every `parts` after it.
  struct Line {
    I outer, column, position;
    BasicTaps<I> taps;
    I part, parts;
    I copies = 1;  // backward, how many the position stands for
  };

  POOL_DEVICE Cell fold(const Task& task, Share share) const {
    Line line = {share.dest, 0, 0, {}, share.part, splits.divisor << task.batch.shift};
    line.column = peel(line.outer, walk.inner);
    line.part += peel(line.outer, splits) << task.batch.shift;
    I own = 0;
    if (builds) {
      const I count = pyramid.length >> task.size, rest = line.outer / step();
      const I first = (rest % count << task.size) * step() + line.outer % step();
      const I sources = kBackward ? dim().axis.output_size : dim().axis.input_size;
      line.taps = {first, min(ceil_div(sources - first, step()), I(1) << task.size), 0};
      line.outer = rest / count;
    } else {
      own = first_dest + peel(line.outer, along);
    }
    // Backward, an input's taps are those of all its copies in the padding.
    const bool has_copies = kBackward && !builds;
    BasicRange<I> places = has_copies ? dim().around_copies(own) : BasicRange<I>{own, own + 1};
    Total<Cell> total;
    POOL_LOOP
    for (; places.size() > 0; ++places.begin) {
      if (has_copies && (line.copies = dim().find_copy(own, places)) == 0) break;
      line.position = places.begin;
      if (!builds) line.taps = dim().template taps_of<kBackward>(line.position);
      fold_rows(line, total);
    }
    return total.result();
  }

  POOL_DEVICE void fold_rows(const Line& line, Total<Cell>& total) const {
    const BasicRange<I> in_nodes = nodes ? fold_nodes(line, total) : BasicRange<I>{-1, -1};
    POOL_LOOP
    for (I number = 0; number < walk.rows; ++number) {
      const Row row = walk.template row<kBackward>(line.outer, line.column, number);
      POOL_LOOP
      for (I tap = line.part; row.exists; tap += line.parts) {
        if (tap == in_nodes.begin) tap = in_nodes.end;
        if (tap >= line.taps.count) break;
        fold_tap(line, row, tap, total);
      }
    }
  }

  POOL_DEVICE void fold_tap(const Line& line, const Row& row, I tap, Total<Cell>& total) const {
    I offset = 0;
    if (R::kFindsOffsets || R::kFollowsOffsets || walk.footprint)
      offset = row.offset + dim().template offset_of<kBackward>(line.position, line.taps, tap);
    if (!walk.has_tap(offset)) return;
    typename Dimension<I>::Element element = {line.taps.first + tap * step(), line.copies};
    if constexpr (!kBackward) element = dim().element_at(element.input);
    if (element.copies == 0) return;
    Cell cell[1];
    I at = walk.position_in(row, element.input);
    if (at >= 0 && !call.cells[kSources]) at += call.first[kSources];
    start_cells<E>(call, Place{{call.views, kSources, at}, walk, line.column}, cell);
    total.join(cell[0].as_tap(offset, walk.dims[walk.last].weight).repeated(element.copies));
  }

  // Joins the nodes that lie inside a line, and returns which of its taps they hold.
  POOL_DEVICE BasicRange<I> fold_nodes(const Line& line, Total<Cell>& total) const {
    const auto whole_nodes = [](BasicRange<I> range, int size) {
      return BasicRange<I>{(range.begin + (I(1) << size) - 1) >> size, range.end >> size};
    };
    const I first = line.taps.first / step(), remainder = line.taps.first - first * step();
    BasicRange<I> range = whole_nodes({first, first + line.taps.count}, pyramid.lowest);
    if (range.size() <= 0) return {-1, -1};
    const BasicRange<I> held = {(range.begin << pyramid.lowest) - first,
                                (range.end << pyramid.lowest) - first};
    I base = 0;
    POOL_LOOP
    for (int size = pyramid.lowest; range.size() > 0; size += pyramid.kGrowth) {
      BasicRange<I> above = whole_nodes(range, pyramid.kGrowth);
      if (size == pyramid.highest || above.size() <= 0) above = {-1, -1};
      POOL_LOOP
      for (I node = range.begin;; ++node) {
        if (node == above.begin * (1 << pyramid.kGrowth)) node = above.end << pyramid.kGrowth;
        if (node >= range.end) break;
        const I row = (line.outer * (pyramid.length >> size) + node) * step() + remainder;
        const Cell cell = Cell::of(nodes[base + row * walk.inner.divisor + line.column]);
        const I offset = R::kFindsOffsets ? line.taps.offset + (node << size) - first : 0;
        total.join(cell.as_tap(offset * dim().weight, 0).repeated(line.copies));
      }
      base += pyramid.nodes(size), range = above;
    }
    return held;
  }
};

}  // namespace torch_pool::cuda
