// Decides how a pooling runs: the lane type, each pass's kernel, and the shape of a tile.
//
// Note [Tiles]
// The destination is cut into boxes, the tiles. A tile goes through one pass per pooled dimension,
// outermost first, so the first pass reads whole rows of the tensor and nothing is reduced twice.
// The plan ignores the number of threads, which is why results do not depend on it.
#pragma once

#include <cstdlib>
#include <optional>

#include "cpu/run.h"

namespace torch_pool::cpu {

// An axis as one direction sees it: forward, cells are the sources and windows the destinations.
struct DirectedAxis {
  const Axis& axis;
  bool backward;

  int64_t sources() const { return backward ? axis.count : axis.size; }
  int64_t dests() const { return backward ? axis.size : axis.count; }
  Taps taps(int64_t dest) const { return backward ? axis.cover(dest) : axis.window(dest); }
  int64_t step() const { return backward ? axis.period : axis.dilation; }
  int64_t digit_step() const { return backward ? -axis.stride / axis.gcd : 1; }
  int64_t period() const { return backward ? axis.dilation : axis.period; }

  // All the destinations take all the sources, even unused ones, so that a tile stays contiguous.
  Range reach(Range range) const {
    if (range.size() == dests()) return {0, sources()};
    return backward ? axis.windows_near(range) : axis.cells_near(range);
  }

  // No `reach` of that many destinations is longer.
  int64_t longest_reach(int64_t count) const {
    if (count >= dests()) return sources();
    if (axis.adaptive()) return lesser(count * sources() / dests() + 2, sources());
    const int64_t length = backward ? ceil_div(count + axis.span() - 1, axis.stride)
                                    : (count - 1) * axis.stride + axis.span();
    return lesser(length, sources());
  }

  // How many destinations further a source still counts.
  int64_t overlap() const {
    if (axis.adaptive()) return 0;
    return lesser(backward ? axis.span() - 1 : (axis.span() - 1) / axis.stride, dests());
  }

  // The destinations whose taps the ends of the axis do not cut.
  Range interior() const {
    if (axis.adaptive()) return {0, 0};
    if (backward) return {axis.span() - 1 - axis.before, axis.count * axis.stride - axis.before};
    const int64_t starts = greater(axis.size + axis.before - axis.span() + 1, 0);
    return {ceil_div(axis.before, axis.stride), ceil_div(starts, axis.stride)};
  }
};

// How far, at most, the shifted loads of a stride of 1 or 2 stray from a row.
inline int64_t shift_reach(const Axis& axis) {
  return axis.before + axis.span() + std::abs(axis.size - axis.count * axis.stride);
}

struct PassPlan {
  int dim;
  Fold fold;
  Method method;
  bool transposed;  // runs on rows turned into lanes
  PassKernel kernel;
  int64_t weight;  // of its digit in an offset
  int64_t inner;   // in the largest tile
  int64_t chunk;   // how much of `outer` one call takes
  int64_t rows;    // transposed: how many it turns at once
  int64_t block;   // transposed: how many destinations one call takes
};

struct Plan {
  Geometry geometry;
  bool backward;
  const KernelSet* kernels;
  int pass_count;
  PassPlan passes[kMaxPooled];
  Fusing fusing;
  TensorKernel fused_kernel;  // if not null, it replaces the passes, except to correct NaNs
  PassKernel tensor_kernel;   // the first pass on the tensor itself; null if tiles are copied in
  bool writes_in_place;       // the last pass writes the tensor itself
  bool divides_each;          // the divisor differs from window to window
  double divisor;             // otherwise
  uint64_t flip;
  int64_t extents[kMaxRank], source_extents[kMaxRank];  // of the largest tile
  int64_t tiles;
  int64_t slack;  // elements that shifted loads may reach beyond a buffer

  DirectedAxis axis(int dim) const { return {geometry.axes[dim], backward}; }
};

// Extreme, Sum and Spread always have a plan. Scatter has one where it beats a store per window.
std::optional<Plan> plan_tiles(const Job& job, const Machine& machine);

}  // namespace torch_pool::cpu
