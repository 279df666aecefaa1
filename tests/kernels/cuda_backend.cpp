#include "backend.h"
#include "cuda/threads/walk.h"
#include "emulated_gpu.h"

namespace torch_pool::testing {

// A fold has at most two launches for each pooled dimension, and a derivative may fold twice. Those
// of a selection depend on the width of its keys.
static void check_launches(const Job& job, const EmulatedGpu& gpu) {
  if (job.op == Op::Pool && job.is_of(Family::Rank)) return;
  const int axes = TapCounts(job.geometry.simplified(), false).axes;
  const int folds = job.op == Op::Pool && !gpu.has_repeated ? 1 : 2;
  const int uploads =
      job.geometry.footprint ? ceil_div(job.geometry.taps(), 8 * sizeof(cuda::FootprintBits)) : 0;
  const int count = gpu.launches.size(), further = job.as_indices + is_backward(job.op);
  require(count <= (2 * axes + uploads) * folds + further, count, " launches for ", axes,
          " dimensions");
}

// A window or padding that is larger than the input counts as that much input.
static void check_scratch(const Job& job, const EmulatedGpu& gpu) {
  const Geometry padded = PaddedGeometry(job.geometry, max(job.padding, Padding::Zeros)).padded;
  const int64_t inputs = job.geometry.product(&Axis::input_size);
  double elements = 1;
  for (int d = 0; d < padded.rank; ++d)
    elements *= max(padded.axes[d].input_size, padded.axes[d].output_size);
  const double more = max(double(job.geometry.taps()), elements) / inputs;
  const int fixed = job.is_of(Family::Rank) ? 4500 : 256;  // a wavelet matrix has 130 words
  const double allowed = gpu.limit() * (more > 2 ? more : 1) + fixed;
  require(gpu.most_held <= allowed, gpu.most_held, " bytes of scratch, with a limit of ",
          gpu.limit());
}

// If it is wide, no job takes a fast kernel.
static Backend emulation(const char* name, bool is_wide, std::set<std::string> routes) {
  routes.insert({"tiles", "joint tiles", "steps", "shared", "pyramid", "footprint", "network",
                 "scan", "gather", "radix", "wavelet", "fetch", "scatter", "claims"});
  const auto unreached = std::make_shared<std::set<std::string>>(routes);
  Backend backend = {name, [=](const Job& job, uint64_t variant, int threads) {
                       EmulatedGpu gpu(job, variant % 3 ? 1 << 26 : 0);
                       gpu.is_wide = is_wide, gpu.ascending = (threads == 1) == variant % 2;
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
