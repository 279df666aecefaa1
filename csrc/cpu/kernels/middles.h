// The middle rank of small windows, by networks that are compiled and stay in registers. They are
// written as whole sorts, and the compiler drops the steps that the middle does not depend on.
#pragma once

#include "cpu/kernels/folds.h"
#include "cpu/simd/memory.h"

namespace torch_pool::POOL_TARGET {

template <class K, int Count, int... Step>
POOL_INLINE void sort(Vec<K> (&keys)[Count], std::integer_sequence<int, Step...>) {
  const auto exchange = [](Vec<K>& a, Vec<K>& b) POOL_LAMBDA {
    const Vec<K> lesser = extreme_of<K, true>(a, b);
    b = extreme_of<K, false>(a, b), a = lesser;
  };
  (exchange(keys[kFirstOf<Count, Step>], keys[kSecondOf<Count, Step>]), ...);
}

// The keys at these distances from `at`, sorted.
template <class K, int Count, class Distance>
POOL_INLINE void load_sorted(Vec<K> (&keys)[Count], const K* at, const Distance& distance) {
  each<Count>([&](int i) POOL_LAMBDA { keys[i] = in_register(load<K>(at + distance(i))); });
  sort<K>(keys, std::make_integer_sequence<int, kBatcher<Count>.size>{});
}

template <class K, int Count>
void middle_of_any(const NetworkParams& params) {
  const NetworkParams p = params;  // a copy, which no store can alias
  int64_t taps[Count];
  std::copy_n(p.taps, Count, taps);
  for (int64_t at = 0; at < p.windows; at += kLanes<K>) {
    Vec<K> keys[Count];
    load_sorted(keys, static_cast<const K*>(p.keys) + at,
                [&](int i) POOL_LAMBDA { return taps[i]; });
    store<K>(static_cast<K*>(p.answers) + at, keys[Count / 2]);
  }
}

// Once a square's columns and then its rows are sorted, a key is above all that lie before it in
// both directions, and below all that lie after. That rules out as many keys on either side of the
// middle. In a square of 3, only one diagonal is left.
template <int Side>
struct Candidates {
  int places[Side * Side] = {}, size = 0;

