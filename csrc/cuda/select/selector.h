// What the ways to select share: the keys, and a window's result from its sorted elements.
#pragma once

#include "cuda/fold/ends.h"

namespace torch_pool::cuda {

// R is a reduction of the family Rank. Elements become keys as wide as the lanes L; see Note [Ties]
// in core/reductions/extreme.h. Floats, and in narrow lanes all elements, leave the key 0 unused.
template <class R, class L>
struct Selector {
  using T = typename L::Lane;
  using I = typename L::Int;
  using Key = typename L::Unsigned;
  // Wide lanes also serve padding whose elements no integer could count.
  using Count = std::conditional_t<kIsNarrow<L>, int, double>;
  static constexpr bool kRanks = !std::is_null_pointer_v<decltype(R::kRank)>;
  static constexpr Key kNan = ~Key(0), kZero = Key(kLowest<I>);

  // `weight` of the way from the element of this rank to the next.
  struct Place {
    Count rank;
    T weight;
  };

  struct Selected {
    Key key;
    T number;  // for a result that is a float, and in narrow lanes for any
    Key offset;
  };

  Views<I> views;
  Parameters parameters;
  Count min_count;
  bool has_floats, has_zeros;

  static Selector of(const Job& job) {
    const double least = min(job.parameters.min_count, kHighest<I>);
    return {Views<I>::of(job), job.parameters, Count(max(least, 1)),
            kIsNarrow<L> || is_float(job.source.type), job.padding == Padding::Zeros};
  }

  POOL_INLINE Place place_among(Count count) const {
    if constexpr (kRanks) {
      if constexpr (!kIsNarrow<L>) count = min(count, 0x1p62);
      const Rank<T> rank = R::template rank<T>(int64_t(count), parameters);
      return {Count(rank.lower), rank.weight};
    }
    return {};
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
        keys[j] = key_of<decltype(lanes), false>(values[j]), kinds[j] = places.kind(j);
    };
    kIsNarrow<L> || has_floats ? load(L{}) : load(Scalar<I, I>{});
    if (views.beside[kSources].data) {
      POOL_UNROLL
      for (int j = 0; j < N; ++j) kinds[j] = flags[j] ? kinds[j] : kAbsent;
    }
    POOL_UNROLL
    for (int j = 0; has_zeros && j < N; ++j) {
      if (places.kind(j) == kPaddedZero) keys[j] = kZero, kinds[j] = 0;
    }
    POOL_UNROLL
    for (int j = 0; j < N; ++j) f(j, kinds[j] < 0 ? 0 : keys[j], kinds[j] >= 0);
  }

  template <int N, class Places, class Exists>
  POOL_DEVICE void write(const Places& places, const Selected (&results)[N],
                         const Exists& exists) const {
    const auto store = [&](int tensor, auto member) {
      decltype(member(results[0])) numbers[N];
      POOL_UNROLL
      for (int j = 0; j < N; ++j) numbers[j] = member(results[j]);
      views.store(tensor, places, numbers, exists);
    };
    if (kIsNarrow<L> || views.values[kDests].type <= Type::BFloat16) {
      store(kValues, [](const Selected& result) { return result.number; });
    } else {
      store(kValues, [](const Selected& result) { return whole_of(result.key); });
    }
    if (wants_offsets()) store(kBeside, [](const Selected& result) { return result.offset; });
  }

  POOL_DEVICE bool wants_offsets() const { return views.beside[kDests].data; }

  POOL_DEVICE T number_of(Key key) const {
    return kIsNarrow<L> || has_floats ? float_of<L>(key) : T(whole_of(key));
  }

  // A window has count(), place(count), has_nan(), most_frequent(count), nth(rank), and
  // offset_of(key, is_last) for the first or the last element with the key that it has just found.
  template <class Window>
  POOL_DEVICE Selected select(Window& window) const {
    const Count count = window.count();
    if (count < min_count)
      return {kZero, views.values[kDests].type <= Type::BFloat16 ? T(NAN) : 0, ~Key(0)};
    const Place place = window.place(count);
    const bool has_nan = kRanks && window.has_nan();
    const Key key = has_nan ? kNan : kRanks ? window.nth(place.rank) : window.most_frequent(count);
    Selected result = {key, number_of(key),
                       kRanks && wants_offsets() ? Key(window.offset_of(key, has_nan)) : 0};
    if (place.weight > 0 && !has_nan)
      result.number =
          interpolated(result.number, number_of(window.nth(place.rank + 1)), place.weight);
    return result;
  }

  template <class Window>
  POOL_DEVICE void write_at(I position, Window& window) const {
    write<1>(Position<I>{views, kDests, position}, {select(window)}, [](int) { return true; });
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
  static POOL_DEVICE I whole_of(Key key) { return I(key ^ kZero); }
};

}  // namespace torch_pool::cuda
