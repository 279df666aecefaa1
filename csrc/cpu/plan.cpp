#include "cpu/plan.h"

#include "cpu/fusion_choice.h"

namespace torch_pool::cpu {
namespace {

// Crossovers between methods, from measurement.
constexpr int64_t kLongestShifted = 11;          // taps; beyond, transposing to slide is cheaper
constexpr int64_t kSlidingOverhead = 4;          // taps' worth of work per destination
constexpr int64_t kFarthestShift = 4096;         // elements
constexpr int64_t kLongestTransposed = 1 << 16;  // elements in a window
constexpr int64_t kEnoughTiles = 256;
constexpr int64_t kHalosPerTile = 4;  // keeps what neighbouring tiles repeat to a quarter

// Labels and the NaN markers of a window must fit a lane.
bool needs_wide_lanes(const Geometry& geometry) {
  double cells = 1;
  for (int d = 0; d < geometry.rank; ++d) {
    const Axis& axis = geometry.axes[d];
    cells *= greater(lesser(axis.span(), axis.size), axis.radix);
  }
  return cells > 1 << 26;
}

Lane choose_lane(const Job& job, const Geometry& geometry) {
  if (!is_float(job.type))
    return bytes_of(job.type) == 1 && !job.offsets ? Lane::UInt8 : Lane::Int64;
  const bool wide = job.op == Op::Extreme && needs_wide_lanes(geometry);
  return job.type == Type::Float64 || wide ? Lane::Float64 : Lane::Float32;
}

// Every extreme is a maximum, of values with these bits flipped.
uint64_t choose_flip(const Job& job, Lane lane) {
  if (job.op != Op::Extreme) return 0;
  const uint64_t to_unsigned = lane == Lane::UInt8 && job.type == Type::Int8 ? 0x80 : 0;
  if (!job.minimum) return to_unsigned;
  switch (lane) {
    case Lane::Float32: return uint64_t(1) << 31;
    case Lane::Float64: return uint64_t(1) << 63;
    case Lane::Int64: return ~uint64_t(0);
    default: return job.type == Type::Bool ? 1 : 0xff ^ to_unsigned;
  }
}

Fold choose_fold(const Job& job, bool first, bool last) {
  if (job.op == Op::Scatter) return last ? Fold::RouteLast : Fold::Route;
  if (job.op != Op::Extreme) return Fold::Sum;
  return !job.offsets ? Fold::Max : first ? Fold::ArgMaxFirst : Fold::ArgMaxNext;
}

void choose_method(PassPlan& pass, const Plan& plan, int64_t inner) {
  const Axis& axis = plan.geometry.axes[pass.dim];
  const int64_t lanes = plan.kernels->lanes;
  const bool routes = pass.fold == Fold::Route || pass.fold == Fold::RouteLast;
  const int64_t taps = lesser(axis.kernel, ceil_div(axis.size, axis.dilation));
  const int64_t advance = axis.adaptive() ? taps : axis.stride / axis.gcd;  // in taps
  const bool slides = !routes && taps > (plan.backward ? (2 + kSlidingOverhead) * advance
                                                       : 2 * advance + kSlidingOverhead);
  const int64_t most_shifts =
      lesser(routes ? Shifts::kMost : kLongestShifted, 8 * plan.kernels->lane_bytes);
  const bool shifts = axis.plain_digits() && axis.kernel <= most_shifts &&
                      shift_reach(axis) <= kFarthestShift / inner;
  const bool fills_lanes = 4 * inner >= 3 * round_up(inner, lanes) && inner >= 2 * lanes;
  const bool consecutive = inner == 1 && axis.dilation == 1;

  pass.transposed = false;
  // Two vectors hide the latency of a running maximum; more would leave L1.
  pass.rows = inner == 1 && slides && lanes <= 16 ? 2 * lanes : lanes;
  if (shifts && axis.stride == 1 && !fills_lanes && inner % lanes != 0) {
    pass.method = Method::Shift;
  } else if (shifts && axis.stride == 2 && inner == 1) {
    pass.method = plan.backward ? Method::Double : Method::Halve;
  } else if (consecutive && !plan.backward && taps > greater(lanes, 8) &&
             (axis.count <= 2 || taps <= 2 * advance)) {
    pass.method = Method::Along;
  } else if (consecutive && plan.backward && !routes && axis.kernel == axis.stride &&
             2 * axis.kernel > lanes) {
    pass.method = Method::Repeat;
  } else {
    pass.method = slides ? Method::Sliding : Method::Rows;
    pass.transposed = (inner == 1 || 4 * inner <= lanes) &&
                      lesser(axis.span(), axis.size) <= kLongestTransposed / inner;
  }
}

// Routing costs every cell a compare per window over it; a plain store costs every window a few
// cycles. The figures are vector operations per cell, times the lanes.
bool routing_pays(const Plan& plan) {
  if (plan.geometry.offset_bytes() > 1) return false;
  double routing = 0, windows = 1;  // per cell
  for (int p = plan.pass_count - 1; p >= 0; --p) {
    const PassPlan& pass = plan.passes[p];
    const Axis& axis = plan.geometry.axes[pass.dim];
    if (pass.transposed || !axis.plain_digits()) return false;
    routing += windows * axis.kernel * axis.count / axis.size;
    windows *= double(axis.count) / axis.size;
  }
  return routing < 2.5 * windows * plan.kernels->lanes && windows > 1.0 / 20;
}

void plan_passes(Plan& plan, const Job& job) {
  const Geometry& geometry = plan.geometry;
  plan.pass_count = 0;
  plan.slack = 0;
  for (int d = 0; d < geometry.rank; ++d) {
    if (geometry.axes[d].pooled) plan.passes[plan.pass_count++].dim = d;
  }
  for (int p = 0; p < plan.pass_count; ++p) {
    PassPlan& pass = plan.passes[p];
    const int64_t inner =
        geometry.product(plan.backward ? &Axis::count : &Axis::size, pass.dim + 1);
    pass.fold = choose_fold(job, p == 0, p == plan.pass_count - 1);
    pass.weight = job.offsets ? geometry.product(&Axis::radix, pass.dim + 1) : 0;
    choose_method(pass, plan, inner);
    pass.kernel = plan.kernels->tile_pass(pass.fold, pass.method);
    if (is_shifted(pass.method)) {
      plan.slack = greater(plan.slack, shift_reach(geometry.axes[pass.dim]) * inner);
    }
  }
  plan.slack += 2 * kUnroll * plan.kernels->lanes;
}

// Cuts dimensions, outermost first, until a tile's buffers fit.
void plan_extents(Plan& plan, const Tuning& tuning) {
  const int rank = plan.geometry.rank;
  const int64_t lanes = plan.kernels->lanes;
  int64_t least[kMaxRank], multiple[kMaxRank];
  for (int d = 0; d < rank; ++d) {
    plan.extents[d] = plan.axis(d).dests();
    least[d] = greater(kHalosPerTile * plan.axis(d).overlap(), 1);
    multiple[d] = 1;
  }
  if (plan.tensor_kernel && !plan.passes[0].transposed) {  // reading rows again costs nothing
                                                           // extra, but sliding needs a whole group
    least[1] = plan.passes[0].method == Method::Sliding ? plan.axis(1).overlap() + 1 : 1;
  }
  multiple[rank - 1] = kUnroll * lanes;
  for (int p = 0; p < plan.pass_count; ++p) {
    int64_t rows = plan.passes[p].transposed ? plan.passes[p].rows : 1;
    for (int d = plan.passes[p].dim - 1; d >= 0 && rows > 1; --d) {
      multiple[d] = greater(multiple[d], rows);
      rows = ceil_div(rows, plan.extents[d]);
    }
  }

  const auto buffered = [&](int d, int64_t extent) {
    const bool unbuffered = d == 1 && plan.tensor_kernel && !plan.passes[0].transposed;
    return double(unbuffered ? extent : greater(extent, plan.axis(d).longest_reach(extent)));
  };
  bool one_run = true;  // whether the tile is still one run of the destination
  for (int d = 0; d < rank; ++d) {
    double others = plan.kernels->lane_bytes;
    for (int e = 0; e < rank; ++e) others *= e == d ? 1 : buffered(e, plan.extents[e]);
    const bool cheap =
        one_run && (d <= 1 || (d == 2 && plan.tensor_kernel && !plan.passes[0].transposed));
    const double budget = cheap ? tuning.strip : tuning.largest;
    const int64_t whole = plan.extents[d];
    const double shrink = budget / (others * buffered(d, whole));
    if (shrink >= 1) break;
    const int64_t wanted = round_up(greater(int64_t(whole * shrink), least[d]), multiple[d]);
    // Equal pieces, none below the least.
    const int64_t pieces = wanted > round_up(least[d], multiple[d]) ? ceil_div(whole, wanted)
                                                                    : greater(whole / wanted, 1);
    plan.extents[d] = lesser(round_up(ceil_div(whole, pieces), multiple[d]), whole);
    one_run &= plan.extents[d] == 1;
  }

  // Long windows read in place can fit all their results in one tile, which leaves threads idle.
  for (int d = 0; d < lesser(rank, 3) && plan.tensor_kernel; ++d) {
    int64_t tiles = 1;
    double bytes = plan.kernels->lane_bytes;
    for (int e = 0; e < rank; ++e) {
      tiles *= ceil_div(plan.axis(e).dests(), plan.extents[e]);
      bytes *= plan.axis(e).longest_reach(plan.extents[e]);
    }
    const int64_t enough = d < 2 ? kEnoughTiles : 2;  // cutting rows scatters the reads
    const int64_t pieces = lesser(int64_t(bytes / tuning.share), ceil_div(enough, tiles));
    if (pieces < 2) break;
    const int64_t wanted =
        round_up(greater(ceil_div(plan.extents[d], pieces), least[d]), multiple[d]);
    plan.extents[d] = lesser(plan.extents[d], wanted);
  }
}

// The fused kernel buffers nothing, so its tiles are only shares of work: runs of the destination.
void plan_fused_extents(Plan& plan, const Tuning& tuning) {
  const Geometry& geometry = plan.geometry;
  bool cutting = true;
  for (int d = 0; d < geometry.rank; ++d) {
    const int64_t whole = plan.extents[d] = plan.axis(d).dests();
    if (!cutting || d > plan.pass_count) continue;
    const int64_t elements =
        greater(geometry.product(&Axis::size, d), geometry.product(&Axis::count, d));
    const int64_t pieces = ceil_div(elements, tuning.share / plan.kernels->lane_bytes);
    const bool in_threes = plan.backward && geometry.axes[d].stride == 3;  // starts on a stride
    const int64_t multiple =
        d < geometry.rank - 1 ? 1 : (in_threes ? 3 : kUnroll) * plan.kernels->lanes;
    plan.extents[d] = lesser(round_up(ceil_div(whole, pieces), multiple), whole);
    cutting = pieces > 2 * whole;
  }
}

// Whether no dimension from `first` on is cut.
bool is_whole(const Plan& plan, int first) {
  for (int d = first; d < plan.geometry.rank; ++d) {
    if (plan.extents[d] < plan.axis(d).dests()) return false;
  }
  return true;
}

// Whether a tile is one run of memory from dimension `first` on.
bool is_contiguous(const Plan& plan, const int64_t* extents, int first) {
  while (first < plan.geometry.rank && extents[first] == 1) ++first;
  return is_whole(plan, first + 1);
}

void plan_buffers(Plan& plan, const Tuning& tuning) {
  const int64_t strip = tuning.strip / plan.kernels->lane_bytes;
  for (int p = 0; p < plan.pass_count; ++p) {
    PassPlan& pass = plan.passes[p];
    int64_t outer = 1;
    pass.inner = 1;
    for (int d = 0; d < pass.dim; ++d) outer *= plan.extents[d];
    for (int d = pass.dim + 1; d < plan.geometry.rank; ++d) pass.inner *= plan.source_extents[d];
    const int64_t row = checked_product(plan.extents[pass.dim], pass.inner, "a tile");
    const int64_t fitting = round_up(greater(2 * strip / row, 1), pass.transposed ? pass.rows : 1);
    pass.chunk = p == 0 ? outer : lesser(fitting, outer);

    const DirectedAxis axis = plan.axis(pass.dim);
    const int64_t spread = ceil_div(axis.sources(), axis.dests());
    const int64_t short_block = greater(strip / 2 / pass.rows / pass.inner / spread, 1);
    pass.block =
        lesser(greater(short_block, 2 * kHalosPerTile * axis.overlap()), plan.extents[pass.dim]);
  }
}

}  // namespace

std::optional<Plan> plan_tiles(const Job& job, const Machine& machine) {
  Plan plan;
  plan.geometry = job.geometry.simplified();
  plan.backward = writes_cells(job.op);
  const Lane lane = choose_lane(job, plan.geometry);
  plan.kernels = &kernel_set(machine.isa, lane);
  plan.flip = choose_flip(job, lane);
  plan_passes(plan, job);
  const std::optional<double> divisor = common_divisor(job);
  plan.divides_each = !divisor;
  plan.divisor = divisor.value_or(1);

  const PassPlan& first = plan.passes[0];
  const bool narrow_offsets = !job.offsets || plan.geometry.offset_bytes() == 1;
  plan.fusing = narrow_offsets ? choose_fusing(plan) : Fusing::None;
  const bool fuses = plan.fusing != Fusing::None;
  plan.fused_kernel = fuses ? plan.kernels->fused(first.fold, plan.backward, job.type) : nullptr;
  if (job.op == Op::Scatter && !plan.fused_kernel && !routing_pays(plan)) return std::nullopt;
  // Transposing reads a tensor too, but neither converts it nor looks for NaNs.
  const bool turns_in_place = first.fold == Fold::Sum && job.type == Type::Float32;
  const bool copies_in = plan.fused_kernel || (first.transposed && !turns_in_place) ||
                         (plan.backward && plan.divides_each);
  plan.tensor_kernel =
      copies_in ? nullptr : plan.kernels->tensor_pass(first.fold, first.method, job.type);
  (plan.fused_kernel ? plan_fused_extents : plan_extents)(plan, machine.tuning);
  plan.tiles = 1;
  for (int d = 0; d < plan.geometry.rank; ++d) {
    plan.source_extents[d] = plan.axis(d).longest_reach(plan.extents[d]);
    plan.tiles *= ceil_div(plan.axis(d).dests(), plan.extents[d]);
  }
  // The first pass can skip from row to row of the tensor, unless it transposes them.
  if (!is_contiguous(plan, plan.source_extents, 2) || (first.transposed && !is_whole(plan, 2))) {
    plan.tensor_kernel = nullptr;
  }
  plan.writes_in_place = bytes_of(job.type) == plan.kernels->lane_bytes &&
                         is_contiguous(plan, plan.extents, 0) &&
                         (plan.backward || !plan.divides_each);
  plan_buffers(plan, machine.tuning);
  return plan;
}

}  // namespace torch_pool::cpu
