// What the operators need of the CUDA kernels, free of CUDA's headers as the kernels are of
// torch's.
#pragma once

#include "cuda/threads/grid.h"
#include "cuda/threads/scratch.h"

namespace torch_pool::cuda {

// Queues the job on a cudaStream_t of torch's current device, without waiting for it.
void launch(const Job& job, int device, void* stream, const Allocate& allocate);

}  // namespace torch_pool::cuda
