// Sorting networks, with a window to each lane. See Note [Network] in select/by_network.h.
#pragma once

#include "cpu/kernels/middles.h"

namespace torch_pool::POOL_TARGET {

template <class K, bool ToKeys>
bool recode(const RunParams& params) {
  const RunParams p = params;  // a copy, which no store can alias
  const KeyCode<K> code = *static_cast<const KeyCode<K>*>(p.operand);
  Vec<K> nans = {};
  for (int64_t run = 0; run < p.slabs.count; ++run) {
    const K* from = static_cast<const K*>(p.source) + p.slabs.from(run);
    K* to = static_cast<K*>(p.dest) + p.slabs.to(run);
    const auto convert = [&](KeyCode<K> own, int64_t i, int64_t room) POOL_LAMBDA {
      const Vec<K> given = load_inside<K>(from + i, 0, room);
      const Vec<K> result = ToKeys ? own.key_of(given) : own.bits_of(given);
      if (ToKeys && own.infinity) nans |= Vec<K>(result == own.kNan);
      store_within<K>(to + i, result, room);
    };
    int64_t i = 0;
    const auto in_pairs = [&](KeyCode<K> own) POOL_LAMBDA {
      for (; i + 2 * kLanes<K> <= p.length; i += 2 * kLanes<K>)
        convert(own, i, kLanes<K>), convert(own, i + kLanes<K>, kLanes<K>);
    };
    code.infinity ? in_pairs(code) : in_pairs({code.flip, 0});  // so that neither loop asks
    for (; i < p.length; i += kLanes<K>) convert(code, i, p.length - i);
  }
  return code.infinity && any(nans);
}

template <class K>
class Sorter {
  using V = Vec<K>;
  static constexpr int kColumns = kRowBytes / sizeof(K), kVectors = kRowBytes / kVectorBytes;
  using Row = V[kVectors];
  using HalfKey = std::conditional_t<sizeof(K) == 8, uint32_t, K>;

 public:
  static void run(const NetworkParams& params) {
    const NetworkParams p = params;  // a copy, which no store can alias
    const bool has_middles = find_middles<K>(p);
    for (int i = 1; has_middles && i < p.wanted; ++i)
      memcpy(answer(p, i, 0), p.answers, p.windows * sizeof(K));
    if (has_middles && !p.presence && !p.has_nans && !p.winners) return;
    K* const scratch = static_cast<K*>(p.rows);
    const K* rows[2 * kMaxNetworkTaps];
    for (int tap = 0; tap < p.tap_count; ++tap)
      rows[p.tap_count + tap] = scratch + (p.tap_count + tap) * kColumns;
    const K* const* sorted = rows + (p.tap_count > 1 ? p.tap_count : 0);
    for (int64_t at = 0; at < p.windows; at += kColumns) {
      for (int tap = 0; tap < p.tap_count; ++tap)
        rows[tap] = static_cast<const K*>(p.keys) + p.taps[tap] + at;
      Row missing = {};
      const bool lacks = p.presence && fill_in(p, at, rows, missing);
      if (p.asks == Question::OwnRank) {
        count(p, at, rows, lacks, missing);
        continue;
      }
      if (!has_middles || lacks) {
        if (differ_in_one_half(p, rows)) {
          interpret<HalfKey>(p, p.networks[lacks], rows);
        } else {
          interpret<K>(p, p.networks[lacks], rows);
        }
        if (p.asks == Question::AtRanks) pick(p, at, sorted, lacks);
        if (p.asks == Question::MostFrequent) find_longest_runs(p, at, sorted, lacks, missing);
      }
      if (lacks || p.has_nans) mend(p, at, missing);
      for (int i = 0; p.winners && i < p.wanted; ++i) find_winners(p, i, at, lacks);
    }
  }

 private:
  static POOL_INLINE V tap_of(const void* array, const NetworkParams& p, int tap, int64_t at) {
    return load<K>(static_cast<const K*>(array) + p.taps[tap] + at);
  }
  static POOL_INLINE K* answer(const NetworkParams& p, int number, int64_t at) {
    return static_cast<K*>(p.answers) + number * p.pitch + at;
  }

  // If some window lacks an element, turns the rows to copies that have the greatest key there.
  static bool fill_in(const NetworkParams& p, int64_t at, const K** rows, Row& missing) {
    V any_missing = {};
    for (int tap = 0; tap < p.tap_count; ++tap) {
      each<kVectors>([&](int u) POOL_LAMBDA {
        missing[u] -= V(tap_of(p.presence, p, tap, at + u * kLanes<K>) == 0);
      });
    }
    each<kVectors>([&](int u) POOL_LAMBDA {
      any_missing |= missing[u], store<K>(p.missing + at + u * kLanes<K>, missing[u]);
    });
    if (!any(any_missing)) return false;
    for (int tap = 0; tap < p.tap_count; ++tap) {
      K* const copy = static_cast<K*>(p.rows) + tap * kColumns;
      each<kVectors>([&](int u) POOL_LAMBDA {
        const V lacks = V(tap_of(p.presence, p, tap, at + u * kLanes<K>) == 0);
        store<K>(copy + u * kLanes<K>, load<K>(rows[tap] + u * kLanes<K>) | lacks);
      });
      rows[tap] = copy;
    }
    return true;
  }

