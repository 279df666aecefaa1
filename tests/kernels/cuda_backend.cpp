#include "backend.h"
#include "emulated_gpu.h"

namespace torch_pool::testing {

// A fold has at most two launches for each pooled dimension, and a derivative may fold twice.
static void check_launches(const Job& job, const EmulatedGpu& gpu) {
  const int axes = TapCounts(job.geometry.simplified(), false).axes;
  const int folds = job.op == Op::Pool && !gpu.has_repeated ? 1 : 2;
  const int further = job.as_indices + is_backward(job.op);
  const int count = std::count_if(gpu.launches.begin(), gpu.launches.end(), [](auto& launch) {
    return strcmp(launch.route, "footprint") && strcmp(launch.route, "radix") &&
           strcmp(launch.route, "wavelet level");
  });
  require(count <= 2 * axes * folds + further, count, " launches for ", axes, " dimensions");
}

// Folds keep to the limit only if their tensors are long enough to be cut into bands. A selection
// needs room for one window's rows, which may dwarf the input.
static void check_scratch(const Job& job, const EmulatedGpu& gpu) {
  if (job.geometry.taps() > job.geometry.product(&Axis::input_size)) return;
  const bool is_bound = job.op == Op::Pool ? job.is_of(Family::Rank) && !job.as_indices
                                           : !strcmp(gpu.launches[0].route, "scatter");
  require(!is_bound || gpu.most_scratch_bytes <= 3 * gpu.spare_bytes + 4096, gpu.most_scratch_bytes,
          " bytes of scratch, for an input and a result of ", gpu.spare_bytes);
}

// If it is wide, no job takes a fast kernel.
static Backend emulation(const char* name, bool is_wide, std::set<std::string> routes) {
  routes.insert({"tiles", "joint tiles", "steps", "shared", "pyramid", "footprint", "network",
                 "scan", "gather", "radix", "wavelet", "fetch", "scatter", "claims"});
  const auto unreached = std::make_shared<std::set<std::string>>(routes);
  Backend backend = {name, [=](const Job& job, uint64_t variant, int threads) {
                       EmulatedGpu gpu;
                       gpu.is_wide = is_wide, gpu.ascending = (threads == 1) == variant % 2;
                       gpu.spare_bytes = variant % 3 ? 1 << 24 : 0;
                       gpu.run(job);
                       variant % 3 ? check_launches(job, gpu) : check_scratch(job, gpu);
                       for (const auto& launch : gpu.launches) unreached->erase(launch.route);
                     }};
  backend.max_view_rank = cuda::kMaxViewRank;
  backend.unreached = [=] {
    std::string names;
    for (const std::string& route : *unreached) names += " " + route;
    return names;
  };
  return backend;
}

std::vector<Backend> backends(const std::string& route) {
  require(route.empty(), "the CUDA routes cannot be forced, got ", route);
  const Backend narrow = emulation("cuda32", false, {"strips", "packs", "global"});
  if (!kPlanted.empty()) return {narrow};  // which has every barrier
  return {narrow, emulation("cuda64", true, {})};
}

}  // namespace torch_pool::testing
