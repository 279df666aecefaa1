#include <cuda_runtime.h>

#include "cuda/launch.h"
#include "cuda/run.h"

namespace torch_pool::cuda {
namespace {

// See Note [Blocks] in threads/grid.h.
struct Block {
  template <class T>
  using Array = T*;

  POOL_DEVICE int index() const { return blockIdx.x; }
  POOL_DEVICE void sync() const { __syncthreads(); }

  template <class T, int Count, int Id>
  POOL_DEVICE T* shared() const {
    __shared__ T memory[Count];
    return memory;
  }

  template <class Phase>
  POOL_DEVICE void each(const Phase& phase) const {
    phase(int(threadIdx.x));
  }
};

// A grid constant is indexed where it lies, instead of being copied to each thread's stack.
template <class Body>
__global__ void __launch_bounds__(kBlockThreads, 1) kernel(const __grid_constant__ Body body) {
  Block block;
  body(block);
}

// Four blocks to a multiprocessor leave each thread 64 registers. When its loops take
// Turns turns, a thread moves Bytes; they are in the name for tests/kernels/check_machine_code.py.
template <class Body, int Turns, int Bytes>
__global__ void __launch_bounds__(kBlockThreads, 4) fast_kernel(const __grid_constant__ Body body) {
  Block block;
  body(block);
}

void check(cudaError_t status) {
  require(status == cudaSuccess, "a CUDA kernel failed to launch: ", cudaGetErrorString(status));
}

// See run.h.
struct Gpu {
  static constexpr bool is_wide = false;
  static constexpr int64_t spare_bytes = 64 << 20;

  cudaStream_t stream;
  const std::function<void*(int64_t)>& allocate_bytes;

  void* allocate(int64_t count, int64_t bytes) const {
    return allocate_bytes(checked_product(count, bytes, "a partial result's size"));
  }

  void* allocate_zeros(int64_t count, int64_t bytes) const {
    void* const memory = allocate(count, bytes);
    check(cudaMemsetAsync(memory, 0, count * bytes, stream));
    return memory;
  }

  template <class Body>
  void launch(const char*, const Body& body, int64_t blocks) const {
    static_assert(sizeof(Body) <= 4096, "the limit on a kernel's arguments");
    require(blocks <= INT32_MAX, "the result is too large for CUDA: ", blocks, " blocks");
    kernel<<<unsigned(blocks), kBlockThreads, 0, stream>>>(body);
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

void launch(const Job& job, void* stream, const std::function<void*(int64_t)>& allocate) {
  Gpu gpu{static_cast<cudaStream_t>(stream), allocate};
  run(job, gpu);
}

}  // namespace torch_pool::cuda
