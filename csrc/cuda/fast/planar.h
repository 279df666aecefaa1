// Common windows on planes of any size. A block brings a tile into shared memory, pools it there
// with a thread to each strip, and takes the results back. Strips count through all planes, so a
// tile may be many small planes, some rows of one, or a part of very long rows.
#pragma once

#include "cuda/fast/runs.h"
#include "cuda/fast/window.h"

namespace torch_pool::cuda {

template <class E, Kind Op, int Kernel, int Stride>
struct Planar {
  using S = Strips<Op, Kernel, Stride, 8 / Stride, 2 / Stride>;  // of 8 by 2 inputs
  static constexpr const char* kRoute = "planar";
  // A tile holds 16 KB of the input.
  static constexpr int kTurns = 4 / sizeof(E), kStrips = kTurns * kBlockThreads;
  static constexpr int kBytes = kTurns * S::bytes(sizeof(E));
  static constexpr int kSources = kStrips * S::source_rows().count * S::source_columns().step;
  static constexpr int kDests = kStrips * S::dest_rows().count * S::dest_columns().step;
  static constexpr int kOffsets = S::kReadsOffsets ? kSources : S::kWritesOffsets ? kDests : 0;
  static constexpr int kMargin = kLanes<E>;  // for the taps beyond a row's ends
  using Sources = Runs<E, kSources>;
  using Dests = Runs<E, kDests>;
  static_assert(S::source_rows().count * 2 * kLanes<E> <= kBlockThreads, "for the runs' ends");

  Tensors<E, Op> tensors;
  S strips;
  RunLayout source, dest;
  int all_rows, tile_rows;                 // of strips
  Divider by_plane, by_columns, by_tiles;  // rows of a plane; columns of a tile; tiles side by side

  template <class Device>
  static void launch(const Job& job, const Image& image, Device& device) {
    const S strips = S::of(image);
    const StripAxis &rows = strips.rows, &columns = strips.columns;
    const int all_rows = image.outer * rows.strips;
    int tile_columns = columns.strips, tiles = 1;
    int tile_rows = min(kStrips / tile_columns,
                        min(whole_rows<Sources>(strips, &StripAxis::source, S::source_rows()),
                            whole_rows<Dests>(strips, &StripAxis::dest, S::dest_rows())));
    RunLayout source = Sources::joined(columns.source.size),
              dest = Dests::joined(columns.dest.size);
    if (tile_rows > 0) {  // a small tensor has smaller tiles, and so more blocks
      const int fewest = ceil_div(kBlockThreads, tile_columns);
      tile_rows = min(tile_rows, max(int(all_rows / (kBusyThreads / kBlockThreads)), fewest));
    } else {
      constexpr Placing from = S::source_columns(), to = S::dest_columns();
      const int most = min((Sources::widest(S::source_rows().count) - from.count) / from.step + 1,
                           Dests::widest(S::dest_rows().count) / to.step);
      tile_rows = 1;
      tile_columns = ceil_div(columns.strips, ceil_div(columns.strips, most));
      tiles = ceil_div(columns.strips, tile_columns);
      source = Sources::apart(source.width, (tile_columns - 1) * from.step + from.count);
      dest = Dests::apart(dest.width, tile_columns * to.step);
    }
    device.launch_blocks(
        Planar{Tensors<E, Op>::of(job), strips, source, dest, all_rows, tile_rows,
               Divider::by(rows.strips), Divider::by(tile_columns), Divider::by(tiles)},
        int64_t(ceil_div(all_rows, tile_rows)) * tiles);
  }

  template <class Block>
  POOL_DEVICE void operator()(Block& block) const {
    const auto [down, across] = by_tiles(block.index());
    const int top = down * tile_rows, left = across * by_columns.divisor;
    const Range rows = {top, min(top + tile_rows, all_rows)};
    const Range columns = {left, min(left + by_columns.divisor, strips.columns.strips)};
    const Tile tile = {
        rows,
        columns,
        runs<Sources>(source, &StripAxis::source, S::source_rows(), S::source_columns(), rows,
                      columns),
        runs<Dests>(dest, &StripAxis::dest, S::dest_rows(), S::dest_columns(), rows, columns),
        block.template shared<E, kSources + 2 * kMargin, 0>() + kMargin,
        block.template shared<E, kDests, 1>(),
        block.template shared<uint8_t, kOffsets + 2 * kMargin, 2>() + kMargin};
    block.each([this, tile](int thread) { bring_in(tile, thread); });
    block.sync();
    block.each([this, tile](int thread) {
      POOL_LOOP
      for (int i = thread; i < tile.rows.size() * by_columns.divisor; i += kBlockThreads)
        pool(tile, i);
    });
    block.sync();
    block.each([this, tile](int thread) { take_out(tile, thread); });
  }

 private:
  using Range = BasicRange<int>;

  struct Tile {
    Range rows, columns;  // of strips
    Sources source_runs;
    Dests dest_runs;
    E *sources, *dests;
    uint8_t* offsets;
  };

