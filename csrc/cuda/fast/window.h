// The arithmetic of the common windows, which both layouts share.
//
// A thread computes a strip: a few windows, one above the other, and perhaps two abreast. Forward,
// it folds each of their rows once. Backward, it owns the inputs from their start to the start of
// the next strip's, and also reads the earlier windows that reach those. For windows of 3 at stride
// 2, two to a strip:
//
//              forward             backward
//   sources    inputs  0 1 2 3 4   windows -1 0 1
//   dests      windows 0 1         inputs  0 1 2 3
#pragma once

#include "cuda/fast/arithmetic.h"

namespace torch_pool::cuda {

// The sources or the destinations along one dimension. Strip i has `count` from i * step + shift
// on.
struct Side {
  int size, shift;
};

struct Placing {
  int step, count;

  POOL_INLINE int first(Side side, int strip) const { return strip * step + side.shift; }
  // Those of the strips from `begin` to `last`, as far as they exist.
  POOL_INLINE BasicRange<int> span(Side side, int begin, int last) const {
    return {clamp(first(side, begin), 0, side.size),
            clamp(first(side, last) + count, 0, side.size)};
  }
};

struct StripAxis {
  Side source, dest;
  int strips;
  int before;
  int low, high;            // the bounds of the taps that a divisor counts
  float per_tap, constant;  // its factor of a divisor is the taps times one, plus the other
};

// A job as [outer, rows, columns, inner]. In one dimension, the columns are 1 under a window of 1.
struct Image {
  int64_t outer;
  Axis rows, columns;
  int64_t inner;
  Counting counting;
  std::optional<double> divisor;
};

template <Kind Op, int Kernel, int Stride, int Rows, int Columns>
struct Strips : KindTraits<Op> {
  using Traits = KindTraits<Op>;
  using Traits::kBackward;
  static constexpr int kEarlier = kBackward ? (Kernel - 1) / Stride : 0;

  static constexpr POOL_INLINE Placing sources(int windows) {
    return kBackward ? Placing{windows, windows + kEarlier}
                     : Placing{windows * Stride, (windows - 1) * Stride + Kernel};
  }
  static constexpr POOL_INLINE Placing dests(int windows) {
    return kBackward ? Placing{windows * Stride, windows * Stride} : Placing{windows, windows};
  }
  static constexpr POOL_INLINE Placing source_rows() { return sources(Rows); }
  static constexpr POOL_INLINE Placing dest_rows() { return dests(Rows); }
  static constexpr POOL_INLINE Placing source_columns() { return sources(Columns); }
  static constexpr POOL_INLINE Placing dest_columns() { return dests(Columns); }

  // What a strip moves that no other does.
  static constexpr int bytes(int element_bytes) {
    const bool has_offsets = Traits::kReadsOffsets || Traits::kWritesOffsets;
    return Rows * Columns * ((Stride * Stride + 1) * element_bytes + has_offsets);
  }

  StripAxis rows, columns;
  int row_weight;  // see Note [Offsets] in core/axis.h

  static Strips of(const Image& image) {
    const auto along = [&](const Axis& axis, int windows, double constant) {
      const int inputs = axis.input_size, outputs = axis.output_size, before = axis.before;
      const Side source =
          kBackward ? Side{outputs, before / Stride - kEarlier} : Side{inputs, -before};
      const Side dest = kBackward ? Side{inputs, -(before % Stride)} : Side{outputs, 0};
      const bool padded = image.counting == Counting::Padded;
      return StripAxis{source,
                       dest,
                       ceil_div(dest.size - dest.shift, dests(windows).step),
                       before,
                       padded ? -before : 0,
                       inputs + int(padded ? min(axis.after, Kernel) : 0),
                       image.divisor ? 0.f : 1.f,
                       image.divisor ? float(constant) : 0};
    };
    return {{},
            along(image.rows, Rows, image.divisor.value_or(0)),
            along(image.columns, Columns, 1),
            int(image.columns.kernel)};
  }

  // Computes strip (y, x) for N lanes. Rows and columns count from the strip's first:
  //   read(row, column, has_row, exists, Tap (&)[N])   gives the identity if there is no such
  //   source write(row, column, Tap (&)[N])
  template <int N, class Read, class Write>
  POOL_DEVICE void pool(int y, int x, const Read& read, const Write& write) const {
    const int top = source_rows().first(rows.source, y),
              left = source_columns().first(columns.source, x);
    const auto read_at = [&](int i, int j, Tap(&taps)[N]) {
      const bool has_row = holds(rows.source, top + i);
      read(i, j, has_row, has_row & holds(columns.source, left + j), taps);
    };
    const auto write_at = [&](int i, int j, Tap(&taps)[N]) {
      if (holds(rows.dest, dest_rows().first(rows.dest, y) + i) &
          (dest_columns().count == 1 ||
           holds(columns.dest, dest_columns().first(columns.dest, x) + j)))
        write(i, j, taps);
    };
    if constexpr (kBackward) {
      backward<N>(top, left, read_at, write_at);
    } else {
      forward<N>(top, left, read_at, write_at);
    }
  }

