// Selects in windows that no tile holds, from one wavelet matrix of the whole input. Each row of a
// window is a run in that, or a few if it has padding, so a result costs as much as its window has
// rows, however long those are. A thread takes a window.
//
// The mode costs that much for each different element. So if there are few windows, a first launch
// gives each thread a part of a window's ranks, and they agree on the rank of the mode.
#pragma once

#include "cuda/select/selector.h"
#include "cuda/select/wavelet.h"

namespace torch_pool::cuda {

// The input as a sequence in which the taps of a row are neighbours. A zero ends it, which stands
// for all padded ones. S is a Selector.
template <class S, class I = typename S::I, class Key = typename S::Key>
struct Sequence {
  static constexpr int kSign = 8 * sizeof(Key) - 1;

  S selector;
  I inputs;
  Divider<I> inner, length, dilation;  // the last two are of the last pooled dimension
  // The first level sorts out the items that are no elements, and the second the signs. The others
  // have the bits from `lowest` up, which are all that the type needs.
  int depth, lowest;

  POOL_DEVICE Key mask_of(int level) const {
    return Key(1) << (level == 1 ? kSign : lowest + depth - 1 - level);
  }

  // The bits that have no level are ones in a negative number, and in a NaN.
  POOL_DEVICE Key completed(Key key) const {
    const Key kept = S::kSign | (2 * mask_of(2) - mask_of(depth - 1));
    return key < S::kSign || selector.is_nan(key | ~kept) ? key | ~kept : key;
  }

  // `row` is the position of the line's first element.
  POOL_DEVICE I place_of(I row, I column, I position) const {
    I whole = length.divisor;
    const I lattice = peel(position, dilation), longer = peel(whole, dilation);
    return row + column * (length.divisor - 1) + lattice * whole + min(lattice, longer) + position;
  }

  struct Item {
    const Sequence& sequence;
    I place;
    Key key;
    bool exists;

    POOL_DEVICE bool bit(int level) const {
      return level ? key & sequence.mask_of(level) : !exists;
    }
  };

  POOL_DEVICE Item operator()(I i) const {
    Item item = {*this, inputs, selector.zero, true};
    if (i == inputs) return item;
    selector.template read<1>(
        Position<I>{selector.views, kSources, i},
        [&](int, Key key, bool exists) { item.key = key, item.exists = exists; });
    I rest = i;
    const I column = peel(rest, inner), position = peel(rest, length);
    return item.place = place_of(i - position * inner.divisor, column, position), item;
  }
};

template <class S>
struct ByWavelet {
  using I = typename S::I;
  using Count = typename S::Count;
  using Key = typename S::Key;

  struct Run {
    I begin, end;
    Count weight;
  };
  static constexpr bool kHasParts = S::kAsks == Question::MostFrequent;
  static constexpr int kRuns = (32 << 10) / sizeof(Run);

  Sequence<S> sequence;
  Walk<I> walk;
  Wavelet<I> matrix;
  I windows, runs;        // the latter is the most that a window has
  int searchers, blocks;  // the threads of a block that have room for their runs
  Run* scratch;           // if shared memory has none
  Divider<I> parts;       // of a window
  Atomic* modes;          // if windows have had parts; see Window::propose

  template <class Device>
  static void launch(const Job& job, const PaddedGeometry& geometry, Device& device) {
    ByWavelet body = {};
    Walk<I>& walk = body.walk = Walk<I>::of(geometry);
    walk.footprint = uploaded_footprint(geometry.given, device);
    const Dimension<I>& dim = walk.dims[walk.last];
    const S selector = S::of(job, geometry);
    const int width = 8 * sizeof(Key), bits = 8 * bytes_of(job.source.type);
    const int depth = 1 + min(bits + (!selector.has_floats ? 1 : width == 32 ? 8 : 11), width);
    const I inputs = job.geometry.product(&Axis::input_size);
    body.sequence = {selector,
                     inputs,
                     walk.inner,
                     dim.inputs,
                     Divider<I>::by(dim.padding.given.dilation),
                     depth,
                     selector.has_floats ? width + 1 - depth : 0};
    body.matrix = Wavelet<I>::of(body.sequence, inputs + 1, depth, device);

    body.windows = job.geometry.product(&Axis::output_size), body.runs = most_runs(geometry, walk);
    const int64_t taps = TapCounts(geometry.padded, false).together;
    const int64_t parts = min(kBusyThreads / body.windows, taps / 64);
    if (kHasParts && parts > 1 && !geometry.weighted && taps <= INT32_MAX) {
      body.modes = static_cast<Atomic*>(device.allocate_zeros(body.windows, sizeof(Atomic)));
      body.search(parts, device);
    }
    body.search(1, device);
  }