  // How many rows of strips fit, wherever they start.
  template <class R>
  static int whole_rows(const S& strips, Side StripAxis::* side, Placing placing) {
    const Side rows = strips.rows.*side;
    const int last = strips.rows.strips - 1, fitting = R::kLongest / (strips.columns.*side).size;
    const int to_next_plane =
        rows.size - placing.span(rows, last, last).begin + placing.span(rows, 0, 0).begin;
    const int own = min(placing.count, rows.size);
    return fitting < own
               ? 0
               : 1 + (fitting - own) / max(max(last ? placing.step : 1, to_next_plane), 1);
  }

  template <class R>
  POOL_DEVICE R runs(const RunLayout& layout, Side StripAxis::* side, Placing down, Placing across,
                     Range rows, Range columns) const {
    const auto first = by_plane(rows.begin), last = by_plane(rows.end - 1);
    const Side height = strips.rows.*side;
    const Range inside = down.span(height, first.remainder, last.remainder);
    return {layout,
            {first.quotient * height.size + inside.begin, last.quotient * height.size + inside.end},
            across.span(strips.columns.*side, columns.begin, columns.end - 1)};
  }

  // All loads come first, so that they are in flight together.
  POOL_DEVICE void bring_in(const Tile& tile, int thread) const {
    Pack values[Sources::kSlots] = {};
    OffsetPack<E> offsets[Sources::kSlots] = {};
    POOL_UNROLL
    for (int slot = 0; slot < Sources::kSlots; ++slot) {
      const int at = tile.source_runs.pack(thread, slot).tensor;
      if (at >= 0) values[slot] = load_constant<Pack>(tensors.source + at);
      if (S::kReadsOffsets && at >= 0)
        offsets[slot] = load_constant<OffsetPack<E>>(tensors.offsets + at);
    }
    if (const auto [from, to] = tile.source_runs.element(thread); from >= 0) {
      tile.sources[to] = tensors.flip(tensors.source[from]);
      if (S::kReadsOffsets) tile.offsets[to] = tensors.offsets[from];
    }
    POOL_UNROLL
    for (int slot = 0; slot < Sources::kSlots; ++slot) {
      const auto [from, to] = tile.source_runs.pack(thread, slot);
      if (from >= 0) store_words(tile.sources + to, tensors.flip(values[slot]));
      if (S::kReadsOffsets && from >= 0) store_words(tile.offsets + to, offsets[slot]);
    }
  }

  POOL_DEVICE void pool(const Tile& tile, int strip) const {
    const auto own = by_columns(strip), row = by_plane(tile.rows.begin + own.quotient);
    const int plane = row.quotient, y = row.remainder, x = tile.columns.begin + own.remainder;
    if (x >= tile.columns.end) return;
    const StripAxis &rows = strips.rows, &columns = strips.columns;
    const int from = pinned(tile.source_runs.shared_at(
        plane * rows.source.size + S::source_rows().first(rows.source, y),
        min(S::source_columns().first(columns.source, x), columns.source.size)));
    const int to =
        pinned(tile.dest_runs.shared_at(plane * rows.dest.size + S::dest_rows().first(rows.dest, y),
                                        S::dest_columns().first(columns.dest, x)));
    // Reading what is not there, and dropping it, takes fewer instructions than not reading it.
    const auto read = [&](int i, int j, bool has_row, bool exists, Tap(&taps)[1]) {
      const int at = pinned(has_row ? from + i * source.pitch : 0) + j;
      const float value = widen(tile.sources[at]);
      if constexpr (S::kReadsOffsets) {
        const int offset = tile.offsets[at];
        taps[0] = {value, exists ? offset : -1};
      } else {
        taps[0] = {exists ? value : S::kIdentity, 0};
      }
    };
    const auto write = [&](int i, int j, Tap(&taps)[1]) {
      const int at = to + i * dest.pitch + j;
      tile.dests[at] = narrow<E>(taps[0].value);
      if (S::kWritesOffsets) tile.offsets[at] = uint8_t(taps[0].offset);
    };
    strips.template pool<1>(y, x, read, write);
  }

  POOL_DEVICE void take_out(const Tile& tile, int thread) const {
    POOL_UNROLL
    for (int slot = 0; slot < Dests::kSlots; ++slot) {
      const auto [to, from] = tile.dest_runs.pack(thread, slot);
      if (to < 0) continue;
      store_words(tensors.dest + to, tensors.flip(load_words<Pack>(tile.dests + from)));
      if (S::kWritesOffsets)
        store_words(tensors.offsets + to, load_words<OffsetPack<E>>(tile.offsets + from));
    }
    if (const auto [to, from] = tile.dest_runs.element(thread); to >= 0) {
      tensors.dest[to] = tensors.flip(tile.dests[from]);
      if (S::kWritesOffsets) tensors.offsets[to] = tile.offsets[from];
    }
  }
};

}  // namespace torch_pool::cuda
