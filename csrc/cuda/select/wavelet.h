// A wavelet matrix (Claude, Navarro and Ordóñez, 2015), which one block builds and its threads
// search. It finds the element of any rank in some runs of a sequence, whatever their length.
//
// Each level moves the items whose next bit is 0 to the front, and keeps their order otherwise. A
// run then falls into two runs, which counting bits finds. For the run from 1 to 4:
//
//   keys      2 [3 0 2] 1        high bits 1 1 0 1 0
//   moved     [0] 1 | 2 [3 2]    rank 0 lies in the first part, ranks 1 and 2 in the second
#pragma once

#include "cuda/threads/grid.h"

namespace torch_pool::cuda {

// Adds up a number from each thread. The caller puts those into `counts`.
template <class Array>
struct BlockSum {
  static constexpr int kGroup = 16, kGroups = kBlockThreads / kGroup;

  Array counts, groups;

  template <class Block>
  POOL_DEVICE uint32_t total(Block& block) const {
    block.sync();
    block.each([*this](int thread) {
      if (thread >= kGroups) return;
      uint32_t sum = 0;
      for (int i = 0; i < kGroup; ++i) sum += counts[thread * kGroup + (i + thread) % kGroup];
      groups[thread] = sum;
    });
    block.sync();
    return before(kBlockThreads);
  }

  // After `total`: the sum for the threads before this one.
  POOL_DEVICE uint32_t before(int thread) const {
    uint32_t sum = 0;
    for (int i = 0; i < thread / kGroup; ++i) sum += groups[i];
    for (int i = thread / kGroup * kGroup; i < thread; ++i) sum += counts[i];
    return sum;
  }
};

POOL_DEVICE int count_ones(uint32_t bits) {
#if defined(__CUDA_ARCH__)
  return __popc(bits);
#else
  return __builtin_popcount(bits);
#endif
}

template <class Key>
struct Wavelet {
  // The first level sorts out the items that are no elements, and the others the bits of the keys.
  static constexpr int kMaxLevels = 1 + 8 * sizeof(Key);
  static constexpr uint32_t kAbsent = 1u << 31;

  struct alignas(2 * sizeof(Key)) Item {
    Key key;
    uint32_t place;  // in the sequence, and perhaps kAbsent
  };

  struct alignas(8) Word {
    uint32_t bits, ones_before;
  };

  uint32_t size, words;
  Item *items, *spare;
  Word* levels;   // each has `words`
  int depth = 0;  // a bit that all keys have in common gets no level

  static POOL_INLINE uint32_t words_for(uint32_t size) { return size / 32 + 1; }
  static POOL_INLINE int64_t bytes_for(uint32_t size) {
    const int64_t words = words_for(size);
    return round_up(words * int64_t(64 * sizeof(Item) + kMaxLevels * sizeof(Word)), 256);
  }

  POOL_DEVICE Wavelet(void* memory, uint32_t size)
      : size(size),
        words(words_for(size)),
        items(static_cast<Item*>(memory)),
        spare(items + 32 * int64_t(words)),
        levels(reinterpret_cast<Word*>(spare + 32 * int64_t(words))) {}

  // A thread reads a word's 32 items in turn, so they lie such that threads read side by side.
  POOL_DEVICE uint32_t slot(uint32_t i) const { return i % 32 * words + i / 32; }

  POOL_DEVICE uint32_t ones_before(int level, uint32_t i) const {
    const Word word = levels[level * int64_t(words) + i / 32];
    return word.ones_before + count_ones(word.bits & ((1u << i % 32) - 1));
  }

  // From the items, which every thread can already see.
  template <class Block, class Sum>
  POOL_DEVICE void build(Block& block, const Sum& sum) {
    POOL_LOOP
    for (int bit = kMaxLevels - 1; bit >= 0; --bit) {
      block.each([*this, sum, bit](int thread) { sum.counts[thread] = mark(thread, bit); });
      const uint32_t ones = sum.total(block);
      if (depth > 0 && (ones == 0 || ones == size)) continue;
      block.each([*this, sum, ones](int thread) { move(thread, sum.before(thread), size - ones); });
      block.sync();
      Item* const moved = spare;
      spare = items, items = moved, ++depth;
    }
  }

 private:
  POOL_DEVICE uint32_t first_word(int thread) const {
    return min(thread * ceil_div(words, kBlockThreads), words);
  }

  // Notes that bit of a thread's items, and returns how many have it.
  POOL_DEVICE uint32_t mark(int thread, int bit) const {
    uint32_t ones = 0;
    POOL_LOOP
    for (uint32_t word = first_word(thread); word < first_word(thread + 1); ++word) {
      uint32_t bits = 0;
      for (uint32_t i = 0; i < min(size - 32 * word, 32); ++i) {
        const Item item = items[i * words + word];
        bits |= uint32_t(bit == kMaxLevels - 1 ? item.place >> 31 : item.key >> bit & 1) << i;
      }
      levels[depth * int64_t(words) + word].bits = bits, ones += count_ones(bits);
    }
    return ones;
  }

  POOL_DEVICE void move(int thread, uint32_t ones, uint32_t all_zeros) const {
    POOL_LOOP
    for (uint32_t word = first_word(thread); word < first_word(thread + 1); ++word) {
      Word& own = levels[depth * int64_t(words) + word];
      const uint32_t bits = own.bits;
      own.ones_before = ones;
      for (uint32_t i = 0; i < min(size - 32 * word, 32); ++i) {
        const uint32_t to = bits >> i & 1 ? all_zeros + ones++ : 32 * word + i - ones;
        spare[slot(to)] = items[i * words + word];
      }
    }
  }
};

}  // namespace torch_pool::cuda