  // Labels and counts in 64 bits do. Their halves can then be sorted by themselves, for which AVX2
  // has instructions.
  static POOL_INLINE bool differ_in_one_half(const NetworkParams& p, const K* const* rows) {
    if (sizeof(K) < 8 || POOL_X86 == 64) return false;
    V differences = {};
    const auto do_so = [&] {
      K all = 0;
      for (int lane = 0; lane < kLanes<K>; ++lane) all |= differences[lane];
      return HalfKey(all) == 0 || HalfKey(all) == all;
    };
    for (int tap = 1; tap < p.tap_count; ++tap) {
      each<kVectors>([&](int u) POOL_LAMBDA {
        differences |= load<K>(rows[tap] + u * kLanes<K>) ^ load<K>(rows[0] + u * kLanes<K>);
      });
      if (tap == 1 && !do_so()) return false;
    }
    return do_so();
  }

  template <class Part>
  static void interpret(const NetworkParams& p, Exchanges network, const K* const* rows) {
    K* const scratch = static_cast<K*>(p.rows);
    for (const Exchange* next = network.begin; next != network.end; ++next) {
      const Exchange step = *next;
      const K *a = rows[step.a], *b = rows[step.b];
      const auto exchange = [&](bool lesser, bool greater) POOL_LAMBDA {
        each<kVectors>([&](int u) POOL_LAMBDA {
          const int at = u * kLanes<K>;
          const auto x = Vec<Part>(load<K>(a + at)), y = Vec<Part>(load<K>(b + at));
          if (lesser)
            store<K>(scratch + step.lesser * kColumns + at, V(extreme_of<Part, true>(x, y)));
          if (greater)
            store<K>(scratch + step.greater * kColumns + at, V(extreme_of<Part, false>(x, y)));
        });
      };
      if (step.lesser && step.greater) {
        exchange(true, true);
      } else {
        step.lesser ? exchange(true, false) : exchange(false, true);
      }
    }
  }

  static POOL_INLINE void pick(const NetworkParams& p, int64_t at, const K* const* sorted,
                               bool lacks) {
    for (int i = 0; i < p.wanted; ++i) memcpy(answer(p, i, at), sorted[p.ranks[i]], kRowBytes);
    for (int first = 0; lacks && first < kColumns; first += 8) {
      if (!load_bytes<uint64_t>(p.missing + at + first)) continue;
      for (int i = 0; i < p.wanted; ++i) {
        each<8>([&](int j) POOL_LAMBDA {
          const int rank = p.ranks[p.missing[at + first + j] * p.wanted + i];
          answer(p, i, at)[first + j] = sorted[rank][first + j];
        });
      }
    }
  }

  static POOL_INLINE void find_longest_runs(const NetworkParams& p, int64_t at,
                                            const K* const* sorted, bool lacks,
                                            const Row& missing) {
    for (int first = 0; first < kColumns; first += 2 * kLanes<K>) {
      V keys[2], best[2], runs[2] = {}, longest[2] = {}, left[2];
      each<2>([&](int u) POOL_LAMBDA {
        best[u] = keys[u] = load<K>(sorted[0] + first + u * kLanes<K>);
        left[u] = K(p.tap_count) - missing[first / kLanes<K> + u];
      });
      const auto go_through = [&](bool may_lack) POOL_LAMBDA {
        for (int rank = 1; rank < p.tap_count; ++rank) {
          each<2>([&](int u) POOL_LAMBDA {
            const V next = load<K>(sorted[rank] + first + u * kLanes<K>);
            V goes_on = V(next == keys[u]);
            keys[u] = next;
            if (may_lack) left[u] += V(left[u] != 0), goes_on &= V(left[u] != 0);
            const V is_longer = V(runs[u] == longest[u]) & goes_on;
            best[u] ^= (best[u] ^ next) & is_longer;
            runs[u] = (runs[u] - goes_on) & goes_on, longest[u] -= is_longer;
          });
        }
      };
      lacks ? go_through(true) : go_through(false);
      each<2>([&](int u)
                  POOL_LAMBDA { store<K>(answer(p, 0, at + first + u * kLanes<K>), best[u]); });
    }
  }

