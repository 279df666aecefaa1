// Selects in small windows. A thread sorts its window in registers, by a network.
//
// The median of a 3x3 or 5x5 window that is full and has no NaN has a shortcut, which leaves a list
// of the other windows. It sorts each row, once for all the windows that hold it, and then the
// columns. The median is then that of three elements: the greatest a, the median b and the least c.
// Of 3x3 it is the median b.
//
//   . . . a b
//   . . a b c
//   . a b c .
//   a b c . .
//   b c . . .
#pragma once

#include "cuda/select/sorted.h"
#include "cuda/select/tile.h"

namespace torch_pool::cuda {

template <class S, int Taps>
struct ByNetwork {
  using Key = typename S::Key;
  static constexpr bool kIsNarrow = sizeof(Key) == 4;
  static constexpr bool kHasShortcut = S::kRanks && kIsNarrow && Taps <= 25;
  static constexpr int kSide = Taps == 9 ? 3 : 5, kBlocks = kIsNarrow && Taps <= 25 ? 3 : 2;
  static constexpr int kElements = (16 << 10) / sizeof(Key), kBatch = SelectTile<S>::kBatch;

  SelectTile<S> tile;
  int taps, shifts[Taps], offsets[Taps];
  bool takes_shortcut;

  template <class Device>
  static bool launch(const Job& job, const PaddedGeometry& geometry, double limit, Device& device) {
    ByNetwork body = {};
    const auto needs = [](const Box& box) {
      return Needs{16.0 * Taps * round_up(box.size(kDests), kBlockThreads / 2),
                   double(box.rounded_size(kSources)) / kElements};
    };
    const auto add = [&](int shift, int offset) {
      body.shifts[body.taps] = shift, body.offsets[body.taps++] = offset;
    };
    const auto is_side = [](const Axis& axis) {
      return axis.kernel == kSide && axis.stride == axis.dilation && axis.stride == 1;
    };
    const Axis* const axes = geometry.given.axes;
    const bool is_square =
        kHasShortcut && geometry.given.rank > 2 && is_side(axes[1]) && is_side(axes[2]);
    if (!body.tile.plan(job, geometry, needs, limit, is_square ? kBatch : 1, add)) return false;
    const auto place = body.tile.selector.when_full[0];
    const Tiling<typename S::I>& tiling = body.tile.tiling;
    body.takes_shortcut = is_square && body.taps == Taps && !tiling.boxes[kDests].is_long &&
                          tiling.axes[kHeight].windows.kernel == kSide &&
                          tiling.span(kHeight, kDests).extent.divisor % kBatch == 0 &&
                          tiling.axes[kDepth].windows.kernel == 1 && job.stacked() == 1 &&
                          place.rank == Taps / 2 && place.weight == 0 && job.min_count <= Taps;
    return device.launch("network", body, body.tile.tiling.blocks), true;
  }

  template <class Block>
  POOL_DEVICE void operator()(Block& block) const {
    const auto table = block.template shared<Entry<typename S::I>, kEntries, 0>();
    // Keys are staged plus 1, which makes a NaN 0 and a tap without an element 1.
    const auto keys = block.template shared<Key, kElements, 1>();
    const auto flags = block.template shared<bool, kIsNarrow ? 1 : kElements, 2>();
    const auto others = block.template shared<uint16_t, kHasShortcut ? kElements : 1, 3>();
    const auto listed = block.template shared<unsigned, 1, 4>();
    const int index = block.index();
    block.each([=](int thread) {
      if (thread == 0) listed[0] = 0;
    });
    tile.stage(block, table, [=](int i, Key key, bool exists) {
      keys[i] = key + 1;
      if (!kIsNarrow) flags[i] = exists;
    });
    if constexpr (kHasShortcut)
      if (takes_shortcut) {
        block.each([=, self = this](int thread) {
          self->take_middles(index, table, keys, thread,
                             [&](int i) { others[add_to(&listed[0], 1u)] = i; });
        });
        block.sync();
      }
    block.each([=, self = this](int thread) {
      const bool has_list = kHasShortcut && self->takes_shortcut;
      const int count = has_list ? listed[0] : self->tile.tiling.boxes[kDests].size;
      POOL_LOOP
      for (int i = thread; i < count; i += kBlockThreads) {
        self->tile.select(index, table, has_list ? others[i] : i, [&](int start) {
          return small_window<Taps>(self->tile.selector, [=](int t) {
            const int at = start + self->shifts[t];
            const Key key = t < self->taps ? keys[at] - 1 : 0;
            return Candidate<Key>{key, kIsNarrow ? key != 0 : t < self->taps && flags[at],
                                  self->offsets[t]};
          });
        });
      }
    });
  }

