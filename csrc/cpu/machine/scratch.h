// Working memory for one thread during one call.
#pragma once

#include <cstdlib>
#include <memory>
#include <new>
#include <utility>

#include "core/base.h"

namespace torch_pool::cpu {

// A buffer that grows on demand. A thread keeps its small ones for the next call, because fresh
// pages cost more than a kernel.
class Scratch {
 public:
  Scratch() = default;
  Scratch(const Scratch&) {}  // which starts empty
  ~Scratch() { give_back(); }

  // Room for `count` elements; never null. What was there before is lost if it has to grow.
  template <class T = char>
  T* reserve(int64_t count) {
    const int64_t bytes = max<int64_t>(count * sizeof(T), 1);
    if (bytes > block_.bytes) grow(bytes);
    return static_cast<T*>(block_.memory.get());
  }

 private:
  static constexpr std::align_val_t kAlignment{64};
  static constexpr int kSpares = 12;
#if defined(__SANITIZE_ADDRESS__)
  static constexpr int64_t kMaxKept = 0;  // exact sizes, so that overruns show
#else
  static constexpr int64_t kMaxKept = 1 << 20;
#endif

  struct Free {
    void operator()(void* memory) const { operator delete(memory, kAlignment); }
  };

  struct Block {
    std::unique_ptr<void, Free> memory;
    int64_t bytes = 0;
  };

  static Block (&spares()) [kSpares] {
    static thread_local Block blocks[kSpares];
    return blocks;
  }

  // Takes the smallest spare that is large enough.
  void grow(int64_t bytes) {
    give_back();
    Block* best = nullptr;
    for (Block& spare : spares()) {
      if (spare.bytes >= bytes && (!best || spare.bytes < best->bytes)) best = &spare;
    }
    block_ = best ? std::exchange(*best, {}) : Block{{operator new(bytes, kAlignment), {}}, bytes};
  }

  // Takes the place of the smallest spare, if that is smaller.
  void give_back() {
    if (block_.bytes == 0) return;
    Block* smallest = spares();
    for (Block& spare : spares()) smallest = spare.bytes < smallest->bytes ? &spare : smallest;
    if (smallest->bytes < block_.bytes && block_.bytes <= kMaxKept) std::swap(*smallest, block_);
    block_ = {};
  }

  Block block_;
};

}  // namespace torch_pool::cpu
