// Joins any list of rows, which is all that a footprint needs.
#pragma once

#include "cpu/kernels/access.h"

namespace torch_pool::POOL_TARGET {

template <class R, class G>
void join_rows_as(const RowsParams& params) {
  using T = typename R::Lane;
  using A = typename R::A;
  constexpr int kCount = G::kCount;
  constexpr int64_t kBlock =
      32;                       // rows that are summed apart, which keeps the rounding error small
  const RowsParams p = params;  // a copy, which no store can alias
  const Writer<R> writer(p.dest, p.scale);
  for_each_group<T, G>(p.length, [&](int64_t at, int64_t room) POOL_LAMBDA {
    const auto get = [&](A(&taps)[kCount], const Row* row) POOL_LAMBDA {
      read<R, T, false>(taps, p.source, row->at + at);
      each<kCount>([&](int u)
                       POOL_LAMBDA { taps[u] = R::tap(taps[u], splat(Int<T>(row->offset)), 0); });
    };
    const auto fold = [&](A(&total)[kCount], const Row* row, const Row* end) POOL_LAMBDA {
      A taps[2][kCount];
      for (get(total, row++); R::kJoinsThree && row + 2 <= end; row += 2) {
        get(taps[0], row), get(taps[1], row + 1);
        each<kCount>([&](int u)
                         POOL_LAMBDA { total[u] = join<R>(total[u], taps[0][u], taps[1][u]); });
      }
      for (; row < end; ++row) {
        get(taps[0], row);
        // An earlier row may have no element here, and must then lose even a tie.
        each<kCount>([&](int u)
                         POOL_LAMBDA { total[u] = join_unordered<R>(total[u], taps[0][u]); });
      }
    };
    A results[kCount], part[kCount];
    each<kCount>([&](int u) POOL_LAMBDA { results[u] = R::identity(); });
    if constexpr (R::kCompares) {
      if (p.count) fold(results, p.rows, p.rows + p.count);
    } else {
      for (int64_t i = 0; i < p.count; i += kBlock) {
        fold(part, p.rows + i, p.rows + min(i + kBlock, p.count));
        each<kCount>([&](int u) POOL_LAMBDA { results[u] = R::join(results[u], part[u]); });
      }
    }
    writer.write(results, p.dest_at + at, room);
  });
}

template <class R>
void join_rows(const RowsParams& p) {
  constexpr int kCount = R::kWritesOffsets || R::kFields > 1 ? 1 : 4;
  p.length < kCount* kLanes<typename R::Lane> ? join_rows_as<R, Group<1, true>>(p)
                                              : join_rows_as<R, Group<kCount, false>>(p);
}

template <class T>
RowsKernel find_rows(Fold fold) {
  return visit_fold<RowsKernel, T>(fold, true, [](auto tag) -> RowsKernel {
    using R = typename decltype(tag)::type;
    if constexpr (!R::kFollowsOffsets && !R::kCounts) return join_rows<R>;
    return nullptr;
  });
}

void add_rows(Kernels& table, Type lane) {
  visit_lane(lane, [&](auto zero) { table.rows = find_rows<decltype(zero)>; });
}

}  // namespace torch_pool::POOL_TARGET
