// How a kernel's body is laid over a grid, such that the host can run it too. A general body is
// called once for each index below a count, and its threads share nothing.
//
// Note [Blocks]
// A fast body is called once for each block, with a Block that has:
//   index()                  the block's number
//   shared<T, Count, Id>()   an array in shared memory
//   each(phase)              runs phase(thread) on all its threads
//   sync()                   a barrier
// The host runs the phases only when it meets a barrier, so they capture by value. Warp shuffles
// would end this, and are not used.
#pragma once

#include "core/base.h"

#if defined(__CUDACC__)
#define POOL_DEVICE __device__ __forceinline__
#define POOL_THREAD __device__
#define POOL_LOOP _Pragma("unroll 1")
#else
#define POOL_DEVICE inline
#define POOL_THREAD
#define POOL_LOOP
#endif

namespace torch_pool::cuda {

constexpr int kBlockThreads = 256;
constexpr unsigned kMaxBlocks = 1 << 20;   // far below the limit; threads loop over what remains
constexpr int64_t kBusyThreads = 1 << 17;  // enough to fill a large GPU

// The same number, which the compiler must now keep in a register. Left alone, it works out each
// address of an unrolled loop from scratch.
template <class T>
POOL_DEVICE T pinned(T number) {
#if defined(__CUDA_ARCH__)
  asm("" : "+r"(number));
#endif
  return number;
}

inline unsigned blocks_for(int64_t count, unsigned max_blocks) {
  return unsigned(min(ceil_div(count, kBlockThreads), max_blocks));
}

template <class Body>
POOL_DEVICE void run_thread(const Body& body, int64_t count, unsigned blocks, unsigned block,
                            unsigned thread) {
  const int64_t threads = int64_t(blocks) * kBlockThreads;
  for (int64_t index = int64_t(block) * kBlockThreads + thread; index < count; index += threads) {
    body(typename Body::Index(index));
  }
}

template <class F>
struct Elementwise {
  static constexpr const char* kRoute = "staged";
  using Index = int64_t;
  F f;

  POOL_DEVICE void operator()(int64_t index) const { f(index); }
};

// Launches a lambda that is marked POOL_THREAD, for each index below `count`.
template <class Device, class F>
void for_each_index(Device& device, int64_t count, F f) {
  device.launch(Elementwise<F>{f}, count);
}

}  // namespace torch_pool::cuda