  constexpr Candidates() {
    for (int i = 0; i < Side * Side; ++i) {
      const int row = i / Side, column = i % Side, half = (Side * Side + 1) / 2;
      if ((row + 1) * (column + 1) <= half && (Side - row) * (Side - column) <= half)
        places[size++] = i;
    }
  }
};

template <class K, int Side, int... I>
POOL_INLINE Vec<K> middle_of_candidates(const Vec<K> (&square)[Side][Side],
                                        std::integer_sequence<int, I...>) {
  constexpr Candidates<Side> kLeft;
  Vec<K> keys[] = {square[std::integral_constant<int, kLeft.places[I] / Side>::value]
                         [std::integral_constant<int, kLeft.places[I] % Side>::value]...};
  sort<K>(keys, std::make_integer_sequence<int, kBatcher<kLeft.size>.size>{});
  return keys[kLeft.size / 2];
}

// Each column is sorted once, for all the windows that hold it.
template <class K, int Side>
void middle_of_square(const NetworkParams& params) {
  const NetworkParams p = params;  // a copy, which no store can alias
  constexpr int64_t kChunk = kSquareBytes / sizeof(K), kPitch = 2 * kChunk + kLanes<K>;
  const int64_t across = p.taps[1], down = p.taps[Side];
  K* const columns = static_cast<K*>(p.rows);
  for (int64_t first = 0; first < p.windows; first += kChunk) {
    const int64_t count = min(p.windows - first, kChunk);
    for (int64_t at = 0; at < count + (Side - 1) * across; at += kLanes<K>) {
      Vec<K> keys[Side];
      load_sorted(keys, static_cast<const K*>(p.keys) + first + at,
                  [&](int i) POOL_LAMBDA { return i * down; });
      each<Side>([&](int i) POOL_LAMBDA { store<K>(columns + i * kPitch + at, keys[i]); });
    }
    for (int64_t at = 0; at < count; at += kLanes<K>) {
      Vec<K> square[Side][Side];
      each<Side>([&](int row) POOL_LAMBDA {
        load_sorted(square[row], columns + row * kPitch + at,
                    [&](int i) POOL_LAMBDA { return i * across; });
      });
      store<K>(static_cast<K*>(p.answers) + first + at,
               middle_of_candidates<K>(square,
                                       std::make_integer_sequence<int, Candidates<Side>().size>{}));
    }
  }
}

// A square of 3 fits the registers. So its rows are sorted first, by a strip that walks down them.
// Each run is a row of windows, and the last may stop short at `end`.
template <class K>
void middle_of_nine(const RunParams& params, int64_t across, int64_t end) {
  const RunParams p = params;  // a copy, which no store can alias
  const KeyCode<K> code = *static_cast<const KeyCode<K>*>(p.operand);
  const K* const keys = static_cast<const K*>(p.source) + p.slabs.source_at;
  const int64_t down = p.slabs.source_pitch;
  for (int64_t strip = 0; strip < min(p.length, end); strip += kLanes<K>) {
    const int64_t column = min(strip, p.length - kLanes<K>);
    K* to = static_cast<K*>(p.dest) + p.slabs.dest_at + column;
    Vec<K> rows[3][3];
    const auto load_row = [&](int row, int64_t at) POOL_LAMBDA {
      load_sorted(rows[row], keys + at, [&](int i) POOL_LAMBDA { return i * across; });
    };
    load_row(0, column), load_row(1, column + down);
    for (int64_t at = column; at < end;) {
      each<3>([&](int turn) POOL_LAMBDA {  // the rows take turns, since their order does not matter
        if (at >= end) return;
        load_row((turn + 2) % 3, at + 2 * down);
        Vec<K> square[3][3];
        each<3>([&](int i) POOL_LAMBDA {
          each<3>([&](int row) POOL_LAMBDA { square[i][row] = rows[row][i]; });
          sort<K>(square[i], std::make_integer_sequence<int, kBatcher<3>.size>{});
        });
        const Vec<K> middle = middle_of_candidates<K>(square, std::make_integer_sequence<int, 3>{});
        store<K>(to, code.bits_of(middle));
        at += down, to += p.slabs.dest_pitch;
      });
    }
  }
}

// The side of the square that the taps form, or 0.
inline int side_of_square(const NetworkParams& p, int key_bytes) {
  const int side = p.tap_count == 9 ? 3 : p.tap_count == 25 ? 5 : p.tap_count == 49 ? 7 : 0;
  for (int i = 0; side && i < p.tap_count; ++i) {
    if (p.taps[i] != i / side * p.taps[side] + i % side * p.taps[1]) return 0;
  }
  return side && (side - 1) * p.taps[1] * key_bytes <= kSquareBytes ? side : 0;
}

// Puts the middles where they belong, as elements, if the runs are the rows of squares of 3.
template <class K>
bool put_middles(const NetworkParams& p, const RunParams& rows) {
  const bool can = p.asks == Question::AtRanks && side_of_square(p, sizeof(K)) == 3 &&
                   rows.slabs.source_pitch == p.taps[3] && rows.length >= kLanes<K>;
  if (can) middle_of_nine<K>(rows, p.taps[1], (rows.slabs.count - 1) * p.taps[3] + rows.length);
  return can;
}

// Fills the first answer as if every tap had an element. Returns false if there is no such network.
template <class K>
bool find_middles(const NetworkParams& p) {
  for (int i = 0; i < p.wanted; ++i) {
    if (p.asks != Question::AtRanks || 2 * p.ranks[i] + 1 != p.tap_count) return false;
  }
  const int side = side_of_square(p, sizeof(K));
  if constexpr (sizeof(K) < 8 && (kVectorBytes > 16 || POOL_NEON)) {  // the rest are rare
    if (side == 5) return middle_of_square<K, 5>(p), true;
    if (side == 7) return middle_of_square<K, 7>(p), true;
  }
  if (const int64_t down = side == 3 ? p.taps[3] : 0; down >= kLanes<K>) {
    const KeyCode<K> unchanged = {};
    const RunParams rows = {p.keys, p.answers, {0, 0, 0, down, down}, down, &unchanged};
    return middle_of_nine<K>(rows, p.taps[1], p.windows), true;
  }
  if (p.tap_count == 9) return middle_of_any<K, 9>(p), true;
  if (p.tap_count == 3) return middle_of_any<K, 3>(p), true;
  if (p.tap_count == 5) return middle_of_any<K, 5>(p), true;
  return p.tap_count == 7 && (middle_of_any<K, 7>(p), true);
}

}  // namespace torch_pool::POOL_TARGET
