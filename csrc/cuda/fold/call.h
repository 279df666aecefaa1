// What the kernels of the folds share: a job as their argument, and the way between its tensors and
// cells. E is one of the structs in ends.h. `Places` are those of threads/view.h, with:
//   pooled()                    what for_each_factor needs
//   set_divisors(call, items)   where the geometry tells them
//   column_of(j)                the part of a position after the launch's dimensions
#pragma once

#include "core/integer_mean.h"
#include "cuda/fold/cells.h"
#include "cuda/threads/walk.h"

namespace torch_pool::cuda {

// Note [Bands]
// A fold in several launches needs buffers, which must stay small. So it takes a few planes at a
// time, or of one plane only a band of the first dimension that it folds. The launches see a tensor
// that small, and the first and the last one find the positions in the whole. If that dimension is
// too short to be cut, one step folds all dimensions together.
template <class I>
struct Band {
  Divider<I> width;  // in elements, as are the others
  I skipped, start;

  POOL_DEVICE I spread(I position) const { return position + width.quotient(position) * skipped; }
  POOL_DEVICE I whole(I position) const { return spread(position) + start; }
};

// Note [Alarms]
// float32 may overflow or underflow on the way; see Note [Range] in core/reductions/statistic.h. So
// a statistic's kernels raise one alarm if a source is unsafe, and another if a result is. The same
// fold in doubles follows, but starts only if both were raised, and replaces only those results.
enum Alarm { kUnsafeSource, kUnsafeResult, kAlarms };

// Sums of integers run in 128 bits, but their tensors hold 64.
template <class L>
using Number = std::conditional_t<sizeof(typename L::Lane) == 16, int64_t, typename L::Lane>;

// What is known at one source or destination.
template <class L>
struct Item {
  Number<L> value, input;
  typename L::Int offset;
  typename L::Int position;  // or kPaddedZero
  typename L::Int kind;      // negative if there is no element, or if it is masked
  typename L::Lane count, divisor;
  Number<L> other = 0;
};

template <class L>
struct Result {
  Number<L> value;
  typename L::Int offset = 0;
};

template <class L, class T = typename L::Lane, class I = typename L::Int>
struct Call {
  Views<I> views;
  View<I> other;
  void* cells[2];  // for each side, the buffer in place of its tensors
  I first[2];      // for each side, the position of the first plane in its tensors
  Band<I> band;
  int folded;  // forward, the first pooled dimension that earlier launches have folded
  void *further[kMaxResults - 1], *kept;
  int64_t windows;  // from one field of `kept` to the next
  Type kept_type;
  // For a derivative: each window's count of elements, or its ties and their key.
  const void *counts, *keys;
  bool has_short_ties;           // those two have 32 bits, whatever the lanes
  int* alarms;                   // null if the fold has none
  T parameters[kMaxParameters];  // holds a statistic's own struct
  int which;
  T min_count;
  T zero;             // the value of a padded zero: 1 if a missing source stands for ones
  T divisor;          // if it is constant, and otherwise 1
  Counting counting;  // where the geometry tells the divisors, and otherwise Constant
  bool by_counts;     // a divisor is the number of elements
  bool is_least;      // it looks for minima
  bool splits;        // ties share the gradient
  bool is_jvp, has_zeros;
  I taps;  // offsets from here on mean that there is no winner

