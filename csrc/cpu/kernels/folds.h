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
  each<U>([&](int u) POOL_LAMBDA { cells[u] = fold.first(taps[u], codes); });
  while (--count > 0) {
    at -= pitch;
    codes -= Index(code_step);
    source.template read<Checked>(taps, at);
    each<U>([&](int u) POOL_LAMBDA { cells[u] = fold.add(cells[u], taps[u], codes); });
  }
}

template <class Fold, class State, int U>
POOL_INLINE void merge_into(State (&cells)[U], Fold fold, const State (&others)[U]) {
  each<U>([&](int u) POOL_LAMBDA { cells[u] = fold.merge(cells[u], others[u]); });
}

constexpr int64_t kTapsAhead = 16, kTapsPerBlock = 128;

// Folds `count` > 0 taps from the first to the last, as memory prefers, fetching ahead.
template <bool Checked, class Fold, class Source, int U>
POOL_INLINE void fold_ascending(typename Fold::State (&cells)[U], Fold fold, Source& source,
                                int64_t at, int64_t pitch, int64_t count, int64_t code,
                                int64_t code_step, int64_t taps_ahead = kTapsAhead) {
  using Index = typename Fold::Index;
  typename Fold::State taps[U];
  auto codes = splat(Index(code));
  source.template read<Checked>(taps, at);
  each<U>([&](int u) POOL_LAMBDA { cells[u] = fold.first(taps[u], codes); });
  source.template fetch<U>(at + taps_ahead * pitch);
  while (--count > 0) {
    at += pitch;
    codes += Index(code_step);
    source.template read<Checked>(taps, at);
    source.template fetch<U>(at + taps_ahead * pitch);
    each<U>([&](int u) POOL_LAMBDA { cells[u] = fold.append(cells[u], taps[u], codes); });
  }
}

// The same for up to Most groups side by side, the last of which starts `last` elements on. They
// take turns at a few taps, so that memory is read in order. Adding blocks of blocks also keeps the
// rounding error of a long sum small.
template <bool Checked, class Fold, class Source, int Most, int U>
POOL_INLINE void fold_many_taps(typename Fold::State (&cells)[Most][U], int64_t last, Fold fold,
                                Source& source, int64_t at, int64_t pitch, int64_t count,
                                int64_t code, int64_t code_step) {
  constexpr int64_t kWidth = U * kLanes<typename Fold::Scalar>, kBlocks = 512,
                    kVectorsPerTurn = 256;
  const int64_t groups = Most == 1 ? 1 : ceil_div(last, kWidth) + 1;
  const int64_t taps =
      groups > 1 ? clamp(kVectorsPerTurn / (groups * U), 4, kTapsAhead) : kTapsPerBlock;
  typename Fold::State block[U], blocks[Most][U];
  for (int64_t g = 0; g < groups; ++g) fill(cells[g], fold.identity());
  for (int64_t done = 0; done < count;) {
    for (int64_t g = 0; g < groups; ++g) fill(blocks[g], fold.identity());
    for (int i = 0; i < kBlocks && done < count; ++i, done += taps) {
      for (int64_t g = 0; g < groups; ++g) {
        fold_ascending<Checked>(block, fold, source, at + done * pitch + lesser(g * kWidth, last),
                                pitch, lesser(count - done, taps), code + done * code_step,
                                code_step, lesser(taps, kTapsAhead));
        merge_into(blocks[g], fold, block);
      }
    }
    for (int64_t g = 0; g < groups; ++g) merge_into(cells[g], fold, blocks[g]);
  }
}

}  // namespace torch_pool::POOL_TARGET
