// How a kernel body is laid over a grid. A body is called once for each index below a count, and
// its threads share nothing, so the host can run them one after another.
#pragma once

#include "core/base.h"

namespace torch_pool::cuda {

constexpr unsigned kBlockThreads = 256;
constexpr unsigned kMaxBlocks = 1 << 20;  // far below the limit; threads loop over what remains

inline unsigned blocks_for(int64_t count, unsigned max_blocks) {
  return unsigned(min(ceil_div(count, kBlockThreads), max_blocks));
}

template <class Body>
POOL_INLINE void run_thread(const Body& body, int64_t count, unsigned blocks, unsigned block,
                            unsigned thread) {
  const int64_t threads = int64_t(blocks) * kBlockThreads;
  for (int64_t index = int64_t(block) * kBlockThreads + thread; index < count; index += threads) {
    body(typename Body::Index(index));
  }
}

}  // namespace torch_pool::cuda
