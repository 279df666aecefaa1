// A block's tile: a box of destinations, and the box of sources that they read.
//
// Note [Tiles]
// A tile has five axes: [outer, depth, height, width, inner]. The width is pooled, and the depth
// and the height may be. A block first copies its sources to shared memory, with their padding.
// That resolves strides, padding and the mask once for each element, and the loops that follow see
// only a dense box. With windows of 3 at stride 2 and reflected padding:
//
//   inputs       a b c d e f g
//   tile 0     b a b c d           windows 0 and 1
//   tile 1             d e f g f   windows 2 and 3
//
// The first three axes make the box's rows, and the other two its columns. A table says where each
// row and each column starts, so that an element's address is the sum of two entries.
#pragma once

#include "cuda/threads/walk.h"

namespace torch_pool::cuda {

enum TileAxes { kOuter, kDepth, kHeight, kWidth, kInner, kTileAxes };
constexpr int kEntries = 256;  // of the table

// Positions along an axis count from the tensor's first element, and go on into the padding.
template <class I>
struct Ruler {
  I size;        // of the tensor
  I start, end;  // of the first tile; from the latter on there is nothing
  // Outside the tensor, position i stands for slope * i + below, or + above. A reflection has the
  // slope -1.
  I slope, below, above;

  // An element, kPaddedZero, or less if there is neither.
  POOL_DEVICE I resolve(I i) const {
    const I outside = slope * i + (i < 0 ? below : above);
    const I element = std::make_unsigned_t<I>(i) < std::make_unsigned_t<I>(size) ? i : outside;
    return (i >= end) | (element >= size) ? kAbsent : element;
  }
};

// One side of an axis.
template <class I>
struct Span : Ruler<I> {
  I pitch, advance;     // from one element to the next in the tensor; from one tile to the next
  SmallDivider extent;  // of a tile
};

template <class I>
struct TileAxis {
  Span<I> spans[2];
  Divider<int> tiles, later_tiles;  // along it, and along all later axes
  // Unless they are adaptive, these are the windows of any one tile, and all their taps lie in it.
  BasicAxis<I> windows;
  I lead;  // the number that those give the first destination of the first tile
  SmallDivider stride;
  int step, offset_step;  // from one of a destination's taps to the next
  I weight;               // see Note [Offsets] in core/axis.h

  POOL_DEVICE int tile_of(int block) const {
    if (tiles.divisor == 1) return 0;
    int rest = later_tiles.quotient(block);
    return peel(rest, tiles);
  }

  POOL_DEVICE I origin(int block, Side side, bool backward) const {
    const I first = spans[side].start + tile_of(block) * spans[side].advance;
    if (side == kDests || !windows.adaptive()) return first;
    return backward ? windows.outputs_near({first, first}).begin : windows.start(first);
  }

  // Of one of the tile's destinations, among the tile's sources.
  template <bool Backward, bool MayBeAdaptive>
  POOL_DEVICE BasicTaps<I> taps_of(int block, I dest) const {
    const bool is_even = !MayBeAdaptive || !windows.adaptive();
    if (!Backward && is_even) return {dest * windows.stride, windows.kernel, 0};
    if (is_even && windows.dilation == 1) {  // as `cover`, without its divisions
      int window = dest + lead;
      const int phase = peel(window, stride),
                count = stride.quotient(windows.kernel - phase + stride.divisor - 1);
      return {window - count + 1, count, phase + (count - 1) * stride.divisor};
    }
    if (is_even) return windows.cover(dest + lead);
    dest = lead + min(origin(block, kDests, Backward) + dest, spans[kDests].size - 1);
    BasicTaps<I> taps = Backward ? windows.cover(dest) : windows.window(dest);
    return taps.first -= origin(block, kSources, Backward), taps;
  }
};

// Where a row or a column starts in each tensor. If it has no elements, the last is what `resolve`
// gives.
template <class I>
struct alignas(16) Entry {
  I at[kPositions + 1];
};

// A few of a tile's elements; see Places in threads/view.h.
template <class I, int N>
struct TilePlaces {
  Entry<I> rows[N], column;
  int first, step;  // of their indices in the box, which the last few may lie beyond

  POOL_DEVICE I kind(int j) const { return min(rows[j].at[kPositions], column.at[kPositions]); }
  POOL_DEVICE I base(int tensor) const { return part_of(column, tensor); }
  POOL_DEVICE I row(int tensor, int j) const { return part_of(rows[j], tensor); }

