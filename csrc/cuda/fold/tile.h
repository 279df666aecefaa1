// The kernel of the folds; see Note [Tiles] in tile/tiling.h. Between staging and storing, a pass
// for each pooled axis folds the box, in place. A footprint instead takes one joint pass, a run of
// taps at a time. A destination gathers its taps, so backward needs no atomics.
#pragma once

#include "cuda/fold/chord.h"
#include "cuda/fold/ends.h"
#include "cuda/tile/plan.h"

namespace torch_pool::cuda {

// What a tile needs of a Walk, which would not fit beside it in a kernel's arguments.
template <class I>
struct Divisors {
  struct {
    I inputs, kernel;
    int stride, dilation, before, after;
    Divider<I> outputs, gap;

    POOL_DEVICE BasicAxis<I> given() const {
      return {inputs, outputs.divisor, kernel, stride, dilation, before,
              after,  kernel,          1,      1,      0,        true};
    }
  } dims[kMaxPooled];
  int rank;

  static Divisors of(const Walk<I>& walk) {
    Divisors own = {{}, walk.rank};
    for (int d = 0; d < walk.rank; ++d) {
      const Axis& given = walk.dims[d].padding.given;
      own.dims[d] = {I(given.input_size),
                     I(given.kernel),
                     int(given.stride),
                     int(given.dilation),
                     int(given.before),
                     int(given.after),
                     Divider<I>::by(given.output_size),
                     walk.dims[d].gap};
    }
    return own;
  }
};

// E is one of the structs in ends.h.
template <class E>
struct TileFold {
  using L = typename E::Lanes;
  using R = typename E::R;
  using I = typename L::Int;
  using Cell = typename E::Cell;
  using Packed = typename Cell::Packed;
  static constexpr bool kBackward = E::kBackward;
  // Odd, so that neighbouring threads start in different banks.
  static constexpr int kTogether = kIsNarrow<L> && Cell::kWords < 6 ? 7 : 3;
  // Blocks that share 96 KB of shared memory and a multiprocessor's registers.
  static constexpr int kBlocks = !kIsNarrow<L> || sizeof(Packed) > 8 ? 2
                                 : sizeof(Packed) == 8               ? 3
                                                                     : 4;
  static constexpr int kCells =
      ((96 << 10) / kBlocks - kEntries * sizeof(Entry<I>)) / sizeof(Packed);
  static constexpr int kLongest = 256;

  // Its buffers are [lines, sources, inner] and [lines, dests, inner]. A thread takes one
  // destination, or kTogether. Backward, those lie a stride apart, so that their windows are alike.
  struct Pass {
    int axis, from, to;       // the latter two are where the buffers start
    int items, sources;       // the latter in a line
    int per_chunk, per_line;  // a chunk's sources start that much later for each; chunks count on
                              // through the lines
    int advance, step;        // see Chord
    I offset_step;
    SmallDivider inner, chunks;
    bool is_single;
  };

  Call<L> call;
  Tiling<I> tiling;
  Pass passes[3];
  int pass_count;
  bool is_joint;
  Ruler<I> copies[3];  // for each axis with a ring, and otherwise of size 0
  Divisors<I> pooled;
  int width;  // its number among the pooled dimensions
  // A footprint, as [depth, height, phase, word]. The bits are a destination's taps along the
  // width, and backward those depend on its phase: its place after a window's start.
  int mask_phases, mask_words;
  uint32_t masks[kIsNarrow<L> ? 256 : 512 / sizeof(typename L::Lane)];

