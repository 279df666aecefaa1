// Common windows over one, two or three dimensions, in any layout.
//
// A thread computes a strip: a few destinations, one above the other. It loads each of their
// sources once and folds a dimension at a time in registers. Neighbouring threads have neighbouring
// strips, so their loads and stores are adjacent, and the cache serves the sources that they share.
// For windows of 3 at stride 2, along one dimension:
//
//              forward             backward
//   sources    inputs  0 1 2 3 4   windows -1 0 1
//   dests      windows 0 1         inputs  0 1 2 3
#pragma once

#include "cuda/fast/arithmetic.h"
#include "cuda/fast/image.h"

namespace torch_pool::cuda {

// A strip along one dimension. Backward, its destinations start with a window, unless there is only
// one: then its phase, its place after a window's start, is known only at run time.
template <bool Backward, int Kernel, int Stride, int Dests>
struct Strip {
  static constexpr int kKernel = Kernel, kStride = Stride, kDests = Dests;
  static constexpr bool kHasPhase = Backward && Dests % Stride;
  static constexpr int kEarlier = (Kernel - 1) / Stride;  // windows that reach into it
  static constexpr int kSources =
      Backward ? (Dests + Stride - 1) / Stride + kEarlier : (Dests - 1) * Stride + Kernel;

  // Which tap of their window joins the two, at phase 0.
  static constexpr POOL_INLINE int tap(int source, int dest) {
    return Backward ? dest + (kEarlier - source) * Stride : source - dest * Stride;
  }
  static constexpr POOL_INLINE bool joins(int source, int dest) {
    return 0 <= tap(source, dest) && tap(source, dest) < Kernel;
  }
};

// A thread has N adjacent channels: one, or a pack.
template <class E, Kind Op, int Kernel, int Stride, int Pooled, int N>
struct Window : KindTraits<Op> {
  using Traits = KindTraits<Op>;
  using Traits::kBackward;
  static constexpr bool kHasOffsets = Traits::kReadsOffsets || Traits::kWritesOffsets;

  // At stride 1, a thread rolls through kRolled planes of a volume, and holds only those that are
  // not yet complete.
  static constexpr bool kRolls = Pooled == 3 && Stride == 1;
  static constexpr int kRolled = 16;

  // Long strips spread the cost of setting one up, and of the sources at their ends. These are the
  // shapes with the fewest instructions that fit the registers, with CUDA 13.0 for sm_90.
  static constexpr int dests_along(int d) {
    const int inputs = kBackward ? Stride : 1;  // for each window
    if (N > 1) return d == 0 ? 1 : inputs;
    if (Pooled < 3)
      return d != 1 ? 1 : Stride == 1 ? 4 + 4 * Pooled : kBackward ? 8 + 4 * Pooled : 4;
    if (d == 0) return kRolls ? Kernel : inputs;
    if (kRolls && Op == Kind::MaxBackward) return 2;
    const bool has_two_columns =
        sizeof(E) == 2 && Op != Kind::ArgMax && (kRolls || Op != Kind::Sum);
    if (d == 2) return has_two_columns ? 2 : 1;
    return (sizeof(E) == 2 && Op == Kind::ArgMax ? 4 : 3) * inputs;
  }
  static constexpr int kDests[kImageAxes] = {dests_along(0), dests_along(1), dests_along(2)};
  template <int D, bool IsPooled = D >= kImageAxes - Pooled>
  using Along = Strip<kBackward, IsPooled ? Kernel : 1, IsPooled ? Stride : 1, kDests[D]>;
  template <int D>
  static constexpr int kWeight = D == 2   ? 1
                                 : D == 1 ? Kernel
                                          : Kernel * Kernel;
  static constexpr int kCount = kDests[0] * kDests[1] * kDests[2] * N;  // a strip's results

  // A thread with a pack goes on to the strips below.
  static constexpr int kStrips = N > 1 ? 4 : 1, kTurns = kRolls ? kRolled + Kernel - 1 : kStrips;
  static constexpr int kGrowth = Stride * (Pooled > 1 ? Stride : 1) * (Pooled > 2 ? Stride : 1);
  static constexpr int kBytes = (kRolls ? kCount / Kernel * kRolled : kCount * kStrips) *
                                ((kGrowth + 1) * sizeof(E) + kHasOffsets) /
                                (kBackward ? kGrowth : 1);

