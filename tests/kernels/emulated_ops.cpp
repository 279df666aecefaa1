// Replaces the CPU kernels with the CUDA kernels run on the host, so that the Python tests reach
// them through the real operators. Load it with pytest's --overlay.
#include <cstdlib>

#include "emulated_gpu.h"
#include "ops/operators.h"

namespace torch_pool::testing {
namespace {

struct EmulatedBackend : BasicBackend {
  static void run(const Job& job, Device) {
    static const bool always_64_bits = std::getenv("EMULATE_64_BITS") != nullptr;
    EmulatedGpu gpu(3, always_64_bits);
    cuda::run(job, gpu, always_64_bits);
  }
};

}  // namespace

STABLE_TORCH_LIBRARY_IMPL(torch_pool, CPU, library) {
  Operators<EmulatedBackend>::implement(library);
}

}  // namespace torch_pool::testing