  // Returns nothing if the tiles would stage an element more than `overlap` times, or cost more
  // than `limit` instructions.
  static std::optional<TileFold> of(const Call<L>& call, const Walk<I>& walk, const Group& group,
                                    bool finishes, double overlap, double limit) {
    TileFold body = {};
    body.call = call, body.is_joint = group.is_joint, body.pooled = Divisors<I>::of(walk);
    for (int d = 1; d < group.last; ++d) body.width += group.geometry.given.axes[d].pooled;
    Planner<I> planner(group, kTogether, kTogether);
    double work = 0;
    if (group.is_joint && (work = body.list_chords(planner, group)) == 0) return {};
    const auto needs = [&](const Box& box) { return body.lay_out<false>(planner, box, work); };
    if (!planner.choose(needs) || planner.cost > limit || planner.overlap() > overlap) return {};
    int tensors[] = {kTensors<kSources>, kTensors<kDests>};
    const auto tiling = planner.tiling(call.views, tensors, [&](I pitch) {
      return !finishes ? pitch : pitch + pitch / call.band.width.divisor * call.band.skipped;
    });
    if (!tiling) return {};
    body.tiling = *tiling, body.template lay_out<true>(planner, planner.box, work);
    for (int a = kDepth; a <= kWidth; ++a) {
      if (planner.has_ring(a)) body.copies[a - 1] = planner.padded_ruler(a);
    }
    return body;
  }

  template <class Block>
  POOL_DEVICE void operator()(Block& block) const {
    const auto cells = block.template shared<Packed, kCells, 0>();
    const auto table = block.template shared<Entry<I>, kEntries, 1>();
    const int index = block.index();
    block.each([=, self = this](int thread) { self->list<kSources>(index, table, thread); });
    block.sync();
    block.each([=, self = this](int thread) {
      self->tiling.template for_each_batch<kTogether>(
          index, kSources, table, thread, [&](const auto& places) {
            Cell own[kTogether];
            start_cells<E>(self->call, Places{places, *self, index}, own);
            POOL_UNROLL
            for (int j = 0; j < kTogether; ++j)
              (cells + (self->passes[0].from + places.first) + j * places.step)[0] =
                  own[j].packed();
          });
    });
    block.sync();
    block.each([=, self = this](int thread) { self->list<kDests>(index, table, thread); });
    POOL_LOOP
    for (int p = 0; p < pass_count; ++p) {
      passes[p].is_single ? run<1>(block, passes[p], cells)
                          : run<kTogether>(block, passes[p], cells);
      block.sync();
    }
    POOL_LOOP
    for (int a = kDepth; kBackward && a <= kWidth; ++a) {
      if (copies[a - 1].size == 0 || tiling.axes[a].tile_of(index) > 0) continue;
      block.each([=, self = this](int thread) { self->gather_copies(a, cells, thread); });
      block.sync();
    }
    block.each([=, self = this](int thread) {
      self->tiling.template for_each_batch<kTogether>(
          index, kDests, table, thread, [&](const auto& places) {
            Cell own[kTogether];
            POOL_UNROLL
            for (int j = 0; j < kTogether; ++j)
              own[j] = Cell::of((cells + places.first + j * places.step)[0]);
            finish_cells<E>(self->call, Places{places, *self, index}, own);
          });
    });
  }

 private:
  static constexpr Side kWindows = kBackward ? kSources : kDests;
  template <Side At>
  static constexpr int kTensors = 2 + (E::kReadsInput && kBackward == (At == kDests));

  // Fills `masks`. Returns about how many joins a thread's pass takes, or 0 if it cannot be done.
  double list_chords(const Planner<I>& planner, const Group& group) {
    const Axis& width = planner.windows(kWidth);
    const double rows = double(planner.windows(kDepth).kernel) * planner.windows(kHeight).kernel;
    for (int a = kDepth; a <= kWidth; ++a) {
      if (planner.windows(a).adaptive()) return 0;
    }
    const int64_t phases = kBackward ? width.stride / width.gcd : 1;
    const int64_t taps = ceil_div(width.kernel, phases), words = ceil_div(taps, 32);
    if (R::kFollowsOffsets)
      return rows * taps > kMaxChain * phases ? 0 : rows * (taps + 2) * kTogether;
    if (rows * min(phases, width.kernel) * words > std::size(masks)) return 0;
    mask_phases = min(phases, width.kernel), mask_words = words;
    double joins = 0, chords = 0;
    for (int i = 0; i < rows * mask_phases; ++i) {
      const uint8_t* const row = group.geometry.given.footprint + i / mask_phases * width.kernel;
      int64_t offset = kBackward ? width.kernel - 1 - i % mask_phases : 0;
      for (int tap = 0, run = 0; 0 <= offset && offset < width.kernel; ++tap) {
        masks[i * words + tap / 32] |= uint32_t(row[offset]) << tap % 32;
        run = row[offset] ? run + 1 : 0, chords += run == 1, offset += kBackward ? -phases : 1;
        joins += run == 0 ? 0 : run < 4 ? kTogether : 1;
      }
    }
    return R::kCompares || chords <= kMaxChain - 32 ? (joins + kTogether * chords) / mask_phases
                                                    : 0;
  }