  struct Side {
    int sources, dests, before;
    int shift;                // the first strip starts that far before the first destination
    Divider<int> threads;     // how many lie along it
    int low, high, most;      // the bounds of the taps that a divisor counts, and their number
    float per_tap, constant;  // its factor of a divisor is the taps times one, plus the other
  };

  Tensors<E, Op> tensors;
  Side sides[kImageAxes];
  Steps source, dest, offsets;
  Divider<int> channels;
  int threads;

  template <class Device>
  static void launch(const Job& job, const Image& image, Device& device) {
    Window body = {{},
                   Tensors<E, Op>::of(job),
                   {},
                   image.source,
                   image.dest,
                   image.offsets,
                   Divider<int>::by(image.inner / N),
                   0};
    int64_t threads = image.outer * image.inner / N;
    for (int d = 0; d < kImageAxes; ++d) {
      const Axis& axis = image.axes[d];
      const int inputs = axis.input_size, outputs = axis.output_size, before = axis.before;
      const int dests = kBackward ? inputs : outputs, stride = axis.stride;
      const int shift = kBackward && kDests[d] % stride == 0 ? before % stride : 0;
      const int count =
          ceil_div(dests + shift, kRolls && d == 0 ? kRolled : kDests[d] * (d == 1 ? kStrips : 1));
      const bool padded = image.counting == Counting::Padded;
      const int low = padded ? -before : 0, high = inputs + (padded ? min(axis.after, Kernel) : 0);
      body.sides[d] = {kBackward ? outputs : inputs,
                       dests,
                       before,
                       shift,
                       Divider<int>::by(count),
                       low,
                       high,
                       min(high - low, Kernel),
                       image.divisor ? 0.f : 1.f,
                       !image.divisor ? 0
                       : d == 2       ? float(*image.divisor)
                                      : 1};
      threads *= count;
    }
    body.threads = threads;
    device.launch_fast(N > 1 ? "packs" : "strips", body, ceil_div(threads, kBlockThreads));
  }

  template <class Block>
  POOL_DEVICE void operator()(Block& block) const {
    block.each([this, first = block.index() * kBlockThreads](int thread) {
      int outer = first + thread;
      if (outer >= threads) return;
      const unsigned channel = peel(outer, channels) * N;
      const int x = peel(outer, sides[2].threads), y = peel(outer, sides[1].threads);
      const int z = Pooled == 3 ? peel(outer, sides[0].threads) : 0;
      const Cursor from =
          Cursor::at(tensors.source).moved(source.outer, outer).moved(source.inner, channel);
      const Cursor to =
          Cursor::at(tensors.dest).moved(dest.outer, outer).moved(dest.inner, channel);
      const Cursor beside =
          Cursor::at(tensors.offsets).moved(offsets.outer, outer).moved(offsets.inner, channel);
      POOL_LOOP
      for (int turn = 0; turn < kStrips; ++turn) {
        Start place[] = {start<0>(z), start<1>(y * kStrips + turn), start<2>(x)};
        if (kStrips > 1 && place[1].dest >= sides[1].dests) break;
        pool(place, from, to, beside);
      }
    });
  }

 private:
  // A strip's first source and destination along one dimension.
  struct Start {
    int source, dest, phase;
  };

  // A source along one dimension. If there is none, the nearest one is read in its place, which
  // takes fewer instructions than not reading. Extremes need not even drop it.
  struct Source {
    int at;
    int missing;  // all ones if so. A thread has too few predicates to keep these as bools
  };

  template <int D>
  POOL_DEVICE Start start(int strip) const {
    using A = Along<D>;
    if (D == 0 && Pooled < 3) return {0, 0, 0};
    const int dest =
        strip * (kRolls && D == 0 ? kRolled : A::kDests) - (kBackward ? sides[D].shift : 0);
    if (!kBackward) return {dest * A::kStride - sides[D].before, dest, 0};
    const unsigned padded = dest + sides[D].before;
    return {int(padded / A::kStride) - A::kEarlier, dest,
            A::kHasPhase ? int(padded % A::kStride) : 0};
  }

  template <int D>
  POOL_DEVICE Source source_along(const Start* place, int i) const {
    using A = Along<D>;
    if (D == 0 && Pooled < 3) return {0, 0};
    const int wanted = place[D].source + i, at = max(min(wanted, sides[D].sources - 1), 0);
    const bool is_tap = !A::kHasPhase || A::tap(i, 0) + place[D].phase < A::kKernel;
    return {at, D < kImageAxes - Pooled ? 0 : pinned(is_tap && at == wanted ? 0 : -1)};
  }

