// Runs CUDA kernel bodies on the host: every thread of every block, one after another.
#pragma once

#include <cstdlib>
#include <memory>
#include <set>
#include <string>
#include <vector>

#include "core/reductions/table.h"
#include "cuda/threads/grid.h"
#include "cuda/threads/view.h"

namespace torch_pool::testing {

// A fault that the checks must catch: "bound" leaves each allocation a byte short, and a file
// and line, as in "csrc/cuda/fold/tile.h:90", leaves out the barrier there.
inline const std::string kPlanted = std::getenv("PLANTED") ? std::getenv("PLANTED") : "";

// How often warps have gone to shared memory, and how many further turns bank conflicts cost them.
struct BankCounts {
  int64_t requests = 0, conflicts = 0;
};

// See Note [Blocks] in csrc/cuda/threads/grid.h. A thread runs from one barrier to the next before
// another starts, so a missing barrier shows in one of the two orders.
class EmulatedBlock {
 public:
  template <class T>
  struct Array {
    T* memory;
    EmulatedBlock* block;

    Array operator+(int64_t i) const { return {memory + i, block}; }
    T& operator[](int64_t i) const {
      if (block->banks_ && block->thread_ >= 0)
        block->words_[block->thread_].push_back(uintptr_t(memory + i) / 4);
      return memory[i];
    }
  };

  // `banks` may be null.
  EmulatedBlock(int index, bool ascending, BankCounts* banks)
      : index_(index), ascending_(ascending), banks_(banks), words_(banks ? kThreads : 0) {}

  int index() const { return index_; }

  template <class F>
  void each(const F& phase) {
    const auto run = [](const void* own, int thread) { (*static_cast<const F*>(own))(thread); };
    static_assert(std::is_trivially_destructible_v<F>);
    phases_.push_back({run, new (arrays_.emplace_back(new char[sizeof(F)]).get()) F(phase)});
  }

  // Exactly as large as was asked, and full of NaNs.
  template <class T, int Count, int>
  Array<T> shared() {
    void* memory = arrays_.emplace_back(new char[Count * sizeof(T)]).get();
    return {static_cast<T*>(memset(memory, 0xff, Count * sizeof(T))), this};
  }

  template <class T>
  T* local(T&) {
    return reinterpret_cast<T*>(arrays_.emplace_back(new char[kThreads * sizeof(T)]).get());
  }

  void sync(const char* file = __builtin_FILE(), int line = __builtin_LINE()) {
    if (!kPlanted.empty() && kPlanted == file + (":" + std::to_string(line))) return;
    run_phases();
    phases_.clear(), thread_ = -1;
    for (int first = 0; banks_ && first < kThreads; first += kWarp) count_conflicts(first);
  }

 private:
  static constexpr int kThreads = cuda::kBlockThreads, kWarp = 32, kBanks = 32;

  struct Phase {
    void (*run)(const void*, int);
    const void* captures;
  };

  // Most threads of a small case have nothing to do, so checking this loop would take the longest.
  __attribute__((no_sanitize("address", "undefined"), noinline)) void run_phases() {
    const Phase *const first = phases_.data(), *const end = first + phases_.size();
    for (int i = 0; i < kThreads && first < end; ++i) {
      thread_ = ascending_ ? i : kThreads - 1 - i;
      for (const Phase* phase = first; phase < end; ++phase) phase->run(phase->captures, thread_);
    }
  }

  // Takes each thread's n-th access for one instruction of the warp. A bank serves a word a turn.
  void count_conflicts(int first) {
    for (size_t n = 0;; ++n) {
      std::set<uintptr_t> by_bank[kBanks];
      size_t turns = 0;
      for (int thread = first; thread < first + kWarp; ++thread) {
        if (n >= words_[thread].size()) continue;
        std::set<uintptr_t>& bank = by_bank[words_[thread][n] % kBanks];
        bank.insert(words_[thread][n]), turns = max(turns, bank.size());
      }
      if (turns == 0) break;
      ++banks_->requests, banks_->conflicts += turns - 1;
    }
    for (int thread = first; thread < first + kWarp; ++thread) words_[thread].clear();
  }

  const int index_;
  const bool ascending_;
  BankCounts* const banks_;
  int thread_ = -1;
  std::vector<std::vector<uintptr_t>> words_;  // that each thread has touched since the barrier
  std::vector<Phase> phases_;
  std::vector<std::unique_ptr<char[]>> arrays_;
};

// A Device; see csrc/cuda/run.h.
class EmulatedGpu : public cuda::Scratch {
 public:
  struct Launch {
    const char* route;
    bool is_fast;
    int64_t blocks;
    BankCounts banks;
    int64_t blocks_run = 0;
  };

  bool is_wide = false;
  bool ascending = true;  // the order of blocks and threads, on which nothing may depend
  int sampled = 0;        // if not 0, it runs only so many blocks of a launch, and counts conflicts

  std::vector<Launch> launches;
  bool has_repeated = false;  // a fold in doubles
  int64_t most_held = 0;

  explicit EmulatedGpu(const Job& job, int64_t least_scratch = 0)
      : Scratch(job, least_scratch, [this](int64_t bytes) {
          most_held = max(most_held, held() + bytes);
          return std::shared_ptr<char[]>(new char[bytes - (kPlanted == "bound")]);
        }) {}

  void run(const Job& job);

  void* allocate_zeros(int64_t count, int64_t bytes) {
    return memset(allocate(count, bytes), 0, count * bytes);
  }

  template <class Body>
  void launch(const char* route, const Body& body, int64_t blocks) {
    require(blocks > 0, "CUDA refuses an empty grid");
    Launch& own = launches.emplace_back(Launch{route, false, blocks, {}});
    for (int64_t i = 0; i < blocks; i += sampled ? ceil_div(blocks, sampled) : 1) {
      EmulatedBlock block(ascending ? i : blocks - 1 - i, ascending,
                          sampled ? &own.banks : nullptr);
      body(block), ++own.blocks_run;
      block.sync();
    }
  }

  template <class Body>
  void launch_if(const int* flags, const char* route, const Body& body, int64_t blocks) {
    if (flags && !(flags[0] && flags[1])) return;
    launch(route, body, blocks), has_repeated |= flags != nullptr;
  }

  template <class Body>
  void launch_fast(const char* route, const Body& body, int64_t blocks) {
    launch(route, body, blocks);
    launches.back().is_fast = true;
  }
};

}  // namespace torch_pool::testing