  template <class Device>
  void search(int64_t count, Device& device) {
    const Scratch::Scope scope(device);
    parts = Divider<I>::by(count);
    searchers = clamp(min(kRuns / runs, windows * count / kBusyBlocks), 1, kBlockThreads);
    blocks = min(ceil_div(windows * count, searchers), 1 << 20);
    if (runs > kRuns) {
      blocks = clamp(device.room() / int64_t(runs * sizeof(Run)), 1, blocks);
      scratch = static_cast<Run*>(device.allocate(blocks, runs * sizeof(Run)));
    }
    device.launch("wavelet", *this, blocks);
  }

  template <class Block>
  POOL_DEVICE void operator()(Block& block) const {
    const auto shared = block.template shared<Run, kRuns, 0>();
    block.each([=, self = this, index = block.index()](int thread) {
      if (thread >= self->searchers) return;
      Run* const runs =
          self->scratch ? self->scratch + int64_t(index) * self->runs : &shared[thread];
      POOL_LOOP
      for (I i = index * self->searchers + thread; i < self->windows * self->parts.divisor;
           i += self->blocks * self->searchers) {
        Window window = {*self, runs, i};
        if constexpr (kHasParts) {
          if (self->parts.divisor > 1) {
            window.propose(peel(window.number, self->parts));
            continue;
          }
        }
        self->sequence.selector.write_at(i, window);
      }
    });
  }

 private:
  // A footprint cuts a row into chords, and so does each end of a copy of the input.
  static int64_t most_runs(const PaddedGeometry& geometry, const Walk<I>& walk) {
    const Dimension<I>& dim = walk.dims[walk.last];
    const Axis& axis = dim.padding.given;
    const int64_t ends = ceil_div(axis.span(), max(axis.input_size - 1, 1));
    const int64_t cuts =
        dim.is_padded ? min(dim.padding.repeats ? ends : min(ends, 2), dim.taps.divisor) : 0;
    const uint8_t* const flags = geometry.given.footprint;
    int64_t chords = flags ? 0 : walk.rows;
    for (int64_t i = 0, taps = flags ? geometry.given.taps() : 0; i < taps; ++i)
      chords += flags[i] && (i % axis.kernel == 0 || !flags[i - 1]);
    return max(chords + checked_product(walk.rows, cuts, "a window's size"), 1);
  }

  // Neighbouring taps of a row, whose places in the sequence rise, fall or stay.
  struct Chord {
    I place, step, taps, offset;
    Count weight;  // of each

    POOL_DEVICE Run run(I from, I to) const {
      const I begin = place + (step < 0 ? 1 - to : from * step);
      return {begin, begin + (step ? to - from : 1), step ? weight : weight * Count(to - from)};
    }
  };

  // Calls f(Chord) in row-major order.
  template <class F>
  POOL_DEVICE void for_each_chord(I outer, const F& f) const {
    const Dimension<I>& dim = walk.dims[walk.last];
    const I column = peel(outer, walk.inner);
    const BasicTaps<I> taps = dim.axis.window(peel(outer, dim.outputs));
    POOL_LOOP
    for (I number = 0; number < walk.rows; ++number) {
      Count copies = 1;
      const auto row =
          walk.template row<false>(outer, column, number, [&](I own) { copies *= own; });
      POOL_LOOP
      for (I tap = 0, count; row.exists && tap < taps.count; tap += count) {
        const I position = taps.first + tap * dim.axis.dilation;
        const Segment segment = dim.is_padded
                                    ? dim.padding.segment_at(position)
                                    : Segment{Segment::Input, dim.inputs.divisor, position, 1};
        const I offset = row.offset + taps.offset + tap;
        const I most = min(ceil_div(I(min(segment.count, dim.axis.input_size)), dim.axis.dilation),
                           taps.count - tap);
        const bool is_held = walk.has_tap(offset);
        count = walk.footprint ? 1 : most;
        while (count < most && walk.has_tap(offset + count) == is_held) ++count;
        if (!is_held || segment.kind == Segment::Nothing) continue;
        const bool is_zero = row.is_zero || segment.kind == Segment::Zero;
        f(Chord{is_zero ? sequence.inputs : sequence.place_of(row.at, column, I(segment.first)),
                is_zero ? 0 : I(clamp(segment.step, -1, 1)), count, offset,
                copies * Count(segment.weight)});
      }
    }
  }

  // Follows a run to one side of the next level. Returns false if it is empty there.
  POOL_DEVICE bool follow(Run& run, int level, bool bit) const {
    run.begin = matrix.moved(level, run.begin, bit), run.end = matrix.moved(level, run.end, bit);
    return run.begin < run.end;
  }

