// A sorting network, with a window to each lane. See Note [Network] in select/by_network.cpp.
#pragma once

#include "cpu/simd/memory.h"

namespace torch_pool::POOL_TARGET {

// T is the type of the keys' values.
template <class T>
class Sorter {
  using Key = std::make_unsigned_t<Int<T>>;
  static constexpr int kColumns = kRowBytes / sizeof(Key), kVectors = kRowBytes / kVectorBytes;
  using Row = Vec<Key>[kVectors];

 public:
  static void run(const NetworkParams& params) {
    const NetworkParams p = params;  // a copy, which no store can alias
    const Key* keys = static_cast<const Key*>(p.keys);
    int64_t filled = 0, done = 0;
    // Runs of windows fill the columns. What a run's last vector spills, the next run overwrites.
    const auto gather = [&](int64_t from, int64_t count, int64_t step) POOL_LAMBDA {
      Key* to = static_cast<Key*>(p.rows) + filled;
      for (int tap = 0; tap < p.tap_count; ++tap, to += kColumns) {
        const Key* first = keys + from + p.taps[tap];
        if (step != 1) {
          for (int64_t i = 0; i < count; ++i) to[i] = first[i * step];
        } else if (count == kColumns) {
          each<kVectors>([&](int u) POOL_LAMBDA {
            store<Key>(to + u * kLanes<Key>, load<Key>(first + u * kLanes<Key>));
          });
        } else {
          for (int64_t i = 0; i < count; i += kLanes<Key>)
            store_within<Key>(to + i, load<Key>(first + i), kColumns - filled - i);
        }
      }
      if ((filled += count) == kColumns)
        sort_columns(p, std::exchange(done, done + std::exchange(filled, 0)));
    };
    const bool is_strided = p.length == 1;
    const int64_t runs = is_strided ? 1 : p.windows.count,
                  length = is_strided ? p.windows.count : p.length;
    const int64_t step = is_strided ? p.windows.source_pitch : 1;
    for (int64_t run = 0; run < runs; ++run) {
      for (int64_t at = 0, count; at < length; at += count)
        gather(p.windows.from(run) + at * step, count = min(length - at, kColumns - filled), step);
    }
    if (filled) sort_columns(p, done);
  }

 private:
  __attribute__((noinline)) static void sort_columns(const NetworkParams& params, int64_t to) {
    const NetworkParams p = params;
    Row* const rows = static_cast<Row*>(p.rows);
    Vec<Key> greatest[kVectors] = {};
    for (int tap = 0; tap < p.tap_count; ++tap) {
      each<kVectors>([&](int u) POOL_LAMBDA {
        greatest[u] = extreme_of<Key, false>(greatest[u], rows[tap][u]);
      });
    }
    for (int u = 0; p.lows && u < kVectors; ++u) {
      Vec<Key> lows = {};
      for (int tap = 0; tap < p.tap_count; ++tap) lows -= Vec<Key>(rows[tap][u] == 0);
      if (!any(lows)) continue;
      for (int lane = 0; lane < kLanes<Key>; ++lane) lows[lane] = p.lows[lows[lane]];
      for (int tap = 0; tap < p.tap_count; ++tap) {
        const auto lacks = Vec<Key>(rows[tap][u] == 0), is_high = Vec<Key>(lows == 0);
        rows[tap][u] |= (lacks & is_high) << 1;  // just below a NaN
        lows += lacks & ~is_high;
      }
    }
    for (const Exchange* next = p.begin; next != p.end; ++next) {
      const Exchange step = *next;
      const auto exchange = [&](bool lesser, bool greater) POOL_LAMBDA {
        each<kVectors>([&](int u) POOL_LAMBDA {
          const Vec<Key> a = rows[step.a][u], b = rows[step.b][u];
          if (lesser) rows[step.lesser][u] = extreme_of<Key, true>(a, b);
          if (greater) rows[step.greater][u] = extreme_of<Key, false>(a, b);
        });
      };
      !step.lesser    ? exchange(false, true)
      : !step.greater ? exchange(true, false)
                      : exchange(true, true);
    }
    to += p.windows.dest_at;
    for (int u = 0; u < kVectors; ++u, to += kLanes<Key>) {
      const auto has_nan = Vec<Key>(greatest[u] == Key(-1));
      const Vec<Key> result = rows[p.result_row][u] | has_nan;
      const auto is_empty = IntVec<T>(result == 0);
      store<T>(static_cast<T*>(p.values) + to,
               keep<T>(~(is_empty & -Int<T>(p.of_integers)), value_of(result)));
      if (p.offsets)
        store<Int<T>>(p.offsets + to, (offset_of(p, u, result, has_nan) | is_empty) & UINT8_MAX);
    }
  }

  // The inverse of `key_of`. No element gives a NaN.
  static POOL_INLINE Vec<T> value_of(Vec<Key> key) {
    const auto bits = IntVec<T>(key);
    return Vec<T>(kIsFloat<T> ? bits ^ ((bits >= 0) | kLowest<Int<T>>) : bits ^ kLowest<Int<T>>);
  }

  // The first tap that has this key, or the last if it is a NaN's. Either way the greatest rating
  // wins.
  static POOL_INLINE IntVec<T> offset_of(const NetworkParams& p, int u, Vec<Key> key,
                                         Vec<Key> has_nan) {
    const Row* rows = static_cast<Row*>(p.rows);
    const auto flip = ~has_nan & UINT8_MAX;
    Vec<Key> best = {}, number = {};
    for (int tap = 0; tap < p.tap_count; ++tap, number += 1)
      best = extreme_of<Key, false>(best, Vec<Key>(rows[tap][u] == key) & (number ^ flip));
    return IntVec<T>(best ^ flip);
  }
};

template <class T>
constexpr NetworkKernel find_network() {
  if constexpr (sizeof(T) > 1) return Sorter<T>::run;
  return nullptr;
}

}  // namespace torch_pool::POOL_TARGET
