// Registers the CUDA kernels behind the operators that cpu.cpp defines.
#define USE_CUDA  // declares the stream accessor
#include <torch/csrc/stable/accelerator.h>

#include "cuda/launch.h"
#include "ops/operators.h"

namespace torch_pool {
namespace {

struct CudaBackend : BasicBackend {
  static constexpr int kMaxViewRank = cuda::kMaxViewRank;

  static void run(const Job& job, Device device) {
    const torch::stable::accelerator::DeviceGuard guard(device.second);
    void* stream = nullptr;
    require(aoti_torch_get_current_cuda_stream(device.second, &stream) == AOTI_TORCH_SUCCESS,
            "cannot get the current stream of CUDA device ", device.second);
    // torch reuses freed memory in stream order, so these may go before the kernels have run.
    cuda::launch(job, device.second, stream, [&](int64_t bytes) {
      const auto owner = std::make_shared<Tensor>(empty({bytes}, {1}, Type::UInt8, device));
      return std::shared_ptr<void>(owner, owner->data_ptr());
    });
  }
};

}  // namespace

STABLE_TORCH_LIBRARY_IMPL(torch_pool, CUDA, library) { Operators<CudaBackend>::implement(library); }

}  // namespace torch_pool
