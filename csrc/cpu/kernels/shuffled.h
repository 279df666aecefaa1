// Any short windows along a row, with the lanes along that row. It folds a vector of the row as if
// at stride 1, and shuffles the results that are wanted to the front. The next such piece
// overwrites the rest. Three taps at stride 2, on four lanes:
//
//   row      a b c d e f g h i      stored
//   piece 1  abc bcd cde def        abc cde  .   .
//   piece 2  efg fgh ghi  .                 efg ghi  .   .
//
// It knows no geometry: routes/shuffled.cpp lists the pieces, with masks for those at the borders.
#pragma once

#include "cpu/kernels/access.h"
#include "cpu/simd/shuffles.h"

namespace torch_pool::POOL_TARGET {

// Taps is their number, or 0 for any.
template <class R, Shuffle When, int Taps>
void fold_pieces(const ShuffledParams& params) {
  using T = typename R::Lane;
  using A = typename R::A;
  using Mask = IntVec<T>;
  const ShuffledParams p = params;  // a copy, which no store can alias
  const int64_t taps = Taps ? Taps : p.taps;
  const Vec<T> scale = splat(T(p.scale.value));
  const T* values = static_cast<const T*>(p.source.values) + p.rows.source_at;
  const auto* offsets = static_cast<const uint8_t*>(advance(p.source.offsets, p.rows.source_at, 1));
  const auto table = [&](const Piece& piece, int64_t row)
                         POOL_LAMBDA { return load_bytes<Mask>(piece.table + row * kVectorBytes); };
  const auto fold = [&](const Piece& piece, bool is_masked) POOL_LAMBDA {
    const auto words = Vec<int32_t>(When == Shuffle::Never ? Mask{} : table(piece, Piece::kWords));
    const auto tap = [&](int64_t number) POOL_LAMBDA {
      const int64_t at = piece.source + number * p.step;
      A own = {load<T>(values + at), Mask{}};
      if constexpr (R::kCompares) own.value = in_register(own.value);
      if constexpr (R::kReadsOffsets) own.offset = load<Int<T>>(offsets + at);
      if constexpr (When == Shuffle::Taps) own.value = permuted(own.value, words);
      if (is_masked) own.value = masked<R>(table(piece, Piece::kMasks + number), own.value);
      return R::tap(own, splat(Int<T>(R::kFollowsOffsets ? taps - 1 - number : number)), 1);
    };
    A total = tap(0);
    // Padding never wins: even among equals, an offset starts at the first tap inside.
    if (R::kFindsOffsets && is_masked) total.offset = table(piece, Piece::kFirsts);
    const auto add_two = [&](int64_t pair) POOL_LAMBDA {
      total = join<R>(total, tap(2 * pair + 1), tap(2 * pair + 2));
    };
    each<(Taps - 1) / 2>(add_two);
    for (int64_t pair = 0; Taps == 0 && pair < (taps - 1) / 2; ++pair) add_two(pair);
    if (taps % 2 == 0) total = R::join(total, tap(taps - 1));
    if constexpr (When == Shuffle::Results)
      total = {permuted(total.value, words), permuted(total.offset, words)};
    return total;
  };
  for (int64_t row = 0; row < p.rows.count; ++row) {
    T* const to = static_cast<T*>(p.dest.values) + p.rows.to(row);
    auto* const to_offsets = static_cast<uint8_t*>(advance(p.dest.offsets, p.rows.to(row), 1));
    const int64_t room = p.room + (p.rows.count - 1 - row) * p.further_room;
    const auto run = [&](bool may_cut) POOL_LAMBDA {
      for (const Piece* next = p.begin; next != p.end; ++next) {
        const Piece piece = *next;
        A result = piece.is_masked ? fold(piece, true) : fold(piece, false);
        if constexpr (R::kDivides) {
          const Vec<T> own = piece.is_masked ? Vec<T>(table(piece, Piece::kDivisors)) : scale;
          result.value = p.scale.divides ? result.value / own : result.value * own;
        }
        const int64_t left = may_cut ? room - piece.dest : kLanes<T>;
        store_within<T>(to + piece.dest, result.value, left);
        if constexpr (R::kWritesOffsets)
          store_within<Int<T>>(to_offsets + piece.dest, result.offset, left);
      }
    };
    POOL_LIKELY(room >= p.room + kLanes<T>) ? run(false) : run(true);
    values += p.rows.source_pitch;
    if constexpr (R::kReadsOffsets) offsets += p.rows.source_pitch;
  }
}

// Only the folds of training are worth compiling for each number of taps.
template <class R, Shuffle When, int... Taps>
ShuffledKernel with_taps([[maybe_unused]] int64_t taps, std::integer_sequence<int, Taps...>) {
  ShuffledKernel kernel = fold_pieces<R, When, 0>;
  if constexpr (std::is_same_v<typename R::Lane, float> && R::kPicks != Picks::Least &&
                (kVectorBytes > 16 || POOL_NEON))
    ((kernel = taps == Taps ? fold_pieces<R, When, Taps> : kernel), ...);
  return kernel;
}

template <class T>
ShuffledKernel find_shuffled(Fold fold, Shuffle when, int64_t taps) {
  return visit_fold<ShuffledKernel, T>(fold, false, [=](auto tag) -> ShuffledKernel {
    using R = typename decltype(tag)::type;
    [[maybe_unused]] constexpr std::integer_sequence<int, 2, 3, 4, 5, 6, 7> kFew;
    if constexpr (R::kFields == 1 && R::kNumbersTaps) {
      if (when == Shuffle::Never) return with_taps<R, Shuffle::Never>(taps, kFew);
      // Narrow lanes have no quick shuffle.
      if constexpr (sizeof(T) > 2 && !R::kFollowsOffsets) {
        if (when == Shuffle::Results) return with_taps<R, Shuffle::Results>(taps, kFew);
        if constexpr (R::kDivides)
          return with_taps<R, Shuffle::Taps>(taps, std::integer_sequence<int, 1, 2, 3>{});
      }
    }
    return nullptr;
  });
}

void add_shuffled(Kernels& table, Type lane) {
  visit_lane(lane, [&](auto zero) { table.shuffled = find_shuffled<decltype(zero)>; });
}

}  // namespace torch_pool::POOL_TARGET