  template <int D>
  POOL_DEVICE bool has_dest(const Start* place, int j) const {
    return Along<D>::kDests == 1 || (kRolls && D == 0) ||
           unsigned(place[D].dest + j) < unsigned(sides[D].dests);
  }

  // This dimension's factor of the divisor of a window.
  template <int D>
  POOL_DEVICE float factor(int window) const {
    if (D < kImageAxes - Pooled) return 1;
    const Side& side = sides[D];
    const int first = window * Stride - side.before;
    const int taps = min(min(side.high - first, side.most), first + Kernel - side.low);
    return fmaf(float(taps), side.per_tap, side.constant);
  }

  POOL_DEVICE void read(Cursor value, Cursor offset, Tap* taps) const {
    if constexpr (N == 1) {
      taps[0] = {flipped<Op>(widen(load_constant<E>(value.pointer())), tensors.sign),
                 Traits::kReadsOffsets ? load_constant<uint8_t>(offset.pointer()) : 0};
    } else {
      const Pack values = tensors.flip(load_constant<Pack>(value.pointer()));
      OffsetPack<E> own = {};
      if (Traits::kReadsOffsets) own = load_constant<OffsetPack<E>>(offset.pointer());
      POOL_UNROLL
      for (int n = 0; n < N; ++n)
        taps[n] = {widen(lane_of<E>(values, n)), lane_of<uint8_t>(own, n)};
    }
  }

  // Takes in source i along dimension D: `Count` parts, already folded along the later dimensions.
  // Until they are written, offsets count from the start of the axes.
  template <int D, int Count>
  POOL_DEVICE void take(Source source, int i, const Tap* parts, Tap* results) const {
    using A = Along<D>;
    const float scale = D < kImageAxes - Pooled ? 1 : Scalar<float>::ratio(1, factor<D>(source.at));
    POOL_UNROLL
    for (int k = 0; k < Count; ++k) {
      Tap part = parts[k];
      if (!Traits::kCompares)
        part.value = bit_cast<float>(bit_cast<int>(part.value) & ~source.missing);
      if (Op == Kind::SumBackward) part.value *= scale;
      if (D >= kImageAxes - Pooled) part.offset += source.at * kWeight<D>;
      POOL_UNROLL
      for (int j = 0; j < A::kDests; ++j) {
        Tap& result = results[j * Count + k];
        if (A::joins(i, j))
          result = i > 0 && A::joins(i - 1, j) ? FoldOf<Op>::join(result, part) : part;
      }
    }
  }

  // Gives a window's gradient to the destination that its offset names, if that is in the strip.
  POOL_DEVICE void send(int z, int y, int x, int missing, int phase, const Tap* taps,
                        Tap* sums) const {
    POOL_UNROLL
    for (int i = 0; i < kCount; ++i) {
      const int n = i % N, c = i / N % Along<2>::kDests, row = i / N / Along<2>::kDests;
      const int b = row % Along<1>::kDests, a = row / Along<1>::kDests;
      if (!Along<0>::joins(z, a) || !Along<1>::joins(y, b) || !Along<2>::joins(x, c)) continue;
      const int offset =
          Along<0>::tap(z, a) * kWeight<0> + Along<1>::tap(y, b) * kWeight<1> + Along<2>::tap(x, c);
      if (((taps[n].offset - phase) | missing) == offset) sums[i].value += taps[n].value;
    }
  }

  static constexpr int kRow = Along<2>::kDests * N, kPlane = Along<1>::kDests * kRow;

