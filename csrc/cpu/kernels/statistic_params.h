// The parameters of the kernels that start and finish a statistic. See core/reductions/statistic.h.
#pragma once

#include "cpu/simd/buffers.h"

namespace torch_pool::cpu {

// Each changes the fields of a Buffer in place.
enum class Phase {
  Start,           // from a count and each input, to a state
  Finish,          // from a state, to the results and what is kept. In doubles, a further field is
                   // 1 where float32 would have suffered
  StartBackward,   // from a gradient and what was kept, to a state
  FinishBackward,  // from a state and then each input, to the gradient
};

struct PhaseParams {
  void* fields;
  int64_t field_pitch, count;
  const Job& job;
  bool only_left_out;  // in doubles, StartBackward takes just the windows that float32 leaves out
};

// In float32, Finish says whether some state is not safe, and StartBackward whether it has left
// out a window that needs doubles.
using PhaseKernel = bool (*)(const PhaseParams&);

// Whether some float32 is outside the range, and is not zero, infinite or NaN.
using RangeKernel = bool (*)(const float* values, const Slabs& runs, int64_t length, SafeRange);

}  // namespace torch_pool::cpu
