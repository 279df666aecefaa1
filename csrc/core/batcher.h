// Batcher's merge exchange sort: a network for any number of keys.
#pragma once

namespace torch_pool {

// Calls f(a, b), with a < b, for each exchange.
template <class F>
constexpr void for_each_exchange(int count, F f) {
  int top = 1;
  while (2 * top < count) top *= 2;
  for (int bit = top; bit > 0; bit /= 2) {
    for (int distance = bit, wanted = 0, limit = top;;
         distance = limit - bit, wanted = bit, limit /= 2) {
      for (int i = 0; i + distance < count; ++i) {
        if ((i & bit) == wanted) f(i, i + distance);
      }
      if (limit == bit) break;
    }
  }
}

// The same as constants, so that the keys can stay in registers.
template <int Count>
struct Batcher {
  int a[Count * Count] = {}, b[Count * Count] = {}, size = 0;

  constexpr Batcher() {
    for_each_exchange(Count,
                      [this](int first, int second) { a[size] = first, b[size++] = second; });
  }
};

template <int Count>
constexpr Batcher<Count> kBatcher;
template <int Count, int Step>
constexpr int kFirstOf = kBatcher<Count>.a[Step];
template <int Count, int Step>
constexpr int kSecondOf = kBatcher<Count>.b[Step];

}  // namespace torch_pool
