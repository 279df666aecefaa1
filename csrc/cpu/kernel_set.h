// The boundary between the code that plans (compiled once) and the SIMD kernels (compiled once
// per instruction set).
#pragma once

#include "core/elements.h"
#include "core/geometry.h"

namespace torch_pool::cpu {

// The type that a tile is computed in. Labels, the offsets in the making, are integers as wide.
enum class Lane { Float32, Float64, Int64, UInt8 };

// The reductions of core/reductions.h.
enum class Fold { Sum, Max, ArgMaxFirst, ArgMaxNext, Route, RouteLast };

// How one pass lays its windows over the lanes. The pass sees [outer, sources, inner].
enum class Method {
  Rows,     // lanes along `inner`; a loop over each window's taps
  Sliding,  // the same, but long windows share partial results
  Shift,    // lanes along the whole buffer; a shifted load per tap. Stride 1
  Halve,    // the same for stride 2, forward
  Double,   // the same for stride 2, backward
  Along,    // inner is 1: lanes along one long window
  Repeat,   // inner is 1: Along's transpose, for windows laid end to end
};

inline bool is_shifted(Method method) {
  return method == Method::Shift || method == Method::Halve || method == Method::Double;
}

constexpr int kUnroll = 4;  // the most vectors that a kernel has in hand

// The taps of Shift, Halve and Double, which are the same for every destination.
struct Shifts {
  static constexpr int kMost = 32;
  int count, even;  // Double: taps below `even` feed even cells, the others odd ones
  int64_t distance[kMost], code[kMost];
  // `valid` has a lane per destination, whose bit j says that tap j lies inside. It repeats every
  // `period` and leaves out `skipped` lanes after `head`; all taps are valid between head and tail.
  const void* valid;
  int64_t period, head, tail, skipped;
  uint32_t short_at_head, short_at_tail;
};

// Memory that the pass should fetch for the next tile while it computes.
struct Prefetch {
  const char* next = nullptr;
  const char* end = nullptr;
};

constexpr int64_t kPrefetchDistance = 4096;  // bytes

// What every kernel reads and writes.
struct Buffers {
  const void* values;
  const void* labels;
  int64_t readable;  // a vector may reach this many elements past `values`
  void* out_values;
  void* out_labels;
  int64_t writable;                 // likewise; stores ascend, so what they overrun is overwritten
  uint64_t flip_in, flip_out;       // bits that reverse the order of values, for minima
  int64_t read_ahead, write_ahead;  // how many elements on a tensor is fetched
  double divisor;
  Prefetch* prefetch;  // for passes that write a tile
};

struct PassCall : Buffers {
  int64_t outer, sources, dests, inner;
  int64_t slab, pitch;  // source elements from one `outer`, and from one source, to the next

  const Taps* taps;  // for each destination; for Repeat, for each source
  int64_t base;      // what `taps` calls the first source; for Repeat, the first destination
  int64_t step, digit_step, weight;
  int64_t period;  // Sliding: destinations this far apart share sources
  void* suffixes;  // Sliding: scratch
  const Shifts* shifts;
};

// The kernels in kernels/fused.
enum class Fusing { None, Pixels, Sweep, Lines, Flat };

constexpr int kFusedAxes = 3;

struct FusedAxis {
  const Taps* taps;  // for each destination
  int64_t first_dest, dests;
  int64_t pitch;              // source elements from one source to the next
  int64_t step, jump;         // from one tap to the next, in sources and in elements
  int64_t weight, code_step;  // of its digit
  int64_t fresh;              // how many taps the previous destination did not have
  const float* factors;  // if `uneven`, each window's factor of the divisor; backward, inverted
};

// The last axis where it lies along the lanes: each tap is a shift of every stride-th lane.
struct FusedLine {
  static constexpr int kMostShifts = 8, kLongestStride = 4;
  int64_t sources, stride, shifts;
  int64_t lead;        // the source in the first destination's lane before any shift
  int64_t trim_after;  // `sources`, if lanes beyond them reach a result
  uint32_t present;    // bit stride * shift + phase
  int32_t codes[kMostShifts + kLongestStride];  // likewise
};

// Sees the source as [slabs, three axes, inner]; unused axes come first, with one tap.
struct FusedCall : Buffers, FusedLine {
  Fusing fusing;
  int square;  // the side of a window that has a kernel of its own, or 0
  Range outer;
  int64_t slab, inner;
  FusedAxis axes[kFusedAxes];
  bool uneven;   // the divisor differs from window to window
  double share;  // backward, one over a divisor that does not
  Range safe;    // lines and chunks that start here can be read without a check

  // Pixels
  static constexpr int kMostTaps = 32;
  Range alike;  // pixels whose taps are those of the pixel `phases` before, `advance` sources on
  int64_t phases, advance;
  const Axis* last_axis;  // few of its taps are needed, so they are not listed

  // Lines; see Note [Squares] in kernels/fused/lines.h
  Range square_rows;
  bool slabs_join;  // the rows of one slab run on into the next

  // Flat
  int64_t position, farthest;  // of the tile in the tensor; of a row of taps from its destination
  uint32_t watched;            // rows of taps that between them read all of the tile's sources
  const Shifts* borders[kFusedAxes];
  const float* slab_factors;  // if `uneven`, the products of `factors`: repeating, with margins
};

// Returns whether it may have read a NaN from a tensor.
using PassKernel = bool (*)(const PassCall&);
using TensorKernel = bool (*)(const FusedCall&);

// A run of elements between a tensor and a tile.
struct Transfer {
  const void* from;
  void* to;
  int64_t length;
  const void* divisors;  // a lane for each element, or null
  uint64_t flip;
};

// Up to `lanes` rows that start at the given elements, and their transpose [length, pitch].
struct Transposition {
  void* rows;
  const int64_t* starts;
  void* columns;
  int64_t length, pitch;
};

// Numbers of 16 bits split into digits by multiplication: floor(number * reciprocal).
struct Digit {
  float reciprocal;
  uint32_t jump;  // how far, modulo 2^32, each unit of that quotient moves a position
};

struct Digits {
  int bytes, count;  // of an offset: 1 or 2; of its digits
  uint32_t taps, cells;
  Digit of_offset[kMaxPooled], of_window[2];  // the last first
};

// The positions of the winners of `windows`, which count from the window at `origin`.
using LocateKernel = void (*)(const Digits&, const void* offsets, Range windows, uint32_t origin,
                              int64_t* positions);

struct KernelSet {
  int lanes, lane_bytes;
  // Kernels that read a tile, and kernels that read a tensor of that type. Null if there is none.
  PassKernel (*tile_pass)(Fold, Method);
  PassKernel (*tensor_pass)(Fold, Method, Type);
  TensorKernel (*fused)(Fold first, bool backward, Type);
  bool (*read)(Type, const Transfer&);  // returns whether it may have read a NaN
  void (*write)(Type, const Transfer&);
  void (*read_offsets)(const Transfer&);  // of one byte
  void (*write_offsets)(int bytes, int64_t taps, const Transfer&);
  void (*to_columns)(const Transposition&);
  void (*to_rows)(const Transposition&);
  LocateKernel locate;
};

namespace baseline {
const KernelSet& kernel_set(Lane);
}
namespace avx2 {
const KernelSet& kernel_set(Lane);
}
namespace avx512 {
const KernelSet& kernel_set(Lane);
}

}  // namespace torch_pool::cpu
