// Selects in large windows. A block takes a tile of windows, lists the box that holds all their
// taps, and builds a wavelet matrix of that. Each row of a window is a run in the box, so a result
// costs as much as its window has rows, however long those are.
//
// Dilated windows that share taps lie on a lattice, and a tile keeps to one lattice. A line is one
// choice of the dimensions that pass through. Where boxes are small, a tile has several lines.
#pragma once

#include "cuda/select/selector.h"
#include "cuda/select/wavelet.h"

namespace torch_pool::cuda {

// S is a Selector.
template <class S>
struct ByWavelet {
  using I = typename S::I;
  using Count = typename S::Count;
  using Matrix = Wavelet<typename S::Key>;

  // Along one pooled dimension. Windows and positions are those on one lattice.
  struct Side {
    Divider<I> lattices, tiles, windows, positions;  // the last two are of a tile
  };

  struct Run {
    uint32_t begin, end;
    I offset;  // of a tap, less its place in the box
    Count weight;
  };

  S selector;
  Side sides[kMaxPooled];
  I lines, tile_lines, tile_windows, box_size;
  I tiles, blocks;
  I searchers;  // threads that take windows, each with scratch for its runs
  char* scratch;
  int64_t block_bytes;

  template <class Device>
  static void launch(const Job& job, const PaddedGeometry& geometry, Device& device) {
    constexpr int64_t kBoxSide[kMaxPooled] = {4096, 64, 16, 8, 4, 4, 3, 3}, kBoxSize = 8192;
    ByWavelet body = {};
    body.selector = S::of(job, geometry, device);
    const Walk<I>& walk = body.selector.walk;
    const auto by = Divider<I>::by;
    int64_t lines = geometry.given.axes[0].input_size, tiles = 1, windows = 1, size = 1;
    for (int d = 0; d < walk.rank; ++d) {
      const Axis& axis = walk.dims[d].padding.padded;
      const DirectedAxis forward = {axis, false};
      const int64_t all = ceil_div(axis.output_size, axis.period);
      const int64_t step = std::ceil(forward.fresh_taps());
      const int64_t wanted = max(kBoxSide[walk.rank - 1], forward.max_taps()) / step;
      const int64_t count = ceil_div(all, max(all / max(wanted, 1), 1));
      const int64_t positions = axis.adaptive() ? forward.longest_reach(count)
                                                : min((count - 1) * step + axis.kernel,
                                                      ceil_div(axis.input_size, axis.dilation));
      const Side& side = body.sides[d] = {by(min(axis.period, axis.output_size)),
                                          by(ceil_div(all, count)), by(count), by(positions)};
      tiles *= side.lattices.divisor * side.tiles.divisor, lines *= walk.dims[d].gap.divisor;
      windows *= count, size = checked_product(size, positions, "a window's size");
    }
    require(size < 1 << 30, "kernel_size gives windows of about ", size,
            " elements; to select on CUDA, the limit is 2^30");
    body.lines = lines, body.tile_lines = clamp(kBoxSize / size, 1, lines);
    body.tiles = tiles * ceil_div(lines, body.tile_lines);
    body.tile_windows = windows * body.tile_lines, body.box_size = size * body.tile_lines;

    // Blocks reuse their scratch, which stays within a few times the input where it can.
    const int64_t run_bytes = most_runs(geometry, walk) * sizeof(Run);
    const int64_t matrix_bytes = Matrix::bytes_for(body.box_size);
    body.searchers =
        clamp(max(matrix_bytes, 1 << 20) / run_bytes, 1, min(body.tile_windows, kBlockThreads));
    body.block_bytes = matrix_bytes + round_up(body.searchers * run_bytes, 256);
    const int64_t budget = 4 * job.geometry.larger_side() * bytes_of(job.source.type);
    body.blocks = clamp(max(budget, device.spare_bytes) / body.block_bytes, 1, body.tiles);
    body.scratch = static_cast<char*>(device.allocate(body.blocks, body.block_bytes));
    device.launch("wavelet", body, body.blocks);
  }

  template <class Block>
  POOL_DEVICE void operator()(Block& block) const {
    auto counts = block.template shared<uint32_t, kBlockThreads, 0>();
    const BlockSum<decltype(counts)> sum = {counts,
                                            block.template shared<uint32_t, kBlockThreads, 1>()};
    char* const memory = scratch + block.index() * block_bytes;
    Run* const runs = reinterpret_cast<Run*>(memory + Matrix::bytes_for(box_size));
    POOL_LOOP
    for (I tile = block.index(); tile < tiles; tile += blocks) {
      Matrix matrix(memory, box_size);
      block.each([=, self = this](int thread) {
        sum.counts[thread] = self->list_box(tile, matrix, thread);
      });
      const bool has_nans = sum.total(block) > 0;
      matrix.build(block, sum);
      block.each([=, self = this](int thread) {
        POOL_LOOP
        for (I i = thread; thread < self->searchers && i < self->tile_windows;
             i += self->searchers) {
          Window window = {*self, matrix, runs + thread, tile, i, has_nans};
          if (const I at = window.position(); at >= 0) self->selector.select(window, at);
        }
      });
      block.sync();
    }
  }

