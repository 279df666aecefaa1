// The general kernel of the reductions. One thread owns one destination and gathers
// its taps, so backward needs no atomics. Neighbouring threads own neighbouring destinations and
// read neighbouring taps in either layout.
#pragma once

#include "cuda/access.h"
#include "cuda/grid.h"
#include "cuda/reductions.h"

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

struct Buffer {
  void* values;
  Type type;
  void* offsets;
  int offset_bytes;
};

constexpr int kDirectAxes = 3;

// One launch: [outer, three axes, inner] to the same, reduced. Unused axes come first, with size 1.
template <class I>
struct Stage {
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
POOL_INLINE T flip(const Stage<I>& stage, T value) {
  if constexpr (!R::kCompares) {
    return value;
  } else if constexpr (std::is_integral_v<T>) {
    return stage.minimum ? ~value : value;
  } else {
    return stage.minimum ? -value : value;
  }
}

// From a buffer of any type, with offsets or without.
template <class R, class I, class T = typename R::Scalar>
POOL_INLINE Accumulator<T, I> read(const Stage<I>& stage, const Buffer& buffer, I at) {
  const bool has_offsets = R::kWritesOffsets && buffer.offsets;
  return {flip<R>(stage, load_as<T>(buffer.values, buffer.type, at)),
          has_offsets ? I(load_bits(buffer.offsets, buffer.offset_bytes, at)) : 0};
}

template <class R, class T, class I>
POOL_INLINE void write(const Stage<I>& stage, I at, Accumulator<T, I> result) {
  if constexpr (R::kDivides) result.value = stage.divisor.divide(result.value, at);
  store(stage.dest.values, stage.dest.type, at, flip<R>(stage, result.value));
  if constexpr (R::kWritesOffsets) {
    if (!stage.dest.offsets) return;
    const I offset = stage.taps && result.offset >= stage.taps ? -1 : result.offset;
    store_bits(stage.dest.offsets, stage.dest.offset_bytes, at, uint64_t(int64_t(offset)));
  }
}

template <class R, class E, bool Backward>
struct Reduce {
  static constexpr const char* kRoute = "general";
  using Index = typename R::Index;
  using T = typename R::Scalar;
  using A = Accumulator<T, Index>;

  Stage<Index> stage;

  // A destination's taps along one axis.
  struct Walk {
    BasicTaps<Index> taps;
    Index dest, step, offset_step;
  };

  POOL_INLINE void operator()(Index index) const {
    Index rest = index;
    const Index column = peel(rest, stage.inner), part = peel(rest, stage.parts);
    Walk walks[kDirectAxes];
    POOL_UNROLL
    for (int a = kDirectAxes - 1; a >= 0; --a) {
      const BasicAxis<Index>& axis = stage.axes[a];
      const Index dest = peel(rest, Backward ? axis.input_size : axis.output_size);
      walks[a] = Backward ? Walk{axis.cover(dest), dest, axis.period, -axis.stride}
                          : Walk{axis.window(dest), dest, axis.dilation, 1};
      if (Backward && axis.gcd > 1) walks[a].offset_step /= axis.gcd;
    }
    if (stage.parts > 1) {
      Walk& walk = walks[kDirectAxes - 1];
      const Index count = ceil_div(max(walk.taps.count - part, 0), stage.parts);
      walk = {
          {walk.taps.first + part, count, walk.taps.offset + part}, 0, stage.parts, stage.parts};
    }
    const R reduction{{stage.weights[kDirectAxes - 1]}};
    write<R>(stage, index, fold_axis<0>(reduction, reduction.identity(), walks, rest, column, 0));
  }

 private:
  template <int D>
  POOL_INLINE A fold_axis(R reduction, A accumulator, const Walk (&walks)[kDirectAxes], Index row,
                          Index column, Index offset) const {
    if constexpr (D == kDirectAxes) {
      const Index at = row * stage.inner + column;
      A tap = {flip<R>(stage, load<E>(stage.source.values, stage.source.type, at)), 0};
      if constexpr (R::kReadsOffsets) {
        tap.offset = Index(load_bits(stage.source.offsets, stage.source.offset_bytes, at));
      }
      return reduction.add(accumulator, tap, offset);
    } else {
      const Index count = walks[D].taps.count;
      if (D == kDirectAxes - 1 && (count == 2 || count == 3)) {
        if (count == 3)
          accumulator = fold_tap<D>(reduction, accumulator, walks, row, column, offset, 2);
        accumulator = fold_tap<D>(reduction, accumulator, walks, row, column, offset, 1);
        return fold_tap<D>(reduction, accumulator, walks, row, column, offset, 0);
      }
      for (Index j = count - 1; j >= 0; --j) {
        accumulator = fold_tap<D>(reduction, accumulator, walks, row, column, offset, j);
      }
      return accumulator;
    }
  }

  template <int D>
  POOL_INLINE A fold_tap(R reduction, A accumulator, const Walk (&walks)[kDirectAxes], Index row,
                         Index column, Index offset, Index j) const {
    const BasicAxis<Index>& axis = stage.axes[D];
    const Walk& walk = walks[D];
    const Index source = walk.taps.first + j * walk.step;
    if constexpr (R::kReadsOffsets || R::kWritesOffsets) {
      const Index own = Backward && !axis.plain_offsets()
                            ? (walk.dest - axis.origin(source)) / axis.dilation
                            : walk.taps.offset + j * walk.offset_step;
      offset += own * stage.weights[D];
    }
    row = row * (Backward ? axis.output_size : axis.input_size) + source;
    return fold_axis<D + 1>(reduction, accumulator, walks, row, column, offset);
  }
};

}  // namespace torch_pool::cuda