  POOL_DEVICE bool holds(Run run, Key key) const {
    int level = 0;
    POOL_LOOP
    while (level < matrix.depth && follow(run, level, level && key & sequence.mask_of(level)))
      ++level;
    return level == matrix.depth;
  }

  struct Window {
    const ByWavelet& body;
    Run* runs;  // `searchers` apart
    I number;
    I size = 0;                // how many runs are left
    Count all = 0;             // elements
    Count equal = 0, end = 0;  // how many have the key just found; the rank after those

    POOL_DEVICE Run& run(I i) const { return runs[i * body.searchers]; }

    POOL_DEVICE Count count() {
      body.for_each_chord(number, [&](const Chord& chord) {
        Run own = chord.run(0, chord.taps);
        if (body.follow(own, 0, false)) all += own.weight * Count(own.end - own.begin);
      });
      return all;
    }

    POOL_DEVICE bool has_nan() const {
      const auto& selector = body.sequence.selector;
      return selector.is_nan(S::kNan) && body.holds({0, body.matrix.size, 1}, S::kNan) &&
             offset_of(S::kNan, false) >= 0;
    }

    struct Frequent {
      Key key;
      Count count, end;
    };

    // Among the keys of these ranks. One that is more frequent than the best so far cannot lie
    // between two ranks that are that far apart.
    POOL_DEVICE Frequent search(Count from, Count to) {
      Frequent best = {};
      POOL_LOOP
      for (Count rank = from; rank < to; rank = end + best.count) {
        const Key key = nth(rank);
        if (end <= rank) break;  // the counts have rounded
        if (equal > best.count) best = {key, equal, end};
      }
      return best;
    }

    // The greatest proposal has the most elements, and of several such the lowest ranks.
    POOL_DEVICE void propose(I part) {
      const int64_t size = count(), length = ceil_div(size, body.parts.divisor);
      const Frequent best = search(min(part * length, size), min((part + 1) * length, size));
      raise_to(body.modes + number, Atomic(best.count) << 32 | uint32_t(-int(best.end)));
    }

    POOL_DEVICE Key most_frequent(Count count) {
      return body.modes ? nth(~uint32_t(body.modes[number])) : search(0, count).key;
    }

    POOL_DEVICE Key nth(Count rank) {
      return descend([&](int, Count below_ones) { return rank >= below_ones; });
    }

    POOL_DEVICE void compare(Key own, Count& lesser, Count& same) {
      descend([&](int level, Count) { return own & body.sequence.mask_of(level); });
      lesser = end - equal, same = equal;
    }

    // Finds a key of the window. Where it has keys with either bit, takes_one(level, the elements
    // below those with a 1) chooses.
    template <class F>
    POOL_DEVICE Key descend(const F& takes_one) {
      const Wavelet<I>& matrix = body.matrix;
      size = 0;
      body.for_each_chord(number, [&](const Chord& chord) {
        if (body.follow(run(size) = chord.run(0, chord.taps), 0, false)) ++size;
      });
      Key key = 0;
      Count below = 0, left = all;
      POOL_LOOP
      for (int level = 1; level < matrix.depth; ++level) {
        bool bit = matrix.zeros(level) == 0;
        if (!matrix.is_uniform(level)) {
          Count zeros = 0, ones = 0;
          POOL_LOOP
          for (I i = 0; i < size; ++i) {
            const Run own = run(i);
            const I count =
                matrix.ones_before(level, own.end) - matrix.ones_before(level, own.begin);
            zeros += own.weight * Count(own.end - own.begin - count),
                ones += own.weight * Count(count);
          }
          bit = ones > 0 && (zeros == 0 || takes_one(level, below + zeros));
          below += bit ? zeros : 0, left = bit ? ones : zeros;
          I kept = 0;
          POOL_LOOP
          for (I i = 0; i < size; ++i) kept += body.follow(run(kept) = run(i), level, bit);
          size = kept;
        }
        key |= bit ? body.sequence.mask_of(level) : 0;
      }
      return equal = left, end = below + left, body.sequence.completed(key);
    }

    // Negative if the window has no such key.
    POOL_DEVICE I offset_of(Key key, bool is_last) const {
      Chord found = {0, 0, 0, -1, 0};
      body.for_each_chord(number, [&](const Chord& chord) {
        if ((is_last || !found.taps) && body.holds(chord.run(0, chord.taps), key)) found = chord;
      });
      I from = 0;
      POOL_LOOP
      for (I to = found.taps; to - from > 1;) {
        const I middle = (from + to) / 2;
        const Run half = is_last ? found.run(middle, to) : found.run(from, middle);
        (body.holds(half, key) == is_last ? from : to) = middle;
      }
      return found.offset + from;
    }
  };
};

}  // namespace torch_pool::cuda
