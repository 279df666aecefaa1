// The table of routes, and the crossovers between them. Those were measured on Zen 3 with AVX2.
#include "cpu/routes/routes.h"

namespace torch_pool::cpu {
namespace {

// Crossovers, in taps.
constexpr int64_t kLongestJoined = 9;  // at stride 1, a longer window is worth transposing
constexpr int64_t kLongestInOnePass = 16, kLargestInOnePass = 64;  // each tap is a stream
constexpr int64_t kShortestInterleaved = 1 << 10;
constexpr int64_t kLongestAlong = 1 << 15, kLongestTransposed = 1 << 16;
constexpr int64_t kMostListed = 1024;  // adaptive windows of a row
constexpr int64_t kMostRereads = 16;   // of an input; measured on Ice Lake

bool always(const Problem&, const Step&) { return true; }
bool not_nested(const Problem& problem, const Step&) { return !problem.nested; }
bool is_narrow(const Problem& problem, const Step& step) {
  return step.inner < problem.kernels->lanes;
}
bool has_two_left(const Problem& problem, const Step& step) {
  return problem.geometry.axes[step.last - 1].pooled;
}
bool can_reuse_results(const Problem& problem, const Step&) {
  return !problem.traits.follows_offsets();
}
bool footprint_applies(const Problem& problem, const Step&) {
  return problem.geometry.footprint && !problem.traits.follows_offsets();
}
bool scatter_applies(const Problem& problem, const Step& step) {
  return problem.traits.follows_offsets() && !step.chained && !problem.nested;
}

// Whether a direct kernel would take all the dimensions at once, if `scatter` did not.
bool takes_all_dimensions(const Problem& problem, Step step) {
  const RouteSwitches switches = problem.machine->routes;
  if (switches.forced || switches.off || step.last != 2) return false;
  if (!planar_applies(problem, step)) return channels_last_applies(problem, step);
  Cut cuts[kMaxRank];
  set_up_planar(problem, step, cuts);
  return step.first == 1;
}

void divide_by_taps(const Problem& problem, Step& step, Cut*) {
  step.takes_any_divisor = problem.divides_by_taps();
}
void set_up_nothing(const Problem&, Step&, Cut*) {}

// The other routes compare each offset with those of an input's taps, which must be plain bytes.
// And if they take a dimension at a time, the offsets must be extremes'; see ToWinner in
// core/reductions/extreme.h.
bool must_scatter(const Problem& problem, const Step& step) {
  if (problem.has_any_winners && step.last > 1 && !takes_all_dimensions(problem, step)) return true;
  return problem.source.offset_bytes > 1 || !problem.geometry.has_plain_offsets();
}

// Comparing costs every input a few instructions per window over it, but a vector at a time. The
// figures are cycles per vector of inputs.
bool scatter_pays(const Problem& problem, const Step& step) {
  double comparing = 0, outputs = 1;  // per input
  for (int d = step.last; d > 0; --d) {
    const Axis& axis = problem.geometry.axes[d];
    if (axis.pooled)
      comparing += outputs * (1 + 1.5 * axis.kernel * axis.output_size / axis.input_size);
    outputs *= double(axis.output_size) / axis.input_size;
  }
  if (planar_applies(problem, step)) {  // which walks whole strips
    const Axis& width = problem.geometry.axes[step.last];
    comparing *= max(0.5, 0.5 * problem.kernels->lanes * width.stride / width.input_size);
  } else if (channels_last_applies(problem, step)) {
    comparing /= 2;
  } else if (is_narrow(problem, step)) {
    comparing += 2 + 4 * outputs;
  } else if (problem.dest.type != problem.lane && outputs * problem.geometry.taps() <= 1) {
    comparing += 2;  // for narrowing the sums, where `scatter` only copies
  }
  return 1 + 4 * outputs * problem.kernels->lanes < comparing;
}

// Rows of wide windows must half fill the lanes, or join up. Of windows of 2, `planar` also reads
// halves and masks.
bool disjoint_pays(const Problem& problem, const Step& step) {
  const Axis& axis = problem.geometry.axes[step.last];
  if (axis.kernel == 2) return problem.source.type == problem.lane && !problem.has_mask;
  return axis.stride <= 4 || 2 * axis.output_size > problem.kernels->lanes ||
         (!has_two_left(problem, step) && axis.output_size * axis.stride == axis.input_size);
}

// With too few channels and rows to fill the lanes, a window's own taps fill them. That reads each
// input again for every window over it.
bool is_better_by_window(const Problem& problem, const Step& step) {
  const DirectedAxis axis = problem.axis(step.last);
  return !problem.backward && is_narrow(problem, step) && axis.axis.dilation == 1 &&
         axis.axis.stride >= kLongStride && axis.max_taps() <= kMostRereads * axis.fresh_taps();
}

bool blocks_pays(const Problem& problem, const Step& step) {
  const DirectedAxis axis = problem.axis(step.last);
  return axis.axis.stride >= kLongStride && (is_narrow(problem, step) || axis.max_taps() > 2);
}

bool along_pays(const Problem& problem, const Step& step) {
  const DirectedAxis axis = problem.axis(step.last);
  const int64_t lanes = problem.kernels->lanes, taps = axis.max_taps();
  if (problem.backward && axis.axis.adaptive()) return axis.dests() / axis.sources() > 4 * lanes;
  if (problem.backward) return axis.axis.kernel > (has_two_left(problem, step) ? lanes : lanes / 2);
  const bool few = axis.dests() <= 2;
  const int64_t shortest = min(lanes, 16) * (problem.has_offsets() && !few ? 4 : 1);
  return shortest <= taps && taps <= kLongestAlong &&
         (few || taps <= 2 * axis.fresh_taps() || is_better_by_window(problem, step));
}

bool sliding_pays(const Problem& problem, const Step& step) {
  const DirectedAxis axis = problem.axis(step.last);
  const bool starts_statistic = problem.starts_statistic() && !step.chained;
  if ((is_narrow(problem, step) || starts_statistic) && axis.max_taps() <= kLongestJoined)
    return false;
  return axis.max_taps() > 2 * axis.fresh_taps() + 4 && axis.dests() > 2 &&
         !is_better_by_window(problem, step);
}

// At stride 1 the interior of a long row fills the lanes as it lies.
bool joins(const DirectedAxis& axis) {
  return axis.axis.stride == 1 && axis.dests() / 32 >= axis.axis.span();
}

// It folds at stride 1 whatever the stride, and all of a short row is border. Measured on Zen 5.
bool shuffled_pays(const Problem& problem, const Step& step) {
  const DirectedAxis axis = problem.axis(step.last);
  const int64_t taps = axis.max_taps();
  const int64_t row = axis.axis.input_size * step.inner, lanes = problem.kernels->lanes;
  if (row < lanes + axis.axis.span()) return false;
  if (joins(axis) && row >= 64 * lanes && (taps < 7 || problem.has_offsets())) return false;
  // Each adaptive window is listed by itself, which only many rows repay.
  if (axis.axis.adaptive() && (axis.dests() * step.inner > kMostListed ||
                               problem.geometry.larger_side() < 512 * axis.dests() * step.inner))
    return false;
  // Small planes are transposed whole, which their offsets then need only once.
  const bool is_small = step.inner == 1 && has_two_left(problem, step) &&
                        problem.geometry.larger_side(step.last - 1) <= 32 * 32;
  if (problem.has_offsets())
    return !is_small && taps <= 7 && taps * min(axis.fresh_taps(), 4) <= 12;
  const bool wastes_lanes = axis.axis.stride >= 4 && 2 * step.inner <= lanes;
  return taps <= (axis.axis.stride == 1 ? 11 : wastes_lanes ? 7 : 9) - 2 * (row < 6 * lanes);
}

bool transposed_pays(const Problem& problem, const Step& step) {
  const DirectedAxis axis = problem.axis(step.last);
  if (joins(axis) && axis.max_taps() <= kLongestJoined) return false;
  // The route `long` fills the lanes with a few channels, too.
  const bool interleaves = !along_applies(problem, step) && axis.step() == 1;
  const int64_t rows = problem.geometry.product(&Axis::input_size) /
                       problem.geometry.product(&Axis::input_size, step.last);
  if (interleaves && rows < problem.kernels->lanes && axis.max_taps() >= kLongStride &&
      is_better_by_window(problem, step))
    return false;
  const int64_t longest = interleaves ? kShortestInterleaved : kLongestAlong;
  if (axis.max_taps() > longest && !sliding_pays(problem, step)) return false;
  return 2 * step.inner <= problem.kernels->lanes &&
         max(axis.longest_reach(1), axis.overlap()) * step.inner <= kLongestTransposed;
}

bool long_pays(const Problem& problem, const Step& step) {
  return problem.axis(step.last).max_taps() > kLongestInOnePass;
}

// One pass over all taps, or two with a buffer between them.
bool general_pays(const Problem& problem, const Step& step) {
  const DirectedAxis rows = problem.axis(step.last - 1), columns = problem.axis(step.last);
  const double taps = double(rows.max_taps()) * columns.max_taps();
  const double apart = max(rows.fresh_taps(), 1) * (columns.max_taps() + 2) + rows.max_taps();
  return !is_narrow(problem, step) && taps <= min(apart, kLargestInOnePass);
}

}  // namespace

// clang-format off
const Route kRoutes[] = {
 // name           applies                pays             set-up                kernel
 {"scatter",       scatter_applies,       scatter_pays,    set_up_scatter,       make_scatter},
 {"footprint",     footprint_applies,     always,          set_up_footprint,     make_footprint},
 {"disjoint",      disjoint_applies,      disjoint_pays,   set_up_disjoint,      make_disjoint},
 {"planar",        planar_applies,        always,          set_up_planar,        make_planar},
 {"channels-last", channels_last_applies, always,          set_up_channels_last, make_channels_last},
 {"along",         along_applies,         along_pays,      set_up_along,         make_along},
 {"blocks",        blocks_applies,        blocks_pays,     set_up_nothing,       make_blocks},
 {"shuffled",      shuffled_applies,      shuffled_pays,   set_up_shuffled,      make_shuffled},
 {"transposed",    not_nested,            transposed_pays, set_up_transposed,    make_transposed},
 {"sliding",       can_reuse_results,     sliding_pays,    divide_by_taps,       make_sliding},
 {"long",          can_reuse_results,     long_pays,       set_up_long,          make_long},
 {"general",       has_two_left,          general_pays,    set_up_general,       make_general},
 {"separable",     always,                always,          set_up_separable,     make_general},
};
// clang-format on

const Route& choose_route(const Problem& problem, const Step& step) {
  // Only the first route follows every kind of offset, only the second knows footprints, and only
  // the last takes every window.
  if (scatter_applies(problem, step) && must_scatter(problem, step)) return kRoutes[0];
  if (footprint_applies(problem, step)) return kRoutes[1];
  const RouteSwitches switches = problem.machine->routes;
  for (int i = 0; switches.forced && i < kRouteCount; ++i) {
    if (switches.forced >> i & 1 && kRoutes[i].applies(problem, step)) return kRoutes[i];
  }
  for (int i = 0; i < kRouteCount - 1; ++i) {
    const Route& route = kRoutes[i];
    if (!(switches.off >> i & 1) && route.applies(problem, step) && route.pays(problem, step))
      return route;
  }
  return kRoutes[kRouteCount - 1];
}

}  // namespace torch_pool::cpu
