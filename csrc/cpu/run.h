// The CPU back end.
#pragma once

#include "core/job.h"
#include "cpu/isa.h"
#include "cpu/threads.h"

namespace torch_pool::cpu {

// The sizes, in bytes, that work is cut to. The tests shrink them to put seams in small tensors.
struct Tuning {
  int64_t strip = 24 << 10;       // a tile's buffer, where the windows allow: stays in L1
  int64_t share = 128 << 10;      // a tile that needs no buffer
  int64_t largest = 1 << 20;      // beyond this a tile is cut even at the price of recomputing
  int64_t per_thread = 96 << 10;  // less is not worth waking a thread for
};

struct Machine {
  Isa isa;
  Threads threads;
  Tuning tuning = {};
};

void run(const Job& job, const Machine& machine);

}  // namespace torch_pool::cpu
