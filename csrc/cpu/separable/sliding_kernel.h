// Long, overlapping windows along one dimension, after van Herk, and Gil and Werman. The windows
// that straddle one pivot are each a suffix of what lies before it and a prefix of the rest. That
// costs three steps per window, whatever its length, and subtracts nothing. The maxima of four
// taps, at stride 1:
//
//   input      3 8 1 2 | 5 0 9
//   suffixes   8 8 2 2
//   prefixes   - 5 5 9
//   output     8 8 5 9
#pragma once

#include "cpu/simd/access.h"

namespace torch_pool::POOL_TARGET {

// The destinations `dests`, a period apart, all of which start before `pivot`. Until a window is
// complete, its offset counts from the first window's first tap.
template <class R, class G>
POOL_INLINE void slide(const SlidingParams& p, const Writer<R>& writer, Range dests, int64_t pivot,
                       int64_t from, int64_t to, int64_t room) {
  using T = typename R::Lane;
  constexpr int kSlots = R::kWritesOffsets ? 2 * G::kCount + 1 : R::kFields * G::kCount;
  constexpr int kGroupBytes = G::kCount * kVectorBytes;
  const Int<T> weight = p.weight;
  const auto at_pivot = splat(Int<T>(p.taps[dests.begin].count * p.weight));
  const T* values = static_cast<const T*>(p.source.values);
  Vec<T>* suffix = static_cast<Vec<T>*>(p.suffixes);
  int64_t source = pivot;
  IntVec<T> offset = at_pivot;
  using A = typename R::A;
  A running[G::kCount], taps[G::kCount];
  const auto read_taps = [&]() POOL_LAMBDA {
    read<R, T, G::kPartial>(taps, p.source, from + source * p.source_pitch);
    each<G::kCount>([&](int u) POOL_LAMBDA { taps[u] = R::tap(taps[u], offset, weight); });
  };

  each<G::kCount>([&](int u) POOL_LAMBDA { running[u] = R::identity(); });
  for (int64_t i = dests.end - p.period; i >= dests.begin; i -= p.period, suffix += kSlots) {
    const Taps window = p.taps[i];
    while (source > window.first) {
      source -= p.step;
      offset -= weight;
      read_taps();
      each<G::kCount>([&](int u) POOL_LAMBDA { running[u] = R::join(taps[u], running[u]); });
    }
    each<G::kCount>([&](int u) POOL_LAMBDA {
      each<R::kFields>([&](int f) POOL_LAMBDA { suffix[f * G::kCount + u] = running[u][f]; });
      if constexpr (R::kWritesOffsets) suffix[G::kCount + u] = Vec<T>(running[u].offset);
    });
    if constexpr (R::kWritesOffsets)
      suffix[kSlots - 1] = Vec<T>(Int<T>(window.offset * weight) - offset);
  }

  each<G::kCount>([&](int u)
                      POOL_LAMBDA { running[u] = R::identity(), running[u].offset = IntVec<T>{}; });
  source = pivot;
  offset = at_pivot;
  for (int64_t i = dests.begin; i < dests.end; i += p.period) {
    const int64_t stop = p.taps[i].first + p.taps[i].count * p.step;
    for (; source < stop; source += p.step, offset += weight) {
      read_taps();
      // The hardware does not follow a walk down the rows, so the next group is asked for.
      prefetch<kGroupBytes>(values + from + source * p.source_pitch, kGroupBytes);
      each<G::kCount>([&](int u) POOL_LAMBDA { running[u] = R::join(running[u], taps[u]); });
    }
    suffix -= kSlots;
    [[maybe_unused]] const auto shift = UnsignedVec<T>(suffix[kSlots - 1]);
    each<G::kCount>([&](int u) POOL_LAMBDA {
      A result = R::identity();
      each<R::kFields>([&](int f) POOL_LAMBDA { result[f] = suffix[f * G::kCount + u]; });
      if constexpr (R::kWritesOffsets) result.offset = IntVec<T>(suffix[G::kCount + u]);
      taps[u] = R::join(result, running[u]);
      if constexpr (R::kWritesOffsets)
        taps[u].offset = IntVec<T>(UnsignedVec<T>(taps[u].offset) + shift);
    });
    writer.write(taps, to + i * p.dest_pitch, room);
  }
}

template <class R, class G>
void slide_all(const SlidingParams& params) {
  const SlidingParams p = params;  // a copy, which no store can alias
  const Writer<R> writer(p.dest, p.scale);
  const Taps* taps = p.taps;
  for (int64_t slab = 0; slab < p.slabs.count; ++slab) {
    const int64_t from = p.slabs.from(slab) - p.first_source * p.source_pitch;
    const int64_t to = p.slabs.to(slab);
    for (int64_t residue = 0; residue < min(p.period, p.dests); ++residue) {
      for (int64_t i = residue, end; i < p.dests; i = end) {
        const int64_t pivot = taps[i].first + taps[i].count * p.step;
        for (end = i + p.period; end < p.dests && taps[i].count; end += p.period) {
          if (!taps[end].count || taps[end].first >= pivot) break;
        }
        for_each_group<typename R::Lane, G>(p.channels, [&](int64_t at, int64_t room) POOL_LAMBDA {
          slide<R, G>(p, writer, {i, end}, pivot, from + at, to + at, room);
        });
      }
    }
  }
}

template <class R>
void sliding(const SlidingParams& p) {
  visit_group<R, R::kWritesOffsets || (R::kFields > 1)>(
      p.channels, [&](auto group) { slide_all<R, decltype(group)>(p); });
}

template <class T>
SlidingKernel find_sliding(Reduction reduction, bool chained) {
  return visit_reduction<SlidingKernel, T>(reduction, chained, [](auto r) -> SlidingKernel {
    using R = typename decltype(r)::type;
    if constexpr (R::kReduction != Reduction::MaxBackward && !R::kCounts) return sliding<R>;
    return nullptr;
  });
}

}  // namespace torch_pool::POOL_TARGET
