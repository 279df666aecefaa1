#include "backend.h"
#include "emulated_gpu.h"

namespace torch_pool::testing {

// With 64 bits, no job takes a fast kernel.
static Backend emulation(const char* name, bool always_64_bits, std::set<std::string> routes) {
  const auto unreached = std::make_shared<std::set<std::string>>(routes);
  Backend backend = {name, [=](const Job& job, uint64_t variant, int threads) {
                       EmulatedGpu gpu(threads == 1 ? cuda::kMaxBlocks : threads,
                                       (threads == 1) == variant % 2);
                       cuda::run(job, gpu, always_64_bits);
                       for (const std::string& route : gpu.routes) unreached->erase(route);
                     }};
  backend.unreached = [=] {
    std::string names;
    for (const std::string& route : *unreached) names += " " + route;
    return names;
  };
  return backend;
}

std::vector<Backend> backends(const std::string& route) {
  require(route.empty(), "the CUDA routes cannot be forced, got ", route);
  return {emulation("cuda32", false,
                    {"planar", "channels-last", "global", "sliding", "general", "staged"}),
          emulation("cuda64", true, {"sliding", "general"})};
}

}  // namespace torch_pool::testing
