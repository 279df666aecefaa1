#include "backend.h"
#include "emulated_gpu.h"

namespace torch_pool::testing {

std::vector<Backend> backends(const std::string& route) {
  require(route.empty(), "the CUDA kernels have no routes, got ", route);
  const auto emulation = [](bool always_64_bits) {
    return [=](const Job& job, uint64_t, int threads) {
      EmulatedGpu gpu(threads == 1 ? cuda::kMaxBlocks : threads);
      cuda::run(job, gpu, always_64_bits);
    };
  };
  return {{"cuda32", emulation(false)}, {"cuda64", emulation(true)}};
}

}  // namespace torch_pool::testing
