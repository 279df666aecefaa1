// Windows whose taps are adjacent, with the lanes along each window, as in global pooling of
// planes. Several windows go together, so that one tree of shuffles brings all their lanes to one
// result each. Four sums of four lanes:
//
//   a0 a1 a2 a3
//   b0 b1 b2 b3  ->  a01 a23 b01 b23
//   c0 c1 c2 c3      c01 c23 d01 d23  ->  a b c d
//   d0 d1 d2 d3
#pragma once

#include "cpu/simd/access.h"
#include "cpu/simd/shuffles.h"

namespace torch_pool::POOL_TARGET {

// `join` for accumulators whose taps interleave, so that only their offsets tell which is earlier.
template <class R, class A>
POOL_INLINE A join_unordered(A a, A b) {
  if constexpr (R::kWritesOffsets) {
    using T = typename R::Lane;
    const IntVec<T> swapped = b.offset < a.offset;
    const auto pick = [&](A x, A y) POOL_LAMBDA {
      return A{select<T>(swapped, x.value, y.value), select<Int<T>>(swapped, x.offset, y.offset)};
    };
    return R::join(pick(b, a), pick(a, b));
  } else {
    return R::join(a, b);
  }
}

// Joins neighbouring lanes within each piece: a's, then b's.
template <class R, class A>
POOL_INLINE A join_neighbours(A a, A b) {
  using T = typename R::Lane;
  using Even = Unzip<T, kPiece<T>, 0>;
  using Odd = Unzip<T, kPiece<T>, 1>;
  return join_unordered<R>(
      A{shuffle<T, Even>(a.value, b.value), shuffle<Int<T>, Even>(a.offset, b.offset)},
      A{shuffle<T, Odd>(a.value, b.value), shuffle<Int<T>, Odd>(a.offset, b.offset)});
}

template <int Distance>
struct Swap {
  static constexpr int lane(int i) { return i ^ Distance; }
};

// Joins each lane with those a multiple of Distance away.
template <class R, int Distance, class A>
POOL_INLINE A join_pieces(A a) {
  using T = typename R::Lane;
  if constexpr (Distance >= kLanes<T>) {
    return a;
  } else {
    const A other = {shuffle<T, Swap<Distance>>(a.value, a.value),
                     shuffle<Int<T>, Swap<Distance>>(a.offset, a.offset)};
    return join_pieces<R, 2 * Distance>(join_unordered<R>(a, other));
  }
}

template <class R, class E>
class AlongWindows {
  using T = typename R::Lane;
  using A = Accumulator<T>;
  static constexpr int kVector = kLanes<T>;
  static constexpr int kTogether = kPiece<T> < 4 ? kPiece<T> : 4;
  // Summing in blocks keeps the rounding error of a long window small.
  static constexpr int64_t kBlock = 64 * kVector;

 public:
  static void run(const AlongParams& shared) {
    const AlongParams p = shared;  // stores cannot alias a copy
    const Writer<R> writer(p.dest, p.scale);
    for (int64_t first = 0; first < p.windows.count; first += kTogether) {
      const int64_t count = lesser(p.windows.count - first, kTogether);
      int64_t starts[kTogether];
      starts[0] = p.windows.source_at + first * p.windows.source_pitch;
      each<kTogether, 1>([&](int w) POOL_LAMBDA {  // spare ones repeat the last
        starts[w] = starts[w - 1] + (w < count ? p.windows.source_pitch : 0);
      });
      A result = fold_windows(p, starts);
      if constexpr (R::kWritesOffsets) {
        const auto numbers = lane_numbers<Int<T>>() % kTogether;
        result.offset +=
            Int<T>(p.first_offset + first * p.offset_step) + numbers * Int<T>(p.offset_step);
      }
      const int64_t to = p.windows.dest_at + first * p.windows.dest_pitch;
      if (POOL_LIKELY(p.windows.dest_pitch == 1 && count == kTogether)) {
        writer.write({result}, to, kTogether);
        continue;
      }
      for (int w = 0; w < count; ++w) {
        const A one = {splat<T>(result.value[w]), splat<Int<T>>(result.offset[w])};
        writer.write({one}, to + w * p.windows.dest_pitch, 1);
      }
    }
  }

