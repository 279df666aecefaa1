// Selects by rank in long windows that hardly overlap, each shared among many blocks. The result's
// key is found a byte at a time: a launch counts the next bytes of the keys that agree so far, and
// another picks the byte at which the counts pass the rank. A last pass finds the winner, and the
// element that follows it.
#pragma once

#include "cuda/select/selector.h"

namespace torch_pool::cuda {

template <class S>
struct ByRadix {
  using I = typename S::I;
  using Key = std::conditional_t<sizeof(I) == 4, unsigned, Atomic>;
  static constexpr int kDigits = kBlockThreads, kFirstShift = 8 * sizeof(Key) - 8;

  // Of one window. It starts as zeros, so a least number is kept as the greatest of its inverses.
  struct Search {
    Key counts[kDigits];
    Key key, elements, rank, equal;  // the last two count among the keys that agree so far
    Key nans, winner, following;

    // For Selector::select.
    typename S::Place wanted;
    POOL_DEVICE Key count() const { return elements; }
    POOL_DEVICE auto place(Key) const { return wanted; }
    POOL_DEVICE bool has_nan() const { return nans > 0; }
    POOL_DEVICE Key most_frequent(Key) const { return 0; }
    POOL_DEVICE Key nth(Key own) const {
      return own == Key(wanted.rank) || rank + 1 < equal ? key : ~following;
    }
    POOL_DEVICE Key offset_of(Key, bool is_last) const { return is_last ? nans - 1 : ~winner; }
  };

  S selector;
  Walk<I> walk;
  Search* searches;
  Divider<int> parts;  // blocks for each window
  int shift;           // of the byte at hand; negative in the last pass

  template <class Device>
  static void launch(const Job& job, const PaddedGeometry& geometry, int64_t taps, Device& device) {
    const int64_t windows = job.geometry.product(&Axis::output_size);
    const int64_t parts =
        ceil_div(min(taps / 16, ceil_div(2 * kBusyThreads, windows)) + 1, kBlockThreads);
    const S selector = S::of(job);
    Search* const searches = static_cast<Search*>(device.allocate_zeros(windows, sizeof(Search)));
    ByRadix body = {selector, Walk<I>::of(geometry), searches, Divider<int>::by(parts), 0};
    body.walk.footprint = uploaded_footprint(geometry.given, device);
    for (int shift = kFirstShift; shift >= -8; shift -= 8) {
      body.shift = shift;
      if (shift >= 0 || job.offsets || job.parameters.interpolates())
        device.launch("radix", body, windows * parts);
      for_each_index(device, "radix", windows, [=] POOL_THREAD(int64_t i) {
        shift >= 0 ? pick(selector, searches[i], shift) : selector.write_at(I(i), searches[i]);
      });
    }
  }

  template <class Block>
  POOL_DEVICE void operator()(Block& block) const {
    const auto counts = block.template shared<unsigned, kDigits, 0>();
    int window = block.index();
    const int part = peel(window, parts);
    Search* const search = searches + window;
    block.each([=](int thread) { counts[thread] = 0; });
    block.sync();
    block.each([=, self = this](int thread) {
      const int shift = self->shift;
      const Key known = search->key;
      Key nans = 0, winner = 0, following = 0;
      const I first = part * kBlockThreads + thread, step = self->parts.divisor * kBlockThreads;
      self->selector.for_each_element(self->walk, window, first, step, [&](Key key, Key offset) {
        if (shift >= 0 && (key ^ known) >> shift < kDigits)
          add_to(&counts[key >> shift & (kDigits - 1)], 1u);
        if (self->selector.is_nan(key)) nans = offset + 1;
        if (key == known) winner = max(winner, ~offset);
        if (key > known) following = max(following, ~key);
      });
      if (shift == kFirstShift && nans) raise_to(&search->nans, nans);
      if (shift < 0 && winner > search->winner) raise_to(&search->winner, winner);
      if (shift < 0 && following > search->following) raise_to(&search->following, following);
    });
    block.sync();
    block.each([=](int thread) {
      if (counts[thread]) add_to(&search->counts[thread], Key(counts[thread]));
    });
  }

  static POOL_DEVICE void pick(const S& selector, Search& search, int shift) {
    if (shift == kFirstShift) {
      for (const Key count : search.counts) search.elements += count;
      search.wanted = selector.place_among(max(search.elements, 1)),
      search.rank = search.wanted.rank;
    }
    Key below = 0, rank = search.rank;
    for (int digit = 0; digit < kDigits; ++digit) {
      const Key count = search.counts[digit];
      if (rank - below < count)
        search.key |= Key(digit) << shift, search.rank = rank - below, search.equal = count;
      below += count, search.counts[digit] = 0;
    }
  }
};

}  // namespace torch_pool::cuda
