// What the ways to select share: the keys, and a window's result from its sorted elements.
#pragma once

#include "cuda/fold/ends.h"

namespace torch_pool::cuda {

constexpr int kMaxStacked = 8;  // results of one launch

// R is a reduction of the family Rank. Elements become keys as wide as the lanes L; see Note [Ties]
// in core/reductions/extreme.h. Floats, and in narrow lanes all elements, leave the key 0 unused.
template <class R, class L>
struct Selector {
  using T = typename L::Lane;
  using I = typename L::Int;
  using Key = typename L::Unsigned;
  // Wide lanes also serve padding whose elements no integer could count.
  using Count = std::conditional_t<kIsNarrow<L>, int, double>;
  static constexpr Question kAsks = R::kAsks;
  static constexpr bool kRanks = kAsks == Question::AtRanks;
  static constexpr int kStacked = R::kStacks ? kMaxStacked : 1;
  static constexpr Key kNan = ~Key(0), kSign = Key(kLowest<I>);

  // `weight` of the way from the element of this rank to the next.
  struct Place {
    Count rank;
    T weight;
  };

  struct Selected {
    Key key;
    T number;  // for a result that is a float, and in narrow lanes for any
  };

  Views<I> views;
  R reductions[kStacked];  // one for each result
  int stacked, sides;      // a result has a winner for each side
  I pitch;                 // see Job
  Count taps, min_count;
  Place when_full[kStacked];
  Key zero;
  bool has_floats, has_zeros;

  static Selector of(const Job& job, const PaddedGeometry& geometry) {
    Selector own = {};
    own.views = Views<I>::of(job), own.pitch = job.pitch;
    own.stacked = job.stacked(), own.sides = 1 + job.blends();
    own.taps = geometry.given.footprint ? geometry.given.footprint_taps() : geometry.padded.taps();
    own.min_count = clamp(job.min_count, 1, kHighest<I>);
    for (int r = 0; r < own.stacked; ++r) {
      own.reductions[r] = R::of(job.parameters, r);
      if constexpr (kRanks) own.when_full[r] = own.find_place(r, own.taps);
    }
    own.zero = job.source.type == Type::UInt64 ? 0 : kSign;
    own.has_floats = kIsNarrow<L> || is_float(job.source.type);
    return own.has_zeros = job.padding == Padding::Zeros, own;
  }

  POOL_INLINE Place place_among(int result, Count count) const {
    return count == taps ? when_full[result] : find_place(result, count);
  }

  POOL_DEVICE bool is_nan(Key key) const { return has_floats && key == kNan; }

  // Calls f(j, key, exists) for each of the places. Without an element, the key is 0.
  template <int N, class Places, class F>
  POOL_DEVICE void read(const Places& places, const F& f) const {
    Key keys[N];
    I kinds[N];
    uint8_t flags[N] = {};
    if (views.beside[kSources].data) views.load(kSources, kBeside, places, flags);
    const auto load = [&](auto lanes) {
      typename decltype(lanes)::Lane values[N];
      views.load(kSources, kValues, places, values);
      POOL_UNROLL
      for (int j = 0; j < N; ++j)
        keys[j] = key_of<decltype(lanes), false>(values[j]) ^ (kIsNarrow<L> ? 0 : kSign ^ zero),
        kinds[j] = places.kind(j);
    };
    kIsNarrow<L> || has_floats ? load(L{}) : load(Scalar<I, I>{});
    if (views.beside[kSources].data) {
      POOL_UNROLL
      for (int j = 0; j < N; ++j) kinds[j] = flags[j] ? kinds[j] : kAbsent;
    }
    POOL_UNROLL
    for (int j = 0; has_zeros && j < N; ++j) {
      if (places.kind(j) == kPaddedZero) keys[j] = zero, kinds[j] = 0;
    }
    POOL_UNROLL
    for (int j = 0; j < N; ++j) f(j, kinds[j] < 0 ? 0 : keys[j], kinds[j] >= 0);
  }

  template <int N, class Places, class Exists>
  POOL_DEVICE void write(const Places& places, const Selected (&results)[N], const Exists& exists,
                         int result = 0) const {
    const auto store = [&](auto member) {
      decltype(member(results[0])) numbers[N];
      POOL_UNROLL
      for (int j = 0; j < N; ++j) numbers[j] = member(results[j]);
      views.store(kValues, places, numbers, exists, result * pitch);
    };
    if (kIsNarrow<L> || gives_floats()) {
      store([](const Selected& own) { return own.number; });
    } else {
      store([&](const Selected& own) { return I(own.key ^ zero); });
    }
  }

