// The elements of a box in sorted order, and the window as a set of their ranks.
#pragma once

#include <algorithm>
#include <vector>

#include "core/base.h"

namespace torch_pool::cpu {

// Positions count from 0. Of equal keys, the earlier position has the lower rank.
template <class K>
class SortedBox {
 public:
  // Give each position's key to `keys`, and list in `items` those that have an element.
  void start(uint32_t positions) {
    keys.resize(positions), ranks.resize(positions), items.resize(positions);
  }

  void sort(uint32_t count) {
    size = count;
    K least = -1, greatest = 0;
    for (uint32_t i = 0; i < size; ++i)
      least = min(least, keys[items[i]]), greatest = max(greatest, keys[items[i]]);
    // A radix sort by the leading bits leaves few ties to be settled by comparing.
    const int bits = greatest > least ? 64 - __builtin_clzll(greatest - least) : 0;
    const int passes = min(ceil_div(bits, 8), size > 1 << 14 ? 4 : 3),
              shift = max(bits - 8 * passes, 0);
    uint32_t starts[4][256];
    memset(starts, 0, passes * sizeof(starts[0]));
    for (uint32_t i = 0; i < size; ++i) {
      const uint64_t digits = K(keys[items[i]] - least) >> shift;
      items[i] |= digits << 32;
      for (int pass = 0; pass < passes; ++pass) ++starts[pass][digits >> 8 * pass & 255];
    }
    spare_.resize(items.size());
    for (int pass = 0; pass < passes; ++pass, items.swap(spare_)) {
      uint32_t total = 0, *start = starts[pass];
      for (int digit = 0; digit < 256; ++digit) total += std::exchange(start[digit], total);
      const uint64_t* from = items.data();
      uint64_t* to = spare_.data();
      for (uint32_t i = 0, n = size; i < n; ++i)
        to[start[from[i] >> (32 + 8 * pass) & 255]++] = from[i];
    }
    if (shift) settle_ties();
    if (size < ranks.size()) std::fill(ranks.begin(), ranks.end(), size);
    for (uint32_t rank = 0; rank < size; ++rank) ranks[position_of(rank)] = rank;
  }

  uint32_t position_of(uint32_t rank) const { return uint32_t(items[rank]); }
  K key_of(uint32_t rank) const { return keys[position_of(rank)]; }

  // The lowest rank that has the same key.
  uint32_t first_like(uint32_t rank) const {
    const K key = key_of(rank);
    if (rank == 0 || key_of(rank - 1) != key) return rank;
    const auto is_less = [&](uint64_t item) { return keys[uint32_t(item)] < key; };
    return std::partition_point(items.begin(), items.begin() + rank, is_less) - items.begin();
  }

  std::vector<K> keys;
  std::vector<uint64_t> items;  // their lower halves are positions
  std::vector<uint32_t> ranks;  // by position; `size` where there is no element
  uint32_t size = 0;

 private:
  void settle_ties() {
    const auto is_before = [&](uint64_t a, uint64_t b) {
      return std::pair(keys[uint32_t(a)], a) < std::pair(keys[uint32_t(b)], b);
    };
    for (auto first = items.begin(), end = first + size, last = first; first != end; first = last) {
      for (++last; last != end && *last >> 32 == *first >> 32;) ++last;
      if (last - first > 1 && !std::is_sorted(first, last, is_before))
        std::sort(first, last, is_before);
    }
  }

  std::vector<uint64_t> spare_;
};

// A set of ranks, with a cursor that stays near the one that was last asked for.
struct RankSet {
  uint64_t* words;  // bits, with room for the rank that stands for no element
  uint32_t none;    // that rank
  uint32_t cursor = 0;
  int32_t below = 0, size = 0;  // how many members lie below the cursor, and how many there are

  template <bool MayLack>
  POOL_INLINE void change(uint32_t rank, int by) {
    words[rank / 64] ^= uint64_t(1) << rank % 64;
    below += rank < cursor ? by : 0;
    if (MayLack) size += rank != none ? by : 0;
  }

  // The member that has `wanted` below it.
  POOL_INLINE uint32_t member(int32_t wanted) {
    if (below > wanted) {
      uint32_t word = cursor / 64;
      for (uint64_t bits = words[word] & ~(~uint64_t(0) << cursor % 64); below > wanted; --below) {
        while (!bits) bits = words[--word];
        const int bit = 63 - __builtin_clzll(bits);
        bits ^= uint64_t(1) << bit, cursor = 64 * word + bit;
      }
      return cursor;
    }
    uint32_t word = cursor / 64;
    for (uint64_t bits = words[word] & ~uint64_t(0) << cursor % 64;; bits &= bits - 1, ++below) {
      while (!bits) bits = words[++word];
      if (below == wanted) return cursor = 64 * word + __builtin_ctzll(bits);
    }
  }

  // The first member from this rank on. There must be one.
  uint32_t first_from(uint32_t rank) const {
    uint32_t word = rank / 64;
    uint64_t bits = words[word] & ~uint64_t(0) << rank % 64;
    while (!bits) bits = words[++word];
    return 64 * word + __builtin_ctzll(bits);
  }

  // The greatest member, if it is not below this rank; and else `none`.
  uint32_t last_from(uint32_t rank) const {
    uint32_t word = none / 64;
    uint64_t bits = words[word] & ~(~uint64_t(0) << none % 64);
    while (!bits && word > rank / 64) bits = words[--word];
    const uint32_t last = bits ? 64 * word + 63 - __builtin_clzll(bits) : none;
    return last >= rank ? last : none;
  }
};

// How often each distinct key occurs, by its number.
struct Tally {
  int32_t* counts;  // with room for the number that stands for no element
  uint32_t none;
  int32_t size = 0;

  template <bool MayLack>
  POOL_INLINE void change(uint32_t number, int by) {
    counts[number] += by;
    if (MayLack) size += number != none ? by : 0;
  }
};

}  // namespace torch_pool::cpu
