// Sorting networks, with a window to each lane. See Note [Network] in select/by_network.h.
#pragma once

#include "cpu/kernels/folds.h"
#include "cpu/kernels/middles.h"

namespace torch_pool::POOL_TARGET {

template <class K, bool ToKeys>
bool recode(const RecodeParams& params) {
  const RecodeParams p = params;  // a copy, which no store can alias
  const KeyCode<K> code = {K(p.flip), K(p.infinity)};
  Vec<K> nans = {};
  for (int64_t run = 0; run < p.runs.count; ++run) {
    const K* from = static_cast<const K*>(p.from) + p.runs.from(run);
    K* to = static_cast<K*>(p.to) + p.runs.to(run);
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
  return p.infinity && any(nans);
}

template <class K>
class Sorter {
  using V = Vec<K>;
  static constexpr int kColumns = kRowBytes / sizeof(K), kVectors = kRowBytes / kVectorBytes;

 public:
  static void run(const NetworkParams& params) {
    const NetworkParams p = params;  // a copy, which no store can alias
    const bool has_middles = find_middles<K>(p);
    if (has_middles && !p.presence && !p.has_nans && !p.winners) return;
    K* const scratch = static_cast<K*>(p.rows);
    const K* rows[2 * kMaxNetworkTaps];
    for (int tap = 0; tap < p.tap_count; ++tap)
      rows[p.tap_count + tap] = scratch + (p.tap_count + tap) * kColumns;
    for (int64_t at = 0; at < p.windows; at += kColumns) {
      for (int tap = 0; tap < p.tap_count; ++tap)
        rows[tap] = static_cast<const K*>(p.keys) + p.taps[tap] + at;
      K* const lower = static_cast<K*>(p.lower) + at;
      V missing[kVectors] = {};
      const bool lacks = p.presence && fill_in(p, at, rows, missing);
      if (!has_middles || lacks) {
        interpret(p, rows);
        memcpy(lower, rows[p.lower_row], kRowBytes);
        if (p.upper) memcpy(static_cast<K*>(p.upper) + at, rows[p.upper_row], kRowBytes);
      }
      if (p.missing) memcpy(static_cast<K*>(p.missing) + at, missing, kRowBytes);
      for (int u = 0; (lacks || p.has_nans || p.winners) && u < kVectors; ++u)
        finish(p, at + u * kLanes<K>, lacks, missing[u]);
    }
  }

 private:
  static POOL_INLINE V tap_of(const void* array, const NetworkParams& p, int tap, int64_t at) {
    return load<K>(static_cast<const K*>(array) + p.taps[tap] + at);
  }

  // If some window lacks an element, turns the rows to copies in which those are filled in.
  static bool fill_in(const NetworkParams& p, int64_t at, const K** rows, V (&missing)[kVectors]) {
    V any_missing = {};
    for (int tap = 0; tap < p.tap_count; ++tap) {
      each<kVectors>([&](int u) POOL_LAMBDA {
        missing[u] -= V(tap_of(p.presence, p, tap, at + u * kLanes<K>) == 0);
      });
    }
    each<kVectors>([&](int u) POOL_LAMBDA { any_missing |= missing[u]; });
    if (!any(any_missing)) return false;
    K* const copies = static_cast<K*>(p.rows);
    for (int u = 0; u < kVectors; ++u, at += kLanes<K>) {
      K numbers[kLanes<K>];
      store<K>(numbers, missing[u]);
      if (any(missing[u])) {
        for (K& number : numbers) number = p.lows[number];
      }
      V lows = load<K>(numbers);
      for (int tap = 0; tap < p.tap_count; ++tap) {
        const V lacks = V(tap_of(p.presence, p, tap, at) == 0), is_high = V(lows == 0);
        store<K>(copies + tap * kColumns + u * kLanes<K>,
                 (tap_of(p.keys, p, tap, at) & ~lacks) | (lacks & is_high));
        lows += lacks & ~is_high;
      }
    }
    for (int tap = 0; tap < p.tap_count; ++tap) rows[tap] = copies + tap * kColumns;
    return true;
  }

  static void interpret(const NetworkParams& p, const K* const* rows) {
    K* const scratch = static_cast<K*>(p.rows);
    for (const Exchange *next = p.begin, *const end = p.end; next != end; ++next) {
      const Exchange step = *next;
      const K *a = rows[step.a], *b = rows[step.b];
      const auto exchange = [&](bool lesser, bool greater) POOL_LAMBDA {
        each<kVectors>([&](int u) POOL_LAMBDA {
          const int at = u * kLanes<K>;
          const V x = load<K>(a + at), y = load<K>(b + at);
          if (lesser) store<K>(scratch + step.lesser * kColumns + at, extreme_of<K, true>(x, y));
          if (greater) store<K>(scratch + step.greater * kColumns + at, extreme_of<K, false>(x, y));
        });
      };
      !step.lesser    ? exchange(false, true)
      : !step.greater ? exchange(true, false)
                      : exchange(true, true);
    }
  }

  // NaNs, empty windows and winners. The last NaN wins, or else the first tap that has the key.
  static POOL_INLINE void finish(const NetworkParams& p, int64_t at, bool lacks, V missing) {
    K* const lower = static_cast<K*>(p.lower) + at;
    V key = load<K>(lower), has_nan = {};
    for (int tap = 0; p.has_nans && tap < p.tap_count; ++tap)
      has_nan |= V(tap_of(p.keys, p, tap, at) == KeyCode<K>::kNan);
    key |= has_nan;
    const V is_empty = V(missing == K(p.tap_count));
    store<K>(lower, (key & ~is_empty) | (is_empty & K(p.empty)));
    if (!p.winners) return;
    const V flip = ~has_nan & UINT8_MAX;  // so that the greatest rating wins either way
    V best = {}, number = {};
    for (int tap = 0; tap < p.tap_count; ++tap, number += 1) {
      V wins = V(tap_of(p.keys, p, tap, at) == key);
      if (lacks) wins &= V(tap_of(p.presence, p, tap, at) != 0);
      best = extreme_of<K, false>(best, wins & (number ^ flip));
    }
    store<K>(static_cast<K*>(p.winners) + at,
             ((best ^ flip) & ~is_empty) | (is_empty & K(p.tap_count)));
  }
};

inline SelectKernels find_select(int key_bytes) {
  return visit_width(key_bytes, [](auto tag) {
    using K = typename decltype(tag)::type;
    return SelectKernels{recode<K, true>, recode<K, false>, Sorter<K>::run};
  });
}

}  // namespace torch_pool::POOL_TARGET
