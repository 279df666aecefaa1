// Runs CUDA kernel bodies on the host: every thread of every block, one after another.
#pragma once

#include <memory>
#include <vector>

#include "cuda/run.h"

namespace torch_pool::testing {

class EmulatedGpu {
 public:
  // A low limit on blocks makes small tensors loop, as huge ones do on a GPU.
  explicit EmulatedGpu(unsigned max_blocks) : max_blocks_(max_blocks) {}

  void* allocate(int64_t count, int element_bytes) {
    memory_.emplace_back(new char[count * element_bytes]);
    return memory_.back().get();
  }

  // Last thread first, so that nothing can rely on the natural order.
  template <class Body>
  void launch(const Body& body, int64_t count) const {
    const unsigned blocks = cuda::blocks_for(count, max_blocks_);
    require(blocks > 0, "CUDA refuses an empty grid");
    for (unsigned block = blocks; block-- > 0;) {
      for (unsigned thread = cuda::kBlockThreads; thread-- > 0;) {
        cuda::run_thread(body, count, blocks, block, thread);
      }
    }
  }

 private:
  unsigned max_blocks_;
  std::vector<std::unique_ptr<char[]>> memory_;
};

}  // namespace torch_pool::testing