 private:
  static int64_t most_runs(const PaddedGeometry& geometry, const Walk<I>& walk) {
    const uint8_t* const flags = geometry.given.footprint;
    if (!flags) return walk.rows * (geometry.weighted ? 3 : 1);
    int64_t chords = 0;
    for (int64_t i = 0, taps = geometry.given.taps(); i < taps; ++i)
      chords += flags[i] && (i % walk.dims[walk.last].axis.kernel == 0 || !flags[i - 1]);
    return chords;
  }

  // A tile along one dimension: its first window, and the position at which its box starts.
  struct Corner {
    I window, position;
  };

  POOL_DEVICE Corner corner_of(I& tile, int d) const {
    const BasicAxis<I>& axis = selector.walk.dims[d].axis;
    const I lattice = peel(tile, sides[d].lattices);
    const I window = lattice + peel(tile, sides[d].tiles) * sides[d].windows.divisor * axis.period;
    const I start = axis.start(min(window, axis.output_size - 1));
    return {window, start + round_up(max(-start, 0), axis.dilation)};
  }

  // The position in the input or the output of a line's first element; -1 if there is no such line.
  POOL_DEVICE I start_of(I line, bool of_input) const {
    if (line >= lines) return -1;
    I at = 0, pitch = 1;
    POOL_LOOP
    for (int d = selector.walk.last; d >= 0; --d) {
      const Dimension<I>& dim = selector.walk.dims[d];
      at += peel(line, dim.gap) * pitch;
      pitch *= dim.gap.divisor * (of_input ? dim.inputs : dim.outputs).divisor;
    }
    return at + line * pitch;
  }

  // Returns whether the thread has met a NaN.
  POOL_DEVICE bool list_box(I tile, const Matrix& matrix, int thread) const {
    bool has_nan = false;
    POOL_LOOP
    for (I place = thread; place < box_size; place += kBlockThreads) {
      I tile_left = tile, rest = place, at = 0, pitch = 1;
      bool exists = true, is_zero = false;
      POOL_LOOP
      for (int d = selector.walk.last; d >= 0 && exists; --d) {
        const Dimension<I>& dim = selector.walk.dims[d];
        const I position =
            corner_of(tile_left, d).position + peel(rest, sides[d].positions) * dim.axis.dilation;
        if (!(exists = position < dim.axis.input_size)) break;
        const auto element = dim.element_at(position);
        exists = element.copies > 0, is_zero |= element.input == kPaddedZero;
        pitch *= dim.gap.divisor, at += element.input * pitch, pitch *= dim.inputs.divisor;
      }
      const I start = exists ? start_of(tile_left * tile_lines + rest, true) : -1;
      at = is_zero ? kPaddedZero : start + at;
      exists = start >= 0 && selector.has_element(at);
      const auto key = selector.key_at(exists ? at : kPaddedZero);
      matrix.items[matrix.slot(place)] = {key, uint32_t(place) | (exists ? 0 : Matrix::kAbsent)};
      has_nan |= selector.is_nan(key);
    }
    return has_nan;
  }

  struct Window {
    const ByWavelet& body;
    const Matrix& matrix;
    Run* runs;  // `searchers` apart
    I tile, number;
    bool has_nans;
    I size = 0;  // how many runs are left

    POOL_DEVICE Run& run(I i) const { return runs[int64_t(i) * body.searchers]; }

    // In the output; -1 if the tile has no such window.
    POOL_DEVICE I position() const {
      I tile_left = tile, rest = number, at = 0, pitch = 1;
      POOL_LOOP
      for (int d = body.selector.walk.last; d >= 0; --d) {
        const Dimension<I>& dim = body.selector.walk.dims[d];
        const I window = body.corner_of(tile_left, d).window +
                         peel(rest, body.sides[d].windows) * dim.axis.period;
        if (window >= dim.axis.output_size) return -1;
        pitch *= dim.gap.divisor, at += window * pitch, pitch *= dim.outputs.divisor;
      }
      const I start = body.start_of(tile_left * body.tile_lines + rest, false);
      return start < 0 ? -1 : start + at;
    }