  // No equal element stands for a window that has a NaN, or lacks its own.
  static POOL_INLINE void count(const NetworkParams& p, int64_t at, const K* const* rows,
                                bool lacks, const Row& missing) {
    using Signed = Vec<std::make_signed_t<K>>;  // which AVX2 can compare
    constexpr int kGroup = kVectors < 4 ? kVectors : 4;
    for (int first = 0; first < kVectors; first += kGroup) {
      V own[kGroup], below[kGroup] = {}, equal[kGroup] = {};
      each<kGroup>([&](int u) POOL_LAMBDA {
        own[u] = load<K>(static_cast<const K*>(p.keys) + p.own + at + (first + u) * kLanes<K>);
      });
      for (int tap = 0; tap < p.tap_count; ++tap) {
        each<kGroup>([&](int u) POOL_LAMBDA {
          const V key = load<K>(rows[tap] + (first + u) * kLanes<K>);
          below[u] -= V(Signed(key ^ KeyCode<K>::kSign) < Signed(own[u] ^ KeyCode<K>::kSign));
          equal[u] -= V(key == own[u]);
        });
      }
      for (int u = 0; u < kGroup; ++u) {
        const int64_t own_at = at + (first + u) * kLanes<K>;
        if (lacks) {
          equal[u] -= missing[first + u] & V(own[u] == KeyCode<K>::kNan);
          equal[u] &= V(load<K>(static_cast<const K*>(p.presence) + p.own + own_at) != 0);
        }
        store<K>(answer(p, 0, own_at), below[u]);
        store<K>(answer(p, 1, own_at), equal[u] & ~nans_at(p, own_at));
      }
    }
  }

  static POOL_INLINE V nans_at(const NetworkParams& p, int64_t at) {
    V has_nan = {};
    for (int tap = 0; p.has_nans && tap < p.tap_count; ++tap)
      has_nan |= V(tap_of(p.keys, p, tap, at) == KeyCode<K>::kNan);
    return has_nan;
  }

  // For NaNs and empty windows.
  static POOL_INLINE void mend(const NetworkParams& p, int64_t at, const Row& missing) {
    for (int u = 0; u < kVectors; ++u, at += kLanes<K>) {
      const V has_nan = nans_at(p, at), is_empty = V(missing[u] == K(p.tap_count));
      for (int i = 0; i < p.wanted; ++i) {
        const V key = load<K>(answer(p, i, at)) | has_nan;
        store<K>(answer(p, i, at), (key & ~is_empty) | (is_empty & K(p.empty)));
      }
    }
  }

  // The first tap that has the key, or the last NaN.
  static void find_winners(const NetworkParams& p, int number, int64_t at, bool lacks) {
    uint8_t* const winners = p.winners + number * p.pitch + at;
    if (number > 0 && !lacks && p.ranks[number] == p.ranks[number - 1])
      return void(memcpy(winners, winners - p.pitch, kColumns));
    constexpr int kGroup = kVectors < 4 ? kVectors : 4;
    for (int first = 0; first < kColumns; first += kGroup * kLanes<K>) {
      V keys[kGroup], best[kGroup];
      each<kGroup>([&](int u) POOL_LAMBDA {
        keys[u] = load<K>(answer(p, number, at + first + u * kLanes<K>)),
        best[u] = splat(K(UINT8_MAX));
      });
      const auto try_tap = [&](int tap, V own, bool may_lack, bool wants_nan) POOL_LAMBDA {
        each<kGroup>([&](int u) POOL_LAMBDA {
          const int64_t window = at + first + u * kLanes<K>;
          auto wins =
              tap_of(p.keys, p, tap, window) == (wants_nan ? splat(KeyCode<K>::kNan) : keys[u]);
          if (may_lack) wins &= tap_of(p.presence, p, tap, window) != 0;
          best[u] = wins ? own : best[u];
        });
      };
      V own = splat(K(p.tap_count));
      for (int tap = p.tap_count - 1; !lacks && tap >= 0; --tap)
        try_tap(tap, own -= 1, false, false);
      for (int tap = p.tap_count - 1; lacks && tap >= 0; --tap) try_tap(tap, own -= 1, true, false);
      for (int tap = 0; p.has_nans && tap < p.tap_count; ++tap, own += 1)
        try_tap(tap, own, false, true);
      each<kGroup>([&](int u) POOL_LAMBDA { store<K>(winners + first + u * kLanes<K>, best[u]); });
    }
  }
};

inline SelectKernels find_select(int key_bytes) {
  return visit_width(key_bytes, [](auto tag) {
    using K = typename decltype(tag)::type;
    return SelectKernels{recode<K, true>, recode<K, false>, Sorter<K>::run, put_middles<K>};
  });
}

}  // namespace torch_pool::POOL_TARGET
