// The parameters of the kernels that only variances and medians have.
#pragma once

#include "cpu/simd/buffers.h"

namespace torch_pool::cpu {

// What comes before and after the reductions Variance and VarianceBackward, a lane at a time.
enum class MomentOp { Start, Finish, StartBackward, FinishBackward };

// Magnitudes with which float32 neither overflows nor underflows. See Note [Range] in variance.h.
struct SafeRange {
  float low, high;
};
constexpr SafeRange kSafeElements = {0x1p-30f, 0x1p36f}, kSafeWeights = {0x1p-120f, 0x1p100f};
constexpr SafeRange kSafeVariances = {0x1p-110f, 0x1p110f}, kSafeRoots = {0x1p-55f, 0x1p55f};

// `count` adjacent lanes of each field, in a Buffer.
struct MomentParams {
  void* fields;
  int64_t field_pitch, count;
  Freedom freedom;
};

// In float32, Finish and StartBackward say whether some window is not safe. The latter leaves it
// out.
using MomentKernel = bool (*)(const MomentParams&);

// Whether some float32 is outside kSafeElements, and is not zero, infinite or NaN.
using UnsafeKernel = bool (*)(const float* values, const Slabs& runs, int64_t length);

// A step of a sorting network. It reads two rows of keys, and writes the lesser and the greater of
// each column.
struct Exchange {
  uint16_t a, b, lesser, greater;
};

// The network runs on rows of this many bytes: one row for each tap, one column for each window.
constexpr int kRowBytes = 256;

// See Note [Median] in median.cpp. Keys are unsigned, and 0 stands for no element.
struct MedianParams {
  const void* keys;
  const int64_t* taps;  // their distances from a window's first
  int tap_count;
  const Exchange *begin, *end;
  int median_row;
  bool may_lack_elements;
  void* rows;  // scratch: twice as many as there are taps
  // The results are dense, and have room for a further row.
  Slabs windows;
  int64_t length;
  void* values;
  uint8_t* offsets;  // or null
  bool of_integers;
};

using MedianKernel = void (*)(const MedianParams&);

}  // namespace torch_pool::cpu
