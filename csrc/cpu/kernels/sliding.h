// Long, overlapping windows along one dimension, after van Herk, and Gil and Werman. The windows
// that straddle one pivot are each a suffix of what lies before it and a prefix of the rest. That
// costs three steps per window, whatever its length, and subtracts nothing. The maxima of four
// taps, at stride 1:
//
//   input      3 8 1 2 | 5 0 9
//   suffixes   8 8 2 2
//   prefixes   - 5 5 9
//   output     8 8 5 9
//
// Note [Chunks]
// Suffixes and prefixes are as long as a window, and a float32 sum of thousands of terms drifts. So
// long sums start them afresh for each chunk of neighbouring windows. What all of those hold, their
// middle, is summed as a tree, mostly from the other chunks' totals:
//
//   input      a b c | d e f g h i j k l m n | o p q
//   window 0   a b c + middle
//   window 1     b c + middle + o
#pragma once

#include "cpu/kernels/cascade.h"

namespace torch_pool::POOL_TARGET {

// For one group of channels. Until a window is complete, its offset counts from the first tap of
// the first window that straddles the pivot.
template <class R, class G, bool InChunks>
class Slider {
  using T = typename R::Lane;
  using A = typename R::A;
  static constexpr int kCount = G::kCount;
  static constexpr int kSlots = R::kWritesOffsets ? 2 * kCount + 1 : R::kFields * kCount;

 public:
  // The destinations `dests`, a period apart, all start before `pivot`.
  POOL_INLINE Slider(const SlidingParams& params, const Writer<R>& writer, Range dests,
                     int64_t pivot, int64_t from, int64_t to, int64_t room)
      : p_(params),
        writer_(writer),
        dests_(dests),
        pivot_(pivot),
        from_(from),
        to_(to),
        room_(room),
        suffix_(static_cast<Vec<T>*>(params.suffixes)) {}

  POOL_INLINE void slide() {
    A running[kCount];
    store_suffixes(dests_, pivot_, running);
    write_windows(dests_, pivot_, running, [](int, A suffix) POOL_LAMBDA { return suffix; });
  }

  // See Note [Chunks].
  POOL_INLINE void slide_in_chunks() {
    const int64_t length = p_.chunk * p_.period, chunks = ceil_div(dests_.size(), length);
    const auto chunk_at = [&](int64_t i) POOL_LAMBDA {
      return Range{dests_.begin + i * length, min(dests_.begin + (i + 1) * length, dests_.end)};
    };
    Cascade<R, G> cascade(p_.source, p_.source_pitch, p_.step, from_);
    A running[kCount], middle[kCount];
    // Each middle has a part before the pivot, its head, and a part from there on.
    auto* heads = reinterpret_cast<A(*)[kCount]>(suffix_ + dests_.size() / p_.period * kSlots);
    for (int64_t i = chunks - 1, done = pivot_; i >= 0; --i) {
      const Range chunk = chunk_at(i);
      const int64_t begin = p_.taps[chunk.end - p_.period].first;
      cascade.add_sources({begin, done});
      each<kCount>([&](int u) POOL_LAMBDA { heads[i][u] = cascade.total(u); });
      store_suffixes(chunk, begin, running);
      cascade.add(running);
      done = p_.taps[chunk.begin].first;
    }
    cascade.clear();
    for (int64_t i = 0, done = pivot_; i < chunks; ++i) {
      const Range chunk = chunk_at(i);
      const int64_t end = stop_of(chunk.begin);
      cascade.add_sources({done, end});
      each<kCount>([&](int u) POOL_LAMBDA { middle[u] = R::join(heads[i][u], cascade.total(u)); });
      write_windows(chunk, end, running,
                    [&](int u, A suffix) POOL_LAMBDA { return R::join(suffix, middle[u]); });
      cascade.add(running);
      done = stop_of(chunk.end - p_.period);
    }
  }

 private:
  POOL_INLINE int64_t stop_of(int64_t dest) const {
    return p_.taps[dest].first + p_.taps[dest].count * p_.step;
  }

  POOL_INLINE IntVec<T> offset_at_pivot() const {
    return splat(Int<T>(p_.taps[dests_.begin].count * p_.weight));
  }

  POOL_INLINE void read_taps(A (&taps)[kCount], int64_t source, IntVec<T> offset) const {
    read<R, T, G::kPartial>(taps, p_.source, from_ + source * p_.source_pitch);
    each<kCount>([&](int u) POOL_LAMBDA { taps[u] = R::tap(taps[u], offset, Int<T>(p_.weight)); });
  }

  // Whether each window of a chunk lies one tap after the one before. Their loops then need no
  // table, which pays for the further sum with the middle.
  POOL_INLINE bool is_steady(Range dests) const {
    const int64_t last = dests.end - p_.period, distance = last - dests.begin;
    return InChunks && p_.has_unit_stride &&
           p_.taps[last].first - p_.taps[dests.begin].first == distance &&
           stop_of(last) - stop_of(dests.begin) == distance;
  }