 private:
  static POOL_DEVICE bool holds(Side side, int at) { return unsigned(at) < unsigned(side.size); }

  // Of the window whose first tap lies at `start`.
  static POOL_DEVICE float factor(const StripAxis& axis, int start) {
    const int taps = min(axis.high - start, Kernel) + min(start - axis.low, 0);
    return fmaf(float(kBackward ? max(taps, 1) : taps), axis.per_tap, axis.constant);
  }

  template <int N, class Read, class Write>
  POOL_DEVICE void forward(int top, int left, const Read& read, const Write& write) const {
    Tap results[Rows][Columns][N];
    POOL_UNROLL
    for (int i = 0; i < source_rows().count; ++i) {
      Tap folded[Columns][N], taps[N];
      POOL_UNROLL
      for (int j = 0; j < source_columns().count; ++j) {
        read(i, j, taps);
        POOL_UNROLL
        for (int k = 0; k < Columns * N; ++k) {
          const int x = k / N, n = k % N, tap = j - x * Stride;
          if (tap == 0) folded[x][n] = {taps[n].value, 0};
          if (0 < tap && tap < Kernel)
            folded[x][n] = FoldOf<Op>::join(folded[x][n], {taps[n].value, tap});
        }
      }
      POOL_UNROLL
      for (int window = 0; window < Rows * Columns; ++window) {
        const int y = window / Columns, x = window % Columns, tap = i - y * Stride;
        if (tap < 0 || tap >= Kernel) continue;
        POOL_UNROLL
        for (int n = 0; n < N; ++n) {
          const Tap row = {folded[x][n].value, folded[x][n].offset + tap * row_weight};
          Tap& result = results[y][x][n];
          result = tap ? FoldOf<Op>::join(result, row) : row;
          if (tap == Kernel - 1) result = finished(result, top + y * Stride, left + x * Stride);
        }
        if (tap == Kernel - 1) write(y, x, results[y][x]);
      }
    }
  }

  POOL_DEVICE Tap finished(Tap result, int top, int left) const {
    if (Op == Kind::Sum)
      return {quotient(result.value, factor(rows, top) * factor(columns, left)), 0};
    // If all elements are -inf, padding must not win.
    return {result.value, max(result.offset, max(-top, 0) * row_weight + max(-left, 0))};
  }

  template <int N, class Read, class Write>
  POOL_DEVICE void backward(int top, int left, const Read& read, const Write& write) const {
    constexpr int kHeight = Rows * Stride, kWidth = Columns * Stride;
    Tap sums[kHeight][kWidth][N] = {};
    POOL_UNROLL
    for (int i = 0; i < source_rows().count; ++i) {
      // A row of sums sends the same to each of its rows of inputs, so it is folded first.
      float folded[kWidth][N] = {};
      const auto add = [&](int a, int column, int n, float value) {
        const int row = (i - kEarlier) * Stride + a;
        if (0 <= row && row < kHeight) sums[row][column][n].value += value;
      };
      POOL_UNROLL
      for (int j = 0; j < source_columns().count; ++j) {
        Tap window[N];
        read(i, j, window);
        const float scale = reciprocal(factor(columns, (left + j) * Stride - columns.before));
        POOL_UNROLL
        for (int tap = 0; tap < Kernel * Kernel * N; ++tap) {
          const int a = tap / N / Kernel, b = tap / N % Kernel, n = tap % N;
          const int column = (j - kEarlier) * Stride + b;
          if (column < 0 || column >= kWidth) continue;
          if (Op == Kind::SumBackward && a == 0) folded[column][n] += window[n].value * scale;
          if (Op == Kind::MaxBackward && window[n].offset == a * row_weight + b)
            add(a, column, n, window[n].value);
        }
      }
      const float scale = reciprocal(factor(rows, (top + i) * Stride - rows.before));
      POOL_UNROLL
      for (int k = 0; Op == Kind::SumBackward && k < Kernel * kWidth * N; ++k)
        add(k / N / kWidth, k / N % kWidth, k % N, folded[k / N % kWidth][k % N] * scale);
      POOL_UNROLL
      for (int done = 0; i >= kEarlier && done < Stride * kWidth; ++done) {
        const int row = (i - kEarlier) * Stride + done / kWidth;
        write(row, done % kWidth, sums[row][done % kWidth]);
      }
    }
  }
};

}  // namespace torch_pool::cuda
