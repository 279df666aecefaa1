// Selects in windows of up to a few thousand taps. A block sorts its whole tile once, and keeps
// each element's place. A thread then goes through that list, and counts what lies in its window:
//
//   tile     5 1 4 2 3         sorted   1 2 3 4 5      places   1 3 4 2 0
//   window   places 0 to 2     counted  1     2 3      so its median is 4
#pragma once

#include "cuda/select/tile.h"

namespace torch_pool::cuda {

template <class S>
struct ByScan {
  using Key = typename S::Key;
  static constexpr int kElements = sizeof(Key) == 4 ? 7040 : 4032, kWords = kElements / 32 + 1;
  static constexpr int kPresent = 1 << 15;  // in a place. The others sort first

  SelectTile<S> tile;
  uint32_t has_taps[kWords];  // a bit for each place after a window's start
  int taps;

  template <class Device>
  static bool launch(const Job& job, const PaddedGeometry& geometry, double limit, Device& device) {
    ByScan body = {};
    const auto needs = [](const Box& box) {
      const double size = box.size(kSources), levels = std::ceil(std::log2(size));
      return Needs{(4 * round_up(box.size(kDests), kBlockThreads) + 5 * levels * levels) * size,
                   double(box.rounded_size(kSources)) / kElements};
    };
    const auto add = [&](int shift, int) {
      body.has_taps[shift / 32] |= 1u << shift % 32, ++body.taps;
    };
    if (!body.tile.plan(job, geometry, needs, limit, 1, add)) return false;
    return device.launch("scan", body, body.tile.tiling.blocks), true;
  }

  template <class Block>
  POOL_DEVICE void operator()(Block& block) const {
    const auto table = block.template shared<Entry<typename S::I>, kEntries, 0>();
    const auto keys = block.template shared<Key, kElements, 1>();
    const auto places = block.template shared<uint16_t, kElements, 2>();
    const auto bits = block.template shared<uint32_t, kWords, 3>();
    const int index = block.index(), size = tile.tiling.boxes[kSources].size;
    block.each([=, self = this](int thread) {
      if (thread < kWords) bits[thread] = self->has_taps[thread];
    });
    tile.stage(block, table, [=](int i, Key key, bool exists) {
      keys[i] = key, places[i] = i + exists * kPresent;
    });
    // A bitonic sort, whose exchanges all go one way, so that it takes any size.
    POOL_LOOP
    for (int half = 1; half < size; half *= 2) {
      POOL_LOOP
      for (int gap = half; gap > 0; gap /= 2) {
        block.each([=](int thread) {
          POOL_LOOP
          for (int pair = thread, a; (a = pair + (pair & -gap)) < size; pair += kBlockThreads) {
            const int b = a ^ (gap == half ? 2 * gap - 1 : gap);
            if (b >= size) continue;
            const Key first = keys[a], second = keys[b];
            const uint16_t early = places[a], late = places[b];
            if (second < first || (second == first && late < early))
              keys[a] = second, keys[b] = first, places[a] = late, places[b] = early;
          }
        });
        block.sync();
      }
    }
    block.each([=, self = this](int thread) {
      POOL_LOOP
      for (int i = thread; i < self->tile.tiling.boxes[kDests].size; i += kBlockThreads) {
        self->tile.select(index, table, i, [&](int start) {
          return Window<decltype(keys), decltype(places), decltype(bits)>{*self, keys,  places,
                                                                          bits,  start, size};
        });
      }
    });
  }

 private:
  template <class Keys, class Places, class Bits>
  struct Window {
    const ByScan& body;
    Keys keys;
    Places places;
    Bits bits;
    int start, size;
    int first = 0;           // in the list, after the places that have no element
    int next = 0, seen = 0;  // in the list; how many of the window's elements lie before that

    POOL_DEVICE int holds(int i) const {
      const unsigned shift = min(unsigned(places[i] - start), kElements);
      return bits[shift / 32] >> shift % 32 & 1;
    }

    POOL_DEVICE int count() {
      int holes = 0;
      POOL_LOOP
      for (; next < size && places[next] < kPresent; ++next) holes += holds(next);
      return first = next, start += kPresent, body.taps - holes;
    }

    POOL_DEVICE bool has_nan() {
      POOL_LOOP
      for (int i = size - 1; i >= next && body.tile.selector.is_nan(keys[i]); --i) {
        if (holds(i)) return next = i + 1, true;
      }
      return false;
    }

    // It goes on from the last call, if the ranks rise.
    POOL_DEVICE Key nth(int rank) {
      constexpr int kTogether = 16;
      if (rank + 1 < seen) next = first, seen = 0;
      POOL_LOOP
      for (; next + kTogether <= size; next += kTogether) {
        int more = seen;
        POOL_UNROLL
        for (int i = 0; i < kTogether; ++i) more += holds(next + i);
        if (more > rank) break;
        seen = more;
      }
      POOL_LOOP
      while (seen <= rank) seen += holds(next++);
      return keys[next - 1];
    }

    POOL_DEVICE Key most_frequent(int) const {
      Key best = 0;
      POOL_LOOP
      for (int i = next, run = 0, most = 0; i < size; ++i) {
        run = (i > next && keys[i] == keys[i - 1] ? run : 0) + holds(i);
        if (run > most) best = keys[i], most = run;
      }
      return best;
    }

    POOL_DEVICE void compare(Key own, typename S::Count& below, typename S::Count& equal) const {
      int lesser = 0, same = 0, i = first;
      POOL_LOOP
      for (; keys[i] < own; ++i) lesser += holds(i);
      POOL_LOOP
      for (; i < size && keys[i] == own; ++i) same += holds(i);
      below = lesser, equal = same;
    }

    POOL_DEVICE typename S::I offset_of(Key found, bool is_last) const {
      int winner = next - 1;
      POOL_LOOP
      for (int i = winner - 1; !is_last && i >= 0 && keys[i] == found; --i)
        winner = holds(i) ? i : winner;
      int shift = places[winner] - start;
      typename S::I offset = 0;
      POOL_UNROLL
      for (int a = kInner; a > kOuter; --a) {
        const auto& axis = body.tile.tiling.axes[a];
        offset += peel(shift, axis.spans[kSources].extent) / axis.step * axis.weight;
      }
      return offset;
    }
  };
};

}  // namespace torch_pool::cuda
