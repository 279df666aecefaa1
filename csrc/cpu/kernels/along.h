// Windows whose taps are adjacent, with the lanes along each window, as in global pooling of
// planes. Several windows go together, so that one tree of shuffles brings all their lanes to one
// result each. Four sums of four lanes:
//
//   a0 a1 a2 a3
//   b0 b1 b2 b3  ->  a01 a23 b01 b23
//   c0 c1 c2 c3      c01 c23 d01 d23  ->  a b c d
//   d0 d1 d2 d3
#pragma once

#include "cpu/kernels/access.h"
#include "cpu/simd/shuffles.h"

namespace torch_pool::POOL_TARGET {

// Joins two shuffles of a and b.
template <class R, class Left, class Right, class A, class T = typename R::Lane>
POOL_INLINE A join_shuffled(A a, A b) {
  return join_unordered<R>(
      A{shuffle<T, Left>(a.value, b.value), shuffle<Int<T>, Left>(a.offset, b.offset)},
      A{shuffle<T, Right>(a.value, b.value), shuffle<Int<T>, Right>(a.offset, b.offset)});
}

template <int Distance>
struct Swap {
  static constexpr int lane(int i) { return i ^ Distance; }
};

// Joins each lane with those a multiple of Distance away.
template <class R, int Distance, class A>
POOL_INLINE A join_across(A a) {
  if constexpr (Distance < kLanes<typename R::Lane>) {
    return join_across<R, 2 * Distance>(join_shuffled<R, Swap<0>, Swap<Distance>>(a, a));
  }
  return a;
}

template <class R, class E>
class Along {
  using T = typename R::Lane;
  using A = Accumulator<T>;
  static constexpr int kVector = kLanes<T>, kTogether = kPiece<T> < 4 ? kPiece<T> : 4;
  static constexpr int kBytes = kTogether * kVector * sizeof(E);
  // Summing in blocks keeps the rounding error of a long window small.
  static constexpr int64_t kBlock = 64 * kVector, kGroup = 4 * kVector;

 public:
  static constexpr bool kExists = (!R::kReadsOffsets || R::kCounts) && R::kFields == 1;

