// Cuts a plan's destination into tiles, and runs them. See Note [Plans] in plan.h.
#include <cstdio>

#include "cpu/plan/strided_source.h"

namespace torch_pool::cpu {
namespace {

constexpr int64_t kEnoughTiles = 8;  // to keep many threads evenly busy

class Tiling {
 public:
  explicit Tiling(const Plan& plan)
      : plan_(plan), problem_(plan.problem), rank_(problem_.geometry.rank) {
    bytes_ = double(problem_.geometry.larger_side()) * bytes_of(problem_.source.type);
    for (int d = 0; d < rank_; ++d) extents_[d] = problem_.axis(d).dests(), counts_[d] = 1;
    cut_to_fit();
  }

  int64_t tiles() const { return tiles_; }
  double tile_bytes() const { return bytes_ / tiles_; }
  int64_t extent(int d) const { return extents_[d]; }

  // Moves two views of the whole tensors to a tile.
  void place(int64_t tile, View& source, View& dest) const {
    source.at = dest.at = 0;
    for (int d = rank_ - 1; d >= 0; --d) {
      const DirectedAxis axis = problem_.axis(d);
      if (counts_[d] == 1) continue;
      const int64_t index = tile % counts_[d], begin = index * extents_[d] - plan_.cuts[d].shift;
      tile /= counts_[d];
      dest.ranges[d] = {max(begin, 0),
                        index == counts_[d] - 1 ? axis.dests() : begin + extents_[d]};
      source.ranges[d] = axis.reach(dest.ranges[d]);
      source.at += source.ranges[d].begin * source.pitches[d];
      dest.at += dest.ranges[d].begin * dest.pitches[d];
    }
  }

 private:
  // The largest buffer between two steps.
  double buffer_bytes() const {
    bool pooled[kMaxRank] = {};
    double largest = 0;
    for (size_t i = 0; i + 1 < plan_.steps.size(); ++i) {
      const Step& step = plan_.steps[i];
      double bytes = bytes_of(step.writes.type) + step.writes.offset_bytes;
      for (int d = 0; d < rank_; ++d) {
        pooled[d] |= step.first <= d && d <= step.last;
        bytes *= pooled[d] ? extents_[d] : problem_.axis(d).longest_reach(extents_[d]);
      }
      largest = max(largest, bytes);
    }
    return largest;
  }

  // Cuts dimensions, the outermost first, until the buffers fit and there is work for all threads.
  void cut_to_fit() {
    const Tuning& tuning = problem_.machine->tuning;
    const double target_bytes = clamp(bytes_ / kEnoughTiles, tuning.tile / 4, tuning.tile);
    bool one_run = true;  // whether tiles cut along d are contiguous
    for (int d = 0; d < rank_; one_run &= extents_[d++] == 1) {
      const double for_buffers =
          (one_run ? tuning.buffer : tuning.largest) / max(buffer_bytes(), 1);
      const double for_threads =
          (d < 2 || tiles_ < kEnoughTiles ? target_bytes : 16 * target_bytes) / tile_bytes();
      if (min(for_buffers, for_threads) >= 1) return;
      Cut cut = plan_.cuts[d];
      if (d == rank_ - 1) {
        cut.multiple = std::lcm(cut.multiple, 2 * problem_.kernels->lanes);
        // Short runs are slow to read, so threads get those only if they would idle. Buffers may
        // have shorter ones, but no slivers of the channels, whose set-up outweighs their work.
        const int64_t run = tuning.tile / 16 / bytes_of(problem_.source.type);
        const int64_t wanted = for_buffers >= 1                   ? run
                               : problem_.geometry.axes[d].pooled ? 1
                                                                  : run / 8;
        cut.min_extent = max(cut.min_extent, tiles_ > 1 ? wanted : min(wanted, extents_[d] / 2));
      }
      shrink(d, min(for_buffers, for_threads), cut);
    }
  }

  // Cuts dimension d into equal pieces of about `factor` times its size, as far as `cut` allows.
  void shrink(int d, double factor, Cut cut) {
    const int64_t whole = extents_[d];
    if (cut.min_extent >= whole) return;
    const int64_t wanted = max(int64_t(whole * factor) / cut.multiple, 1) * cut.multiple;
    const int64_t pieces = min(ceil_div(whole, wanted), whole / cut.min_extent);
    extents_[d] = min(round_up(ceil_div(whole, pieces), cut.multiple), whole);
    counts_[d] = ceil_div(whole, extents_[d]);
    tiles_ *= counts_[d];
  }

  const Plan& plan_;
  const Problem& problem_;
  const int rank_;
  double bytes_;
  int64_t extents_[kMaxRank], counts_[kMaxRank], tiles_ = 1;
};

// The whole of the job's source or destination.
View whole(const Job& job, const Problem& problem, bool is_source) {
  View view;
  view.format = is_source ? problem.source : problem.dest;
  view.values = is_source ? const_cast<void*>(job.source) : job.dest;
  view.offsets = view.format.offset_bytes ? job.offsets : nullptr;
  view.rank = problem.geometry.rank;
  for (int d = 0; d < view.rank; ++d) {
    view.ranges[d] = {0, is_source ? problem.axis(d).sources() : problem.axis(d).dests()};
  }
  view.make_dense();
  return view;
}

// Such as "separable 1, transposed 2 (sliding 1)": each route with its dimensions.
std::string describe(const Plan& plan) {
  std::string text;
  for (const Step& step : plan.steps) {
    text += text.empty() ? "" : ", ";
    text += step.route ? step.route->name + (" " + std::to_string(step.first)) : "convert";
    if (step.last > step.first) text += "-" + std::to_string(step.last);
    if (step.nested) text += " (" + describe(*step.nested) + ")";
  }
  return text;
}

void print(const Plan& plan, const Tiling& tiling) {
  const Problem& problem = plan.problem;
  std::string inputs, outputs, tile;
  for (int d = 0; d < problem.geometry.rank; ++d) {
    const char* times = d ? "x" : "";
    inputs += times + std::to_string(problem.geometry.axes[d].input_size);
    outputs += times + std::to_string(problem.geometry.axes[d].output_size);
    tile += times + std::to_string(tiling.extent(d));
  }
  std::fprintf(stderr, "torch_pool: %s%s, %s to %s, %s: %s; tiles of %s\n",
               kReductionNames[int(problem.reduction)], problem.backward ? " backward" : "",
               inputs.c_str(), outputs.c_str(), kIsaNames[int(problem.isa)], describe(plan).c_str(),
               tile.c_str());
}

}  // namespace

void run_tiles(const Job& job, const Machine& machine) {
  const Plan plan = make_plan(job, machine);
  const Tiling tiling(plan);
  if (machine.verbose) print(plan, tiling);
  const int64_t grain = machine.tuning.per_thread / max(tiling.tile_bytes(), 1);
  machine.threads.run(tiling.tiles(), grain, [&](Range tiles) {
    View source = whole(job, plan.problem, true), dest = whole(job, plan.problem, false);
    Pipeline pipeline(plan);
    std::optional<StridedSource> strided;
    if (!job.source_strides.empty()) strided.emplace(job.source_strides);
    for (int64_t tile = tiles.begin; tile < tiles.end; ++tile) {
      tiling.place(tile, source, dest);
      pipeline.run(strided ? strided->read(source) : source, dest);
    }
  });
}

}  // namespace torch_pool::cpu
