#include <cuda_runtime.h>

#include "cuda/launch.h"
#include "cuda/run.h"

namespace torch_pool::cuda {
namespace {

// A grid constant is indexed where it lies, instead of being copied to each thread's stack.
template <class Body>
__global__ void __launch_bounds__(kBlockThreads, 1)
    kernel(const __grid_constant__ Body body, int64_t count) {
  run_thread(body, count, gridDim.x, blockIdx.x, threadIdx.x);
}

struct Gpu {
  cudaStream_t stream;
  const std::function<void*(int64_t)>& allocate_bytes;

  void* allocate(int64_t count, int element_bytes) const {
    return allocate_bytes(checked_product(count, element_bytes, "a partial result's size"));
  }

  template <class Body>
  void launch(const Body& body, int64_t count) const {
    kernel<<<blocks_for(count, kMaxBlocks), kBlockThreads, 0, stream>>>(body, count);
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
