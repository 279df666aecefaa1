// The parameters of the kernels that select. See Note [Keys] in core/reductions/rank.h.
#pragma once

#include "core/batcher.h"
#include "cpu/simd/buffers.h"

namespace torch_pool::cpu {

// It reads two rows of keys, and writes the lesser and the greater of each column. Rows below the
// number of taps are the taps themselves, so 0 is free to say that a result is not needed.
struct Exchange {
  uint16_t a, b, lesser, greater;
};

constexpr int kRowBytes = 256;  // a network takes this many bytes of windows at a time
constexpr int kMaxNetworkTaps = 254;
constexpr int kSquareBytes =
    1024;  // the same for squares, whose scratch is twice that for each row

// See Note [Network] in select/by_network.h. All arrays are as wide as a key, and have room for a
// further row.
struct NetworkParams {
  const void *keys,
      *presence;        // the latter is 0 where there is no element; null if there always is
  const int64_t* taps;  // their distances from a window's first
  int tap_count, rank;
  int64_t windows;
  const Exchange *begin, *end;
  int lower_row, upper_row;
  const uint8_t* lows;  // by the number of missing elements, how many become the least key
  bool has_nans;
  uint64_t empty;  // the key of a window with no element
  void* rows;      // scratch: twice as many as there are taps, and 16 more
  // The results. All but the first may be null. A winner is a tap's number, or `tap_count` for
  // none.
  void *lower, *upper, *missing, *winners;
};

// Runs of elements to keys, or back.
struct RecodeParams {
  const void* from;
  void* to;
  Slabs runs;
  int64_t length;
  uint64_t flip, infinity;
};

struct SelectKernels {
  bool (*to_keys)(const RecodeParams&);  // returns whether it has met a NaN
  bool (*from_keys)(const RecodeParams&);
  void (*network)(const NetworkParams&);
};

// Bytes under a rectangle at stride 1. See select/by_histogram.h.
struct HistogramParams {
  const uint8_t *keys, *presence;
  int64_t row_pitch, pixel_pitch;
  int64_t height, width, rows, columns;  // of a window; how many windows there are
  const uint16_t* ranks;                 // by the number of elements
  void* scratch;                         // kHistogramBytes for each column of keys
  uint8_t* results;
  int64_t result_row_pitch, result_pixel_pitch;
  uint8_t flip;
};

constexpr int kHistogramBytes = 17 * 32;

using HistogramKernel = void (*)(const HistogramParams&);

}  // namespace torch_pool::cpu
