// Common windows on planes. A strip of columns, one to a lane, walks down the plane. Its border
// masks stay fixed, and each input row is folded once and waits in a register for its next window.
//
// A 3x3 maximum at stride 2 with padding 1, on four lanes:
//
//   input row   . 1 5 2 0 7 3 4 6      tap 0:  . 5 0 3      (the dot is masked)
//                                      tap 1:  1 2 7 4
//                                      tap 2:  5 0 3 6      folded row:  5 5 7 6
//
// Each output row is the maximum of three folded rows, of which the last also starts the next.
#pragma once

#include "cpu/kernels/window.h"
#include "cpu/simd/strided.h"

namespace torch_pool::POOL_TARGET {

// The width that each of these windows counts towards its divisor.
template <class W>
POOL_INLINE Vec<float> widths_of(const PlanarParams& p, Vec<int32_t> windows) {
  const auto missing =
      (windows == (p.width.first_is_short ? 0 : INT32_MIN)) +
      (windows == (p.width.last_is_short ? int32_t(p.width.outputs - 1) : INT32_MIN));
  return p.whole_width + __builtin_convertvector(missing, Vec<float>);
}

// Prefetches at a fixed distance from the current output. The input has its own pointer, `ahead`.
template <class R, class E>
POOL_INLINE void prefetch_outputs(const Planes& outputs, int64_t at) {
  prefetch(static_cast<const E*>(outputs.values) + at, 2 * kPrefetchBytes);
  if constexpr ((R::kReadsOffsets || R::kWritesOffsets) && !R::kCounts)
    prefetch(static_cast<const OffsetOf<R>*>(outputs.offsets) + at, kPrefetchBytes / 2);
}

// Each window's middle tap, or the first of two, must lie inside the input.
template <class R, class E, class W>
void planar_forward(const PlanarParams& params) {
  using T = typename R::Lane;
  using A = Accumulator<T>;
  using Columns = Strided<T, E, W::kStrideW>;
  constexpr int kMiddle = (W::kWidth - 1) / 2;
  const PlanarParams p = params;  // a copy, which no store can alias
  const auto lanes = Columns::template in_order<Int<T>>(lane_numbers<Int<T>>());
  // How many windows have their tap j before the input's end.
  const auto ending_inside = [](PlanarAxis axis, int j, int stride) POOL_LAMBDA {
    return ceil_div(max(axis.inputs + axis.lead - j, 0), stride);
  };
  E* output = static_cast<E*>(p.dest.values);
  const auto offsets = static_cast<OffsetOf<R>*>(p.dest.offsets);
  const int64_t whole_steps = ending_inside(p.height, W::kHeight - 1, W::kStrideH);
  [[maybe_unused]] const bool divides = p.whole_height * p.whole_width != 1;
  [[maybe_unused]] const IntVec<T> copies = splat<Int<T>>(-!p.pads_with_zeros);
  uintptr_t ahead = p.ahead;

  for (int64_t strip = 0, column = p.column; strip < p.strips;
       ++strip, column = min(column + kLanes<T>, p.last_column)) {
    IntVec<T> inside[W::kWidth];
    // Padding never wins: even among equals, a row's offset starts at its first tap inside.
    IntVec<T> first_offset = {};
    each<W::kWidth>([&](int j) POOL_LAMBDA {
      const int64_t bound = j < kMiddle ? p.width.lead - j : ending_inside(p.width, j, W::kStrideW);
      const IntVec<T> before = lanes < splat<Int<T>>(clamp(bound - column, 0, kLanes<T>));
      inside[j] = j < kMiddle ? ~before : before;
      if (j < kMiddle && !W::kPadded) first_offset -= before;
    });
    const int64_t start = column * W::kStrideW - p.width.lead;  // of the strip's taps in a row
    Vec<T> first_divisor = {}, whole_divisor = {}, last_shortfall = {};
    if constexpr (R::kDivides) {
      const Vec<T> widths = widths_of<W>(p, lanes + int32_t(column));
      whole_divisor = widths * p.whole_height;
      first_divisor = widths * (p.whole_height - p.height.first_is_short);
      last_shortfall = widths * T(p.height.last_is_short);
    }

    const auto walk = [&](int64_t plane, bool is_masked) POOL_LAMBDA {
      const E* const top =
          static_cast<const E*>(p.source.values) + plane * p.source.plane_pitch + start;
      const auto fold_row = [&](const E* row) POOL_LAMBDA {
        A taps[W::kWidth];
        each<W::kWidth>([&](int j) POOL_LAMBDA {
          const Vec<T> value = Columns::load_from(row, j);
          taps[j] = {j == kMiddle || R::kCounts || !is_masked ? value : masked<R>(inside[j], value),
                     j ? IntVec<T>{} : first_offset};
          if constexpr (W::kPadded) {
            const Vec<T> stand_in = splat<T>(row[p.width.stand_ins[j > kMiddle] - start]);
            if (j != kMiddle)
              taps[j].value = select<T>(inside[j], value, keep<T>(copies, stand_in));
          } else if constexpr (!R::kNumbersTaps) {
            const auto offset = Strided<Int<T>, OffsetOf<R>, W::kStrideW>::load_from(
                static_cast<const OffsetOf<R>*>(p.source.offsets) +
                    (row - static_cast<const E*>(p.source.values)),
                j);
            taps[j] =
                R::tap({taps[j].value, j == kMiddle ? offset : offset & inside[j]}, IntVec<T>{}, 0);
          }
        });
        return join_row<R, W::kWidth>(taps, 1);
      };
      const E* from = top;
      const auto next_row = [&]() POOL_LAMBDA {
        from += p.source.row_pitch;
        return fold_row(from - p.source.row_pitch);
      };
      const auto padding = [&](int64_t rows_to_input) POOL_LAMBDA {
        if constexpr (W::kPadded) {
          if (p.pads_with_zeros) return A{};
          return fold_row(top + p.height.stand_ins[rows_to_input <= 0] * p.source.row_pitch);
        }
        if constexpr (!R::kNumbersTaps) return R::identity();
        return A{R::identity().value, first_offset + Int<T>(rows_to_input * W::kWidth)};
      };
      A rows[W::kHeight];
      each<W::kHeight, W::kStrideH>([&](int i) POOL_LAMBDA {
        const int tap = i - W::kStrideH;
        const int64_t row = tap - p.height.lead;
        const bool outside = tap < kMiddle ? row < 0 : tap > kMiddle && row >= p.height.inputs;
        rows[i] = outside ? padding(-row) : next_row();
      });

      int64_t to = plane * p.dest.plane_pitch + column;
      Vec<T> divisor = first_divisor;
      for (int64_t step = 0; step < p.height.outputs; ++step, to += p.dest.row_pitch) {
        each<W::kHeight - 1>([&](int i) POOL_LAMBDA {
          rows[i] =
              i + W::kStrideH < W::kHeight ? rows[(i + W::kStrideH) % W::kHeight] : next_row();
        });
        if (W::kHeight == 1 || POOL_LIKELY(step < whole_steps)) {
          rows[W::kHeight - 1] = next_row();
        } else {
          rows[W::kHeight - 1] = padding(0);
          divisor -= last_shortfall;
        }
        if constexpr (W::kStrideH > W::kHeight)
          from += (W::kStrideH - W::kHeight) * p.source.row_pitch;
        A result = join_row<R, W::kHeight>(rows, W::kWidth);
        if constexpr (R::kDivides) {
          if (divides) result.value /= divisor;
        }
        if constexpr (R::kCounts) result.value = R::result(result);
        divisor = whole_divisor;
        store<T, kFitOf<R>>(output + to, Columns::template in_order<T>(result.value));
        if constexpr (R::kWritesOffsets) {
          store<Int<T>>(offsets + to, Columns::template in_order<Int<T>>(result.offset));
        }
        prefetch<W::kStrideH * W::kStrideW * kLanes<T> * sizeof(E)>(ahead);
        prefetch_outputs<R, E>(p.dest, to);
        ahead += p.advance;
      }
    };
    // Only the layers of training are worth a second copy of the loop.
    constexpr bool kMayUnmask = std::is_same_v<E, float> && W::kWidth > 1 && W::kWidth <= 3 &&
                                !W::kPadded && R::kNumbersTaps && R::kPicks != Picks::Least;
    const bool is_inside =
        column >= p.width.lead && min(column + kLanes<T>, p.width.outputs) <=
                                      ending_inside(p.width, W::kWidth - 1, W::kStrideW);
    if (kMayUnmask && is_inside) {
      for (int64_t plane = 0; plane < p.planes; ++plane) walk(plane, false);
    } else {
      for (int64_t plane = 0; plane < p.planes; ++plane) walk(plane, true);
    }
  }
}

// The same walk. A lane owns as many input columns as the stride. Each row of windows adds to the
// input rows under it, which wait in registers until no later window reaches them.
// Phase is 1 if, at stride 2, a lane's first column is tap 1 of a window, and 0 if it is tap 0.
template <class R, class E, class W, int Phase>
void planar_backward(const PlanarParams& params) {
  constexpr int kStrip = W::kStrideW * kLanes<float>, kCarried = W::kHeight - W::kStrideH;
  constexpr int kRows = kCarried > 0 ? W::kHeight : W::kStrideH;
  constexpr int kWindows = W::kCoverW == 1 ? 1 + Phase : W::kCoverW;  // over a lane's columns
  using A = Accumulator<float>;
  const PlanarParams p = params;
  E* input = static_cast<E*>(p.dest.values);
  const auto offsets = static_cast<const OffsetOf<R>*>(p.source.offsets);
  const int64_t steps = ceil_div(p.height.inputs + p.height.lead, W::kStrideH);
  const uint64_t whole_rows =
      max(p.height.outputs - p.height.first_is_short - p.height.last_is_short, 0);
  uintptr_t ahead = p.ahead;

  for (int64_t strip = 0, column = p.column; strip < p.strips;
       ++strip, column = min(column + kStrip, p.last_column)) {
    // Window d of a lane lies d further left than its rightmost.
    const int64_t right =
        min((column + p.width.lead + Phase) / W::kStrideW, p.width.outputs + kWindows - 1);
    Vec<int32_t> exists[kWindows];
    Vec<float> reciprocals[kWindows];
    each<kWindows>([&](int d) POOL_LAMBDA {
      const auto windows = lane_numbers<int32_t>() + int32_t(right - d);
      exists[d] = (windows >= 0) & (windows < int32_t(p.width.outputs));
      if constexpr (R::kDivides) reciprocals[d] = 1 / (widths_of<W>(p, windows) * p.whole_height);
    });

    for (int64_t plane = 0; plane < p.planes; ++plane) {
      int64_t from = plane * p.source.plane_pitch + right;
      int64_t row = -p.height.lead,
              to = plane * p.dest.plane_pitch + column + row * p.dest.row_pitch;
      A rows[kRows][W::kStrideW] = {};
      for (int64_t step = 0; step < steps; ++step, from += p.source.row_pitch) {
        const auto advance_rows = [&](const auto& added) POOL_LAMBDA {
          each<W::kHeight>([&](int i) POOL_LAMBDA {
            each<W::kStrideW>([&](int c) POOL_LAMBDA {
              rows[i][c] = i < kCarried
                               ? R::join(rows[(i + W::kStrideH) % W::kHeight][c], added(i, c))
                               : added(i, c);
            });
          });
        };
        if (POOL_LIKELY(step < p.height.outputs)) {
          A windows[kWindows];
          each<kWindows>([&](int d) POOL_LAMBDA {
            const auto gradients = load<float>(static_cast<const E*>(p.source.values) + from - d);
            windows[d] = {keep<float>(exists[d], gradients), Vec<int32_t>{}};
            if constexpr (R::kReadsOffsets) windows[d].offset = load<int32_t>(offsets + from - d);
            if constexpr (R::kKeyed) windows[d].offset &= exists[d];
            if constexpr (R::kDivides) windows[d].value *= reciprocals[d];
          });
          if (R::kDivides && W::kHeight > 1 &&
              !POOL_LIKELY(uint64_t(step - p.height.first_is_short) < whole_rows)) {
            const int missing = (step == 0 && p.height.first_is_short) +
                                (step == p.height.outputs - 1 && p.height.last_is_short);
            each<kWindows>([&](int d) POOL_LAMBDA {
              windows[d].value *= p.whole_height / (p.whole_height - missing);
            });
          }
          advance_rows([&](int i, int c) POOL_LAMBDA {
            const int tap = c + Phase, skipped = tap < W::kStrideW ? Phase : 0;
            if (tap % W::kStrideW >= W::kWidth) return A{};
            return gradient_of<R, W>(windows + skipped, i, tap % W::kStrideW);
          });
        } else {
          advance_rows([&](int, int) POOL_LAMBDA { return A{}; });
        }
        each<W::kStrideH>([&](int i) POOL_LAMBDA {
          if (kRows == 1 || POOL_LIKELY(uint64_t(row++) < uint64_t(p.height.inputs))) {
            Vec<float> sums[W::kStrideW], keys[W::kStrideW];
            each<W::kStrideW>([&](int c) POOL_LAMBDA {
              sums[c] = rows[i][c].value, keys[c] = Vec<float>(rows[i][c].offset);
            });
            using Columns = Strided<float, E, W::kStrideW>;
            Columns::store_sums(input + to, sums);
            if constexpr (R::kKeyed)
              Columns::store_sums(static_cast<E*>(p.dest.offsets) + to, keys);
          }
          to += p.dest.row_pitch;
        });
        prefetch<W::kStrideH * kStrip * sizeof(E)>(ahead);
        prefetch_outputs<R, E>(p.source, from);
        ahead += p.advance;
      }
    }
  }
}

template <class R, class E, class W>
struct PlanarKernels {
  static PlanarKernel find([[maybe_unused]] bool backward, [[maybe_unused]] bool odd_phase) {
    constexpr bool kIsDisjoint = W::kStrideW > 2 && R::kBeside == Beside::Nothing;  // its own route
    // Comparing 25 offsets at once would run out of registers.
    if constexpr (R::kAdds && !R::kCounts && !W::kPadded && !kIsDisjoint &&
                  !(R::kReadsOffsets && W::kHeight == 5)) {
      if (backward)
        return odd_phase ? planar_backward<R, E, W, W::kStrideW == 2> : planar_backward<R, E, W, 0>;
    }
    if constexpr (!R::kFollowsOffsets && !kIsDisjoint) return planar_forward<R, E, W>;
    return nullptr;
  }
};

void add_planar(Kernels& table, Type) {
  table.planar = FindCommon<PlanarKernels, PlanarKernel, bool, bool>::find;
}

}  // namespace torch_pool::POOL_TARGET
