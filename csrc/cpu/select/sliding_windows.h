// What a window holds as it slides through a SortedBox, in the form that each Question needs.
// change(number, by) adds or removes an element. Unless it MayLack, every tap has one.
#pragma once

#include "core/base.h"

namespace torch_pool::cpu {

typedef int32_t Four __attribute__((vector_size(16)));

// For each byte, where its first 1 bit lies, its second, and so on.
struct PlacesOfOnes {
  uint8_t places[256][8] = {};

  constexpr PlacesOfOnes() {
    for (int byte = 0; byte < 256; ++byte) {
      for (int bit = 0, count = 0; bit < 8; ++bit) {
        if (byte >> bit & 1) places[byte][count++] = bit;
      }
    }
  }
};

inline constexpr PlacesOfOnes kOnes;

// A set of ranks. It has up to Cursors, each at the word in which it last found a member.
template <int Cursors>
struct RankSet {
  uint64_t* words;  // bits, with room for the rank that stands for no element
  uint32_t none;    // that rank
  int32_t size = 0;
  alignas(Four) int32_t cursors[Cursors] = {}, below[Cursors] = {};  // the members below each

  template <bool MayLack>
  POOL_INLINE void change(uint32_t rank, int by) {
    const int32_t word = rank / 64;
    words[word] ^= uint64_t(1) << rank % 64;
    if constexpr (Cursors == 1) below[0] += by * (word < cursors[0]);
    POOL_UNROLL
    for (int i = 0; i < Cursors / 4; ++i)
      reinterpret_cast<Four*>(below)[i] -= by * (word < reinterpret_cast<Four*>(cursors)[i]);
    if (MayLack) size += by * (rank != none);
  }

  // The member that has `wanted` below it. Within a word it takes no branch, since none could be
  // predicted.
  POOL_INLINE uint32_t member(int cursor, int32_t wanted) {
    int32_t word = cursors[cursor], left = wanted - below[cursor];
    uint64_t totals = totals_of(words[word]);
    if (__builtin_expect(uint32_t(left) >= totals >> 56, 0)) {
      while (left < 0) totals = totals_of(words[--word]), left += totals >> 56;
      while (left >= int32_t(totals >> 56)) left -= totals >> 56, totals = totals_of(words[++word]);
      cursors[cursor] = word, below[cursor] = wanted - left;
    }
    // The byte is the first whose total exceeds what is left.
    const int shift = __builtin_ctzll((totals + (127 - left) * kEachByte) & 128 * kEachByte) - 7;
    return 64 * word + shift +
           kOnes.places[words[word] >> shift & 255][left - (totals << 8 >> shift & 255)];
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

 private:
  static constexpr uint64_t kEachByte = 0x0101010101010101;

  // Each byte counts the 1 bits in it and in the lower bytes.
  static POOL_INLINE uint64_t totals_of(uint64_t bits) {
    bits -= bits >> 1 & 0x55 * kEachByte;
    bits = (bits & 0x33 * kEachByte) + (bits >> 2 & 0x33 * kEachByte);
    return ((bits + (bits >> 4)) & 0x0f * kEachByte) * kEachByte;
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
    if (MayLack) size += by * (number != none);
  }
};

// The same as a tournament, for many distinct keys. Each node holds the better of its children's
// ratings, and a change climbs only as far as it changes one.
struct Tournament {
  uint64_t* ratings;  // node i has the children 2i and 2i + 1; those from `leaves` on are the keys'
  uint32_t leaves, none;
  int32_t size = 0;

  static uint64_t rating(int32_t count, uint32_t number) { return uint64_t(count) << 32 | ~number; }
  uint32_t best() const { return ~uint32_t(ratings[1]); }

  template <bool MayLack>
  POOL_INLINE void change(uint32_t number, int by) {
    if (MayLack && number == none) return;
    if (MayLack) size += by;
    uint32_t node = leaves + number;
    uint64_t winner = ratings[node] = rating(int32_t(ratings[node] >> 32) + by, number);
    for (; node > 1; node /= 2) {
      winner = max(winner, ratings[node ^ 1]);
      if (std::exchange(ratings[node / 2], winner) == winner) return;
    }
  }
};

// The same with running totals. Each level counts groups of 16 of the entries below, so the
// elements below a number lie in one group of each level.
struct Totals {
  static constexpr int kShift = 4, kGroup = 1 << kShift, kMaxLevels = 8;

  int32_t* levels[kMaxLevels];  // each of whole groups
  int depth;
  uint32_t none;
  int32_t size = 0;

  template <bool MayLack>
  POOL_INLINE void change(uint32_t number, int by) {
    if (MayLack) size += by * (number != none);
    for (int level = 0; level < depth; ++level, number >>= kShift) levels[level][number] += by;
  }

  POOL_INLINE int32_t below(uint32_t number) const {
    Four sums = {};
    for (int level = 0; level < depth; ++level, number >>= kShift) {
      const int32_t place = number % kGroup;
      POOL_UNROLL
      for (int i = 0; i < kGroup; i += 4) {
        Four counts;
        memcpy(&counts, levels[level] + number - place + i, sizeof(counts));
        sums += counts & (Four{i, i + 1, i + 2, i + 3} < place);
      }
    }
    return sums[0] + sums[1] + sums[2] + sums[3];
  }
};

}  // namespace torch_pool::cpu
