// Ranks of bytes under a rectangle, at a cost that does not depend on its size (Perreault and
// Hébert, 2007).
//
// Each column has a histogram of the rows that the windows cover, and a window's is the sum of its
// columns'. A histogram has 16 coarse bins, and under each 16 fine ones. Bins are cumulative, so
// finding a rank is one comparison of vectors. A window brings only those fine bins up to date that
// its rank falls into.
#pragma once

#include "cpu/simd/memory.h"

namespace torch_pool::POOL_TARGET {

// Sixteen counts, as vectors that the instruction set has.
struct Bins {
  static constexpr int kBytes = kVectorBytes < 32 ? 16 : 32, kParts = 32 / kBytes;
  using Part = Vec<uint16_t, kBytes>;
  Part parts[kParts];

  POOL_INLINE void add(const Bins& other) {
    each<kParts>([&](int i) POOL_LAMBDA { parts[i] += other.parts[i]; });
  }
  POOL_INLINE void remove(const Bins& other) {
    each<kParts>([&](int i) POOL_LAMBDA { parts[i] -= other.parts[i]; });
  }

  POOL_INLINE int operator[](int bin) const {
    return load_bytes<uint16_t>(reinterpret_cast<const char*>(parts) + 2 * bin);
  }

  POOL_INLINE int count_up_to(uint16_t limit) const {
#if POOL_X86
    return __builtin_ctzll(~uint64_t(uint32_t(_mm256_movemask_epi8(__m256i(parts[0] <= limit))))) /
           2;
#else
    int count = 0;
    for (int bin = 0; bin < 16; ++bin) count += (*this)[bin] <= limit;
    return count;
#endif
  }
};

template <bool IsStacked>
void slide_histograms(const HistogramParams& params) {
  const HistogramParams p = params;  // a copy, which no store can alias
  const int stacked = IsStacked ? p.stacked : 1;
  const int64_t span = p.columns + p.width - 1;
  Bins steps[16];  // what one element adds
  for (int i = 0; i < 16 * 16; ++i) {
    const uint16_t counted = i % 16 >= i / 16;
    memcpy(reinterpret_cast<char*>(steps) + 2 * i, &counted, 2);
  }
  Bins* const coarse = static_cast<Bins*>(memset(p.scratch, 0, span * kHistogramBytes));
  Bins* const fine = coarse + span;  // [bin, column]
  const auto take_row = [&](int64_t row, bool adds) POOL_LAMBDA {
    for (int64_t x = 0, at = row * p.row_pitch; x < span; ++x, at += p.pixel_pitch) {
      if (p.presence && !p.presence[at]) continue;
      const int high = p.keys[at] / 16, low = p.keys[at] % 16;
      adds ? coarse[x].add(steps[high]) : coarse[x].remove(steps[high]);
      adds ? fine[high * span + x].add(steps[low]) : fine[high * span + x].remove(steps[low]);
    }
  };
  for (int64_t row = 0; row < p.height - 1; ++row) take_row(row, true);
  for (int64_t row = 0; row < p.rows; take_row(row++, false)) {
    take_row(row + p.height - 1, true);
    Bins window = {}, windows[16];
    int64_t fresh_at[16];  // for each coarse bin, the column at which `windows` had its fine bins
    std::fill_n(fresh_at, 16, -p.width);
    for (int64_t x = 0; x < p.width - 1; ++x) window.add(coarse[x]);
    uint8_t* result = p.results + row * p.result_row_pitch;
    for (int64_t x = 0; x < p.columns; window.remove(coarse[x++]), result += p.result_pixel_pitch) {
      window.add(coarse[x + p.width - 1]);
      const Bins counts = window;
      const int count = p.presence ? counts[15] : p.height * p.width;
      for (int r = 0; r < stacked; ++r) {
        const int rank = p.ranks[count * stacked + r];
        if (count == 0) {
          result[r * p.result_field_pitch] = 0;
          continue;
        }
        const int high = window.count_up_to(rank);
        const Bins* columns = fine + high * span;
        Bins own = {};
        if (2 * (x - fresh_at[high]) >= p.width) {
          for (int64_t i = 0; i < p.width; ++i) own.add(columns[x + i]);
        } else {
          own = windows[high];
          for (int64_t i = fresh_at[high]; i < x; ++i)
            own.add(columns[i + p.width]), own.remove(columns[i]);
        }
        windows[high] = own, fresh_at[high] = x;
        const int below = counts[(high + 15) % 16] & -(high > 0);
        result[r * p.result_field_pitch] = (16 * high + own.count_up_to(rank - below)) ^ p.flip;
      }
    }
  }
}

inline void by_histograms(const HistogramParams& p) {
  p.stacked > 1 ? slide_histograms<true>(p) : slide_histograms<false>(p);
}

}  // namespace torch_pool::POOL_TARGET
