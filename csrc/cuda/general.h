// The general kernel of the folds. One thread owns one destination and gathers
// its taps, so backward needs no atomics. Neighbouring threads own neighbouring destinations and
// read neighbouring taps in either layout.
#pragma once

#include "cuda/folds.h"
#include "cuda/threads/access.h"
#include "cuda/threads/grid.h"

namespace torch_pool::cuda {

template <class I>
struct Divisor {
  Counting counting;
  double constant;
  Shape<I> shape;  // unless Counting::Constant

  template <class T>
  POOL_INLINE T divide(T sum, I window) const {
    if (counting == Counting::Constant) return sum / T(constant);
    T divisor = 1;
    for (int d = shape.rank - 1; d > 0; --d) {
      divisor *= T(shape.axes[d].divisor(peel(window, shape.axes[d].output_size), counting));
    }
    return sum / divisor;
  }
};

constexpr int kDirectAxes = 3;

// One launch: [outer, three axes, inner] to the same, reduced. Unused axes come first, with size 1.
template <class I>
struct Step {
  Buffer source, dest;
  BasicAxis<I> axes[kDirectAxes];
  I weights[kDirectAxes];
  I inner;
  I parts;  // threads that share each window of the last axis, leaving a result each
  I taps;   // offsets from here on mean "no winner"
  bool minimum;
  Divisor<I> divisor;
};

// A minimum is the maximum of the values in reversed order.
template <class R, class T, class I>
POOL_INLINE T flip(const Step<I>& step, T value) {
  if constexpr (!R::kCompares) {
    return value;
  } else if constexpr (std::is_integral_v<T>) {
    return step.minimum ? ~value : value;
  } else {
    return step.minimum ? -value : value;
  }
}

// From a buffer of any type, with offsets or without.
template <class R, class I>
POOL_INLINE typename R::A read(const Step<I>& step, const Buffer& buffer, I at) {
  typename R::A state = {};
  state.value = flip<R>(step, load_as<typename R::Lane>(buffer.values, buffer.type, at));
  if (R::kWritesOffsets && buffer.offsets)
    state.offset = I(load_bits(buffer.offsets, buffer.offset_bytes, at));
  load_other_fields(state, R::kFields, buffer, at);
  return state;
}

template <class R, class I>
POOL_INLINE void write(const Step<I>& step, I at, typename R::A result) {
  if constexpr (R::kDivides) result.value = step.divisor.divide(result.value, at);
  store(step.dest.values, step.dest.type, at, flip<R>(step, result.value));
  store_other_fields(result, R::kFields, step.dest, at);
  if constexpr (R::kWritesOffsets) {
    if (!step.dest.offsets) return;
    const I offset = step.taps && result.offset >= step.taps ? -1 : result.offset;
    store_bits(step.dest.offsets, step.dest.offset_bytes, at, uint64_t(int64_t(offset)));
  }
}

template <class R, class E, bool Backward>
struct General {
  static constexpr const char* kRoute = "general";
  using Index = typename R::Int;
  using A = typename R::A;

  Step<Index> step;

  // A destination's taps along one axis.
  struct Walk {
    BasicTaps<Index> taps;
    Index dest, jump, offset_step;
  };

  POOL_INLINE void operator()(Index index) const {
    Index rest = index;
    const Index column = peel(rest, step.inner), part = peel(rest, step.parts);
    Walk walks[kDirectAxes];
    POOL_UNROLL
    for (int a = kDirectAxes - 1; a >= 0; --a) {
      const BasicAxis<Index>& axis = step.axes[a];
      const Index dest = peel(rest, Backward ? axis.input_size : axis.output_size);
      walks[a] = Backward ? Walk{axis.cover(dest), dest, axis.period, -axis.stride}
                          : Walk{axis.window(dest), dest, axis.dilation, 1};
      if (Backward && axis.gcd > 1) walks[a].offset_step /= axis.gcd;
    }
    if (step.parts > 1) {
      Walk& walk = walks[kDirectAxes - 1];
      const Index count = ceil_div(max(walk.taps.count - part, 0), step.parts);
      walk = {{walk.taps.first + part, count, walk.taps.offset + part}, 0, step.parts, step.parts};
    }
    write<R>(step, index, fold_axis<0>(R::identity(), walks, rest, column, 0));
  }

 private:
  template <int D>
  POOL_INLINE A fold_axis(A accumulator, const Walk (&walks)[kDirectAxes], Index row, Index column,
                          Index offset) const {
    if constexpr (D == kDirectAxes) {
      const Index at = row * step.inner + column;
      A tap = {};
      tap.value = flip<R>(step, load<E>(step.source.values, step.source.type, at));
      load_other_fields(tap, R::kFields, step.source, at);
      if constexpr (R::kReadsOffsets) {
        tap.offset = Index(load_bits(step.source.offsets, step.source.offset_bytes, at));
      }
      tap = R::tap(tap, offset, step.weights[kDirectAxes - 1]);
      // The taps come last first. Chained ones may have been found along the outer dimensions.
      return R::kReadsOffsets ? join_unordered<R>(tap, accumulator) : R::join(tap, accumulator);
    } else {
      const Index count = walks[D].taps.count;
      if (D == kDirectAxes - 1 && (count == 2 || count == 3)) {
        if (count == 3) accumulator = fold_tap<D>(accumulator, walks, row, column, offset, 2);
        accumulator = fold_tap<D>(accumulator, walks, row, column, offset, 1);
        return fold_tap<D>(accumulator, walks, row, column, offset, 0);
      }
      for (Index j = count - 1; j >= 0; --j) {
        accumulator = fold_tap<D>(accumulator, walks, row, column, offset, j);
      }
      return accumulator;
    }
  }

  template <int D>
  POOL_INLINE A fold_tap(A accumulator, const Walk (&walks)[kDirectAxes], Index row, Index column,
                         Index offset, Index j) const {
    const BasicAxis<Index>& axis = step.axes[D];
    const Walk& walk = walks[D];
    const Index source = walk.taps.first + j * walk.jump;
    if constexpr (R::kFindsOffsets || R::kFollowsOffsets) {
      const Index own = Backward && !axis.plain_offsets()
                            ? (walk.dest - axis.origin(source)) / axis.dilation
                            : walk.taps.offset + j * walk.offset_step;
      offset += own * step.weights[D];
    }
    row = row * (Backward ? axis.output_size : axis.input_size) + source;
    return fold_axis<D + 1>(accumulator, walks, row, column, offset);
  }
};

}  // namespace torch_pool::cuda
