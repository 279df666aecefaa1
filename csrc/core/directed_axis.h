// Forward and backward as one: each destination folds its taps among the sources.
#pragma once

#include "core/geometry.h"

namespace torch_pool {

// The part of `range` that lies in `bounds`; if none, an empty range inside `bounds`.
POOL_INLINE Range clipped(Range range, Range bounds) {
  const int64_t begin = clamp(range.begin, bounds.begin, bounds.end);
  return {begin, clamp(range.end, begin, bounds.end)};
}

// For an axis without dilation.
inline bool has_empty_windows(const Axis& axis) {
  return axis.window(0).count == 0 || axis.window(axis.output_size - 1).count == 0;
}

// An axis as one direction sees it: forward, inputs are the sources and outputs the destinations.
struct DirectedAxis {
  const Axis& axis;
  bool backward;

  int64_t sources() const { return backward ? axis.output_size : axis.input_size; }
  int64_t dests() const { return backward ? axis.input_size : axis.output_size; }
  Taps taps(int64_t dest) const { return backward ? axis.cover(dest) : axis.window(dest); }
  // From one tap to the next. A step longer than the axis is never taken, and could overflow.
  int64_t step() const { return clamp(backward ? axis.period : axis.dilation, 1, sources()); }
  int64_t offset_step() const {
    return backward ? -min(axis.stride / axis.gcd, axis.offset_range) : 1;
  }
  int64_t period() const { return backward ? axis.dilation : axis.period; }

  // The sources that these destinations read. For the whole axis that is every source, even those
  // that no window holds, so that a tile stays contiguous.
  Range reach(Range range) const {
    if (range.size() == dests()) return {0, sources()};
    return backward ? axis.outputs_near(range) : axis.inputs_near(range);
  }

  // No `reach` of that many destinations is longer.
  int64_t longest_reach(int64_t count) const {
    if (count >= dests()) return sources();
    if (axis.adaptive()) return min(count * sources() / dests() + 2, sources());
    const int64_t length = backward ? ceil_div(count + axis.span() - 1, axis.stride)
                                    : (count - 1) * axis.stride + axis.span();
    return min(length, sources());
  }

  // The most taps that a destination has.
  int64_t max_taps() const {
    if (!backward) return min(axis.kernel, ceil_div(axis.input_size, axis.dilation));
    if (axis.adaptive())
      return min(ceil_div(axis.output_size, axis.input_size) + 1, axis.output_size);
    return min(ceil_div(axis.kernel, axis.stride / axis.gcd),
               ceil_div(axis.output_size, axis.period));
  }

  // How many taps a destination has that the one before lacks.
  double fresh_taps() const {
    if (axis.adaptive()) return double(sources()) / dests();
    return backward ? double(axis.gcd) / axis.stride : axis.stride / axis.gcd;
  }

  // How many further destinations may read a source of any one destination.
  int64_t overlap() const {
    if (axis.adaptive()) return 0;
    const int64_t span = axis.dilation == 1 ? min(axis.span(), axis.input_size) : axis.span();
    return clamp(backward ? axis.span() - axis.stride : (span - 1) / axis.stride, 0, dests());
  }

  // The destinations whose taps the ends of the axis do not cut.
  Range interior() const {
    if (axis.adaptive()) return {0, 0};
    if (backward)
      return {axis.span() - 1 - axis.before, axis.output_size * axis.stride - axis.before};
    const int64_t starts = max(axis.input_size + axis.before - axis.span() + 1, 0);
    return {ceil_div(axis.before, axis.stride), ceil_div(starts, axis.stride)};
  }
};

// The most taps that a destination has: in all, and if it takes them one axis after the other.
struct TapCounts {
  double together = 1, by_axis = 0;
  int axes = 0;  // that are pooled

  TapCounts(const Geometry& geometry, bool backward) {
    for (int d = 0; d < geometry.rank; ++d) {
      if (!geometry.axes[d].pooled) continue;
      const int64_t taps = DirectedAxis{geometry.axes[d], backward}.max_taps();
      together *= taps, by_axis += taps, ++axes;
    }
  }
};

}  // namespace torch_pool