  static void run(const AlongParams& params) {
    const AlongParams p = params;  // a copy, which no store can alias
    const Writer<R> writer(p.dest, p.scale);
    const int64_t next = kTogether * p.windows.source_pitch * sizeof(E);
    const int64_t ahead = next > 4 * kPrefetchBytes ? 0 : max(next, kPrefetchBytes);
    for (int64_t first = 0; first < p.windows.count; first += kTogether) {
      const int64_t count = min(p.windows.count - first, kTogether);
      int64_t starts[kTogether];
      starts[0] = p.windows.from(first);
      each<kTogether, 1>([&](int w) POOL_LAMBDA {  // spare ones repeat the last
        starts[w] = starts[w - 1] + (w < count ? p.windows.source_pitch : 0);
      });
      A result = fold_windows(p, starts, ahead);
      if constexpr (R::kWritesOffsets) {
        const auto numbers = lane_numbers<Int<T>>() % kTogether;
        result.offset +=
            Int<T>(p.first_offset + first * p.offset_step) + numbers * Int<T>(p.offset_step);
      }
      if constexpr (R::kCounts) result.value = R::result(result);
      const int64_t to = p.windows.to(first);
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
  static POOL_INLINE A fold_windows(const AlongParams& p, const int64_t (&starts)[kTogether],
                                    int64_t ahead) {
    const E* input = static_cast<const E*>(p.source.values);
    const int64_t whole = p.length / kVector * kVector;
    // The next windows in the order of memory or, if they are far, a little further along each.
    const auto fetch = [&](int64_t at) POOL_LAMBDA {
      if (ahead) return prefetch<kBytes>(input + starts[0] + kTogether * at, ahead);
      each<kTogether>([&](int w)
                          POOL_LAMBDA { prefetch(input + starts[w] + at, kPrefetchBytes / 4); });
    };
    // The tap at `at` of window w. A mask lies in a Buffer, and may be read beyond its end.
    const auto tap_of = [&](Vec<T> value, int w, int64_t at, IntVec<T> inside) POOL_LAMBDA {
      if constexpr (R::kCounts) {
        const auto mask =
            load<Int<T>>(static_cast<const uint8_t*>(p.source.offsets) + starts[w] + at);
        return R::tap({value, mask & inside}, IntVec<T>{}, 0);
      }
      return A{value, splat(Int<T>(at))};
    };
    const auto tap = [&](int w, int64_t at) POOL_LAMBDA {
      return tap_of(load<T>(input + starts[w] + at), w, at, ~IntVec<T>{});
    };
    // A long window is read by itself, in order, which the hardware prefetches better than we can.
    const int64_t alone = whole < kBlock ? 0 : whole / kGroup * kGroup;
    const auto fold_alone = [&](A total, int w) POOL_LAMBDA {
      for (int64_t at = 0; at < alone;) {
        A parts[4];
        each<4>([&](int u) POOL_LAMBDA { parts[u] = tap(w, at + u * kVector); });
        for (const int64_t end = min(at + 4 * kBlock, alone); (at += kGroup) < end;)
          each<4>([&](int u)
                      POOL_LAMBDA { parts[u] = R::join(parts[u], tap(w, at + u * kVector)); });
        total = R::join(total, join_unordered<R>(join_unordered<R>(parts[0], parts[1]),
                                                 join_unordered<R>(parts[2], parts[3])));
      }
      return total;
    };
    A totals[kTogether];
    each<kTogether>([&](int w) POOL_LAMBDA { totals[w] = {R::identity().value, IntVec<T>{}}; });
    int64_t done = alone;
    if (!POOL_LIKELY(alone == 0)) {
      A own[kTogether];
      for (int w = 0; w < kTogether; ++w)
        own[w] = w > 0 && starts[w] == starts[w - 1] ? own[w - 1] : fold_alone(totals[0], w);
      each<kTogether>([&](int w) POOL_LAMBDA { totals[w] = own[w]; });
    } else if (POOL_LIKELY(whole > 0)) {
      each<kTogether>([&](int w) POOL_LAMBDA { totals[w] = tap(w, 0); });
      fetch(0), done = kVector;
    }
    for (int64_t at = done; at < whole; at += kVector) {
      each<kTogether>([&](int w) POOL_LAMBDA { totals[w] = R::join(totals[w], tap(w, at)); });
      fetch(at);
    }
    if (whole < p.length) {
      const IntVec<T> mask = lane_numbers<Int<T>>() < Int<T>(p.length - whole);
      const bool safe = starts[kTogether - 1] + whole + kVector <= p.source.size;
      fetch(whole);
      each<kTogether>([&](int w) POOL_LAMBDA {
        const int64_t at = starts[w] + whole;
        const Vec<T> rest =
            POOL_LIKELY(safe) ? load<T>(input + at) : load_inside<T>(input, at, p.source.size);
        totals[w] = R::join(totals[w], tap_of(masked<R>(mask, rest), w, whole, mask));
      });
    }
    if constexpr (!R::kCounts)
      each<kTogether>([&](int w) POOL_LAMBDA { totals[w].offset += lane_numbers<Int<T>>(); });
    const auto halve = [&](A a, A b) POOL_LAMBDA {
      return join_shuffled<R, Unzip<T, kPiece<T>, 0>, Unzip<T, kPiece<T>, 1>>(a, b);
    };
    A result = halve(totals[0], totals[1]);
    if constexpr (kTogether == 4) result = halve(result, halve(totals[2], totals[3]));
    for (int left = kPiece<T> / kTogether; left > 1; left /= 2) result = halve(result, result);
    return join_across<R, kPiece<T>>(result);
  }
};

// The backward of sums over windows laid end to end: each input takes its window's gradient.
// Stores ascend, so they may run over into a later window.
template <class T>
void repeat(const void* gradients, void* input, int64_t windows, int64_t length, double scale) {
  const int64_t whole = round_up(length, kLanes<T>), last = windows * length - whole;
  for (int64_t i = 0, at = 0; i < windows; ++i) {
    const Vec<T> value = splat<T>(static_cast<const T*>(gradients)[i] * T(scale));
    T* to = static_cast<T*>(input) + i * length;
    for (at = 0; at + 2 * kLanes<T> <= length; at += 2 * kLanes<T>) {
      each<2>([&](int half) POOL_LAMBDA { store<T>(to + at + half * kLanes<T>, value); });
      prefetch<2 * kVectorBytes>(to + at, kPrefetchBytes);
    }
    const int64_t room = i * length <= last ? whole : length;
    for (; at < length; at += kLanes<T>) store_within<T>(to + at, value, room - at);
    prefetch(to + at, kPrefetchBytes);
  }
}

void add_along(Kernels& table, Type lane) {
  visit_lane(lane, [&](auto zero) {
    using T = decltype(zero);
    table.along = find_reader<AlongKernel, Along, T>, table.repeat = repeat<T>;
  });
}

}  // namespace torch_pool::POOL_TARGET