  // Forward goes from the innermost axis outwards, and backward returns the same way; see Note
  // [Order] in core/reductions/extreme.h.
  template <bool Records>
  Needs lay_out(const Planner<I>& planner, Box box, double joint_work) {
    const int64_t staged = box.rounded_size(kSources), stored = box.rounded_size(kDests);
    int64_t leads = 0, needed = staged;  // the latter counts from where the sources are staged
    double instructions = 0;
    pass_count = 0;
    for (int turn = 0; turn < 3; ++turn) {
      const int a = kBackward ? kDepth + turn : kWidth - turn;
      const Axis& axis = planner.windows(a);
      if (is_joint ? a != kWidth : !axis.pooled) continue;
      const int64_t sources = box.extents[kSources][a], dests = box.extents[kDests][a];
      const int64_t inner = box.size(kSources, a + 1), together = planner.taken[a];
      const int64_t taps = kBackward ? DirectedAxis{axis, true}.max_taps() : axis.kernel;
      const int64_t advance = kBackward ? 1 : axis.stride,
                    step = kBackward ? axis.period : axis.dilation;
      const bool slides = (advance == step || together == 1) && !R::kFollowsOffsets;
      if (taps > (slides ? kLongest : kLongest / 4)) return {0, 2};
      const int64_t before = box.size(kSources);
      bool shrinks = true;
      for (int b = is_joint ? kDepth : a; b <= a; ++b) {
        box.extents[kSources][b] = box.extents[kDests][b];
        shrinks &= kBackward ? planner.windows(b).stride == 1 : !planner.windows(b).adaptive();
      }
      // The results start that far before their sources, so that they overwrite only those that
      // have been read.
      const int64_t after = box.size(kSources);
      const int64_t lead = shrinks    ? 0
                           : is_joint ? after
                                      : max(dests * inner, after - before + sources * inner);
      const int64_t items = box.size(kSources) / together;
      const double joins = is_joint ? joint_work : slides ? taps + 2 * together : taps * together;
      // Threads that wait for a barrier leave their time to other blocks, but not all of it.
      instructions +=
          (3 * items + round_up(items, kBlockThreads)) / 4 * (40 + joins * (2 + 2 * Cell::kWords));
      if (Records) {
        const I offset_step = (kBackward ? -axis.stride / axis.gcd : 1) * tiling.axes[a].weight;
        const int chunks = dests / together / (kBackward ? max(axis.stride, 1) : 1);
        const int per_chunk = axis.adaptive() ? 0 : together * advance * inner;
        passes[pass_count] = {a,
                              int(-leads),
                              int(-leads - lead),
                              int(items),
                              int(sources * inner),
                              per_chunk,
                              int(sources * inner - chunks * per_chunk),
                              int(advance * inner),
                              int(step * inner),
                              offset_step,
                              SmallDivider::by(inner),
                              SmallDivider::by(chunks),
                              together == 1};
      }
      ++pass_count, leads += lead, needed = max(needed, after - leads);
    }
    for (int p = 0; Records && p < pass_count; ++p) passes[p].from += leads, passes[p].to += leads;
    return {instructions, double(max(leads + needed, stored)) / kCells};
  }

