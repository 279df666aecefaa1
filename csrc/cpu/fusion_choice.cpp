#include "cpu/fusion_choice.h"

#include "cpu/tap_table.h"

namespace torch_pool::cpu {
namespace {

// Crossovers to separate passes, from measurement.
constexpr int64_t kMostTapsPerPixel = 27, kMostRowsPerLine = 9;
constexpr int64_t kJoinedPerBorder = 32;
static_assert(kMostTapsPerPixel <= FusedCall::kMostTaps);
constexpr int64_t kWidestPixel = 1 << 16;  // bounds the scratch memory of a tile with NaNs

constexpr int64_t kFarthestFlat = 1 << 16, kMostDivisors = 1 << 14;  // bound the tables of Flat

bool keeps_size(const Axis& axis) { return axis.stride == 1 && axis.size == axis.count; }

bool is_flat(const Plan& plan) {
  const Geometry& geometry = plan.geometry;
  for (int d = 1; d < geometry.rank; ++d) {
    const Axis& axis = geometry.axes[d];
    if (!keeps_size(axis) || axis.before >= axis.span()) return false;
    if (axis.kernel > 8 * plan.kernels->lane_bytes) return false;  // a mask has a bit for each tap
  }
  return plan.pass_count > 1 && flat_reach(geometry) < kFarthestFlat &&
         (!plan.divides_each || geometry.product(&Axis::size, 1) <= kMostDivisors);
}

}  // namespace

int64_t shifts_of(const Axis& axis, bool backward) {
  const int64_t spare = backward ? round_up(axis.before, axis.stride) - axis.before : 0;
  return (axis.span() - 1 + spare) / axis.stride;
}

int64_t flat_reach(const Geometry& geometry) {
  int64_t reach = 0;
  for (int d = 1; d < geometry.rank; ++d) {
    reach +=
        shift_reach(geometry.axes[d]) * lesser(geometry.product(&Axis::size, d + 1), kFarthestFlat);
  }
  return reach;
}

Fusing choose_fusing(const Plan& plan) {
  const Geometry& geometry = plan.geometry;
  const int last = plan.passes[plan.pass_count - 1].dim;
  if (plan.pass_count > kFusedAxes || last != plan.pass_count) return Fusing::None;
  int64_t loads = 1;  // for each destination
  for (int d = 1; d <= last; ++d) {
    const Axis& axis = geometry.axes[d];
    if (!axis.plain_digits() || axis.span() > kMargin) return Fusing::None;
    if (plan.divides_each && axis.count > TapTable::kLongestListed) return Fusing::None;
    const int64_t taps =
        plan.backward ? ceil_div(axis.kernel, axis.stride / axis.gcd) : axis.kernel;
    if (ceil_div(axis.kernel, axis.stride) > kMostRowsPerLine) return Fusing::None;
    if (d < geometry.rank - 1) loads *= taps;
  }
  const int64_t lanes = plan.kernels->lanes, inner = geometry.product(&Axis::size, last + 1);
  const Axis& axis = geometry.axes[last];
  // At stride 1 the pixels of a line join up, so even narrow ones fill the lanes.
  const bool joins = axis.stride == 1 && axis.size >= kJoinedPerBorder * axis.span();
  if (inner > 1) {
    const bool fills_lanes = inner >= lanes && (!joins || 4 * inner >= 3 * round_up(inner, lanes));
    if (axis.stride == 1 && axis.dilation == 1 && (axis.kernel == 3 || axis.kernel == 5) &&
        fills_lanes && inner <= kWidestPixel && loads <= kMostRowsPerLine * axis.kernel) {
      return Fusing::Sweep;
    }
    const bool fits =
        (inner >= lanes || joins) && inner <= kWidestPixel && loads <= kMostTapsPerPixel;
    return fits ? Fusing::Pixels : Fusing::None;
  }
  if (plan.pass_count == 1 && joins && axis.size >= lanes * kJoinedPerBorder * axis.span())
    return Fusing::Pixels;
  const int64_t shifts = shifts_of(axis, plan.backward);
  const bool fits = axis.stride <= FusedCall::kLongestStride &&
                    shifts <= FusedCall::kMostShifts / axis.stride &&
                    shifts < lanes / (plan.backward ? 1 : axis.stride) &&
                    loads <= kMostRowsPerLine && shift_reach(axis) <= kMargin / 2;
  if (!fits) return Fusing::None;
  if (is_flat(plan)) return Fusing::Flat;
  return keeps_size(axis) && axis.size <= 2 * lanes ? Fusing::None : Fusing::Lines;
}

}  // namespace torch_pool::cpu
