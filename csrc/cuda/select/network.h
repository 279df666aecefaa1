// Selects in small windows. A thread sorts its window in registers, by a network. Shared memory
// gives it the one thing that registers cannot: a place that is chosen at run time.
#pragma once

#include "core/batcher.h"
#include "cuda/select/selector.h"

namespace torch_pool::cuda {

// S is a Selector, whose windows have up to Taps elements.
template <class S, int Taps>
struct ByNetwork {
  using I = typename S::I;
  using Key = typename S::Key;

  S selector;
  I windows;

  template <class Block>
  POOL_DEVICE void operator()(Block& block) const {
    const auto keys = block.template shared<Key, Taps * kBlockThreads, 0>();
    block.each([=, self = this, first = I(block.index()) * kBlockThreads](int thread) {
      if (first + thread >= self->windows) return;
      Window<decltype(keys)> window = {self->selector, keys, thread, first + thread};
      window.sort(std::make_integer_sequence<int, kBatcher<Taps>.size>{});
      self->selector.select(window, first + thread);
    });
  }

 private:
  template <class Keys>
  struct Window {
    const S& selector;
    Keys keys;
    int thread;
    I number;
    int size = 0;

    POOL_DEVICE Key& key(int rank) const { return keys[rank * kBlockThreads + thread]; }

    // Calls f(key, offset) for its elements, in row-major order.
    template <class F>
    POOL_DEVICE void for_each_element(const F& f) const {
      const Walk<I>& walk = selector.walk;
      const Dimension<I>& dim = walk.dims[walk.last];
      I outer = number;
      const I column = peel(outer, walk.inner);
      const BasicTaps<I> taps = dim.axis.window(peel(outer, dim.outputs));
      POOL_LOOP
      for (I i = 0; i < walk.rows; ++i) {
        const auto row = walk.template row<false>(outer, column, i);
        POOL_LOOP
        for (I tap = 0; row.exists && tap < taps.count; ++tap) {
          const auto element = dim.element_at(taps.first + tap * dim.axis.dilation);
          const I at = walk.position_in(row, element.input),
                  offset = row.offset + taps.offset + tap;
          if (element.copies && walk.has_tap(offset) && selector.has_element(at))
            f(selector.key_at(at), offset);
        }
      }
    }

    template <int... Step>
    POOL_DEVICE void sort(std::integer_sequence<int, Step...>) {
      for_each_element([&](Key own, I) { key(size++) = own; });
      Key sorted[Taps];
      POOL_UNROLL
      for (int i = 0; i < Taps; ++i) sorted[i] = i < size ? key(i) : ~Key(0);
      const auto exchange = [](Key& a, Key& b) {
        const Key lesser = min(a, b);
        b = max(a, b), a = lesser;
      };
      (exchange(sorted[kFirstOf<Taps, Step>], sorted[kSecondOf<Taps, Step>]), ...);
      POOL_UNROLL
      for (int i = 0; i < Taps; ++i) key(i) = sorted[i];
    }

    POOL_DEVICE int count() const { return size; }
    POOL_DEVICE bool may_have_nan() const { return selector.is_nan(key(size - 1)); }

    POOL_DEVICE typename S::Found nth(int rank) const {
      const Key found = key(rank);
      POOL_LOOP
      while (++rank < size && key(rank) == found) continue;
      return {found, typename S::Count(rank)};
    }

    POOL_DEVICE I offset_of(typename S::Found found, bool is_last) const {
      I winner = -1;
      for_each_element([&](Key own, I offset) {
        if (own == found.key && (is_last || winner < 0)) winner = offset;
      });
      return winner;
    }
  };
};

}  // namespace torch_pool::cuda