  static POOL_DEVICE I part_of(const Entry<I>& entry, int tensor) {
    return tensor == kPositions ? max(entry.at[tensor], 0) : entry.at[tensor];
  }
};

template <class I>
struct Tiling {
  struct Box {
    int size, rows;
    int batches;  // of N elements, which a thread takes together
    SmallDivider columns;
    // If the rows are long or few, the table's columns leave out the width, and a thread's elements
    // lie along a row. Otherwise they lie down a column.
    bool is_long;
    int listed;               // the columns in the table, which the rows follow
    I steps[kPositions + 1];  // along the width, in each tensor
  };

  TileAxis<I> axes[kTileAxes];
  Box boxes[2];
  bool backward;
  int blocks;

  POOL_INLINE const Span<I>& span(int axis, Side side) const { return axes[axis].spans[side]; }

  // Fills the table, and ends it with N absent rows. finish(entry, is_row, number) turns its
  // position into its addresses.
  template <int N, class Table, class Finish>
  POOL_DEVICE void list(int block, Side side, Table table, int thread, const Finish& finish) const {
    const Box& box = boxes[side];
    POOL_LOOP
    for (int i = thread; i < box.listed + box.rows + N; i += kBlockThreads) {
      const bool is_row = i >= box.listed;
      const int number = is_row ? i - box.listed : i;
      I position = 0, kind = is_row && number >= box.rows ? kAbsent : 0;
      const int last = is_row ? kOuter : box.is_long ? kInner : kWidth;
      POOL_LOOP
      for (int a = is_row ? kHeight : kInner, rest = number; a >= last; --a) {
        const Span<I>& own = span(a, side);
        if (own.size == 1 && !axes[a].windows.pooled) continue;
        const I element =
            own.resolve(axes[a].origin(block, side, backward) + peel(rest, own.extent));
        kind = min(kind, element), position += max(element, 0) * own.pitch;
      }
      Entry<I> entry = {{0, 0, 0, position}};
      finish(entry, is_row, number);
      if (kind < 0) entry.at[kPositions] = kind;
      table[i] = entry;
    }
  }

  // The entries of the element at that index, as one.
  template <class Table>
  POOL_DEVICE Entry<I> locate(Side side, Table table, I origin, int index) const {
    const Box& box = boxes[side];
    int column = peel(index, box.columns);
    const Entry<I> row = table[box.listed + min(index, box.rows)];
    I x = 0;
    if (box.is_long) {
      int own = column;
      column = peel(own, span(kInner, side).extent), x = span(kWidth, side).resolve(origin + own);
    }
    Entry<I> sum = table[column];
    const I kind = min(min(row.at[kPositions], sum.at[kPositions]), x);
    POOL_UNROLL
    for (int t = 0; t <= kPositions; ++t) sum.at[t] += row.at[t] + max(x, 0) * box.steps[t];
    if (kind < 0) sum.at[kPositions] = kind;
    return sum;
  }

  // Calls f(TilePlaces) for the thread's share of the box.
  template <int N, class Table, class F>
  POOL_DEVICE void for_each_batch(int block, Side side, Table table, int thread, const F& f) const {
    const Box& box = boxes[side];
    POOL_LOOP
    for (int turn = 0; turn + thread < box.batches; turn += kBlockThreads) {
      const int batch = turn + thread;
      TilePlaces<I, N> places;
      if (box.is_long) {
        const I origin = axes[kWidth].origin(block, side, backward);
        places.column = {}, places.first = batch / 32 * 32 * N + batch % 32, places.step = 32;
        POOL_UNROLL
        for (int j = 0; j < N; ++j)
          places.rows[j] = locate(side, table, origin, places.first + 32 * j);
      } else {
        int group = batch;
        const int column = peel(group, box.columns);
        places.column = table[column], places.step = box.columns.divisor;
        places.first = group * N * places.step + column;
        const auto rows = table + (box.listed + group * N);
        POOL_UNROLL
        for (int j = 0; j < N; ++j) places.rows[j] = rows[j];
      }
      f(places);
    }
  }
};

// Gives an entry its addresses in the first few tensors.
template <int Tensors, class I>
POOL_DEVICE void add_addresses(Entry<I>& entry, const Views<I>& views, Side side) {
  POOL_UNROLL
  for (int t = 0; t < Tensors; ++t) entry.at[t] = views.get(side, t).address(entry.at[kPositions]);
}

}  // namespace torch_pool::cuda
