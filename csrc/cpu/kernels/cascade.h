// A running total whose rounding error grows only with the logarithm of its length. Parts are
// joined as the bits of a counter carry, so that each meets another of about its own size:
//
//   after a b c d e f g     ((a b) (c d))  (e f)  g
//   after h                 ((a b) (c d)) ((e f) (g h))
#pragma once

#include "cpu/kernels/access.h"

namespace torch_pool::POOL_TARGET {

// For a group G of vectors, and a reduction R that takes its taps in any order.
template <class R, class G>
class Cascade {
  using T = typename R::Lane;
  using A = typename R::A;
  static constexpr int kCount = G::kCount;
  static constexpr int64_t kPartTaps = 32;
  static constexpr int kMaxDepth = 64;  // the bits of the counter

 public:
  // Source i lies at `from + i * pitch`, and taps lie `step` sources apart.
  POOL_INLINE Cascade(const Source& source, int64_t pitch, int64_t step, int64_t from)
      : source_(source), pitch_(pitch), step_(step), from_(from) {
    each<kCount>([&](int u) POOL_LAMBDA { totals_[0][u] = R::identity(); });
  }

  POOL_INLINE void clear() { count_ = depth_ = 0; }
  POOL_INLINE A total(int u) const { return totals_[depth_][u]; }

  POOL_INLINE void add(A (&part)[kCount]) {
    for (uint64_t carries = count_++; carries & 1; carries >>= 1) {
      --depth_;
      each<kCount>([&](int u) POOL_LAMBDA { part[u] = R::join(parts_[depth_][u], part[u]); });
    }
    each<kCount>([&](int u) POOL_LAMBDA {
      parts_[depth_][u] = part[u];
      totals_[depth_ + 1][u] = R::join(totals_[depth_][u], part[u]);
    });
    ++depth_;
  }

  __attribute__((noinline)) void add_sources(Range sources) {
    const Source source = source_;  // a copy, which no store can alias
    const int64_t jump = step_ * pitch_;
    int64_t at = from_ + sources.begin * pitch_;
    const auto read_taps = [&](A(&taps)[kCount]) POOL_LAMBDA {
      read<R, T, G::kPartial>(taps, source, std::exchange(at, at + jump));
      each<kCount>([&](int u) POOL_LAMBDA { taps[u] = R::tap(taps[u], IntVec<T>{}, 0); });
    };
    for (int64_t left = sources.size() / step_; left > 0; left -= kPartTaps) {
      A part[kCount], taps[kCount];
      read_taps(part);
      for (int64_t i = min(left, kPartTaps); i > 1; --i) {
        read_taps(taps);
        each<kCount>([&](int u) POOL_LAMBDA { part[u] = R::join(part[u], taps[u]); });
      }
      add(part);
    }
  }

 private:
  const Source source_;
  const int64_t pitch_, step_, from_;
  uint64_t count_ = 0;
  int depth_ = 0;
  A parts_[kMaxDepth][kCount];
  A totals_[kMaxDepth + 1][kCount];  // of the parts before that depth
};

}  // namespace torch_pool::POOL_TARGET
