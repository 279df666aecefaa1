// What the operators need of the CUDA kernels, free of CUDA's headers as the kernels are of
// torch's.
#pragma once

#include <functional>

#include "core/job.h"
#include "cuda/threads/grid.h"

namespace torch_pool::cuda {

// Queues the job on a cudaStream_t of the current device, without waiting for it.
// allocate(bytes) gives device memory that stays valid for work on that stream.
void launch(const Job& job, void* stream, const std::function<void*(int64_t)>& allocate);

}  // namespace torch_pool::cuda
