// A small window, which a thread sorts in its registers by a network.
#pragma once

#include "core/batcher.h"
#include "cuda/select/selector.h"

namespace torch_pool::cuda {

// The compiler drops the exchanges whose results are not used.
template <class Key, int Count, int... Step>
POOL_DEVICE void sort(Key (&keys)[Count], std::integer_sequence<int, Step...>) {
  const auto exchange = [](Key& a, Key& b) {
    const Key lesser = min(a, b);
    b = max(a, b), a = lesser;
  };
  [[maybe_unused]] const int in_order[] = {
      (exchange(keys[kFirstOf<Count, Step>], keys[kSecondOf<Count, Step>]), 0)...};
}

template <class Key, int Count>
POOL_DEVICE void sort(Key (&keys)[Count]) {
  sort(keys, std::make_integer_sequence<int, kBatcher<Count>.size>{});
}

template <class Key>
struct Candidate {
  Key key;  // 0 if it has no element, so that it is sorted to the front
  bool exists;
  int offset;
};

// For windows of up to that many taps. S is a Selector.
template <class S, int Taps, class Key = typename S::Key>
struct Ranks {
  typename S::Place places[Taps + 1];  // for each count

  void list(const S& selector) {
    for (int count = 1; count <= Taps; ++count) places[count] = selector.place_among(count);
  }

  template <class TapAt>
  struct Window {
    const Ranks& ranks;
    const S& selector;
    TapAt tap;
    int holes = 0;
    Key sorted[Taps] = {};

    POOL_DEVICE int count() {
      POOL_UNROLL
      for (int t = 0; t < Taps; ++t) {
        const Candidate<Key> own = tap(t);
        sorted[t] = own.key, holes += !own.exists;
      }
      return sort(sorted), Taps - holes;
    }
    POOL_DEVICE typename S::Place place(int count) const { return ranks.places[count]; }
    POOL_DEVICE bool has_nan() const { return selector.is_nan(sorted[Taps - 1]); }

    POOL_DEVICE Key nth(int rank) const {
      Key found = 0;
      POOL_UNROLL
      for (int i = 0; i < Taps; ++i) found = i <= holes + rank ? sorted[i] : found;
      return found;
    }

    POOL_DEVICE Key most_frequent(int) const {
      Key best = 0;
      POOL_UNROLL
      for (int i = 0, run = 0, most = 0; i < Taps; ++i) {
        run = i < holes ? 0 : i > 0 && sorted[i] == sorted[i - 1] ? run + 1 : 1;
        if (run > most) best = sorted[i], most = run;
      }
      return best;
    }

    POOL_DEVICE int offset_of(Key found, bool is_last) const {
      int winner = -1;
      POOL_LOOP
      for (int t = 0; t < Taps; ++t) {
        const Candidate<Key> own = tap(t);
        if (own.exists && own.key == found && (is_last || winner < 0)) winner = own.offset;
      }
      return winner;
    }
  };

  // tap(t) gives each Candidate.
  template <class TapAt>
  POOL_DEVICE Window<TapAt> window(const S& selector, const TapAt& tap) const {
    return {*this, selector, tap};
  }
};

}  // namespace torch_pool::cuda
