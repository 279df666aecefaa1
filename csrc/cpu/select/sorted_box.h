// The elements of a box in sorted order.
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

  void sort(const uint32_t count) {
    size = count;
    K least = -1, greatest = 0;
    const K* const by_position = keys.data();
    for (const uint64_t *item = items.data(), *end = item + count; item < end; ++item)
      least = min(least, by_position[*item]), greatest = max(greatest, by_position[*item]);
    // A radix sort by the leading bits leaves few ties to be settled by comparing.
    const int bits = greatest > least ? 64 - __builtin_clzll(greatest - least) : 0;
    const int passes = min(ceil_div(bits, 8), count > 1 << 14 ? 4 : 3),
              shift = max(bits - 8 * passes, 0);
    passes <= 1   ? sort_by_digits<1>(least, shift)
    : passes == 2 ? sort_by_digits<2>(least, shift)
    : passes == 3 ? sort_by_digits<3>(least, shift)
                  : sort_by_digits<4>(least, shift);
    if (shift) settle_ties();
    if (count < ranks.size()) std::fill(ranks.begin(), ranks.end(), count);
    by_rank_.resize(count);
    const uint64_t* const sorted = items.data();
    K* const by_rank = by_rank_.data();
    uint32_t* const rank_at = ranks.data();
    for (uint32_t rank = 0; rank < count; ++rank) {
      const uint32_t position = sorted[rank];
      rank_at[position] = rank, by_rank[rank] = by_position[position];
    }
  }

  uint32_t position_of(uint32_t rank) const { return uint32_t(items[rank]); }
  const K* by_rank() const { return by_rank_.data(); }
  K key_of(uint32_t rank) const { return by_rank_[rank]; }

  // The lowest rank that has the same key.
  uint32_t first_like(uint32_t rank) const {
    const K key = key_of(rank);
    if (rank == 0 || key_of(rank - 1) != key) return rank;
    return std::lower_bound(by_rank_.begin(), by_rank_.begin() + rank, key) - by_rank_.begin();
  }

  std::vector<K> keys;
  std::vector<uint64_t> items;  // their lower halves are positions
  std::vector<uint32_t> ranks;  // by position; `size` where there is no element
  uint32_t size = 0;

 private:
  template <int Passes>
  void sort_by_digits(K least, int shift) {
    const uint32_t count = size;
    const K* const by_position = keys.data();
    uint32_t starts[Passes][256] = {};
    for (uint64_t *item = items.data(), *end = item + count; item < end; ++item) {
      const uint64_t digits = K(by_position[*item] - least) >> shift;
      *item |= digits << 32;
      POOL_UNROLL
      for (int pass = 0; pass < Passes; ++pass) ++starts[pass][digits >> 8 * pass & 255];
    }
    spare_.resize(items.size());
    POOL_UNROLL
    for (int pass = 0; pass < Passes; ++pass) {
      uint32_t total = 0;
      for (uint32_t& start : starts[pass]) total += std::exchange(start, total);
      uint64_t* const to = spare_.data();
      for (const uint64_t *item = items.data(), *end = item + count; item < end; ++item)
        to[starts[pass][*item >> (32 + 8 * pass) & 255]++] = *item;
      items.swap(spare_);
    }
  }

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
  std::vector<K> by_rank_;
};

}  // namespace torch_pool::cpu
