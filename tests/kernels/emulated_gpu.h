// Runs CUDA kernel bodies on the host: every thread of every block, one after another.
#pragma once

#include <functional>
#include <memory>
#include <set>
#include <string>
#include <vector>

#include "cuda/run.h"

namespace torch_pool::testing {

// See Note [Blocks] in csrc/cuda/threads/grid.h. A thread runs from one barrier to the next before
// another starts, so a missing barrier shows in one of the two orders.
class EmulatedBlock {
 public:
  EmulatedBlock(int index, bool ascending) : index_(index), ascending_(ascending) {}

  int index() const { return index_; }
  void each(std::function<void(int)> phase) { phases_.push_back(std::move(phase)); }

  // Exactly as large as was asked, and full of NaNs.
  template <class T, int Count, int>
  T* shared() {
    void* memory = arrays_.emplace_back(new char[Count * sizeof(T)]).get();
    return static_cast<T*>(memset(memory, 0xff, Count * sizeof(T)));
  }

  void sync() {
    for (int i = 0; i < cuda::kBlockThreads; ++i) {
      for (const auto& phase : phases_) phase(ascending_ ? i : cuda::kBlockThreads - 1 - i);
    }
    phases_.clear();
  }

 private:
  const int index_;
  const bool ascending_;
  std::vector<std::function<void(int)>> phases_;
  std::vector<std::unique_ptr<char[]>> arrays_;
};

class EmulatedGpu {
 public:
  // A low limit on blocks makes small tensors loop, as huge ones do on a GPU. `ascending` is the
  // order of blocks and threads, on which nothing may depend.
  EmulatedGpu(unsigned max_blocks, bool ascending)
      : max_blocks_(max_blocks), ascending_(ascending) {}

  void* allocate(int64_t count, int element_bytes) {
    memory_.emplace_back(new char[count * element_bytes]);
    return memory_.back().get();
  }

  template <class Body>
  void launch(const Body& body, int64_t count) {
    const unsigned blocks = cuda::blocks_for(count, max_blocks_);
    in_order(blocks, [&](unsigned block) {
      in_order(cuda::kBlockThreads,
               [&](unsigned thread) { cuda::run_thread(body, count, blocks, block, thread); });
    });
    routes.insert(route_of(body, 0));
  }

  template <class Body>
  void launch_blocks(const Body& body, int64_t blocks) {
    require(routes.empty() && memory_.empty(), "a fast kernel must be the only launch");
    in_order(blocks, [&](unsigned index) {
      EmulatedBlock block(index, ascending_);
      body(block);
      block.sync();
    });
    routes.insert(Body::kRoute);
  }

  std::set<std::string> routes;  // that have run

 private:
  template <class Body>
  static auto route_of(const Body&, int) -> std::decay_t<decltype(Body::kRoute)> {
    return Body::kRoute;
  }
  template <class Body>
  static const char* route_of(const Body&, ...) {
    return "indexing";
  }

  template <class F>
  void in_order(unsigned count, const F& f) const {
    require(count > 0, "CUDA refuses an empty grid");
    for (unsigned i = 0; i < count; ++i) f(ascending_ ? i : count - 1 - i);
  }

  const unsigned max_blocks_;
  const bool ascending_;
  std::vector<std::unique_ptr<char[]>> memory_;
};

}  // namespace torch_pool::testing
