#include "cpu/fusion.h"

#include <algorithm>

#include "cpu/fusion_choice.h"

namespace torch_pool::cpu {
namespace {

const Taps kOnlyTap = {0, 1, 0};
const Shifts kOnlyShift = {1, 0, {}, {}, nullptr, INT64_MAX, 0, 0, 0, 0, 0};

bool is_centred(const Axis& axis, int64_t side) {
  return axis.kernel == side && axis.dilation == 1 && axis.before == side / 2;
}

}  // namespace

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
  choose_prefetch();
  if (plan.fusing == Fusing::Pixels) return;
  describe_shifts();
  const int64_t margin =
      shift_reach(geometry.axes[plan.pass_count]) + kUnroll * plan.kernels->lanes;
  call_.safe = {behind + margin, call_.readable - margin};
  if (plan.fusing == Fusing::Flat) set_up_flat(scratch);
}

// In whole pixels, so that a sweep fetches its own channels. Rows that lie far apart are streams of
// their own, which share the distance; within one stream, reads want a longer one.
void Fusion::choose_prefetch() {
  const int64_t distance = kPrefetchDistance / bytes_of(job_->type);
  int64_t reads = call_.inner > 1 ? distance : distance * 3 / 2;
  for (int a = 0; a < kFusedAxes - 1; ++a) {
    if (call_.axes[a].pitch > distance) reads /= lesser(call_.axes[a].fresh, 4);
  }
  call_.read_ahead = round_up(reads, call_.inner);
  call_.write_ahead = round_up(distance, call_.inner);
}

void Fusion::set_up_flat(Carver& scratch) {
  const Geometry& geometry = plan_->geometry;
  const int unused = kFusedAxes - plan_->pass_count;
  const int64_t margin = flat_reach(geometry) + (kUnroll + 1) * plan_->kernels->lanes;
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

// The destinations that no border affects.
Range Fusion::alike_along(DirectedAxis axis) const {
  const Range interior = axis.interior();
  if (!plan_->backward || !call_.uneven) return interior;
  const int64_t reach = axis.axis.span() - 1;  // a window that a border cuts has another divisor
  return {reach, lesser(interior.end, axis.axis.size - reach)};
}

// A line's first pixel stays apart, because all of its taps are new.
void Fusion::aim_at_pixels(Range dests) {
  const DirectedAxis axis = plan_->axis(plan_->pass_count);
  const Range interior = alike_along(axis);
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
  if (rows.stride != 2 || columns.stride != 2 || rows.kernel != columns.kernel ||
      columns.radix != columns.kernel)
    return;
  if (rows.dilation * columns.dilation != 1 || rows.kernel < 2 || rows.kernel > 3) return;
  const Range interior = alike_along(plan_->axis(1));
  const bool paired = plan_->backward && rows.kernel == 2 && !call_.uneven;
  int64_t begin = greater(interior.begin - paired, dests.begin);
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
