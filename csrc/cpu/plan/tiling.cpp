#include "cpu/plan/tiling.h"

#include <cstdio>
#include <functional>

#include "cpu/plan/route.h"

namespace torch_pool::cpu {
namespace {

constexpr int64_t kTilesPerThread = 4;  // to keep them evenly busy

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

}  // namespace

Tiling::Tiling(const Plan& plan, const View& dest, const Cut* cuts, std::optional<int> staged_bytes)
    : plan_(plan),
      problem_(plan.problem),
      cuts_(cuts),
      rank_(dest.rank),
      staged_bytes_(staged_bytes) {
  bytes_ = double(problem_.geometry.larger_side()) * bytes_of(problem_.source.type);
  for (int d = 0; d < rank_; ++d) sizes_[d] = extents_[d] = dest.ranges[d].size(), counts_[d] = 1;
  if (!plan.is_one_tile) cut_to_fit();
}

void Tiling::place(int64_t tile, View& dest) const {
  for (int d = rank_ - 1; d >= 0; --d) {
    if (counts_[d] == 1) continue;
    const int64_t index = tile % counts_[d], begin = index * extents_[d] - cuts_[d].shift;
    tile /= counts_[d];
    dest.slice(d, {max(begin, 0), index == counts_[d] - 1 ? sizes_[d] : begin + extents_[d]});
  }
}

bool Tiling::join(Range tiles, View& dest) const {
  if (tiles_ != counts_[0]) return false;
  dest.slice(0, {tiles.begin * extents_[0], min(tiles.end * extents_[0], sizes_[0])});
  return true;
}

double Tiling::largest_buffer() const {
  bool pooled[kMaxRank] = {};
  double largest = 0;
  for (size_t i = 0; i + 1 < plan_.steps.size(); ++i) {
    const Step& step = plan_.steps[i];
    double bytes = step.writes.bytes();
    for (int d = 0; d < rank_; ++d) {
      pooled[d] |= step.first <= d && d <= step.last;
      bytes *= pooled[d] ? extents_[d] : problem_.axis(d).longest_reach(extents_[d]);
    }
    largest = max(largest, bytes);
  }
  return largest;
}

// Cuts dimensions, the outermost first, until the buffers fit and there is work for all threads.
void Tiling::cut_to_fit() {
  const Tuning& tuning = problem_.machine->tuning;
  const int64_t enough = kTilesPerThread * plan_.threads;
  const double target_bytes = clamp(bytes_ / enough, tuning.tile / 4 / plan_.effort,
                                    staged_bytes_ ? tuning.staged / 2 : tuning.tile);
  // Accumulators of several fields cost more to compute than to fetch from L2, so they keep the
  // tiles of a sum.
  const double fields = problem_.dest.fields;
  bool one_run = true;  // whether tiles cut along d are contiguous
  for (int d = 0; d < rank_; one_run &= extents_[d++] == 1) {
    // A part of the channels is a short run in each pixel.
    if (fields == 1 && d == rank_ - 1 && !problem_.geometry.axes[d].pooled) one_run = false;
    const double staged = std::accumulate(extents_, extents_ + rank_,
                                          double(staged_bytes_.value_or(0)), std::multiplies());
    const double for_buffers =
        min((one_run ? tuning.buffer * fields : tuning.largest) / max(largest_buffer(), 1),
            (one_run ? tuning.staged / 2 * min(fields, 2) : tuning.largest) / max(staged, 1));
    const double for_threads =
        (d < 2 || tiles_ < enough ? target_bytes : 16 * target_bytes) / tile_bytes();
    if (min(for_buffers, for_threads) >= 1) return;
    Cut cut = cuts_[d];
    if (d == rank_ - 1) {
      cut.multiple = std::lcm(cut.multiple, 2 * problem_.kernels->lanes);
      // Short runs are slow to read, so threads get those only if they would idle. Buffers may
      // have shorter ones, but no slivers of the channels, whose set-up outweighs their work.
      const int64_t run = tuning.tile / 16 / bytes_of(problem_.source.type);
      const int64_t wanted = for_buffers >= 1                   ? run
                             : problem_.geometry.axes[d].pooled ? 1
                                                                : run / 8 / problem_.dest.fields;
      cut.min_extent = max(cut.min_extent,
                           min(wanted, extents_[d] * min(tiles_, plan_.threads) / plan_.threads));
    }
    shrink(d, min(for_buffers, for_threads), cut);
  }
}

// Cuts dimension d into equal pieces of about `factor` times its size, as far as `cut` allows.
void Tiling::shrink(int d, double factor, Cut cut) {
  const int64_t whole = extents_[d];
  if (cut.min_extent >= whole) return;
  const int64_t wanted = max(int64_t(whole * factor) / cut.multiple, 1) * cut.multiple;
  const int64_t pieces = min(ceil_div(whole, wanted), whole / cut.min_extent);
  extents_[d] = min(round_up(ceil_div(whole, pieces), cut.multiple), whole);
  counts_[d] = ceil_div(whole, extents_[d]);
  tiles_ *= counts_[d];
}

void Tiling::print() const {
  std::string inputs, outputs, tile;
  for (int d = 0; d < problem_.geometry.rank; ++d) {
    const char* times = d ? "x" : "";
    inputs += times + std::to_string(problem_.geometry.axes[d].input_size);
    outputs += times + std::to_string(problem_.geometry.axes[d].output_size);
    tile += times + std::to_string(extents_[d]);
  }
  std::fprintf(stderr, "torch_pool: %s%s, %s to %s, %s: %s; tiles of %s\n", problem_.traits.name,
               problem_.backward ? " backward" : "", inputs.c_str(), outputs.c_str(),
               kIsaNames[int(problem_.isa)], describe(plan_).c_str(), tile.c_str());
}

}  // namespace torch_pool::cpu
