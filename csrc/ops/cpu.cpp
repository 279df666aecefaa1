// The schemas, and the CPU kernels behind them.
#if defined(__linux__)
#include <sys/mman.h>
#endif

#include "cpu/plan/routes.h"
#include "cpu/run.h"
#include "ops/operators.h"

namespace torch_pool {
namespace {

std::atomic<cpu::Isa> isa_in_use{cpu::best_isa()};

// Uses the best instruction set up to `most` (a negative one changes nothing), and returns it.
int64_t limit_isa(int64_t most) {
  if (most >= 0) isa_in_use = cpu::Isa(lesser(most, int64_t(cpu::best_isa())));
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

bool is_verbose() {
  static const char* const setting = std::getenv("TORCH_POOL_VERBOSE");
  static const bool verbose = setting && *setting && std::strcmp(setting, "0") != 0;
  return verbose;
}

struct CpuBackend : BasicBackend {
  static void run(const Job& job, Device) {
    cpu::run(job, {isa_in_use, {launch}, {}, {routes_off, 0}, is_verbose()});
  }

  static bool transpose(const void* source, void* dest, std::array<int64_t, 3> shape,
                        int element_bytes) {
    return cpu::transpose(source, dest, {shape[0], shape[1], shape[2]}, element_bytes,
                          {isa_in_use, {launch}});
  }

  static void launch(int64_t count, int64_t grain, cpu::Threads::Task task, void* context) {
    torch::stable::parallel_for(0, count, grain,
                                [&](int64_t begin, int64_t end) { task(begin, end, context); });
  }

  // Faulting a large tensor in 4 KB at a time takes several times as long as pooling it.
  static void will_fill([[maybe_unused]] void* memory, [[maybe_unused]] int64_t bytes) {
#if defined(MADV_HUGEPAGE)
    constexpr uintptr_t kHugePage = 2 << 20;
    if (bytes < int64_t(2 * kHugePage)) return;
    const uintptr_t begin = round_up(uintptr_t(memory), kHugePage);
    const uintptr_t end = (uintptr_t(memory) + bytes) / kHugePage * kHugePage;
    madvise(reinterpret_cast<void*>(begin), end - begin, MADV_HUGEPAGE);  // only advice: may fail
#endif
  }
};

}  // namespace

// See Note [Arguments] in layout.h, Note [Packed] in boxing.h, and Op in core/job.h.
STABLE_TORCH_LIBRARY(torch_pool, library) {
  using Text = const std::string&;
  const auto define = [&](Text name, Text tensors, Text options = "", Text result = "Tensor") {
    const std::string ints = ", SymInt[] windows, int[] order" + options;
    library.def((name + "(" + tensors + ints + ") -> " + result).c_str());
    library.def((name + ".packed(" + tensors + ", str packed) -> " + result).c_str());
  };
  const char* keyed = "Tensor input, Tensor cell_keys, Tensor window_keys";
  define("extreme", "Tensor input", ", bool minimum");
  define("extreme_offsets", "Tensor input", ", bool minimum", "(Tensor, Tensor)");
  define("sum", "Tensor input", ", int counting, SymInt divisor");
  define("spread", "Tensor input", ", int counting, SymInt divisor");
  define("gather", "Tensor input, Tensor offsets");
  define("scatter", "Tensor input, Tensor offsets");
  define("indices", "Tensor offsets");
  define("tied_sum", keyed);
  define("tied_spread", keyed);
  define("take", "Tensor input, Tensor indices");
  define("put", "Tensor input, Tensor indices");
  library.def("_limit_isa(int most) -> int");
  library.def("_switch_off_route(int row) -> str");
}

STABLE_TORCH_LIBRARY_IMPL(torch_pool, CPU, library) { Operators<CpuBackend>::implement(library); }

STABLE_TORCH_LIBRARY_IMPL(torch_pool, CompositeExplicitAutograd, library) {
  library.impl("_limit_isa", boxed<limit_isa>);
  library.impl("_switch_off_route", boxed<switch_off_route>);
}

}  // namespace torch_pool
