#include "cpu/fusion.h"

#include <algorithm>

namespace torch_pool::cpu {
namespace {

// Crossovers to separate passes, from measurement.
constexpr int64_t kMostTapsPerPixel = 27, kMostRowsPerLine = 9;
constexpr int64_t kJoinedPerBorder = 32;
static_assert(kMostTapsPerPixel <= FusedCall::kMostTaps);
constexpr int64_t kWidestPixel = 1 << 16;  // bounds the scratch memory of a tile with NaNs
constexpr int64_t kMargin = 512;           // how far a chunk's lanes may lie outside a line

constexpr int64_t kFarthestFlat = 1 << 16, kMostDivisors = 1 << 14;  // bound the tables of Flat

const Taps kOnlyTap = {0, 1, 0};
const Shifts kOnlyShift = {1, 0, {}, {}, nullptr, INT64_MAX, 0, 0, 0, 0, 0};

// The farthest that lanes move to bring a tap of the last dimension into place.
int64_t shifts_of(const Axis& axis, bool backward) {
  const int64_t spare = backward ? round_up(axis.before, axis.stride) - axis.before : 0;
  return (axis.span() - 1 + spare) / axis.stride;
}

bool keeps_size(const Axis& axis) { return axis.stride == 1 && axis.size == axis.count; }

bool is_centred(const Axis& axis, int64_t side) {
  return axis.kernel == side && axis.dilation == 1 && axis.before == side / 2;
}

// In elements, for the dimensions from `first` on.
int64_t flat_reach(const Geometry& geometry, int first) {
  int64_t reach = 0;
  for (int d = first; d < geometry.rank; ++d) {
    reach +=
        shift_reach(geometry.axes[d]) * lesser(geometry.product(&Axis::size, d + 1), kFarthestFlat);
  }
  return reach;
}

bool is_flat(const Plan& plan) {
  const Geometry& geometry = plan.geometry;
  for (int d = 1; d < geometry.rank; ++d) {
    const Axis& axis = geometry.axes[d];
    if (!keeps_size(axis) || axis.before >= axis.span()) return false;
    if (axis.kernel > 8 * plan.kernels->lane_bytes) return false;  // a mask has a bit for each tap
  }
  return plan.pass_count > 1 && flat_reach(geometry, 1) < kFarthestFlat &&
         (!plan.divides_each || geometry.product(&Axis::size, 1) <= kMostDivisors);
}

}  // namespace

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

void Fusion::set_up(const Job& job, const Plan& plan, Carver& scratch) {
  job_ = &job;
  plan_ = &plan;
  const Geometry& geometry = plan.geometry;
  const auto sources = plan.backward ? &Axis::count : &Axis::size;
  const int lane_bytes = plan.kernels->lane_bytes, unused = kFusedAxes - plan.pass_count;
  call_ = {};
  call_.fusing = plan.fusing;
  call_.values = job.source;
  call_.labels = job.offsets;
  call_.readable = geometry.product(sources);
  call_.slab = geometry.product(sources, 1);
  call_.inner = geometry.product(sources, plan.pass_count + 1);
  call_.flip_in = call_.flip_out = plan.flip;
  call_.divisor = plan.backward ? 1 : plan.divisor;
  call_.share = 1 / plan.divisor;
  call_.uneven = plan.divides_each;
  int64_t behind = 0;  // from a line's last row of taps to its first
  for (int a = 0; a < kFusedAxes; ++a) {
    const int d = a - unused + 1;
    const Axis axis = d > 0 ? geometry.axes[d] : passive_axis(1);
    const DirectedAxis directed{axis, plan.backward};
    FusedAxis& fused = call_.axes[a];
    fused.taps = &kOnlyTap;
    fused.dests = 1;
    fused.pitch = d > 0 ? geometry.product(sources, d + 1) : 0;
    fused.step = lesser(directed.step(), directed.sources());
    fused.jump = fused.step * fused.pitch;
    fused.weight = job.offsets ? geometry.product(&Axis::radix, greater(d, 0) + 1) : 0;
    fused.code_step = greater(directed.digit_step(), -axis.radix) * fused.weight;
    fused.fresh = plan.backward ? 1 : axis.dilation == 1 ? axis.stride : axis.kernel;
    if (a < kFusedAxes - 1) behind += (axis.span() - 1) * fused.pitch;
    if (d > 0 && a < kFusedAxes - 1) tables_[a].set_up(plan.axis(d), plan.extents[d], scratch);
    if (!plan.divides_each) continue;
    if (char* memory = scratch.take((axis.count + 2 * kMargin) * lane_bytes)) {
      fused.factors = list_factors(axis, memory);
    }
  }
  if (plan.fusing == Fusing::Pixels) return;
  describe_shifts();
  const int64_t margin =
      shift_reach(geometry.axes[plan.pass_count]) + kUnroll * plan.kernels->lanes;
  call_.safe = {behind + margin, call_.readable - margin};
  if (plan.fusing == Fusing::Flat) set_up_flat(scratch);
}

void Fusion::set_up_flat(Carver& scratch) {
  const Geometry& geometry = plan_->geometry;
  const int unused = kFusedAxes - plan_->pass_count;
  const int64_t margin = flat_reach(geometry, 1) + (kUnroll + 1) * plan_->kernels->lanes;
  call_.safe = {margin, call_.readable - margin};
  for (const int side : {3, 5}) {
    const bool square = is_centred(geometry.axes[1], side) && is_centred(geometry.axes[2], side);
    if (square && unused) call_.square = side;
  }
  char* products = scratch.take(call_.uneven ? (call_.slab + 2 * margin) * sizeof(float) : 0);
  const bool measuring = !products;
  call_.borders[0] = &kOnlyShift;
  for (int a = unused; a < kFusedAxes; ++a) {
    const int d = a - unused + 1;
    const Axis& axis = geometry.axes[d];
    const FusedAxis& fused = call_.axes[a];
    borders_[a].set_up(*plan_, d, fused.weight, shift_reach(axis) * fused.pitch, scratch);
    if (!measuring) call_.borders[a] = borders_[a].of({0, axis.size}, {0, axis.size}, fused.pitch);
    if (a < kFusedAxes - 1)
      call_.farthest += (plan_->backward ? axis.before : axis.stop(0) - 1) * fused.pitch;
  }
  if (call_.uneven && !measuring) call_.slab_factors = list_products(products, margin);
}

// The product of its factors for each window of a slab. Most rows repeat the one after them.
const float* Fusion::list_products(char* memory, int64_t margin) const {
  float* slab = reinterpret_cast<float*>(memory) + margin;
  int64_t volume = 1;
  slab[0] = 1;
  for (int d = plan_->pass_count; d > 0; volume *= plan_->geometry.axes[d--].count) {
    const float* factors = call_.axes[d - plan_->pass_count + kFusedAxes - 1].factors;
    const int64_t last = plan_->geometry.axes[d].count - 1;
    for (int64_t i = last; i >= 0; --i) {
      float* row = slab + i * volume;
      if (i < last && factors[i] == factors[i + 1]) {
        std::copy_n(row + volume, volume, row);
      } else {
        for (int64_t c = 0; c < volume; ++c) row[c] = slab[c] * factors[i];
      }
    }
  }
  for (int64_t i = 0; i < margin; ++i) {
    slab[volume + i] = slab[i];
    slab[-1 - i] = slab[volume - 1 - i];
  }
  return slab;
}

// A line's first pixel stays apart, because all of its taps are new.
void Fusion::aim_at_pixels(Range dests) {
  const DirectedAxis axis = plan_->axis(plan_->pass_count);
  Range interior = axis.interior();
  if (plan_->backward && call_.uneven) {  // a window that a border cuts has another divisor
    interior.begin = axis.axis.span() - 1;
    interior.end = lesser(interior.end, axis.axis.size - interior.begin);
  }
  const int64_t begin = greater(interior.begin - dests.begin, 1);
  const int64_t end = lesser(interior.end, dests.end) - dests.begin;
  call_.last_axis = &axis.axis;
  call_.phases = plan_->backward ? axis.axis.stride : 1;
  call_.advance = plan_->backward ? 1 : axis.axis.stride;
  call_.alike = begin + call_.phases <= end ? Range{begin, end} : Range{-call_.phases, 0};
}

void Fusion::aim_at_flat(const Box& dest) {
  const Axis& rows = plan_->geometry.axes[plan_->pass_count - 1];
  const bool whole_planes =
      dest.volume(1) == call_.slab && rows.before % rows.dilation == 0 && plan_->pass_count == 2;
  const bool ends_meet = dest.volume() >= rows.span() * call_.sources;
  call_.position = dest.bounds().begin;
  call_.watched = whole_planes ? 1u << rows.before / rows.dilation
                  : ends_meet  ? 1 | 1u << (rows.kernel - 1)
                               : ~0u;
}

void Fusion::aim_at_squares(Range dests) {
  if (plan_->pass_count != 2) return;
  const Axis &rows = plan_->geometry.axes[1], &columns = plan_->geometry.axes[2];
  if (call_.uneven || rows.stride != 2 || columns.stride != 2 || rows.kernel != columns.kernel ||
      columns.radix != columns.kernel)
    return;
  if (rows.dilation * columns.dilation != 1 || rows.kernel < 2 || rows.kernel > 3) return;
  const Range interior = plan_->axis(1).interior();
  int64_t begin = greater(interior.begin - (plan_->backward && rows.kernel == 2), dests.begin);
  if (plan_->backward) begin += (begin + rows.before) % 2;
  call_.square = rows.kernel;
  call_.square_rows = {begin - dests.begin, lesser(interior.end, dests.end) - dests.begin};
  call_.slabs_join =
      rows.size == 2 * rows.count && call_.square_rows == Range{0, plan_->axis(1).dests()};
}

// Each window's factor of the divisor; backward, its reciprocal.
const float* Fusion::list_factors(const Axis& axis, char* memory) const {
  float* factors = std::fill_n(reinterpret_cast<float*>(memory), kMargin, 1);
  for (int64_t i = 0; i < axis.count; ++i) {
    const float factor = axis.divisor(i, job_->counting);
    factors[i] = plan_->backward ? 1 / factor : factor;
  }
  std::fill_n(factors + axis.count, kMargin, 1);
  return factors;
}

void Fusion::describe_shifts() {
  const DirectedAxis directed = plan_->axis(plan_->pass_count);
  const Axis& axis = directed.axis;
  call_.sources = directed.sources();
  call_.stride = axis.stride;
  call_.shifts = shifts_of(axis, plan_->backward);
  const bool overhangs =
      plan_->backward ? directed.interior().end < axis.size : axis.stop(axis.count - 1) > axis.size;
  call_.trim_after = overhangs ? call_.sources : INT64_MAX;
  for (int64_t j = 0; j < axis.kernel; ++j) {
    int64_t place = j * axis.dilation;
    if (plan_->backward) {  // later taps belong to earlier windows
      place += round_up(axis.before, axis.stride) - axis.before;
      place = (call_.shifts - place / axis.stride) * axis.stride + place % axis.stride;
    }
    call_.present |= 1u << place;
    call_.codes[place] = j;
  }
}

bool Fusion::run(const Box& dest) {
  const int last = plan_->pass_count;
  const int64_t position = dest.bounds().begin;
  call_.out_values = advance(job_->dest, position, bytes_of(job_->type));
  call_.out_labels = advance(job_->offsets, position, 1);
  call_.writable = dest.volume();
  call_.outer = dest.ranges[0];
  for (int d = 1; d <= last; ++d) {
    const int a = kFusedAxes - 1 - (last - d);
    if (d < last) call_.axes[a].taps = tables_[a].of(dest.ranges[d]);
    call_.axes[a].first_dest = dest.ranges[d].begin;
    call_.axes[a].dests = dest.ranges[d].size();
  }
  if (plan_->fusing == Fusing::Flat) aim_at_flat(dest);
  if (plan_->fusing == Fusing::Pixels) aim_at_pixels(dest.ranges[last]);
  if (plan_->fusing == Fusing::Lines) aim_at_squares(dest.ranges[1]);
  const Axis& axis = plan_->geometry.axes[last];
  const int64_t begin =
      plan_->fusing == Fusing::Flat ? 0 : dest.ranges[last].begin;  // a multiple of the stride
  call_.lead = plan_->backward ? ceil_div(begin + axis.before, axis.stride) - call_.shifts
                               : axis.start(begin);
  return plan_->fused_kernel(call_);
}

}  // namespace torch_pool::cpu
