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

struct Exchanges {
  const Exchange *begin, *end;
};

// See Note [Network] in select/by_network.h. All arrays have room for a further row.
struct NetworkParams {
  Question asks;
  const void* keys;
  const void* presence;  // like the keys, and 0 where there is no element; null if there always is
  const int64_t* taps;   // their distances from a window's first
  int tap_count;
  int64_t windows;
  int64_t own;                // the distance of the tap that is ranked
  const Exchanges* networks;  // for full windows, and for any
  int wanted;                 // how many answers a window has
  const uint8_t* ranks;       // [missing elements, answer]
  bool has_nans;
  uint64_t empty;  // the key of a window with no element
  void* rows;      // scratch: twice as many as there are taps, and 16 more
  // An array for each answer, `pitch` apart. Those to Question::OwnRank are the counts below and
  // equal, and the others are keys. A winner is a tap's number, or all ones for none.
  int64_t pitch;
  void* answers;
  uint8_t* winners;  // may be null
  uint8_t* missing;  // one array, which counts them; null if there is no `presence`
};

// Runs of results that lie between two elements, whose windows may be missing some.
struct BlendParams {
  const void *lower, *upper;
  const uint8_t* missing;  // may be null
  const double* weights;   // by the number of those; NaN for a window with no element
  void* to;
  Slabs runs;
  int64_t length;
};

using BlendKernel = void (*)(const BlendParams&);

// The operand of their runs is a KeyCode.
struct SelectKernels {
  bool (*to_keys)(const RunParams&);  // returns whether it has met a NaN
  bool (*from_keys)(const RunParams&);
  void (*network)(const NetworkParams&);
  bool (*put_middles)(const NetworkParams&, const RunParams&);  // both at once, if it can
};

// Bytes under a rectangle at stride 1. See select/by_histogram.h.
struct HistogramParams {
  const uint8_t *keys, *presence;
  int64_t row_pitch, pixel_pitch;
  int64_t height, width, rows, columns;  // of a window; how many windows there are
  const uint16_t* ranks;                 // [number of elements, result]
  int stacked;                           // results
  void* scratch;                         // kHistogramBytes for each column of keys
  uint8_t* results;
  int64_t result_row_pitch, result_pixel_pitch, result_field_pitch;
  uint8_t flip;
};

constexpr int kHistogramBytes = 17 * 32;

using HistogramKernel = void (*)(const HistogramParams&);

}  // namespace torch_pool::cpu
