#include <cuda_runtime.h>

#include "cuda/launch.h"
#include "cuda/run.h"

namespace torch_pool::cuda {
namespace {

// A grid constant is indexed where it lies, instead of being copied to each thread's stack.
template <class Body>
__global__ void __launch_bounds__(kBlockThreads, 1)
    general_kernel(const __grid_constant__ Body body, int64_t count) {
  run_thread(body, count, gridDim.x, blockIdx.x, threadIdx.x);
}

// See Note [Blocks] in grid.h.
struct Block {
  POOL_DEVICE int index() const { return blockIdx.x; }
  POOL_DEVICE void sync() const { __syncthreads(); }

  template <class T, int Count, int Id>
  POOL_DEVICE T* shared() const {
    __shared__ __align__(kPackBytes) T memory[Count];
    return static_cast<T*>(
        __cvta_shared_to_generic(pinned(unsigned(__cvta_generic_to_shared(memory)))));
  }

  template <class Phase>
  POOL_DEVICE void each(const Phase& phase) const {
    phase(int(threadIdx.x));
  }
};

// Four blocks to a multiprocessor leave each thread 64 registers. When its loops take Turns turns,
// a thread moves Bytes; they are in the name for tests/kernels/check_machine_code.py.
template <class Body, int Turns, int Bytes>
__global__ void __launch_bounds__(kBlockThreads, 4) fast_kernel(const __grid_constant__ Body body) {
  Block block;
  body(block);
}

struct Gpu {
  cudaStream_t stream;
  const std::function<void*(int64_t)>& allocate_bytes;

  void* allocate(int64_t count, int element_bytes) const {
    return allocate_bytes(checked_product(count, element_bytes, "a partial result's size"));
  }

  template <class Body>
  void launch(const Body& body, int64_t count) const {
    general_kernel<<<blocks_for(count, kMaxBlocks), kBlockThreads, 0, stream>>>(body, count);
    check_launch();
  }

  template <class Body>
  void launch_blocks(const Body& body, int64_t blocks) const {
    fast_kernel<Body, Body::kTurns, Body::kBytes>
        <<<unsigned(blocks), kBlockThreads, 0, stream>>>(body);
    check_launch();
  }

  static void check_launch() {
    const cudaError_t status = cudaGetLastError();
    require(status == cudaSuccess, "a CUDA kernel failed to launch: ", cudaGetErrorString(status));
  }
};

}  // namespace

void launch(const Job& job, void* stream, const std::function<void*(int64_t)>& allocate) {
  Gpu gpu{static_cast<cudaStream_t>(stream), allocate};
  run(job, gpu);
}

}  // namespace torch_pool::cuda
