// How a kernel's body is laid over a grid, such that the host can run it too.
//
// Note [Blocks]
// A body is called once for each block of kBlockThreads threads, with a Block that has:
//   index()                  the block's number
//   shared<T, Count, Id>()   an array in shared memory
//   local(variable)          an array with such a variable for each thread, in its registers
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

constexpr int kBlockShift = 8, kBlockThreads = 1 << kBlockShift;
constexpr int64_t kBusyThreads = 1 << 17;  // enough to fill a large GPU
constexpr int kBusyBlocks = 264;           // two for each multiprocessor of an H100
constexpr int kMaxViewRank = 8;            // what fits a kernel's arguments

template <class F>
struct Elementwise {
  int64_t count;
  F f;

  template <class Block>
  POOL_DEVICE void operator()(Block& block) const {
    block.each([this, first = int64_t(block.index()) * kBlockThreads](int thread) {
      if (first + thread < count) f(first + thread);
    });
  }
};

// Launches a lambda that is marked POOL_THREAD, for each index below `count`.
template <class Device, class F>
void for_each_index(Device& device, const char* route, int64_t count, F f) {
  device.launch(route, Elementwise<F>{count, f}, ceil_div(count, kBlockThreads));
}

// The same number, whose origin the compiler no longer sees, so that it must keep it in a register.
// Left alone, it works out each address of an unrolled loop from scratch.
template <class T>
POOL_DEVICE T pinned(T number) {
#if defined(__CUDA_ARCH__)
  if constexpr (sizeof(T) == 8) asm("" : "+l"(number));
  if constexpr (sizeof(T) == 4) asm("" : "+r"(number));
  if constexpr (std::is_pointer_v<T>) __builtin_assume(__isGlobal(number));
#endif
  return number;
}

POOL_DEVICE int count_ones(uint32_t bits) {
#if defined(__CUDA_ARCH__)
  return __popc(bits);
#else
  return __builtin_popcount(bits);
#endif
}

// The only atomics. No result depends on the order in which threads reach them.
using Atomic = unsigned long long;

template <class T>
POOL_DEVICE void raise_to(T* place, T value) {
#if defined(__CUDA_ARCH__)
  atomicMax(place, value);
#else
  *place = max(*place, value);
#endif
}

// Returns what was there.
template <class T>
POOL_DEVICE T add_to(T* place, typename Tag<T>::type value) {
#if defined(__CUDA_ARCH__)
  return atomicAdd(place, value);
#else
  return (*place += value) - value;
#endif
}

}  // namespace torch_pool::cuda