 private:
  static POOL_DEVICE Key middle_of(const Key (*rows)[kSide], Key& least) {
    Key diagonal[kSide], three[3] = {0, 0, S::kNan};
    POOL_UNROLL
    for (int x = 0; x < kSide; ++x) {
      Key column[kSide];
      POOL_UNROLL
      for (int y = 0; y < kSide; ++y) column[y] = rows[y][x];
      sort(column), least = x == 0 ? column[0] : least;
      const int y = kSide - 1 - x;
      diagonal[x] = column[y];
      if (y > 0) three[0] = max(three[0], column[max(y - 1, 0)]);
      if (x > 0) three[2] = min(three[2], column[min(y + 1, kSide - 1)]);
    }
    sort(diagonal), three[1] = diagonal[kSide / 2];
    if (kSide > 3) sort(three);
    return three[1];
  }

  template <class Table, class Keys, class Leave>
  POOL_DEVICE void take_middles(int block, Table table, Keys keys, int thread,
                                const Leave& leave) const {
    tile.tiling.template for_each_batch<kBatch>(
        block, kDests, table, thread, [&](const auto& own_places) {
          typename S::Selected results[kBatch];
          Key winners[kBatch] = {};
          bool is_done[kBatch];
          if (own_places.kind(0) < 0) return;
          const Keys first = keys + address_of(own_places, kInput, 0);
          Key rows[kBatch + kSide - 1][kSide];
          POOL_UNROLL
          for (int y = 0; y < kBatch + kSide - 1; ++y) {
            Keys next = first + y * shifts[kSide];
            POOL_UNROLL
            for (int x = 0; x < kSide; ++x) rows[y][x] = next[0], next = next + shifts[1];
            sort(rows[y]);
          }
          POOL_UNROLL
          for (int j = 0; j < kBatch; ++j) {
            Key least = 0;
            const Key middle = middle_of(rows + j, least);
            results[j] = {0, tile.selector.number_of(middle - 1)};
            if (tile.selector.wants_offsets()) {
              POOL_UNROLL
              for (int y = kSide - 1; y >= 0; --y) {
                Keys next = first + (j + y) * shifts[kSide] + shifts[kSide - 1];
                POOL_UNROLL
                for (int x = kSide - 1; x >= 0; --x, next = next + -shifts[1]) {
                  if (next[0] == middle) winners[j] = y * kSide + x;
                }
              }
            }
            is_done[j] = own_places.kind(j) >= 0 && least > 1;
            if (least <= 1) leave(own_places.first + j * own_places.step);
          }
          const S& selector = tile.selector;
          const auto exists = [&](int j) { return is_done[j]; };
          selector.write(own_places, results, exists);
          POOL_LOOP
          for (int side = 0; selector.wants_offsets() && side < selector.sides; ++side)
            selector.views.store(kBeside, own_places, winners, exists, side * selector.pitch);
        });
  }
};

// For the small windows that no tile takes, such as adaptive ones. A thread gathers its own taps.
template <class S>
struct ByGathering {
  using Key = typename S::Key;
  static constexpr int kTaps = 25, kThreads = kBlockThreads * 4 / sizeof(Key);

  S selector;
  Walk<typename S::I> walk;
  typename S::I windows;

  template <class Device>
  static void launch(const Job& job, const PaddedGeometry& geometry, Device& device) {
    ByGathering body = {S::of(job, geometry), Walk<typename S::I>::of(geometry), 0};
    body.walk.footprint = uploaded_footprint(geometry.given, device);
    body.windows = job.geometry.product(&Axis::output_size);
    device.launch("gather", body, ceil_div(body.windows, kThreads));
  }

  template <class Block>
  POOL_DEVICE void operator()(Block& block) const {
    const auto keys = block.template shared<Key, kTaps * kThreads, 0>();
    block.each([=, self = this, index = typename S::I(block.index())](int thread) {
      const auto number = index * kThreads + thread;
      if (thread >= kThreads || number >= self->windows) return;
      uint32_t held = 0;
      self->selector.for_each_element(self->walk, number, 0, 1, [&](Key key, int offset) {
        keys[offset * kThreads + thread] = key, held |= 1u << offset;
      });
      auto window = small_window<kTaps>(self->selector, [=](int t) {
        const bool exists = held >> t & 1;
        return Candidate<Key>{exists ? keys[t * kThreads + thread] : 0, exists, t};
      });
      self->selector.write_at(number, window);
    });
  }
};

}  // namespace torch_pool::cuda
