// The parameters of the direct kernels, which take one or two dimensions in a single pass.
#pragma once

#include "cpu/kernels/tile_params.h"

namespace torch_pool::cpu {

// A window that has kernels of its own: `kernel` and `stride` along the width and, if `square`,
// along the height too.
struct CommonWindow {
  int kernel, stride;
  bool square;
  bool padded = false;  // its padding is not ignored
};

// Rows of planes, from the element that a kernel starts at.
struct Planes {
  void *values, *offsets;
  int64_t row_pitch, plane_pitch;
};

// The windows along one dimension.
struct PlanarAxis {
  int64_t inputs, outputs;
  int64_t lead;  // how far the first input lies after tap 0 of the first window
  bool first_is_short, last_is_short;  // whether that window's divisor counts one tap less
  int64_t stand_ins[2] = {};  // the inputs that a padding mode puts before and after all others
};

// `strips` strips side by side, from destination column `column` on. The kernel reads up to
// kPlanarMargin elements beyond each end of a source row, and writes whole strips.
struct PlanarParams {
  Planes source, dest;
  int64_t planes;
  PlanarAxis height, width;
  int64_t column, strips, last_column;  // no strip starts after the last
  // A sum's divisor is the product of these. Each is 1 less where the border cuts a window.
  float whole_height, whole_width;
  // What is prefetched first, and how many bytes that moves on with each row of windows.
  uintptr_t ahead;
  int64_t advance;
  bool pads_with_zeros;  // if not, the padding repeats the inputs in `stand_ins`
};

constexpr int64_t kPlanarMargin = 2 * 64 + 4;

// A channels-last kernel computes this many windows, one above the other, at once: a block.
constexpr int block_windows(int stride) { return stride == 1 ? 2 : 1; }

constexpr int kMaxBlockRows = 4, kMaxBlockColumns = 3;

using Pixels = void* [kMaxBlockRows][kMaxBlockColumns];

// Blocks side by side. Pixels in the padding point to a row of identities, and results that are not
// wanted to a row that nobody reads.
struct ChannelsLastParams {
  int64_t blocks, channels;
  int64_t source_step, dest_step;  // from one block to the next
  Pixels sources, dests, source_offsets, dest_offsets;
  // A window's divisor is the product of its row's and its column's.
  float row_divisors[kMaxBlockRows], column_divisors[kMaxBlockColumns];
  uintptr_t ahead;  // the first address to prefetch; it advances as fast as the input is read
  bool prefetches;
  int32_t first_offsets[2];  // of each window's first tap inside the input
};

// `dests` destinations along one dimension, with `taps` taps each. From one destination to the
// next, everything moves by `step`. Positions count from the start of the tile.
struct TapRun {
  struct Position {
    int64_t source, dest, offset;  // `source` and `offset` are those of the first tap
  };
  int64_t dests, taps;
  Position first, step;
};

struct TapRuns {
  const TapRun *begin, *end;
  int64_t source_pitch, dest_pitch;
  int64_t step, offset_step;  // from one tap to the next
  int64_t weight;             // see Note [Offsets] in core/axis.h
};

struct GeneralParams {
  Source source;
  Dest dest;
  int64_t source_at, dest_at;
  TapRuns rows, columns;
  int64_t channels;
  Scale scale;
  int64_t source_ahead = 0, dest_ahead = 0;  // in bytes: how far to prefetch, if at all
  bool divides_by_taps = false;              // in place of `scale`
};

constexpr int kMaxDisjointRows = 16;

// Planes of lines of windows. Loops lead from the input to the output.
struct DisjointParams {
  void *input, *output;
  Loop planes, lines;
  int64_t windows, length;  // of a line: how many there are, and how many inputs they span
  int row_count;
  int64_t rows[kMaxDisjointRows];  // from a window's first row to each
  Scale scale;
  int64_t ahead, advance;  // in bytes: where prefetching starts, and how far each vector moves it
};

using DisjointKernel = void (*)(const DisjointParams&);
using PlanarKernel = void (*)(const PlanarParams&);
using ChannelsLastKernel = void (*)(const ChannelsLastParams&);
using GeneralKernel = void (*)(const GeneralParams&);

}  // namespace torch_pool::cpu
