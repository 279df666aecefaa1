// The boundary between the code that plans, compiled once, and the kernels, compiled once for each
// instruction set.
#pragma once

#include "core/geometry.h"
#include "cpu/kernels/direct_params.h"
#include "cpu/kernels/select_params.h"
#include "cpu/kernels/separable_params.h"
#include "cpu/kernels/statistic_params.h"
#include "cpu/kernels/tile_params.h"

namespace torch_pool::cpu {

// One term of a position: floor(number * reciprocal) * jump, modulo 2^32, for a number below 2^16.
// The constructor in indexing/locator.cpp has an example.
struct Term {
  float reciprocal;
  uint32_t jump;
};

struct LocateParams {
  int offset_bytes;  // 1 or 2
  int terms;         // how many of `of_offset` are used
  uint32_t taps, inputs;
  Term of_offset[kMaxPooled], of_window[2];  // the innermost dimension first
};

// The positions of the winners of `windows`, which count from the window at `origin`.
using LocateKernel = void (*)(const LocateParams&, const void* offsets, Range windows,
                              uint32_t origin, int64_t* positions);

// The kernels that compute in one type of lane. The functions return null where there is none.
// See core/reductions/fold.h for `chained`.
struct Kernels {
  int lanes;
  DisjointKernel (*disjoint)(Fold, int64_t width, int64_t stride, bool backward, bool partial);
  PlanarKernel (*planar)(CommonWindow, Fold, Type, bool backward, bool odd_phase);
  ChannelsLastKernel (*channels_last)(CommonWindow, Fold, Type, bool backward);
  GeneralKernel (*general)(Fold, bool chained, Type);
  SlidingKernel (*sliding)(Fold, bool chained);
  AlongKernel (*along)(Fold, bool chained, Type);
  ShuffledKernel (*shuffled)(Fold, Shuffle, int64_t taps);
  RepeatKernel repeat;
  RunKernel (*convert)(Type, bool to_lanes);  // its operand is null, or dense lanes of divisors
  RunKernel (*convert_offsets)(int from_bytes, int to_bytes);
  TransposeKernel (*transpose)(bool into_lanes, int row_bytes);
  LocateKernel locate;
  CopyKernel (*copy)(int element_bytes);
  EmptyKernel (*mark_empty)(int element_bytes);
  MagnitudeKernel (*magnitude)(Type);
  CopyKernel add;
  RunKernel (*key)(KeyOp);
  PhaseKernel (*phase)(const Reduction&, Phase);
  RangeKernel has_unsafe;
  RowsKernel (*rows)(Fold);
  SelectKernels (*select)(int key_bytes);
  BlendKernel (*blend)(Type);  // of the elements
  HistogramKernel histograms;
};

enum class Isa { Baseline, Avx2, Avx512 };
constexpr const char* kIsaNames[] = {"baseline", "avx2", "avx512"};

// Of those that were built and that this CPU runs, the best up to `limit`, or else the least.
Isa best_isa(Isa limit = Isa::Avx512);

// `lane` is Float32, Float64, Int64, UInt16 or UInt8.
const Kernels& kernels(Isa isa, Type lane);

namespace baseline {
const Kernels& kernels(Type lane);
}
namespace avx2 {
const Kernels& kernels(Type lane);
}
namespace avx512 {
const Kernels& kernels(Type lane);
}

}  // namespace torch_pool::cpu
