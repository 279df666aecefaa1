// The kernel behind Extreme, Sum, Spread and Scatter. One thread owns one destination and gathers
// its taps, so backward needs no atomics. Neighbouring threads own neighbouring destinations and
// read neighbouring taps in either layout.
#pragma once

#include "cuda/access.h"
#include "cuda/reductions.h"

namespace torch_pool::cuda {

template <class T, class I>
struct OneLane {
  using Scalar = T;
  using Value = T;
  using Index = I;
  using Label = I;
  using Unsigned = std::make_unsigned_t<std::conditional_t<std::is_integral_v<T>, T, I>>;
  static constexpr bool kOrdersNan = std::is_floating_point_v<T>;

  static POOL_INLINE T max(T a, T b) { return a > b ? a : b; }
};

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
      divisor *= T(shape.axes[d].divisor(peel(window, shape.axes[d].count), counting));
    }
    return sum / divisor;
  }
};

struct Buffer {
  void* values;
  Type type;
  void* labels;
  int label_bytes;
};

constexpr int kFusedAxes = 3;

// One launch: [outer, three axes, inner] to the same, reduced. Unused axes come first, with size 1.
template <class I>
struct Stage {
  Buffer source, dest;
  BasicAxis<I> axes[kFusedAxes];
  I weights[kFusedAxes];
  I inner;
  I parts;  // threads that share each window of the last axis, leaving a result each
  I taps;   // labels from here on mean "no winner"
  bool minimum;
  Divisor<I> divisor;
};

template <class Fold, class Element, bool Backward>
struct Reduce {
  using Index = typename Fold::Index;
  using T = typename Fold::Scalar;
  using State = typename Fold::State;

  Stage<Index> stage;

  // A destination's taps along one axis.
  struct Walk {
    BasicTaps<Index> taps;
    Index dest, step, digit_step;
  };

  POOL_INLINE void operator()(Index index) const {
    Index rest = index;
    const Index column = peel(rest, stage.inner), part = peel(rest, stage.parts);
    Walk walks[kFusedAxes];
    POOL_UNROLL
    for (int a = kFusedAxes - 1; a >= 0; --a) {
      const BasicAxis<Index>& axis = stage.axes[a];
      const Index dest = peel(rest, Backward ? axis.size : axis.count);
      walks[a] = Backward ? Walk{axis.cover(dest), dest, axis.period, -axis.stride}
                          : Walk{axis.window(dest), dest, axis.dilation, 1};
      if (Backward && axis.gcd > 1) walks[a].digit_step /= axis.gcd;
    }
    if (stage.parts > 1) {
      Walk& walk = walks[kFusedAxes - 1];
      const Index count = ceil_div(greater(walk.taps.count - part, 0), stage.parts);
      walk = {{walk.taps.first + part, count, walk.taps.digit + part}, 0, stage.parts, stage.parts};
    }
    const Fold fold{{stage.weights[kFusedAxes - 1]}};
    finish(index, fold_axis<0>(fold, fold.identity(), walks, rest, column, 0));
  }

 private:
  template <int A>
  POOL_INLINE State fold_axis(Fold fold, State cell, const Walk (&walks)[kFusedAxes], Index row,
                              Index column, Index code) const {
    if constexpr (A == kFusedAxes) {
      const Index at = row * stage.inner + column;
      State tap = {flip(load<Element>(stage.source.values, stage.source.type, at)), 0};
      if constexpr (Fold::kReadsLabels) {
        tap.label = Index(load_bits(stage.source.labels, stage.source.label_bytes, at));
      }
      return fold.add(cell, tap, code);
    } else {
      const Index count = walks[A].taps.count;
      if (A == kFusedAxes - 1 && (count == 2 || count == 3)) {
        if (count == 3) cell = fold_tap<A>(fold, cell, walks, row, column, code, 2);
        cell = fold_tap<A>(fold, cell, walks, row, column, code, 1);
        return fold_tap<A>(fold, cell, walks, row, column, code, 0);
      }
      for (Index j = count - 1; j >= 0; --j) {
        cell = fold_tap<A>(fold, cell, walks, row, column, code, j);
      }
      return cell;
    }
  }

  template <int A>
  POOL_INLINE State fold_tap(Fold fold, State cell, const Walk (&walks)[kFusedAxes], Index row,
                             Index column, Index code, Index j) const {
    const BasicAxis<Index>& axis = stage.axes[A];
    const Walk& walk = walks[A];
    const Index source = walk.taps.first + j * walk.step;
    if constexpr (Fold::kReadsLabels || Fold::kWritesLabels) {
      const Index digit = Backward && !axis.plain_digits()
                              ? (walk.dest - axis.origin(source)) / axis.dilation
                              : walk.taps.digit + j * walk.digit_step;
      code += digit * stage.weights[A];
    }
    row = row * (Backward ? axis.count : axis.size) + source;
    return fold_axis<A + 1>(fold, cell, walks, row, column, code);
  }

  // Every extreme is a maximum, of values in reversed order.
  POOL_INLINE T flip(T value) const {
    if constexpr (!Fold::kCompares) {
      return value;
    } else if constexpr (std::is_integral_v<T>) {
      return stage.minimum ? ~value : value;
    } else {
      return stage.minimum ? -value : value;
    }
  }

  POOL_INLINE void finish(Index index, State cell) const {
    if constexpr (std::is_floating_point_v<T> && !Fold::kCompares && !Fold::kReadsLabels) {
      cell.value = stage.divisor.divide(cell.value, index);
    }
    store(stage.dest.values, stage.dest.type, index, flip(cell.value));
    if constexpr (Fold::kWritesLabels) {
      if (!stage.dest.labels) return;
      const Index label = stage.taps && cell.label >= stage.taps ? -1 : cell.label;
      store_bits(stage.dest.labels, stage.dest.label_bytes, index, uint64_t(int64_t(label)));
    }
  }
};

}  // namespace torch_pool::cuda
