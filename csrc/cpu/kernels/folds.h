// Folding evenly spaced taps, a group of vectors at a time.
#pragma once

namespace torch_pool::POOL_TARGET {

// The vectors per group, 4, 2 or 1, that waste least on a row of one vector or more.
template <class T>
POOL_INLINE int best_unroll(int64_t row) {
  int best = 1;
  for (int u = 2; u <= kUnroll && u * kLanes<T> <= row; u *= 2) {
    if (ceil_div(row, u * kLanes<T>) * (u + 1) < ceil_div(row, best * kLanes<T>) * (best + 1))
      best = u;
  }
  return best;
}

// Folds `count` > 0 taps, `pitch` elements apart, from the last to the first.
template <bool Checked, class Fold, class Source, int U>
POOL_INLINE void fold_taps(typename Fold::State (&cells)[U], Fold fold, Source& source, int64_t at,
                           int64_t pitch, int64_t count, int64_t code, int64_t code_step) {
  using Index = typename Fold::Index;
  typename Fold::State taps[U];
  at += (count - 1) * pitch;
  auto codes = splat(Index(code + (count - 1) * code_step));
  source.template read<Checked>(taps, at);
  POOL_UNROLL
  for (int u = 0; u < U; ++u) cells[u] = fold.first(taps[u], codes);
  while (--count > 0) {
    at -= pitch;
    codes -= Index(code_step);
    source.template read<Checked>(taps, at);
    POOL_UNROLL
    for (int u = 0; u < U; ++u) cells[u] = fold.add(cells[u], taps[u], codes);
  }
}

// Folds `count` > 0 taps from the first to the last, as memory prefers, fetching ahead.
template <bool Checked, class Fold, class Source, int U>
POOL_INLINE void fold_ascending(typename Fold::State (&cells)[U], Fold fold, Source& source,
                                int64_t at, int64_t pitch, int64_t count, int64_t code,
                                int64_t code_step) {
  constexpr int64_t kTapsAhead = 16;
  using Index = typename Fold::Index;
  typename Fold::State taps[U];
  auto codes = splat(Index(code));
  source.template read<Checked>(taps, at);
  POOL_UNROLL
  for (int u = 0; u < U; ++u) cells[u] = fold.first(taps[u], codes);
  source.template fetch<U>(at + kTapsAhead * pitch);
  while (--count > 0) {
    at += pitch;
    codes += Index(code_step);
    source.template read<Checked>(taps, at);
    source.template fetch<U>(at + kTapsAhead * pitch);
    POOL_UNROLL
    for (int u = 0; u < U; ++u) cells[u] = fold.append(cells[u], taps[u], codes);
  }
}

// The same in blocks of blocks, so that the rounding error of a long sum stays small.
template <bool Checked, class Fold, class Source, int U>
POOL_INLINE void fold_many_taps(typename Fold::State (&cells)[U], Fold fold, Source& source,
                                int64_t at, int64_t pitch, int64_t count, int64_t code,
                                int64_t code_step) {
  constexpr int64_t kBlock = 128;
  if constexpr (Fold::kCompares) {
    fold_ascending<Checked>(cells, fold, source, at, pitch, count, code, code_step);
  } else {
    typename Fold::State block[U], blocks[U];
    fill(cells, fold.identity());
    for (int64_t done = 0; done < count;) {
      fill(blocks, fold.identity());
      for (int i = 0; i < 4 * kBlock && done < count; ++i, done += kBlock) {
        fold_ascending<Checked>(block, fold, source, at + done * pitch, pitch,
                                lesser(count - done, kBlock), 0, 0);
        POOL_UNROLL
        for (int u = 0; u < U; ++u) blocks[u] = fold.merge(blocks[u], block[u]);
      }
      POOL_UNROLL
      for (int u = 0; u < U; ++u) cells[u] = fold.merge(cells[u], blocks[u]);
    }
  }
}

}  // namespace torch_pool::POOL_TARGET
