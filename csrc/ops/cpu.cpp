// Registers the operators, and the CPU kernels behind them.
#if defined(__linux__)
#include <sys/mman.h>
#endif

#include "cpu/plan/route.h"
#include "cpu/run.h"
#include "ops/operators.h"

namespace torch_pool {
namespace {

std::atomic<cpu::Isa> isa_in_use{cpu::best_isa()};

// Uses the best instruction set up to `limit` (a negative one changes nothing), and returns it.
int64_t limit_isa(int64_t limit) {
  if (limit >= 0) isa_in_use = cpu::best_isa(cpu::Isa(min(limit, int64_t(cpu::Isa::Avx512))));
  return int64_t(isa_in_use.load());
}

std::atomic<uint32_t> routes_off{0};

// For measuring what a route is worth. Takes its row in the table, or -1 for none, and returns its
// name. The last route, which takes what no other does, stays on.
std::string switch_off_route(int64_t row) {
  const bool exists = 0 <= row && row < cpu::kRouteCount - 1;
  routes_off = exists ? 1 << row : 0;
  return exists ? cpu::kRoutes[row].name : "";
}

// An environment variable that "0" switches off, and anything else on.
bool switch_from(const char* variable, bool if_unset) {
  const char* setting = std::getenv(variable);
  return setting && *setting ? std::strcmp(setting, "0") != 0 : if_unset;
}

struct CpuBackend : BasicBackend {
  static void run(const Job& job, Device device) {
    static const bool verbose = switch_from("TORCH_POOL_VERBOSE", false);
    try {
      const cpu::Threads threads = {launch, int(torch::stable::get_num_threads())};
      cpu::run(job, {isa_in_use, threads, {}, {routes_off, 0}, verbose});
    } catch (const std::bad_alloc&) {
      out_of_memory(device, "scratch memory for pooling");
    }
  }

  static void launch(int64_t count, int64_t grain, cpu::Threads::Task task, void* context) {
    torch::stable::parallel_for(0, count, grain,
                                [&](int64_t begin, int64_t end) { task(begin, end, context); });
  }

  // Asks for huge pages: mapping a large tensor 4 KB at a time can take longer than pooling it.
  static void will_fill([[maybe_unused]] void* memory, [[maybe_unused]] int64_t bytes) {
#if defined(MADV_HUGEPAGE)
    constexpr uintptr_t kHugePage = 2 << 20;
    static const bool advises = switch_from("TORCH_POOL_HUGE_PAGES", true);
    if (!advises || bytes < int64_t(2 * kHugePage)) return;
    const uintptr_t begin = round_up(uintptr_t(memory), kHugePage);
    const uintptr_t end = (uintptr_t(memory) + bytes) / kHugePage * kHugePage;
    madvise(reinterpret_cast<void*>(begin), end - begin, MADV_HUGEPAGE);  // only advice: may fail
#endif
  }
};

}  // namespace

STABLE_TORCH_LIBRARY(torch_pool, library) {
  Operators<CpuBackend>::define(library);
  library.def("_limit_isa(int limit) -> int");
  library.def("_switch_off_route(int row) -> str");
}

STABLE_TORCH_LIBRARY_IMPL(torch_pool, CPU, library) { Operators<CpuBackend>::implement(library); }

STABLE_TORCH_LIBRARY_IMPL(torch_pool, CompositeExplicitAutograd, library) {
  library.impl("_limit_isa", boxed<limit_isa>);
  library.impl("_switch_off_route", boxed<switch_off_route>);
}

}  // namespace torch_pool