 private:
  // Leaves each window's result in the lane of its number.
  static POOL_INLINE A fold_windows(const AlongParams& p, const int64_t (&starts)[kTogether]) {
    const E* input = static_cast<const E*>(p.source.values);
    const A empty = {R::identity().value, IntVec<T>{}};
    const int64_t whole = p.length / kVector * kVector;
    A totals[kTogether];
    const auto fold_block = [&](A(&block)[kTogether], int64_t at) POOL_LAMBDA {
      const auto tap = [&](int w) POOL_LAMBDA {
        return A{load<T>(input + starts[w] + at), splat(Int<T>(at))};
      };
      const auto fetch = [&]() POOL_LAMBDA {
        prefetch<kTogether * kVector * sizeof(E)>(input + starts[0] + kTogether * at, p.ahead);
      };
      each<kTogether>([&](int w) POOL_LAMBDA { block[w] = tap(w); });
      fetch();
      const int64_t end = lesser(at + kBlock, whole);
      while ((at += kVector) < end) {
        each<kTogether>([&](int w) POOL_LAMBDA { block[w] = R::join(block[w], tap(w)); });
        fetch();
      }
    };
    if (POOL_LIKELY(whole > 0)) {
      fold_block(totals, 0);
    } else {
      each<kTogether>([&](int w) POOL_LAMBDA { totals[w] = empty; });
    }
    for (int64_t at = kBlock; !POOL_LIKELY(at >= whole); at += kBlock) {
      A block[kTogether];
      fold_block(block, at);
      each<kTogether>([&](int w) POOL_LAMBDA { totals[w] = R::join(totals[w], block[w]); });
    }
    if (whole < p.length) {
      const IntVec<T> mask = lane_numbers<Int<T>>() < Int<T>(p.length - whole);
      const bool safe = starts[kTogether - 1] + whole + kVector <= p.source.size;
      prefetch<kTogether * kVector * sizeof(E)>(input + starts[0] + kTogether * whole, p.ahead);
      each<kTogether>([&](int w) POOL_LAMBDA {
        const int64_t at = starts[w] + whole;
        const Vec<T> rest =
            POOL_LIKELY(safe) ? load<T>(input + at) : load_inside<T>(input, at, p.source.size);
        totals[w] = R::join(totals[w], {masked<R>(mask, rest), splat(Int<T>(whole))});
      });
    }
    each<kTogether>([&](int w) POOL_LAMBDA { totals[w].offset += lane_numbers<Int<T>>(); });
    A result = join_neighbours<R>(totals[0], totals[1]);
    if constexpr (kTogether == 4)
      result = join_neighbours<R>(result, join_neighbours<R>(totals[2], totals[3]));
    for (int left = kPiece<T> / kTogether; left > 1; left /= 2)
      result = join_neighbours<R>(result, result);
    return join_pieces<R, kPiece<T>>(result);
  }
};

template <class R, class E>
struct Along {
  static constexpr AlongKernel run = []() -> AlongKernel {
    if constexpr (!R::kReadsOffsets) return AlongWindows<R, E>::run;
    return nullptr;
  }();
};

// The backward of sums over windows laid end to end: each input takes its window's gradient.
// Stores ascend, so they may run over into what comes later.
template <class T>
void repeat(const RepeatParams& shared) {
  const RepeatParams p = shared;
  const T* gradients = static_cast<const T*>(p.source);
  T* input = static_cast<T*>(p.dest);
  const int64_t whole = round_up(p.length, kLanes<T>);
  const int64_t end = p.windows.dest_at + p.windows.count * p.length;
  int64_t from = p.windows.source_at, to = p.windows.dest_at;
  const auto next_value = [&]() POOL_LAMBDA {
    const Vec<T> value = splat(gradients[from++]);
    return kIsFloat<T> ? value * T(p.share) : value;
  };
  for (; to + whole <= end; to += p.length) {
    const Vec<T> value = next_value();
    int64_t at = 0;
    for (; at + 2 * kLanes<T> <= whole; at += 2 * kLanes<T>) {
      store<T>(input + to + at, value);
      store<T>(input + to + at + kLanes<T>, value);
      prefetch<2 * kVectorBytes>(input + to + at, kPrefetchBytes);
    }
    if (at < whole) store<T>(input + to + at, value);
    prefetch(input + to + at, kPrefetchBytes);
  }
  for (; to < end; to += p.length) {
    const Vec<T> value = next_value();
    for (int64_t at = 0; at < p.length; at += kLanes<T>)
      store_within<T>(input + to + at, value, p.length - at);
  }
}

}  // namespace torch_pool::POOL_TARGET
