// The caller's thread pool, behind a plain function.
#pragma once

#include <atomic>
#include <exception>

#include "core/axis.h"

namespace torch_pool::cpu {

struct Threads {
  using Task = void (*)(int64_t begin, int64_t end, void* context);
  // Cuts [0, items) into at most one range per thread, of `grain` or more.
  void (*launch)(int64_t items, int64_t grain, Task task, void* context);
  int count;  // only an exact result may be cut up by it; see Note [Plans]

  // Calls work(Range) on the pool. An exception arrives here whole, which torch's pool cannot do.
  template <class Work>
  void run(int64_t items, int64_t grain, const Work& work) const {
    if (items <= max(grain, 1)) return work(Range{0, items});
    struct Context {
      const Work& work;
      std::atomic<bool> failed{false};
      std::exception_ptr error{};
    } context{work};
    const Task task = [](int64_t begin, int64_t end, void* erased) {
      auto& context = *static_cast<Context*>(erased);
      try {
        context.work(Range{begin, end});
      } catch (...) {
        if (!context.failed.exchange(true)) context.error = std::current_exception();
      }
    };
    launch(items, max(grain, 1), task, &context);
    if (context.error) std::rethrow_exception(context.error);
  }
};

}  // namespace torch_pool::cpu
