// The parameters of the kernels that bring tiles in and out.
#pragma once

#include "cpu/simd/buffers.h"

namespace torch_pool::cpu {

// `count` turns, each of which moves on by that many elements.
struct Loop {
  int64_t count, from, to, mask;
};

// Where the mask is false, `filler` is written instead. Its low bytes are the element's.
struct CopyParams {
  const void* from;
  void* to;
  const uint8_t* mask;  // or null
  Loop rows, columns;
  uint64_t filler;
};

// A copy returns whether some element that it read has the filler's bits.
using CopyKernel = bool (*)(const CopyParams&);

// Gives the offset of no element, as a byte, to each window whose value has the filler's bits.
using EmptyKernel = void (*)(const void* values, uint8_t* offsets, int64_t count, uint64_t filler);

// For runs of integers: a number that no element's magnitude exceeds by more than 1.
using MagnitudeKernel = uint64_t (*)(const void* values, const Slabs& runs, int64_t length);

// See Note [Ties] in core/reductions/extreme.h.
enum class KeyOp {
  ForMaximum,  // `dest` gets the key of each source
  ForMinimum,
  Reverse,   // `dest` gets each key, in the opposite order
  KeepTied,  // zeroes `dest` unless its key, reversed, is the source; `operand` has the keys
};

}  // namespace torch_pool::cpu