  // Takes in the strip's sources that lie in its plane z.
  POOL_DEVICE void take_plane(const Start* place, int z, Cursor from, Cursor beside,
                              Tap* results) const {
    constexpr int kColumns = Along<2>::kSources;
    constexpr bool kSends = Op == Kind::MaxBackward;
    const Source depth = source_along<0>(place, z);
    // The branch also keeps the compiler from loading more planes at once than the registers hold.
    if (!kBackward && !kRolls && z > 0 && depth.missing) return;
    Source widths[kColumns];
    Cursor values[kColumns], theirs[kColumns];
    POOL_UNROLL
    for (int x = 0; x < kColumns; ++x) {
      const int column = (widths[x] = source_along<2>(place, x)).at;
      values[x] = from.moved(source.axes[2], column).moved(source.axes[0], depth.at).pinned();
      theirs[x] = beside.moved(offsets.axes[2], column).moved(offsets.axes[0], depth.at).pinned();
    }
    Tap plane[kPlane] = {};
    POOL_UNROLL
    for (int y = 0; y < Along<1>::kSources; ++y) {
      const Source height = source_along<1>(place, y);
      Tap row[kRow] = {}, taps[N];
      POOL_UNROLL
      for (int x = 0; x < kColumns; ++x) {
        read(values[x].moved(source.axes[1], height.at),
             theirs[x].moved(offsets.axes[1], height.at), taps);
        const int missing = depth.missing | height.missing | widths[x].missing;
        kSends ? send(z, y, x, missing, place[2].phase, taps, results)
               : take<2, N>(widths[x], x, taps, row);
      }
      if (!kSends) take<1, kRow>(height, y, row, plane);
    }
    if (!kSends) take<0, kPlane>(depth, z, plane, results);
  }

  POOL_DEVICE void pool(Start* place, Cursor from, Cursor to, Cursor beside) const {
    Tap results[kCount] = {};
    const auto write_plane = [&](int z) {
      POOL_UNROLL
      for (int x = 0; x < Along<2>::kDests; ++x)
        write_column(place, z, x, results + z * kPlane + x * N, to, beside);
    };
    if constexpr (kRolls) {
      const int first = place[0].dest, end = min(first + kRolled, sides[0].dests);
      place[0].source -= Kernel - 1, place[0].dest -= Kernel - 1;
      POOL_LOOP
      for (; place[0].dest < end; ++place[0].source, ++place[0].dest) {
        take_plane(place, Kernel - 1, from, beside, results);
        if (place[0].dest >= first) write_plane(0);
        POOL_UNROLL
        for (int i = 0; i < kCount; ++i)
          results[i] = i + kPlane < kCount ? results[i + kPlane] : Tap{};
      }
    } else {
      POOL_UNROLL
      for (int z = 0; z < Along<0>::kSources; ++z) take_plane(place, z, from, beside, results);
      POOL_UNROLL
      for (int z = 0; z < Along<0>::kDests; ++z) write_plane(z);
    }
  }

  POOL_DEVICE void write_column(const Start* place, int z, int x, const Tap* results, Cursor to,
                                Cursor beside) const {
    const int depth = place[0].dest + z, column = place[2].dest + x;
    to = to.moved(dest.axes[0], depth).moved(dest.axes[2], column).pinned();
    beside = beside.moved(offsets.axes[0], depth).moved(offsets.axes[2], column).pinned();
    const float across = factor<0>(depth) * factor<2>(column);
    const int origin = (place[0].source + z * Stride) * (Pooled > 2) * kWeight<0> +
                       place[1].source * (Pooled > 1) * kWeight<1> + place[2].source + x * Stride;
    POOL_UNROLL
    for (int y = 0; y < Along<1>::kDests; ++y) {
      const Tap* taps = results + y * Along<2>::kDests * N;
      const int row = place[1].dest + y;
      const bool exists = has_dest<0>(place, z) & has_dest<1>(place, y) & has_dest<2>(place, x);
      const float divisor = across * factor<1>(row);
      const auto value = [&](int n) {
        return Op == Kind::Sum ? quotient<E>(taps[n].value, divisor) : taps[n].value;
      };
      const auto offset = [&](int n) {
        return uint8_t(taps[n].offset - origin - y * (Pooled > 1) * Stride * kWeight<1>);
      };
      const Cursor own = to.moved(dest.axes[1], row), side = beside.moved(offsets.axes[1], row);
      if constexpr (N == 1) {
        own.store_if(exists, narrow<E>(flipped<Op>(value(0), tensors.sign)));
        if (Traits::kWritesOffsets) side.store_if(exists, offset(0));
      } else if (exists) {
        store_words(own.pointer(),
                    tensors.flip(pack_of<Pack>([&](int n) { return narrow<E>(value(n)); })));
        if (Traits::kWritesOffsets) store_words(side.pointer(), pack_of<OffsetPack<E>>(offset));
      }
    }
  }
};

}  // namespace torch_pool::cuda
