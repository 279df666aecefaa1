// Working memory for one thread during one call.
#pragma once

#include <cstdlib>
#include <memory>
#include <new>

#include "core/base.h"

namespace torch_pool::cpu {

// A thread keeps its last block, if small, for the next call: fresh pages cost more than a kernel.
class Scratch {
 public:
  Scratch() = default;

  explicit Scratch(int64_t bytes) {
    if (spare().memory && spare().bytes >= bytes) {
      block_ = std::move(spare());
      return;
    }
    block_.bytes = round_up(greater(bytes, 1), kAlignment);
    block_.memory.reset(static_cast<char*>(std::aligned_alloc(kAlignment, block_.bytes)));
    if (!block_.memory) throw std::bad_alloc();
  }

  Scratch(Scratch&&) = default;
  Scratch& operator=(Scratch&&) = default;

  ~Scratch() {
    if (!block_.memory || block_.bytes > kMostKept) return;
    if (!spare().memory || spare().bytes < block_.bytes) spare() = std::move(block_);
  }

  char* data() const { return block_.memory.get(); }

  static constexpr int64_t kAlignment = 64;

 private:
#if defined(__SANITIZE_ADDRESS__)
  static constexpr int64_t kMostKept = 0;  // exact sizes, so that overruns show
#else
  static constexpr int64_t kMostKept = 4 << 20;
#endif

  struct Free {
    void operator()(char* memory) const { std::free(memory); }
  };

  struct Block {
    std::unique_ptr<char, Free> memory;
    int64_t bytes = 0;
  };

  static Block& spare() {
    static thread_local Block block;
    return block;
  }

  Block block_;
};

// Hands out aligned pieces of a block. Run it once without a block to learn the size.
class Carver {
 public:
  explicit Carver(char* block = nullptr) : block_(block) {}

  char* take(int64_t bytes) {
    char* piece = block_ ? block_ + used_ : nullptr;
    used_ += round_up(bytes, Scratch::kAlignment);
    return piece;
  }

  int64_t used() const { return used_; }

 private:
  char* block_;
  int64_t used_ = 0;
};

}  // namespace torch_pool::cpu
