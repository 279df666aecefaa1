// Long windows that overlap, along one axis, at a cost that does not depend on their length.
#pragma once

#include "cuda/general.h"

namespace torch_pool::cuda {

constexpr int kChunk = 8;

// Note [Sliding]
// A thread takes kChunk neighbouring windows. All hold the same middle, so each is a suffix of what
// lies before that, the middle, and a prefix of what lies after. With chunks of 4:
//
//   sources    a b c | d e f g h i j k l m n | o p q
//   window 0   a b c + middle
//   window 1     b c + middle + o
//
// The middles, counted in whole chunks of sources, are windows that overlap in their turn. So they
// come from the same kernel, one level coarser, where there is an eighth of the work.
template <class R>
struct Sliding {
  using Index = typename R::Int;
  using A = typename R::A;
  using Range = BasicRange<Index>;
  static constexpr const char* kRoute = "sliding";

  Step<Index> step;
  Buffer middles;  // null at the coarsest level
  int shift;       // a source or destination stands for 2^shift of the axis's own
  Index sources, dests;
  bool backward;

  POOL_INLINE void operator()(Index index) const {
    Index slab = index;
    const Index column = peel(slab, step.inner), chunk = peel(slab, ceil_div(dests, kChunk));
    const auto fold = [&](A total, Index begin, Index end) {
      POOL_LOOP
      for (Index i = begin; i < end; ++i) {
        A tap = read<R>(step, step.source, (slab * sources + i) * step.inner + column);
        if constexpr (R::kFindsOffsets) tap.offset += (i << shift) * weight();
        total = join_unordered<R>(total, tap);
      }
      return total;
    };
    const Index first = chunk * kChunk, count = min(dests - first, kChunk);
    Range middle = {taps_of(first + count - 1).begin, taps_of(first).end};
    const Range whole = {ceil_div(middle.begin, kChunk) * kChunk, middle.end / kChunk * kChunk};
    const bool shares = middle.size() >= 0;
    A totals[kChunk], total = R::identity();
    if (middles.values && whole.size() > 0) {
      total = fold(fold(read<R>(step, middles, index), middle.begin, whole.begin), whole.end,
                   middle.end);
    } else {
      total = fold(total, middle.begin, middle.end);
    }
    POOL_UNROLL
    for (int i = kChunk - 1; i >= 0; --i) {
      const Range taps = taps_of(first + min(i, int(count) - 1));
      totals[i] = total =
          fold(shares ? total : R::identity(), taps.begin, shares ? middle.begin : taps.end);
      middle.begin = taps.begin;
    }
    total = R::identity();
    POOL_LOOP
    for (Index i = 0; i < count; ++i) {
      const Range taps = taps_of(first + i);
      if (shares) total = fold(total, middle.end, taps.end);
      middle.end = taps.end;
      A result = join_unordered<R>(totals[0], total);
      POOL_UNROLL
      for (int j = 1; j < kChunk; ++j) totals[j - 1] = totals[j];  // which keeps them in registers
      // Until here, offsets count from the start of the axis.
      if (R::kFindsOffsets && shift == 0 && taps.size() > 0)
        result.offset -= axis().origin(first + i) * weight();
      write<R>(step, (slab * dests + first + i) * step.inner + column, result);
    }
  }

 private:
  POOL_INLINE const BasicAxis<Index>& axis() const { return step.axes[kDirectAxes - 1]; }
  POOL_INLINE Index weight() const { return step.weights[kDirectAxes - 1]; }

  // The sources that lie wholly in all the windows that this destination stands for.
  POOL_INLINE Range taps_of(Index dest) const {
    const Index size = backward ? axis().input_size : axis().output_size, scale = Index(1) << shift;
    const Range reversed = {min((dest + 1) << shift, size) - 1, (dest << shift) + 1};
    const Range taps = backward ? axis().outputs_near(reversed) : axis().inputs_near(reversed);
    return {(taps.begin + scale - 1) >> shift, taps.end >> shift};
  }
};

// The gradient of an extreme. As a window slides on, its winner never moves back. So a thread
// passes once over a segment of inputs, as long as a window, and over the windows that reach it.
template <class R>
struct SlidingToWinner {
  using Index = typename R::Int;
  using Unsigned = std::make_unsigned_t<Index>;
  static constexpr const char* kRoute = "sliding";

  Step<Index> step;

  POOL_INLINE void operator()(Index index) const {
    const BasicAxis<Index>& axis = step.axes[kDirectAxes - 1];
    const Unsigned weight = step.weights[kDirectAxes - 1];
    Index slab = index;
    const Index column = peel(slab, step.inner);
    Index input = peel(slab, ceil_div(axis.input_size, axis.kernel)) * axis.kernel;
    const Index end = min(input + axis.kernel, axis.input_size);
    const BasicRange<Index> windows = axis.outputs_near({input, end});
    auto total = R::identity();
    for (Index window = windows.begin; window <= windows.end; ++window) {
      auto source = R::identity();
      Index winner = end;  // after the last window, all that is left is written
      if (window < windows.end) {
        source =
            read<R>(step, step.source, (slab * axis.output_size + window) * step.inner + column);
        const Unsigned tap = Unsigned(source.offset) / weight;
        if (tap >= Unsigned(axis.offset_range)) continue;
        source.offset -= Index(tap * weight);
        winner = axis.origin(window) + Index(tap);
        if (winner < input || winner >= end) continue;
      }
      for (; input < winner; ++input, total = R::identity())
        write<R>(step, (slab * axis.input_size + input) * step.inner + column, total);
      total = {total.value + source.value, source.offset};
    }
  }
};

}  // namespace torch_pool::cuda
