#include <cuda_runtime.h>

#include "cuda/launch.h"
#include "cuda/run.h"

namespace torch_pool::cuda {
namespace {

// See Note [Blocks] in threads/grid.h.
struct Block {
  template <class T>
  using Array = T*;

  int number;

  POOL_DEVICE int index() const { return number; }
  POOL_DEVICE void sync() const { __syncthreads(); }

  template <class T, int Count, int Id>
  POOL_DEVICE T* shared() const {
    __shared__ T memory[Count];
    return memory;
  }

  template <class T>
  struct Local {
    T* own;
    POOL_DEVICE T& operator[](int) const { return *own; }
  };

  template <class T>
  POOL_DEVICE Local<T> local(T& registers) const {
    return {&registers};
  }

  template <class Phase>
  POOL_DEVICE void each(const Phase& phase) const {
    phase(int(threadIdx.x));
  }
};

// How many blocks of a body a multiprocessor should have the registers for.
template <class Body, class = void>
constexpr int kBlocksOf = 2;
template <class Body>
constexpr int kBlocksOf<Body, std::void_t<decltype(Body::kBlocks)>> = Body::kBlocks;

// A grid constant is indexed where it lies, instead of being copied to each thread's stack.
template <class Body>
__global__ void __launch_bounds__(kBlockThreads, kBlocksOf<Body>)
    kernel(const __grid_constant__ Body body) {
  Block block = {int(blockIdx.x)};
  body(block);
}

// It is unlikely to run if it has flags, and so has few blocks, which take turns.
template <class Body>
__global__ void __launch_bounds__(kBlockThreads, 1)
    kernel_if(const __grid_constant__ Body body, unsigned blocks, const int* flags) {
  if (flags && !(flags[0] && flags[1])) return;
  POOL_LOOP
  for (unsigned number = blockIdx.x; number < blocks; number += gridDim.x) {
    Block block = {int(number)};
    body(block), block.sync();
  }
}

// Four blocks to a multiprocessor leave each thread 64 registers. When its loops take
// Turns turns, a thread moves Bytes; they are in the name for tests/kernels/check_machine_code.py.
template <class Body, int Turns, int Bytes>
__global__ void __launch_bounds__(kBlockThreads, 4) fast_kernel(const __grid_constant__ Body body) {
  Block block = {int(blockIdx.x)};
  body(block);
}

void check(cudaError_t status) {
  require(status == cudaSuccess, "a CUDA kernel failed to launch: ", cudaGetErrorString(status));
}

template <class Body>
unsigned grid_of(int64_t blocks) {
  static_assert(sizeof(Body) <= 4080, "the limit on a kernel's arguments");
  require(blocks <= INT32_MAX, "the result is too large for CUDA: ", blocks, " blocks");
  return blocks;
}

// See run.h.
struct Gpu : Scratch {
  static constexpr bool is_wide = false;

  cudaStream_t stream;

  void* allocate_zeros(int64_t count, int64_t bytes) {
    void* const memory = allocate(count, bytes);
    check(cudaMemsetAsync(memory, 0, count * bytes, stream));
    return memory;
  }

  template <class Body>
  void launch(const char*, const Body& body, int64_t blocks) const {
    kernel<<<grid_of<Body>(blocks), kBlockThreads, 0, stream>>>(body);
    check(cudaGetLastError());
  }

  template <class Body>
  void launch_if(const int* flags, const char*, const Body& body, int64_t blocks) const {
    const unsigned all = grid_of<Body>(blocks), few = min(all, kBusyThreads / kBlockThreads);
    kernel_if<<<flags ? few : all, kBlockThreads, 0, stream>>>(body, all, flags);
    check(cudaGetLastError());
  }

  template <class Body>
  void launch_fast(const char*, const Body& body, int64_t blocks) const {
    fast_kernel<Body, Body::kTurns, Body::kBytes>
        <<<unsigned(blocks), kBlockThreads, 0, stream>>>(body);
    check(cudaGetLastError());
  }
};

}  // namespace

void launch(const Job& job, int device, void* stream, const Allocate& allocate) {
  check(cudaSetDevice(device));  // a wheel has a CUDA runtime of its own
  // Below a few megabytes, more launches would cost time and save nothing: torch's allocator takes
  // its memory in blocks of 2 MB.
  Gpu gpu{{job, 3 << 20, allocate}, static_cast<cudaStream_t>(stream)};
  run(job, gpu);
}

}  // namespace torch_pool::cuda
