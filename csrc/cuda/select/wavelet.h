// A wavelet matrix (Claude, Navarro and Ordóñez, 2015). It finds the element of any rank in some
// runs of a sequence, whatever their length, and takes a sixth of a byte for each bit of a key.
//
// Each level moves the items whose next bit is 0 to the front, and keeps their order otherwise. A
// run then falls into two runs, which counting bits finds. For the run from 1 to 4:
//
//   keys      2 [3 0 2] 1        high bits 1 1 0 1 0
//   moved     [0] 1 | 2 [3 2]    rank 0 lies in the first part, ranks 1 and 2 in the second
#pragma once

#include <cmath>

#include "cuda/threads/grid.h"
#include "cuda/threads/scratch.h"

namespace torch_pool::cuda {

template <class I>
struct Wavelet {
  static constexpr int kBits = 24 * sizeof(I);

  struct alignas(16) Word {
    I ones_before;
    uint32_t bits[kBits / 32];
  };

  I size, words;  // a level's last word has no bits
  int depth;
  Word* levels;

  // items(i) gives the item's place in the sequence, and a function from a level to its bit. If
  // there is room for their places, the items need not go through all earlier levels again.
  template <class Items, class Device>
  static Wavelet of(const Items& items, I size, int depth, Device& device) {
    Wavelet matrix = {size, size / kBits + 2, depth, nullptr};
    const int64_t all = int64_t(matrix.words) * depth;
    matrix.levels = static_cast<Word*>(device.allocate_zeros(all, sizeof(Word)));
    const Scratch::Scope scope(device);
    const I group = std::sqrt(matrix.words), groups = ceil_div(matrix.words, group);
    I* const sums = static_cast<I*>(device.allocate(groups, sizeof(I)));
    const bool has_room = size * int64_t(sizeof(I)) <= device.room();
    I* const places = has_room ? static_cast<I*>(device.allocate(size, sizeof(I))) : nullptr;
    for (int level = 0; level < depth; ++level) {
      for_each_index(device, "wavelet level", size, [=] POOL_THREAD(int64_t i) {
        const auto item = items(I(i));
        const bool is_known = places && level > 0;
        I place = is_known ? places[i] : item.place;
        POOL_LOOP
        for (int above = is_known ? level - 1 : 0; above < level; ++above)
          place = matrix.moved(above, place, item.bit(above));
        if (places) places[i] = place;
        if (item.bit(level))
          add_to(&matrix.word(level, place / kBits).bits[place % kBits / 32], 1u << place % 32);
      });
      // A thread counts the ones in a group of words, and then again after those before it.
      for (const bool is_final : {false, true}) {
        for_each_index(device, "wavelet level", groups, [=] POOL_THREAD(int64_t i) {
          I ones = 0;
          for (I earlier = 0; is_final && earlier < i; ++earlier) ones += sums[earlier];
          for (I number = i * group; number < min(I(i + 1) * group, matrix.words); ++number) {
            Word& word = matrix.word(level, number);
            if (is_final) word.ones_before = ones;
            for (const uint32_t bits : word.bits) ones += count_ones(bits);
          }
          if (!is_final) sums[i] = ones;
        });
      }
    }
    return matrix;
  }

  POOL_DEVICE Word& word(int level, I number) const {
    return levels[level * int64_t(words) + number];
  }
  POOL_DEVICE I zeros(int level) const { return size - word(level, words - 1).ones_before; }
  POOL_DEVICE bool is_uniform(int level) const { return zeros(level) == 0 || zeros(level) == size; }

  POOL_DEVICE I ones_before(int level, I place) const {
    const Word own = word(level, place / kBits);
    I ones = own.ones_before;
    POOL_UNROLL
    for (int i = 0; i < kBits / 32; ++i) {
      const int held = clamp(int(place % kBits) - 32 * i, 0, 32);
      ones += count_ones(own.bits[i] & uint32_t((uint64_t(1) << held) - 1));
    }
    return ones;
  }

  // Where the first item from there on that has this bit lies in the next level.
  POOL_DEVICE I moved(int level, I place, bool bit) const {
    const I ones = ones_before(level, place);
    return bit ? zeros(level) + ones : place - ones;
  }
};

}  // namespace torch_pool::cuda
