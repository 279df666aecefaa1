// What the CPU back end runs on, and how it cuts work to fit.
#pragma once

#include "cpu/kernels/table.h"
#include "cpu/machine/threads.h"

namespace torch_pool::cpu {

// In bytes, measured on Zen 3 (32 KB of L1, 512 KB of L2). The tests shrink them to put seams in
// small tensors.
struct Tuning {
  int64_t block = 5 << 10;        // what a kernel reads more than once, so that it stays in L1
  int64_t buffer = 24 << 10;      // between two steps, where the windows allow
  int64_t largest = 256 << 10;    // beyond this a buffer is cut even at the price of recomputing
  int64_t staged = 192 << 10;     // the copy of a source that has strides, padding or a mask
  int64_t tile = 64 << 10;        // of the tensor
  int64_t per_thread = 96 << 10;  // less is not worth waking a thread for
  // Smaller tensors lie in the cache, where prefetching costs Zen 5 a fifth of its speed.
  int64_t cached = kIsAmd ? 12 << 20 : 0;
};

// For tests and measurements. Each bit stands for a row of the table in routes/routes.cpp, and
// a forced one for a Method in select/select.cpp too.
struct RouteSwitches {
  uint32_t off = 0;
  uint32_t forced = 0;  // taken wherever it applies, even if another is faster
};

struct Machine {
  Isa isa;
  Threads threads;
  Tuning tuning = {};
  RouteSwitches routes = {};
  bool verbose = false;  // prints each plan to stderr
};

}  // namespace torch_pool::cpu
