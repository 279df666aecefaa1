// The table of routes, and the crossovers between them. Those were measured on Zen 3 with AVX2.
#include "cpu/plan/routes.h"

#include "cpu/direct/stages.h"
#include "cpu/indexing/scatter.h"
#include "cpu/separable/stages.h"

namespace torch_pool::cpu {
namespace {

bool always(const Problem&, const Step&) { return true; }

void one_dimension(const Problem&, Step&, Cut*) {}

bool slides(DirectedAxis axis) { return axis.most_taps() > 2 * axis.fresh_taps() + 4; }

bool is_narrow(const Problem& problem, const Step& step) {
  return step.inner < problem.kernels->lanes;
}

// Comparing offsets costs every input a few instructions per window over it, but a vector at a
// time. The figures are cycles per vector of inputs.
bool scatter_pays(const Problem& problem, const Step& step) {
  double comparing = 0, outputs = 1;  // per input
  for (int d = step.last; d > 0; --d) {
    const Axis& axis = problem.geometry.axes[d];
    if (axis.pooled) comparing += outputs * (1 + 1.5 * axis.kernel * axis.count / axis.size);
    outputs *= double(axis.count) / axis.size;
  }
  if (planar_applies(problem, step) || channels_last_applies(problem, step)) {
    comparing /= 2;
  } else if (is_narrow(problem, step)) {
    comparing += 2 + 4 * outputs;
  }
  return 1 + 4 * outputs * problem.kernels->lanes < comparing;
}

constexpr int64_t kLongestAlong = 1 << 15;

bool along_pays(const Problem& problem, const Step& step) {
  const DirectedAxis axis = problem.axis(step.last);
  const int64_t lanes = problem.kernels->lanes;
  if (problem.backward) return 2 * axis.axis.kernel > lanes;
  return axis.most_taps() >=
             lesser(lanes, 16) * (problem.has_offsets() && axis.dests() > 2 ? 4 : 1) &&
         axis.most_taps() <= kLongestAlong &&
         (axis.dests() <= 2 || axis.most_taps() <= 2 * axis.fresh_taps());
}

bool transposed_pays(const Problem& problem, const Step& step) {
  const DirectedAxis axis = problem.axis(step.last);
  if (!is_narrow(problem, step)) return false;
  // At stride 1 the interior of a row fills the lanes as it lies.
  const bool long_interior = axis.axis.stride == 1 && axis.dests() >= 32 * axis.axis.span();
  if (long_interior && axis.most_taps() <= 9) return false;
  if (step.inner == 1 && !problem.backward && axis.most_taps() > kLongestAlong && !slides(axis))
    return false;
  return 2 * step.inner <= problem.kernels->lanes && axis.longest_reach(1) * step.inner <= 1 << 16;
}

bool sliding_pays(const Problem& problem, const Step& step) {
  const DirectedAxis axis = problem.axis(step.last);
  if (is_narrow(problem, step) && axis.most_taps() <= 9) return false;
  return slides(axis) && axis.dests() > 2;
}

bool long_pays(const Problem& problem, const Step& step) {
  return problem.axis(step.last).most_taps() > 16;
}

// One pass over all taps, or two with a buffer between them.
bool general_pays(const Problem& problem, const Step& step) {
  const DirectedAxis rows = problem.axis(step.last - 1), columns = problem.axis(step.last);
  const double taps = double(rows.most_taps()) * columns.most_taps();
  const double separately =
      greater(rows.fresh_taps(), 1) * (columns.most_taps() + 2) + rows.most_taps();
  return !is_narrow(problem, step) && taps <= 64 && taps <= separately;
}

}  // namespace

// clang-format off
const Route kRoutes[] = {
  // name           applies                pays             set-up                kernel
  {"scatter",       scatter_applies,       scatter_pays,    set_up_scatter,       make_scatter},
  {"planar",        planar_applies,        always,          set_up_planar,        make_planar},
  {"channels-last", channels_last_applies, always,          set_up_channels_last, make_channels_last},
  {"along",         along_applies,         along_pays,      set_up_along,         make_along},
  {"transposed",    transposed_applies,    transposed_pays, set_up_transposed,    make_transposed},
  {"sliding",       sliding_applies,       sliding_pays,    one_dimension,        make_sliding},
  {"long",          long_applies,          long_pays,       set_up_long,          make_long},
  {"general",       general_applies,       general_pays,    set_up_general,       make_general},
  {"separable",     always,                always,          set_up_separable,     make_general},
};
// clang-format on

const Route& choose_route(const Problem& problem, const Step& step) {
  // Only the first route follows every kind of offset, and only the last takes every window.
  if (scatter_applies(problem, step) && !offsets_can_be_compared(problem)) return kRoutes[0];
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

uint32_t route_bit(const std::string& name) {
  std::string names;
  for (int i = 0; i < kRouteCount; ++i) {
    if (name == kRoutes[i].name) return 1 << i;
    names += std::string(i ? ", " : "") + kRoutes[i].name;
  }
  fail("route must be one of ", names, "; got '", name, "'");
}

}  // namespace torch_pool::cpu
