// The parameters of the kernel that runs a sorting network.
#pragma once

#include "cpu/simd/buffers.h"

namespace torch_pool::cpu {

// A step of a sorting network. It reads two rows of keys, and writes the lesser and the greater of
// each column.
struct Exchange {
  uint16_t a, b, lesser, greater;
};

// The network runs on rows of this many bytes: one row for each tap, one column for each window.
constexpr int kRowBytes = 256;

// See Note [Network] in select/by_network.cpp. Keys are unsigned, and 0 stands for no element.
struct NetworkParams {
  const void* keys;
  const int64_t* taps;  // their distances from a window's first
  int tap_count;
  const Exchange *begin, *end;
  int result_row;
  // If some taps may have no element: by the number of those, how many become the least key.
  const uint8_t* lows;
  void* rows;  // scratch: twice as many as there are taps
  // The results are dense, and have room for a further row.
  Slabs windows;
  int64_t length;
  void* values;
  uint8_t* offsets;  // or null
  bool of_integers;
};

using NetworkKernel = void (*)(const NetworkParams&);

}  // namespace torch_pool::cpu
