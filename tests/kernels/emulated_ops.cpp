// Replaces the CPU kernels with the CUDA kernels run on the host, so that the Python tests reach
// them through the real operators. Load it with pytest's --overlay.
#include <cstdlib>

#include "emulated_gpu.h"
#include "ops/operators.h"

namespace torch_pool::testing {
namespace {

struct EmulatedBackend : BasicBackend {
  static constexpr int kMaxViewRank = cuda::kMaxViewRank;

  static void run(const Job& job, Device) {
    EmulatedGpu gpu(job);
    gpu.ascending = gpu.is_wide = std::getenv("EMULATE_64_BITS") != nullptr;
    gpu.run(job);
  }
};

}  // namespace

STABLE_TORCH_LIBRARY_IMPL(torch_pool, CPU, library) {
  Operators<EmulatedBackend>::implement(library);
}

}  // namespace torch_pool::testing