  // A band lies after the axes forward, and before them backward; see Note [Bands] in call.h.
  template <Side At, class Table>
  POOL_DEVICE void list(int block, Table table, int thread) const {
    tiling.template list<kTogether>(
        block, At, table, thread, [&](Entry<I>& entry, bool is_row, int) {
          I& position = entry.at[kPositions];
          if (At == kDests && !call.cells[kDests] && call.band.skipped)
            position = call.band.spread(position) + (is_row == kBackward ? call.band.start : 0);
          if (is_row && !call.cells[At]) position += call.first[At];
          add_addresses<kTensors<At>>(entry, call.views, At);
          // An average reads no input, so there an entry has its factor of the divisors.
          if constexpr (kIsNarrow<L> && E::kDivides && At == kWindows) {
            if (call.counting != Counting::Constant && !tiling.boxes[At].is_long)
              entry.at[kInput] = bit_cast<I>(divisor_of(call, pooled, position, is_row ? 0 : width,
                                                        is_row ? width : kMaxPooled));
          }
        });
  }

  struct Places : TilePlaces<I, kTogether> {
    const TileFold& body;
    int block;

    POOL_DEVICE I column_of(int j) const {
      const Span<I>& inner = body.tiling.span(kInner, kSources);
      int index = this->first + j * this->step;
      return body.tiling.axes[kInner].tile_of(block) * inner.advance + peel(index, inner.extent);
    }
    POOL_DEVICE const Divisors<I>& pooled() const { return body.pooled; }
    POOL_DEVICE void set_divisors(const Call<L>& call, Item<L> (&items)[kTogether]) const {
      if constexpr (kIsNarrow<L>) {
        if (!body.tiling.boxes[kWindows].is_long) {
          POOL_UNROLL
          for (int j = 0; j < kTogether; ++j)
            items[j].divisor =
                bit_cast<float>(this->base(kInput)) * bit_cast<float>(this->row(kInput, j));
          return;
        }
      }
      POOL_UNROLL
      for (Item<L>& item : items) item.divisor = divisor_of(call, body.pooled, item.position);
    }
  };

  template <int Dests>
  struct Chunk {
    Cell cells[Dests];
    int to;
  };

  template <int Dests, class Block, class Cells>
  POOL_DEVICE void run(Block& block, const Pass& pass, Cells cells) const {
    const int spacing =
        pass.inner.divisor * (kBackward ? tiling.axes[pass.axis].stride.divisor : 1);
    Chunk<Dests> registers;
    const auto chunks = block.local(registers);
    POOL_LOOP
    for (int first = 0; first < pass.items; first += kBlockThreads) {
      block.each([=, self = this, pass = &pass, index = block.index()](int thread) {
        if (first + thread < pass->items)
          self->fold(index, *pass, cells, first + thread, spacing, chunks[thread]);
      });
      block.sync();
      block.each([=, left = pass.items - first](int thread) {
        if (thread >= left) return;
        POOL_UNROLL
        for (int j = 0; j < Dests; ++j)
          (cells + chunks[thread].to + j * spacing)[0] = chunks[thread].cells[j].packed();
      });
    }
  }

  template <int Dests, class Cells>
  POOL_DEVICE void fold(int block, const Pass& pass, Cells cells, int chunk, int spacing,
                        Chunk<Dests>& own) const {
    const TileAxis<I>& axis = tiling.axes[pass.axis];
    const Chord<R, Cell, Dests> chord = {pass.advance, pass.step, pass.offset_step, axis.weight};
    const int column = peel(chunk, pass.inner), phase = kBackward ? peel(chunk, axis.stride) : 0;
    const int line = pass.chunks.quotient(chunk), inner = pass.inner.divisor;
    const bool is_adaptive = Dests == 1 && axis.windows.adaptive();
    const BasicTaps<I> taps = axis.template taps_of<kBackward, Dests == 1>(
        block, is_adaptive ? chunk - line * pass.chunks.divisor : phase);
    const int from = pass.from + chunk * pass.per_chunk + line * pass.per_line +
                     int(taps.first) * inner + column;
    own.to = pinned(pass.to + chunk * Dests * spacing + phase * inner + column);
    if (!is_joint && !(R::kFollowsOffsets && is_adaptive) && (!kBackward || taps.count > 0))
      return chord.fold(cells + from, taps.count, taps.offset * axis.weight, own.cells);
    POOL_UNROLL
    for (Cell& cell : own.cells) cell = Cell::empty();
    if (R::kFollowsOffsets && is_adaptive) {
      const I window = taps.first + axis.origin(block, kSources, true);
      POOL_LOOP
      for (int t = 0; t < taps.count; ++t) {  // their offsets are not evenly spaced
        const I offset = taps.offset + axis.windows.start(window) - axis.windows.start(window + t);
        own.cells[0] = own.cells[0].then(
            Cell::of(cells[from + t * inner]).as_tap(offset * axis.weight, axis.weight));
      }
    } else if (taps.count > 0) {
      fold_rows(block, chord, taps, cells + (from - line * pass.sources), pass.sources, line,
                own.cells);
    }
  }