  POOL_DEVICE bool wants_offsets() const { return kRanks && views.beside[kDests].data; }

  POOL_DEVICE T number_of(Key key) const {
    return kIsNarrow<L> || has_floats ? float_of<L>(key) : zero ? T(I(key ^ zero)) : T(key);
  }

  // Writes a window's results to one place. A window has count() and has_nan(), and as the question
  // needs them:
  //   nth(rank)                    a key
  //   offset_of(key, is_last)      of the first or the last element with the key just found
  //   most_frequent(count)         a key
  //   compare(key, below, equal)   counts those elements
  template <class Places, class Window>
  POOL_DEVICE void select(const Places& place, Window& window) const {
    const auto always = [](int) { return true; };
    const Count count = window.count();
    const bool has_nan = count >= min_count && window.has_nan(),
               exists = count >= min_count && !has_nan;
    Key offset[] = {has_nan && wants_offsets() ? Key(window.offset_of(kNan, true)) : ~Key(0)};
    POOL_LOOP
    for (int r = 0; r < (R::kStacks ? stacked : 1); ++r) {
      Selected result = {zero, gives_floats() ? T(NAN) : 0};
      if constexpr (kRanks) {
        const Place own = exists ? place_among(r, count) : Place{};
        POOL_LOOP
        for (int side = 0; side < sides; ++side) {
          if (exists && (side == 0 || own.weight > 0)) {
            const Key key = window.nth(own.rank + side);
            result = {key, side ? interpolated<T>(result.number, number_of(key), own.weight)
                                : number_of(key)};
            if (wants_offsets()) offset[0] = window.offset_of(key, false);
          }
          if (wants_offsets())
            views.store(kBeside, place, offset, always, (r * sides + side) * pitch);
        }
      } else if constexpr (kAsks == Question::MostFrequent) {
        if (exists) result.key = window.most_frequent(count), result.number = number_of(result.key);
      } else if (exists) {
        const Position<I> input = {views, kSources, address_of(place, kPositions, 0)};
        read<1>(input, [&](int, Key key, bool is_element) {
          Count below = 0, equal = 0;
          if (is_element) window.compare(key, below, equal);
          if (is_element) result.number = reductions[0].score(T(below), T(equal), T(count));
        });
      }
      write<1>(place, {result}, always, r);
    }
  }

  template <class Window>
  POOL_DEVICE void write_at(I position, Window& window) const {
    select(Position<I>{views, kDests, position}, window);
  }

  // Calls f(key, offset) for every few of a window's elements, without a tile.
  template <class F>
  POOL_DEVICE void for_each_element(const Walk<I>& walk, I outer, I first, I step,
                                    const F& f) const {
    const Dimension<I>& dim = walk.dims[walk.last];
    const I column = peel(outer, walk.inner);
    const BasicTaps<I> taps = dim.axis.window(peel(outer, dim.outputs));
    POOL_LOOP
    for (I i = first; i < walk.rows * dim.taps.divisor; i += step) {
      I number = i;
      const I tap = peel(number, dim.taps);
      const auto row = walk.template row<false>(outer, column, number);
      if (!row.exists || tap >= taps.count) continue;
      const auto element = dim.element_at(taps.first + tap * dim.axis.dilation);
      const I offset = row.offset + taps.offset + tap;
      if (!element.copies || !walk.has_tap(offset)) continue;
      const Position<I> place = {views, kSources, walk.position_in(row, element.input)};
      read<1>(place, [&](int, Key key, bool exists) {
        if (exists) f(key, offset);
      });
    }
  }

 private:
  POOL_DEVICE bool gives_floats() const { return views.values[kDests].type <= Type::BFloat16; }

  POOL_INLINE Place find_place(int result, Count count) const {
    if constexpr (!kIsNarrow<L>) count = min(count, 0x1p62);
    const Rank<T> rank = reductions[result].template rank<T>(int64_t(count));
    return {Count(rank.lower), rank.weight};
  }
};

}  // namespace torch_pool::cuda
