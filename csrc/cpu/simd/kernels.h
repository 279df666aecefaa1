// The boundary between the code that plans, compiled once, and the kernels, compiled once for each
// instruction set.
#pragma once

#include "core/geometry.h"
#include "cpu/direct/params.h"
#include "cpu/separable/params.h"

namespace torch_pool::cpu {

// One digit of a number below 2^16: floor(number * reciprocal) is that digit with all higher ones.
struct Digit {
  float reciprocal;
  uint32_t jump;  // how far, modulo 2^32, each unit of that quotient moves a position
};

struct Digits {
  int bytes, count;  // of an offset: 1 or 2; of its digits
  uint32_t taps, inputs;
  Digit of_offset[kMaxPooled], of_window[2];  // the last first
};

// The positions of the winners of `windows`, which count from the window at `origin`.
using LocateKernel = void (*)(const Digits&, const void* offsets, Range windows, uint32_t origin,
                              int64_t* positions);

// The kernels that compute in one type of lane. The functions return null where there is none.
// See ArgExtreme and MaxBackward in reductions.h for `chained`.
struct Kernels {
  int lanes;
  PlanarKernel (*planar)(CommonWindow, Reduction, Type, bool backward, bool odd_phase);
  ChannelsLastKernel (*channels_last)(CommonWindow, Reduction, Type, bool backward);
  GeneralKernel (*general)(Reduction, bool chained, Type);
  SlidingKernel (*sliding)(Reduction, bool chained);
  AlongKernel (*along)(Reduction, bool chained, Type);
  RepeatKernel repeat;
  ConvertKernel (*convert)(Type, bool to_lanes);
  ConvertKernel (*convert_offsets)(int from_bytes, int to_bytes);
  TransposeKernel (*transpose)(bool into_lanes, int row_bytes);
  LocateKernel locate;
};

enum class Isa { Baseline, Avx2, Avx512 };
constexpr const char* kIsaNames[] = {"baseline", "avx2", "avx512"};

// The best that this CPU runs.
Isa best_isa();

// `lane` is Float32, Float64, Int64 or UInt8.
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
