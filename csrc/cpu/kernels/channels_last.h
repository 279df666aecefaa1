// Common windows with the channels in the lanes. A kernel sees a small block of pixels through a
// table of pointers, so it has no masks and no borders.
//
// A 3x3 window at stride 1 takes four rows of three pixels to two results, and folds the two rows
// in the middle once for both:
//
//   a b c      abc
//   d e f  ->  def  ->  abc def ghi
//   g h i      ghi      def ghi jkl
//   j k l      jkl
#pragma once

#include "cpu/kernels/window.h"

namespace torch_pool::POOL_TARGET {

// Calls pool(source position, destination position) for each vector of channels in each block. The
// last vector overlaps the one before, so that it ends with the channels.
template <class T, class E, class W, bool Backward, class Pool>
POOL_INLINE void for_each_vector(const ChannelsLastParams& p, const Pool& pool) {
  constexpr int kVector = kLanes<T>;
  constexpr int kNewPixels = block_windows(W::kStrideH) * W::kStrideH * W::kStrideW;
  uintptr_t ahead = p.ahead;
  const auto pool_block = [&](int64_t from, int64_t to) POOL_LAMBDA {
    const int64_t end = from + p.channels;
    for (; from + 2 * kVector <= end; from += 2 * kVector, to += 2 * kVector) {
      pool(from, to);
      pool(from + kVector, to + kVector);
      if (!p.prefetches) continue;
      prefetch<kNewPixels * 2 * kVector * sizeof(E)>(ahead);
      each<block_windows(W::kStrideH)>([&](int i) POOL_LAMBDA {
        const void* outputs = Backward ? p.sources[i + W::kCoverH - 1][0] : p.dests[i][0];
        prefetch<2 * kVector * sizeof(E)>(static_cast<const E*>(outputs) + (Backward ? from : to),
                                          kPrefetchBytes);
      });
      ahead += kNewPixels * 2 * kVector * sizeof(E);
    }
    for (; from < end; from += kVector, to += kVector) {
      const int64_t back = max(from + kVector - end, 0);
      pool(from - back, to - back);
      if (p.prefetches) prefetch<kNewPixels * kVector * sizeof(E)>(ahead);
      ahead += kNewPixels * (kVector - back) * sizeof(E);
    }
  };
  if constexpr (W::kStrideW == 1) {  // the blocks' channels form one long run
    pool_block(0, 0);
  } else {
    for (int64_t block = 0; block < p.blocks; ++block)
      pool_block(block * p.source_step, block * p.dest_step);
  }
}

template <class R>
POOL_INLINE Vec<int32_t> load_offsets(const void* pixel, int64_t at) {
  return load<int32_t>(static_cast<const OffsetOf<R>*>(pixel) + at);
}

template <class R, class E, class W>
void channels_last_forward(const ChannelsLastParams& params) {
  using T = typename R::Lane;
  using A = Accumulator<T>;
  constexpr int kWindows = block_windows(W::kStrideH);
  constexpr int kRows = (kWindows - 1) * W::kStrideH + W::kHeight;
  const ChannelsLastParams p = params;  // a copy, which no store can alias
  [[maybe_unused]] const bool divides =
      p.column_divisors[0] != 1 || p.row_divisors[0] != 1 || p.row_divisors[kWindows - 1] != 1;
  const auto pool = [&](int64_t from, int64_t to) POOL_LAMBDA {
    A rows[kRows];
    each<kRows>([&](int i) POOL_LAMBDA {
      A taps[W::kWidth];
      each<W::kWidth>([&](int j) POOL_LAMBDA {
        taps[j] = {load<T>(static_cast<const E*>(p.sources[i][j]) + from), IntVec<T>{}};
        if constexpr (!R::kNumbersTaps)
          taps[j] = R::tap({taps[j].value, load_offsets<R>(p.source_offsets[i][j], from)},
                           IntVec<T>{}, 0);
      });
      rows[i] = join_row<R, W::kWidth>(taps, 1);
    });
    each<kWindows>([&](int i) POOL_LAMBDA {
      A result = join_row<R, W::kHeight>(rows + i * W::kStrideH, W::kWidth);
      if constexpr (R::kDivides) {
        if (divides) result.value /= p.row_divisors[i] * p.column_divisors[0];
      }
      if constexpr (R::kCounts) result.value = R::result(result);
      store<T, kFitOf<R>>(static_cast<E*>(p.dests[i][0]) + to, result.value);
      if constexpr (R::kWritesOffsets) {
        if constexpr (R::kCompares)  // if all taps are -inf, padding must not win
          result.offset = extreme_of<int32_t, false>(result.offset, splat(p.first_offsets[i]));
        store<int32_t>(static_cast<OffsetOf<R>*>(p.dest_offsets[i][0]) + to, result.offset);
      }
    });
  };
  for_each_vector<T, E, W, false>(p, pool);
}

// Backward, a block is the inputs from the start of its windows to the start of the next block's.
// Their gradients come from those windows and from the earlier ones that overlap them.
template <class R, class E, class W>
void channels_last_backward(const ChannelsLastParams& params) {
  constexpr int kWindows = block_windows(W::kStrideH), kRows = kWindows + W::kCoverH - 1;
  const ChannelsLastParams p = params;
  float row_reciprocals[kRows], column_reciprocals[W::kCoverW];
  if constexpr (R::kDivides) {
    each<kRows>([&](int i) POOL_LAMBDA { row_reciprocals[i] = 1 / p.row_divisors[i]; });
    each<W::kCoverW>([&](int j) POOL_LAMBDA { column_reciprocals[j] = 1 / p.column_divisors[j]; });
  }
  const auto add_up = [&](int64_t from, int64_t to) POOL_LAMBDA {
    Accumulator<float> sums[kWindows * W::kStrideH][W::kStrideW];
    each<kRows>([&](int i) POOL_LAMBDA {
      Accumulator<float> windows[W::kCoverW];
      each<W::kCoverW>([&](int d) POOL_LAMBDA {
        const int j = W::kCoverW - 1 - d;
        windows[d] = {load<float>(static_cast<const E*>(p.sources[i][j]) + from), Vec<int32_t>{}};
        if constexpr (R::kDivides) windows[d].value *= column_reciprocals[j];
        if constexpr (R::kReadsOffsets)
          windows[d].offset = load_offsets<R>(p.source_offsets[i][j], from);
      });
      each<W::kHeight>([&](int tap) POOL_LAMBDA {
        const int row = (i - (W::kCoverH - 1)) * W::kStrideH + tap;
        if (row < 0 || row >= kWindows * W::kStrideH) return;
        each<W::kStrideW>([&](int c) POOL_LAMBDA {
          Accumulator<float> added = gradient_of<R, W>(windows, tap, c);
          if constexpr (R::kDivides) added.value *= row_reciprocals[i];
          sums[row][c] = tap + W::kStrideH < W::kHeight ? R::join(sums[row][c], added) : added;
        });
      });
    });
    each<kWindows * W::kStrideH>([&](int row) POOL_LAMBDA {
      each<W::kStrideW>([&](int c) POOL_LAMBDA {
        store<float, Fit::Sum>(static_cast<E*>(p.dests[row][c]) + to, sums[row][c].value);
        if constexpr (R::kKeyed)
          store<int32_t>(static_cast<OffsetOf<R>*>(p.dest_offsets[row][c]) + to,
                         sums[row][c].offset);
      });
    });
  };
  for_each_vector<float, E, W, true>(p, add_up);
}

template <class R, class E, class W>
struct ChannelsLastKernels {
  static constexpr bool kFits =
      1 < W::kHeight && W::kWidth <= kMaxBlockColumns && W::kStrideW <= 2 && !W::kPadded;

  static ChannelsLastKernel find([[maybe_unused]] bool backward) {
    if constexpr (kFits && R::kAdds && !R::kCounts) {
      if (backward) return channels_last_backward<R, E, W>;
    }
    if constexpr (kFits && !R::kFollowsOffsets) return channels_last_forward<R, E, W>;
    return nullptr;
  }
};

void add_channels_last(Kernels& table, Type) {
  table.channels_last = FindCommon<ChannelsLastKernels, ChannelsLastKernel, bool>::find;
}

}  // namespace torch_pool::POOL_TARGET
