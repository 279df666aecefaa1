// What the operators need of the CUDA kernels, free of CUDA's headers as the kernels are of
// torch's.
#pragma once

#include <functional>
#include <memory>

#include "core/job.h"
#include "cuda/threads/grid.h"

namespace torch_pool::cuda {

// Gives that many bytes of device memory, which work queued before its release may use.
using Allocate = std::function<std::shared_ptr<void>(int64_t)>;

// Queues the job on a cudaStream_t of torch's current device, without waiting for it.
void launch(const Job& job, int device, void* stream, const Allocate& allocate);

}  // namespace torch_pool::cuda