    POOL_DEVICE void list_runs() {
      const Walk<I>& walk = body.selector.walk;
      size = 0;
      POOL_LOOP
      for (I row = 0; row < walk.rows; ++row) {
        I tile_left = tile, rest = number, row_left = row, place = 0, pitch = 1, offset = 0;
        Count weight = 1;
        BasicTaps<I> along = {};
        POOL_LOOP
        for (int d = walk.last; d >= 0 && weight > 0; --d) {
          const Dimension<I>& dim = walk.dims[d];
          const Corner corner = body.corner_of(tile_left, d);
          const BasicTaps<I> taps =
              dim.axis.window(corner.window + peel(rest, body.sides[d].windows) * dim.axis.period);
          const I tap = d == walk.last ? 0 : peel(row_left, dim.taps);
          if (d == walk.last) along = taps;
          if (tap >= taps.count) weight = 0;
          if (weight == 0) break;
          if (d < walk.last && dim.padding.weighted)
            weight *= dim.element_at(taps.first + tap).copies;
          place += ((taps.first - corner.position) / dim.axis.dilation + tap) * pitch;
          pitch *= body.sides[d].positions.divisor, offset += (taps.offset + tap) * dim.weight;
        }
        if (weight > 0) split_row(place + rest * pitch, offset, along, weight);
      }
    }

    // A footprint cuts a row into chords, and unfolded padding into parts of different weights.
    POOL_DEVICE void split_row(I place, I offset, BasicTaps<I> taps, Count weight) {
      const Walk<I>& walk = body.selector.walk;
      const Dimension<I>& dim = walk.dims[walk.last];
      POOL_LOOP
      for (I begin = 0, end; begin < taps.count; begin = end) {
        Count copies = walk.has_tap(offset + begin);
        end = walk.footprint ? begin + 1 : taps.count;
        while (end < taps.count && walk.has_tap(offset + end) == (copies > 0)) ++end;
        if (dim.padding.weighted) {
          const Segment segment = dim.padding.segment_at(taps.first + begin);
          end = begin + I(segment.count);
          copies = segment.kind == Segment::Nothing ? 0 : Count(segment.weight);
        }
        if (copies > 0)
          run(size++) = {uint32_t(place + begin), uint32_t(place + end), offset - place,
                         weight * copies};
      }
    }

    // How many of the runs' elements have the bit 0 at this level, and how many the bit 1.
    struct Halves {
      Count zeros, ones;
    };

    POOL_DEVICE Halves halves(int level) const {
      Halves sum = {};
      POOL_LOOP
      for (I i = 0; i < size; ++i) {
        const Run own = run(i);
        const int ones = matrix.ones_before(level, own.end) - matrix.ones_before(level, own.begin);
        sum.zeros += own.weight * (int(own.end - own.begin) - ones), sum.ones += own.weight * ones;
      }
      return sum;
    }

    // Follows the runs to one side of the next level, and drops those that are empty there.
    POOL_DEVICE void descend(int level, bool bit) {
      const uint32_t all_zeros = matrix.size - matrix.ones_before(level, matrix.size);
      const auto moved = [&](uint32_t i) {
        return bit ? all_zeros + matrix.ones_before(level, i) : i - matrix.ones_before(level, i);
      };
      const I count = size;
      size = 0;
      POOL_LOOP
      for (I i = 0; i < count; ++i) {
        Run own = run(i);
        own.begin = moved(own.begin), own.end = moved(own.end);
        if (own.begin < own.end) run(size++) = own;
      }
    }

    bool has_descended = false;

    POOL_DEVICE Count count() { return list_runs(), halves(0).zeros; }
    POOL_DEVICE bool may_have_nan() const { return has_nans; }

    POOL_DEVICE typename S::Found nth(Count rank) {
      if (has_descended) list_runs();
      has_descended = true;
      Count below = 0, left = 0;
      POOL_LOOP
      for (int level = 0; level < matrix.depth; ++level) {
        const Halves sum = halves(level);
        const bool bit = level > 0 && sum.ones > 0 && (sum.zeros == 0 || rank >= below + sum.zeros);
        below += bit ? sum.zeros : 0, left = bit ? sum.ones : sum.zeros;
        descend(level, bit);
      }
      return {matrix.items[matrix.slot(run(0).begin)].key, below + left};
    }

    POOL_DEVICE I offset_of(typename S::Found, bool is_last) const {
      const Run own = run(is_last ? size - 1 : 0);
      return own.offset + matrix.items[matrix.slot(is_last ? own.end - 1 : own.begin)].place;
    }
  };
};

}  // namespace torch_pool::cuda