  POOL_DEVICE Item<L> padded_zero() const { return {Number<L>(zero), 0, 0, kPaddedZero, 0, 0, 0}; }
  POOL_DEVICE bool has_too_few(T count) const { return count < min_count; }
};

// The product of a window's factors along the pooled dimensions from `from` to before `to`.
template <class L, class Dimensions, class T = typename L::Lane>
POOL_DEVICE T divisor_of(const Call<L>& call, const Dimensions& dims, typename L::Int window,
                         int from = 0, int to = kMaxPooled) {
  T divisor = 1;
  for_each_factor(dims, window, from, call.counting, [&](int d, auto factor) {
    if constexpr (kIsFloat<T>) {
      divisor *= d < to ? factor : 1;
    } else {
      divisor = divisor_times(divisor, d < to ? factor : 1);
    }
  });
  return divisor;
}

template <class E, Side At, int N, class Places, class L = typename E::Lanes>
POOL_DEVICE void read_items(const Call<L>& call, const Places& places, Item<L> (&items)[N]) {
  constexpr bool kHasWindows = E::kBackward == (At == kSources);
  const auto read = [&](int tensor, auto type, const auto& put) {
    decltype(type) numbers[N];
    call.views.load(At, tensor, places, numbers);
    POOL_UNROLL
    for (int j = 0; j < N; ++j) put(items[j], numbers[j]);
  };
  POOL_UNROLL
  for (int j = 0; j < N; ++j)
    items[j] = {Number<L>(call.zero), 0, 0,           address_of(places, kPositions, j),
                places.kind(j),       0, call.divisor};
  // The mask is asked for first and used last, so that its loads overlap the others.
  const bool has_mask = !kHasWindows && call.views.beside[At].data;
  uint8_t flags[N] = {};
  if (has_mask) call.views.load(At, kBeside, places, flags);
  if constexpr (At == kSources && E::R::kFollowsOffsets)
    read(kBeside, typename L::Unsigned{}, [](Item<L>& item, auto offset) { item.offset = offset; });
  if (At == kSources && call.views.values[At].data)
    read(kValues, Number<L>{}, [](Item<L>& item, auto value) { item.value = value; });
  if constexpr (!kHasWindows && E::kReadsInput)
    read(kInput, Number<L>{}, [](Item<L>& item, auto input) { item.input = input; });
  if constexpr (!kHasWindows && E::kReadsOther) {  // a tile's table has no room for its addresses
    const auto& other = call.other;
    Number<L> numbers[N];
    other.load(0, [&](int j) { return other.address(items[j].position); }, numbers);
    POOL_UNROLL
    for (int j = 0; j < N; ++j) items[j].other = numbers[j];
  }
  if (has_mask) {
    POOL_UNROLL
    for (int j = 0; j < N; ++j) items[j].kind = flags[j] ? items[j].kind : kAbsent;
  }
  if (!E::kBackward && At == kSources && call.has_zeros) {
    POOL_UNROLL
    for (int j = 0; j < N; ++j) {
      if (places.kind(j) == kPaddedZero) items[j] = call.padded_zero();
    }
  }
  if constexpr (kHasWindows && E::kDivides) {
    if (call.counting != Counting::Constant) places.set_divisors(call, items);
  }
}

template <class E, int N, class Places, class L = typename E::Lanes, class Cell = typename E::Cell>
POOL_DEVICE void start_cells(const Call<L>& call, const Places& places, Cell (&cells)[N]) {
  if (const auto* earlier = static_cast<const typename Cell::Packed*>(call.cells[kSources])) {
    POOL_UNROLL
    for (int j = 0; j < N; ++j) cells[j] = Cell::of(earlier[address_of(places, kPositions, j)]);
    POOL_UNROLL
    for (int j = 0; j < N; ++j) {
      if (places.kind(j) < 0) cells[j] = Cell::empty();
      if (E::kBackward || places.kind(j) != kPaddedZero) continue;
      // It stands for all the taps of the dimensions that have been folded.
      cells[j] = {E::start(call, call.padded_zero()), 1};
      for_each_factor(places.pooled(), call.band.whole(places.column_of(j)), call.folded,
                      Counting::Padded,
                      [&](int, int64_t taps) { cells[j] = cells[j].repeated(taps); });
    }
    return;
  }
  Item<L> items[N];
  read_items<E, kSources>(call, places, items);
  POOL_UNROLL
  for (int j = 0; j < N; ++j) {
    cells[j] = {E::start(call, items[j]), 1};
    if (items[j].kind < 0) cells[j] = Cell::empty();
  }
}

template <class E, int N, class Places, class L = typename E::Lanes, class Cell = typename E::Cell>
POOL_DEVICE void finish_cells(const Call<L>& call, const Places& places, Cell (&cells)[N]) {
  const auto exists = [&](int j) { return places.kind(j) >= 0; };
  if (auto* const later = static_cast<typename Cell::Packed*>(call.cells[kDests])) {
    POOL_UNROLL
    for (int j = 0; j < N; ++j) {
      if (exists(j)) later[address_of(places, kPositions, j)] = cells[j].packed();
    }
    return;
  }
  Item<L> items[N];
  read_items<E, kDests>(call, places, items);
  Number<L> values[N];
  typename L::Unsigned offsets[N];
  POOL_UNROLL
  for (int j = 0; j < N; ++j) {
    items[j].count = cells[j].count;
    const Result<L> result = E::finish(call, cells[j].state, items[j]);
    values[j] = E::kBackward && items[j].kind < 0 ? 0 : result.value, offsets[j] = result.offset;
  }
  if (!E::R::kKeyed || call.views.values[kDests].data)
    call.views.store(kValues, places, values, exists);
  if (!E::kBackward && E::R::kWritesOffsets && call.views.beside[kDests].data)
    call.views.store(kBeside, places, offsets, exists);
}

}  // namespace torch_pool::cuda