  template <class AnyChord, class Cells, int Dests>
  POOL_DEVICE void fold_rows(int block, const AnyChord& chord, BasicTaps<I> along, Cells cells,
                             int pitch, int line, Cell (&totals)[Dests]) const {
    const TileAxis<I>&depth = tiling.axes[kDepth], &height = tiling.axes[kHeight];
    const auto ys =
        height.template taps_of<kBackward, false>(block, peel(line, height.spans[kDests].extent));
    const auto zs =
        depth.template taps_of<kBackward, false>(block, peel(line, depth.spans[kDests].extent));
    const int phase = kBackward ? tiling.axes[kWidth].windows.kernel - 1 - along.offset : 0;
    POOL_LOOP
    for (int z = 0; z < zs.count; ++z) {
      const int plane = line * depth.spans[kSources].extent.divisor + zs.first + z * depth.step;
      const int z_tap = zs.offset + z * depth.offset_step;
      Cells row = cells + (plane * height.spans[kSources].extent.divisor + ys.first) * pitch;
      I offset = z_tap * depth.weight + ys.offset * height.weight + along.offset;
      int mask = ((z_tap * height.windows.kernel + ys.offset) * mask_phases + phase) * mask_words;
      POOL_LOOP
      for (int y = 0; y < ys.count; ++y) {
        for_each_chord(mask, along.count, [&](int first, int count) {
          Cell parts[Dests];
          chord.fold(row + first * chord.step, count, offset + first * chord.offset_step, parts);
          POOL_UNROLL
          for (int j = 0; j < Dests; ++j) totals[j] = totals[j].then(parts[j]);
        });
        row = row + height.step * pitch, offset += height.offset_step * height.weight;
        mask += height.offset_step * mask_phases * mask_words;
      }
    }
  }

  // No offset names a tap that the footprint lacks, so a fold that follows them takes all.
  template <class F>
  POOL_DEVICE void for_each_chord(int mask, int taps, const F& f) const {
    if (R::kFollowsOffsets) f(0, taps);
    POOL_LOOP
    for (int word = 0; !R::kFollowsOffsets && word < mask_words; ++word) {
      POOL_LOOP
      for (uint32_t bits = masks[mask + word]; bits;) {
        const uint32_t rest = bits & (bits + (bits & (0 - bits))), run = bits ^ rest;
        f(32 * word + count_ones(~run & (run - 1)), count_ones(run)), bits = rest;
      }
    }
  }

  // A thread takes a line, and joins its padding to the inputs that this copies; see Note [Ring].
  template <class Cells>
  POOL_DEVICE void gather_copies(int a, Cells cells, int thread) const {
    const Span<I>& dests = tiling.span(a, kDests);
    const Ruler<I>& padded = copies[a - 1];
    const int extent = dests.extent.divisor;
    int inner = 1;
    for (int b = a + 1; b < kTileAxes; ++b) inner *= tiling.span(b, kDests).extent.divisor;
    POOL_LOOP
    for (int line = thread; line * extent < tiling.boxes[kDests].size; line += kBlockThreads) {
      const int first = line / inner * extent * inner + line % inner;
      const auto cell = [&](I i) -> Packed& {
        return cells[first + ((i < dests.end ? i : i - dests.below) - dests.start) * inner];
      };
      POOL_LOOP
      for (I i = padded.start; i < min(padded.end, padded.start + dests.below); ++i) {
        if (i == 0) i = padded.size - 1;
        if (i >= 0 && i < padded.size) continue;
        Packed& input = cell(padded.resolve(i));
        input = Cell::of(input).then(Cell::of(cell(i))).packed();
      }
    }
  }
};

}  // namespace torch_pool::cuda