  // Each window's taps before `source`. The longest is left in `running`.
  POOL_INLINE void store_suffixes(Range dests, int64_t source, A (&running)[kCount]) {
    const Int<T> weight = p_.weight;
    IntVec<T> offset = offset_at_pivot();
    const auto add_tap = [&]() POOL_LAMBDA {
      A taps[kCount];
      read_taps(taps, source -= p_.step, offset -= weight);
      each<kCount>([&](int u) POOL_LAMBDA { running[u] = R::join(taps[u], running[u]); });
    };
    const auto store = [&](int64_t i) POOL_LAMBDA {
      each<kCount>([&](int u) POOL_LAMBDA {
        each<R::kFields>([&](int f) POOL_LAMBDA { suffix_[f * kCount + u] = running[u][f]; });
        if constexpr (R::kWritesOffsets) suffix_[kCount + u] = Vec<T>(running[u].offset);
      });
      if constexpr (R::kWritesOffsets)
        suffix_[kSlots - 1] = Vec<T>(Int<T>(p_.taps[i].offset * weight) - offset);
      suffix_ += kSlots;
    };
    each<kCount>([&](int u) POOL_LAMBDA { running[u] = R::identity(); });
    int64_t i = dests.end - p_.period;
    if (is_steady(dests)) {
      for (; i > dests.begin; i -= p_.period) store(i), add_tap();
    }
    for (; i >= dests.begin; i -= p_.period) {
      const int64_t first = p_.taps[i].first;
      while (source > first) add_tap();
      store(i);
    }
  }

  // Joins extended(u, suffix) with each window's taps from `source` on, and leaves the longest of
  // those in `running`.
  template <class Extended>
  POOL_INLINE void write_windows(Range dests, int64_t source, A (&running)[kCount],
                                 const Extended& extended) {
    constexpr int kGroupBytes = kCount * kVectorBytes;
    const T* values = static_cast<const T*>(p_.source.values);
    IntVec<T> offset = offset_at_pivot();
    A taps[kCount];
    const auto add_tap = [&]() POOL_LAMBDA {
      read_taps(taps, source, offset);
      // The hardware does not follow a walk down the rows, so the next group is asked for.
      prefetch<kGroupBytes>(values + from_ + source * p_.source_pitch, kGroupBytes);
      each<kCount>([&](int u) POOL_LAMBDA { running[u] = R::join(running[u], taps[u]); });
      source += p_.step, offset += Int<T>(p_.weight);
    };
    const auto write = [&](int64_t i) POOL_LAMBDA {
      suffix_ -= kSlots;
      [[maybe_unused]] const auto shift = UnsignedVec<T>(suffix_[kSlots - 1]);
      each<kCount>([&](int u) POOL_LAMBDA {
        A result = R::identity();
        each<R::kFields>([&](int f) POOL_LAMBDA { result[f] = suffix_[f * kCount + u]; });
        if constexpr (R::kWritesOffsets) result.offset = IntVec<T>(suffix_[kCount + u]);
        taps[u] = R::join(extended(u, result), running[u]);
        if constexpr (R::kDivides) {
          if (p_.divides_by_taps) taps[u].value /= T(max(p_.taps[i].count, 1));
        }
        if constexpr (R::kWritesOffsets)
          taps[u].offset = IntVec<T>(UnsignedVec<T>(taps[u].offset) + shift);
      });
      writer_.write(taps, to_ + i * p_.dest_pitch, room_);
    };
    each<kCount>([&](int u)
                     POOL_LAMBDA { running[u] = R::identity(), running[u].offset = IntVec<T>{}; });
    int64_t i = dests.begin;
    if (is_steady(dests)) {
      for (; i < dests.end - p_.period; i += p_.period) write(i), add_tap();
    }
    for (; i < dests.end; i += p_.period) {
      const int64_t stop = stop_of(i);
      while (source < stop) add_tap();
      write(i);
    }
  }

  const SlidingParams& p_;
  const Writer<R>& writer_;
  const Range dests_;
  const int64_t pivot_, from_, to_, room_;
  Vec<T>* suffix_;  // the top of a stack of them
};

template <class R, class G, bool InChunks>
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
          Slider<R, G, InChunks> slider(p, writer, {i, end}, pivot, from + at, to + at, room);
          if constexpr (InChunks) {
            slider.slide_in_chunks();
          } else {
            slider.slide();
          }
        });
      }
    }
  }
}

template <class R>
void sliding(const SlidingParams& p) {
  visit_group<R, R::kWritesOffsets || (R::kFields > 1)>(p.channels, [&](auto group) {
    if constexpr (!R::kCompares && std::is_same_v<typename R::Lane, float>) {
      if (p.chunk) return slide_all<R, decltype(group), true>(p);
    }
    slide_all<R, decltype(group), false>(p);
  });
}

template <class T>
SlidingKernel find_sliding(Fold fold, bool chained) {
  return visit_fold<SlidingKernel, T>(fold, chained, [](auto r) -> SlidingKernel {
    using R = typename decltype(r)::type;
    if constexpr (!R::kFollowsOffsets && !R::kCounts) return sliding<R>;
    return nullptr;
  });
}

void add_sliding(Kernels& table, Type lane) {
  visit_lane(lane, [&](auto zero) { table.sliding = find_sliding<decltype(zero)>; });
}

}  // namespace torch_pool::POOL_TARGET
