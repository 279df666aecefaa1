// The one copy of the kernels that all checks on the host share, since they are slow to compile.
#include "emulated_gpu.h"

#include "cuda/run.h"

namespace torch_pool::testing {

void EmulatedGpu::run(const Job& job) { cuda::run(job, *this); }

}  // namespace torch_pool::testing
