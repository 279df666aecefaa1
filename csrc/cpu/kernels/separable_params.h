// The parameters of the kernels that take one dimension, or only move elements.
#pragma once

#include "cpu/simd/buffers.h"

namespace torch_pool::cpu {

struct SlidingParams {
  Source source;
  Dest dest;
  Slabs slabs;
  const Taps* taps;  // for each destination
  int64_t dests;
  int64_t first_source;  // the coordinate, as `taps` counts, at which the source's tile starts
  int64_t source_pitch, dest_pitch;
  int64_t step, weight;  // from one tap to the next; see Note [Offsets] in core/axis.h
  int64_t period;        // destinations this far apart share sources
  int64_t channels;
  Scale scale;
  void* suffixes;  // scratch, for the values and offsets of the windows that straddle one pivot
  int64_t chunk;   // if not 0, sums take that many windows at a time; see Note [Chunks]
  bool has_unit_stride;
  bool divides_by_taps;  // as well as by `scale`
};

// Each slab is one window: `length` adjacent sources, and one destination.
struct AlongParams {
  Source source;
  Dest dest;
  Slabs windows;
  int64_t length;
  int64_t first_offset, offset_step;  // of the first window's first tap; to the next window's
  Scale scale;
};

// Nothing is shuffled at stride 1. At others, forward shuffles its results. Backward shuffles each
// tap, since destinations that start at the same source may have different numbers of those.
enum class Shuffle { Never, Results, Taps };

// Neighbouring destinations of a row, whose first taps lie within one vector.
struct Piece {
  // Its vectors in the table: the argument of `permuted`; each lane's first offset inside the row,
  // or its divisor; and for each tap, the lanes that have it. Only masked pieces need them all.
  enum { kWords, kFirsts, kDivisors = kFirsts, kMasks };

  int64_t source, dest;
  bool is_masked;
  const char* table;
};

// Rows that have the same pieces. All of a piece's taps are read, even outside the row.
struct ShuffledParams {
  Source source;  // its offsets are bytes, like those of `dest`
  Dest dest;
  Slabs rows;
  int64_t room, further_room;  // where stores must end in the last row; the gain of each before
  const Piece *begin, *end;
  int64_t taps, step;
  Scale scale;
};

// How many rows are transposed together. Two vectors hide the latency of a running result.
constexpr int transposed_group(int lanes) { return lanes <= 16 ? 2 * lanes : lanes; }

// Rows that start at `starts`, and their transpose [length, pitch]. Into lanes, a call takes one
// vector's worth of rows. Back, it takes a group, and that is the pitch.
struct TransposeParams {
  void* rows;
  const int64_t* starts;
  void* columns;
  int64_t length, pitch;
  uintptr_t ahead;  // where prefetching starts, if a whole group of rows follows; else 0
};

using SlidingKernel = void (*)(const SlidingParams&);
using AlongKernel = void (*)(const AlongParams&);
using ShuffledKernel = void (*)(const ShuffledParams&);
using RepeatKernel = void (*)(const void* gradients, void* input, int64_t windows, int64_t length,
                              double scale);
using TransposeKernel = void (*)(const TransposeParams&);

// A run of states, and the offset of its tap.
struct Row {
  int64_t at, offset;
};

// Joins `count` rows of `length` states, place by place. No row gives the identity.
struct RowsParams {
  Source source;
  const Row* rows;
  int64_t count, length;
  Dest dest;
  int64_t dest_at;
  Scale scale = {};
};

using RowsKernel = void (*)(const RowsParams&);

}  // namespace torch_pool::cpu
