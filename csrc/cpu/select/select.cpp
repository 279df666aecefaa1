// Chooses the cheapest way to select. The costs are estimates, in cycles for each window.
#include "cpu/select/select.h"

#include "cpu/select/by_digits.h"
#include "cpu/select/by_histogram.h"
#include "cpu/select/by_network.h"
#include "cpu/select/by_sliding.h"
#include "cpu/tiles/counts.h"

namespace torch_pool::cpu {
namespace {

enum Method { kDigits, kNetwork, kSliding, kHistogram };

struct Choice {
  Method method;
  double cost;
};

// How many windows a slice should have along an axis, so that its halo costs little.
int64_t extent_for(Method method, const Axis& axis, int axes) {
  const int64_t overlap = (axis.span() - 1) / axis.stride;
  if (method == kNetwork) return 4 * overlap + 1;
  if (method == kHistogram) return max(2 * overlap, 128);
  return axes == 1 ? max(2 * overlap, ceil_div(512 * axis.period, axis.stride / axis.gcd))
                   : max(3 * overlap / 2, (axes == 2 ? 24 : 8) * axis.period);
}

// Of a method that reads boxes.
struct Boxes {
  double size = 1, windows = 1;  // the size counts positions
  double edge = INFINITY;        // the least share of its taps that a step changes

  Boxes(Method method, const Geometry& geometry) {
    const int axes = TapCounts(geometry, false).axes;
    for (int d = 0; d < geometry.rank; ++d) {
      const Axis& axis = geometry.axes[d];
      if (!axis.pooled) continue;
      const double count = min(extent_for(method, axis, axes), axis.output_size);
      size *= (count - 1) * axis.stride + axis.span(), windows *= count;
      edge =
          min(edge, count > axis.period ? min(double(axis.stride / axis.gcd) / axis.kernel, 1) : 1);
    }
  }
};

int64_t taps_of(const Geometry& geometry) {
  return geometry.footprint ? geometry.footprint_taps() : geometry.product(&Axis::kernel);
}

Choice choose_method(const Staging& staging) {
  const Job& job = staging.job;
  const Geometry& geometry = staging.geometry.padded;
  const Axis* axes = geometry.axes;
  const bool ranks_own = job.asks(Question::OwnRank);
  const double elements = min(job.most_elements(), TapCounts(geometry, false).together);
  const double per_element = ranks_own ? 3 : job.asks(Question::AtRanks) ? 14 : 50;
  const Choice digits = {kDigits, 100 + per_element * elements};
  if (staging.geometry.weighted || (ranks_own && staging.geometry.unfolded) ||
      std::any_of(axes, axes + geometry.rank, [](auto& a) { return a.adaptive(); }))
    return digits;
  const Boxes small(kNetwork, geometry), large(kSliding, geometry);
  // A box may outgrow the cache only where it saves reading many windows' worth of elements.
  const auto fits = [&](const Boxes& boxes) {
    return boxes.size <= 1 << 16 ||
           (boxes.size <= 1 << 26 && 16 * boxes.size <= boxes.windows * elements) ||
           (boxes.size <= 1 << 19 && boxes.size <= boxes.windows * elements);
  };
  if (!fits(small) && !fits(large)) return digits;
  const int64_t taps = taps_of(geometry);
  const int bytes = bytes_of(job.source.type);
  const double depth = std::log2(taps + 1.0);
  double costs[] = {digits.cost, INFINITY, INFINITY, INFINITY};
  if (taps <= kMaxNetworkTaps && fits(small) && (geometry.has_plain_offsets() || !job.offsets)) {
    const double positions = small.size / small.windows,
                 steps = ranks_own ? taps / 2 : taps * depth * depth / 5.5;
    costs[kNetwork] = steps * cycles_per_exchange(bytes) * min(positions, 2) +
                      (positions > 4 ? 2 * taps : 0) + positions;
  }
  if (fits(large))
    costs[kSliding] =
        45 + 7 * large.edge * taps + (4 + 5 * min(bytes, 4)) * large.size / large.windows;
  if (ByHistogram::applies(job, geometry)) costs[kHistogram] = 36;
  for (const Method method : {kDigits, kNetwork, kSliding, kHistogram}) {  // for the tests
    if (staging.machine.routes.forced >> method & 1 && costs[method] < INFINITY)
      return {method, costs[method]};
  }
  const double* const least = std::min_element(costs, costs + 4);
  return {Method(least - costs), *least};
}

}  // namespace

void select(const Job& job, const Machine& machine) {
  Staging staging(job, machine);
  const Geometry& geometry = staging.geometry.padded;
  const Type type = job.source.type;
  staging.plan.problem =
      pose(kFold<Maximum::Forward>, false, geometry, type, machine);  // it has no steps
  const Choice choice = choose_method(staging);
  const Method method = choice.method;
  const int axes = TapCounts(geometry, false).axes, threads = machine.threads.count;
  for (int d = 0; method != kDigits && d < geometry.rank; ++d) {
    const Axis& axis = geometry.axes[d];
    const bool is_last = d == geometry.rank - 1;
    int64_t& extent = staging.plan.cuts[d].min_extent;
    if (axis.pooled) extent = extent_for(method, axis, axes);
    // A long series takes a larger halo rather than leave threads idle.
    if (axes == 1)
      extent = clamp(geometry.product(&Axis::output_size) / threads, extent / 2, extent);
    if (is_last && !axis.pooled) extent = 4;
    if (is_last && method == kNetwork)
      extent = max(extent, kRowBytes / bytes_of(type) / axis.stride);
    extent = max(extent * machine.tuning.tile / Tuning{}.tile, 1);
  }
  // Results are exact however they are cut up, so tiles can suit the number of threads.
  const double cycles = choice.cost * geometry.product(&Axis::output_size);
  staging.plan.effort = max(2 * cycles / geometry.larger_side() / bytes_of(type), 1);
  staging.plan.threads = max(threads, 2);
  // If there is more to share in a window than among the windows, they all lie in one tile.
  staging.plan.is_one_tile =
      method == kDigits && !job.asks(Question::OwnRank) &&
      job.most_elements() / machine.tuning.staged >= geometry.product(&Axis::output_size);
  const Plan own = staging.plan;
  if (job.min_count) add_counts(staging);
  staging.choose_cuts();
  staging.plan = own;  // the counts limit only the tiles, and not their slices
  run_tiles(staging, {job.type, job.offsets ? job.offset_bytes() : 0, job.stacked(), job.winners()},
            [&]() -> std::unique_ptr<Worker> {
              if (method == kHistogram) return std::make_unique<ByHistogram>(staging);
              return visit_width(bytes_of(type), [&](auto tag) -> std::unique_ptr<Worker> {
                using K = typename decltype(tag)::type;
                if (method == kNetwork)
                  return std::make_unique<ByNetwork<K>>(staging, taps_of(geometry));
                if (method == kSliding) return std::make_unique<BySliding<K>>(staging);
                return std::make_unique<ByDigits<K>>(staging);
              });
            });
}

}  // namespace torch_pool::cpu
