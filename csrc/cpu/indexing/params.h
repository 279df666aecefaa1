// The parameters of the kernel that turns offsets into positions.
#pragma once

#include "core/geometry.h"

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

}  // namespace torch_pool::cpu
