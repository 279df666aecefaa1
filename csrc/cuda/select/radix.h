// Selects by rank in long windows that hardly overlap, each shared among many blocks. A winner's
// key is found a byte at a time: a launch counts the next bytes of the keys that agree so far, and
// another picks the byte at which the counts pass the rank. A last pass finds the offsets. Each
// pass serves all of a window's winners.
#pragma once

#include "cuda/select/selector.h"

namespace torch_pool::cuda {

template <class S>
struct ByRadix {
  using I = typename S::I;
  using Key = std::conditional_t<sizeof(I) == 4, unsigned, Atomic>;
  static constexpr int kDigits = kBlockThreads, kFirstShift = 8 * sizeof(Key) - 8;

  static constexpr int kWinners = 2 * S::kStacked;

  // Of one winner. It starts as zeros, so the least offset is kept as the greatest of their
  // inverses.
  struct Search {
    Key counts[kDigits];
    Key key, wanted, rank;  // the last counts among the keys that agree so far
    Key offset;
    Key elements, nans;  // of the window; the latter is one more than the last NaN's offset
  };

  S selector;
  Walk<I> walk;
  Search* searches;
  Divider<int> parts;  // blocks for each window
  int winners;
  int shift;  // of the byte at hand; negative in the last pass

  // Returns false if the searches have no room.
  template <class Device>
  static bool launch(const Job& job, const PaddedGeometry& geometry, int64_t taps, Device& device) {
    const int64_t windows = job.geometry.product(&Axis::output_size);
    const int winners = job.winners();
    if (windows * winners * int64_t(sizeof(Search)) > device.room()) return false;
    const int64_t parts =
        ceil_div(min(taps / 16, ceil_div(2 * kBusyThreads, windows)) + 1, kBlockThreads);
    const S selector = S::of(job, geometry);
    auto* const searches =
        static_cast<Search*>(device.allocate_zeros(windows * winners, sizeof(Search)));
    ByRadix body = {selector, Walk<I>::of(geometry), searches, Divider<int>::by(parts), winners, 0};
    body.walk.footprint = uploaded_footprint(geometry.given, device);
    for (int shift = kFirstShift; shift >= 0; shift -= 8) {
      body.shift = shift, device.launch("radix", body, windows * parts);
      for_each_index(device, "radix", windows * winners, [=] POOL_THREAD(int64_t i) {
        pick(selector, searches[i], i % winners, shift);
      });
    }
    if (job.offsets) body.shift = -1, device.launch("radix", body, windows * parts);
    for_each_index(device, "radix", windows, [=] POOL_THREAD(int64_t i) {
      Window window = {searches + i * winners, nullptr};
      selector.write_at(I(i), window);
    });
    return true;
  }

  template <class Block>
  POOL_DEVICE void operator()(Block& block) const {
    const auto counts = block.template shared<unsigned, kWinners * kDigits, 0>();
    const auto known = block.template shared<Key, kWinners, 1>();
    int window = block.index();
    const int part = peel(window, parts), all = winners;
    Search* const own = searches + int64_t(window) * all;
    block.each([=](int thread) {
      for (int w = 0; w < all; ++w) counts[w * kDigits + thread] = 0;
      if (thread < all) known[thread] = own[thread].key;
    });
    block.sync();
    block.each([=, self = this](int thread) {
      const int shift = self->shift;
      Key nans = 0;
      const I first = part * kBlockThreads + thread, step = self->parts.divisor * kBlockThreads;
      self->selector.for_each_element(self->walk, window, first, step, [&](Key key, Key offset) {
        if (self->selector.is_nan(key)) nans = offset + 1;
        POOL_LOOP
        for (int w = 0; w < all; ++w) {
          if (shift >= 0 && (key ^ known[w]) >> shift < kDigits)
            add_to(&counts[w * kDigits + (key >> shift & (kDigits - 1))], 1u);
          if (shift < 0 && key == known[w] && ~offset > own[w].offset)
            raise_to(&own[w].offset, ~offset);
        }
      });
      if (shift == kFirstShift && nans) raise_to(&own->nans, nans);
    });
    block.sync();
    block.each([=](int thread) {
      for (int w = 0; w < all; ++w) {
        if (const Key count = counts[w * kDigits + thread]) add_to(&own[w].counts[thread], count);
      }
    });
  }

  static POOL_DEVICE void pick(const S& selector, Search& search, int winner, int shift) {
    if (shift == kFirstShift) {
      for (const Key count : search.counts) search.elements += count;
      const auto place = selector.place_among(winner / selector.sides, max(search.elements, 1));
      search.rank = search.wanted = Key(place.rank) + (winner % selector.sides && place.weight > 0);
    }
    Key below = 0, rank = search.rank;
    for (int digit = 0; digit < kDigits; ++digit) {
      const Key count = search.counts[digit];
      if (rank - below < count) search.key |= Key(digit) << shift, search.rank = rank - below;
      below += count, search.counts[digit] = 0;
    }
  }

  // For Selector::select, which asks only for ranks that have been searched for.
  struct Window {
    const Search *searches, *found;

    POOL_DEVICE Key count() const { return searches->elements; }
    POOL_DEVICE bool has_nan() const { return searches->nans > 0; }
    POOL_DEVICE Key nth(Key rank) {
      for (found = searches; found->wanted != rank;) ++found;
      return found->key;
    }
    POOL_DEVICE Key offset_of(Key, bool is_last) const {
      return is_last ? searches->nans - 1 : ~found->offset;
    }
  };
};

}  // namespace torch_pool::cuda
