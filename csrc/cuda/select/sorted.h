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

// A window of up to that many taps, for Selector::select. tap(t) gives each Candidate.
template <class S, int Taps, class TapAt, class Key = typename S::Key>
struct SmallWindow {
  const S& selector;
  TapAt tap;
  int holes = 0;
  Key keys[Taps] = {};  // sorted, unless they are only to be compared

  POOL_DEVICE int count() {
    POOL_UNROLL
    for (int t = 0; t < Taps; ++t) {
      const Candidate<Key> own = tap(t);
      keys[t] = own.key, holes += !own.exists;
    }
    if constexpr (S::kAsks != Question::OwnRank) sort(keys);
    return Taps - holes;
  }

  POOL_DEVICE bool has_nan() const {
    Key greatest = keys[Taps - 1];
    POOL_UNROLL
    for (int i = 0; S::kAsks == Question::OwnRank && i < Taps; ++i)
      greatest = max(greatest, keys[i]);
    return selector.is_nan(greatest);
  }

  POOL_DEVICE Key nth(int rank) const {
    Key found = 0;
    POOL_UNROLL
    for (int i = 0; i < Taps; ++i) found = i <= holes + rank ? keys[i] : found;
    return found;
  }

  POOL_DEVICE Key most_frequent(int) const {
    Key best = 0;
    POOL_UNROLL
    for (int i = 0, run = 0, most = 0; i < Taps; ++i) {
      run = i < holes ? 0 : i > 0 && keys[i] == keys[i - 1] ? run + 1 : 1;
      if (run > most) best = keys[i], most = run;
    }
    return best;
  }

  POOL_DEVICE void compare(Key own, typename S::Count& below, typename S::Count& equal) const {
    int lesser = own ? -holes : 0, same = own ? 0 : -holes;
    POOL_UNROLL
    for (const Key key : keys) lesser += key < own, same += key == own;
    below = lesser, equal = same;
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

template <int Taps, class S, class TapAt>
POOL_DEVICE SmallWindow<S, Taps, TapAt> small_window(const S& selector, const TapAt& tap) {
  return {selector, tap};
}

}  // namespace torch_pool::cuda
