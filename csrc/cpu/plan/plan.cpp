#include "cpu/plan/plan.h"

#include "cpu/plan/route.h"

namespace torch_pool::cpu {
namespace {

constexpr int64_t kMaxNarrowTaps = 1 << 28;  // whose offsets fit 32 bits, with room for sums

// The narrowest lane that holds the elements exactly, and their offsets.
Type lane_of(Type type, bool finds_offsets, const Geometry& geometry) {
  const int bytes = bytes_of(type);
  if (bytes <= 2 && !is_float(type) && !finds_offsets)
    return bytes == 1 ? Type::UInt8 : Type::UInt16;
  const bool wide = finds_offsets && geometry.taps() > kMaxNarrowTaps;
  if (!wide && (bytes <= 2 || type == Type::Float32)) return Type::Float32;
  return is_float(type) ? Type::Float64 : Type::Int64;
}

// Long vectors would be mostly empty on short rows.
Isa isa_for(const Geometry& geometry, Type lane, Isa best) {
  const bool fills = geometry.larger_side(geometry.rank - 1) >= 64 / bytes_of(lane);
  return best == Isa::Avx512 && !fills ? Isa::Avx2 : best;
}

// A step for dimension `dim`, in the formats that most routes want.
Step open_step(const Problem& problem, int dim, bool chained, bool inner_is_pooled) {
  const bool finds_offsets = problem.has_offsets() && !problem.backward;
  const bool follows_offsets = problem.has_offsets() && problem.backward;
  const auto format = [&](bool offsets) {
    return problem.traits.has_keys()
               ? problem.source
               : Format{problem.lane, offsets * Format::kEither, problem.dest.fields};
  };
  const auto side = inner_is_pooled != problem.backward ? &Axis::output_size : &Axis::input_size;
  const Format reads = format(follows_offsets || (finds_offsets && chained));
  const Format writes = format(finds_offsets || (follows_offsets && chained));
  return {nullptr, dim, dim, chained, problem.geometry.product(side, dim + 1), reads, writes};
}

// Whether the steps run from the innermost dimension outwards. By default the outermost goes first,
// so that no halo is reduced twice.
bool starts_innermost(const Problem& problem, const Step& innermost) {
  const Geometry& geometry = problem.geometry;
  // There is no choice with offsets: see Note [Order] in core/reductions/extreme.h.
  if (problem.has_offsets()) return !problem.backward;
  // A statistic's first step reads one field where the others read all, so that should be the one
  // that shuffles, unless the rows' stride saves more.
  if (problem.starts_statistic() && geometry.axes[innermost.first - 1].stride <= 2) return true;
  // A step that transposes, or spreads along rows, should run on the smaller tensor.
  if (innermost.nested || (problem.backward && innermost.inner == 1)) {
    return problem.backward &&
           geometry.product(&Axis::input_size) > 2 * geometry.product(&Axis::output_size);
  }
  // A kernel for two dimensions prefetches, so it should read the input.
  return !problem.backward && innermost.first < innermost.last;
}

void choose_routes(Plan& plan) {
  const Problem& problem = plan.problem;
  bool outwards = false;
  for (int dim = problem.geometry.rank - 1; dim > 0; --dim) {
    if (!problem.geometry.axes[dim].pooled) continue;
    Step step = open_step(problem, dim, problem.chained || !plan.steps.empty(), outwards);
    step.route = &choose_route(problem, step);
    step.route->set_up(problem, step, plan.cuts);
    if (plan.steps.empty()) outwards = starts_innermost(problem, step);
    dim = step.first;
    plan.steps.insert(outwards ? plan.steps.end() : plan.steps.begin(), std::move(step));
  }
}

// Chooses the width of the offsets between two steps, if either of them leaves it open.
void agree(Format& writes, Format& reads, const Problem& problem) {
  const int lane_bytes = bytes_of(problem.lane);
  const bool bytes_serve = max(problem.source.offset_bytes, problem.dest.offset_bytes) == 1;
  if (writes.offset_bytes == Format::kEither) {
    writes.offset_bytes = bytes_serve && reads.offset_bytes != lane_bytes ? 1 : lane_bytes;
  }
  if (reads.offset_bytes == Format::kEither) reads.offset_bytes = writes.offset_bytes;
}

// Lets the step next to the output divide. Inserts a conversion wherever two steps' formats differ,
// and one to divide if that step cannot.
void connect(Plan& plan) {
  const Problem& problem = plan.problem;
  std::vector<Step>& steps = plan.steps;
  Step& at_output = problem.backward ? steps.front() : steps.back();
  const bool divides =
      !problem.divisor.uneven() || (steps.size() == 1 && at_output.takes_any_divisor);
  if (divides) at_output.divisor = problem.divisor;

  Format source = problem.source, dest = problem.dest;
  const size_t dividing = problem.backward ? 0 : steps.size();
  for (size_t i = steps.size() + 1; i-- > 0;) {
    Format& writes = i == 0 ? source : steps[i - 1].writes;
    Format& reads = i == steps.size() ? dest : steps[i].reads;
    agree(writes, reads, problem);
    const bool must_divide = !divides && i == dividing;
    if (i < steps.size() && steps[i].takes_any_type && !must_divide) reads.type = writes.type;
    Step conversion = {nullptr, 1, 0, false, 0, writes, reads};
    if (must_divide) conversion.divisor = problem.divisor;
    if (writes != reads || must_divide) steps.insert(steps.begin() + i, conversion);
  }
}

// Where windows overlap, neighbouring tiles both need the sources along their border, the halo, and
// each repeats the earlier steps' work on it. So tiles must be large beside their halo.
void allow_for_halos(Plan& plan) {
  for (const Step& step : plan.steps) {
    for (int d = step.first; d <= step.last; ++d) {
      const DirectedAxis axis = plan.problem.axis(d);
      const int64_t shared = axis.axis.span() - axis.axis.stride;
      const bool is_thin = !axis.backward && shared <= axis.axis.stride / 8;  // even for one window
      // Backward, a long stride of destinations shares its sources, which makes a halo cheap.
      const int64_t thinning = axis.backward ? max(axis.axis.stride / kLongStride, 1) : 1;
      const int64_t overlap = is_thin ? 0 : axis.overlap() / thinning;
      // Beside states of many fields, a halo of single values is cheap to transpose.
      const bool is_cheap = d == step.last ? !step.nested || plan.problem.starts_statistic()
                                           : !step.nested && !plan.problem.geometry.footprint;
      const bool is_first = &step == &plan.steps.front() && is_cheap;
      // The halo is an eighth of a tile, or a quarter where tiles would otherwise be too few, or
      // too large.
      const int64_t ample = max(4 * overlap, min(8 * overlap, 64) / plan.problem.dest.fields);
      plan.cuts[d].min_extent = max(plan.cuts[d].min_extent, is_first ? overlap + 1 : ample);
    }
  }
}

}  // namespace

void choose_steps(Plan& plan) {
  Problem& problem = plan.problem;
  const int64_t cached = problem.machine->tuning.cached / bytes_of(problem.source.type);
  const int64_t outputs = problem.geometry.product(&Axis::output_size);
  problem.prefetches =
      problem.backward || problem.geometry.product(&Axis::input_size) + outputs > cached;
  choose_routes(plan);
  plan.steps.front().reads.fields = problem.source.fields;
  connect(plan);
  allow_for_halos(plan);
  plan.is_one_tile = plan.steps.front().shares_windows;
  for (Step& step : plan.steps) {
    step.shares_windows &= plan.is_one_tile;
    if (!step.nested) continue;
    step.nested->problem.divisor = step.divisor;
    step.nested->problem.source.fields = step.reads.fields;
    choose_steps(*step.nested);
  }
}

Problem pose(Fold fold, bool backward, const Geometry& geometry, Type type, const Machine& machine,
             bool in_doubles) {
  Problem problem;
  problem.geometry = geometry;
  problem.machine = &machine;
  problem.fold = fold;
  const FoldTraits traits = problem.traits = traits_of(fold);
  problem.backward = backward;
  const bool finds_offsets = traits.finds_offsets();
  problem.lane = in_doubles ? Type::Float64 : lane_of(type, finds_offsets, geometry);
  const TapCounts taps(geometry, backward);
  // The axes share what the trees above the chains leave of the allowed error.
  if (problem.lane == Type::Float32 && taps.by_axis > kMaxChain)
    problem.longest_chain = kMaxChain * 3 / 4 / taps.axes;
  problem.source = problem.dest = {type, problem.traits.has_keys() ? bytes_of(type) : 0};
  // Any byte but 0 is true, so the greatest of them is true if any is.
  if (type == Type::Bool && traits.picks == Picks::Greatest && !finds_offsets)
    problem.source.type = Type::UInt8;
  if (traits.fields > 1) problem.source = problem.dest = {problem.lane, 0, traits.fields};
  if (finds_offsets) problem.dest.offset_bytes = geometry.offset_bytes();
  if (traits.follows_offsets()) problem.source.offset_bytes = geometry.offset_bytes();
  problem.isa = isa_for(geometry, problem.lane, machine.isa);
  problem.kernels = &kernels(problem.isa, problem.lane);
  return problem;
}

bool needs_doubles(const Job& job, const Geometry& geometry) {
  const bool counts =
      job.is_of(Family::Statistic) ? job.op == Op::Pool : job.divides() && job.min_count;
  double taps = TapCounts(geometry, is_backward(job.op)).together;
  if (geometry.footprint) taps = min(taps, geometry.footprint_taps());
  // The route for footprints adds blocks of 32 taps, and then those sums one by one.
  if (geometry.footprint && is_float(job.type) && traits_of(fold_of(job)).picks == Picks::None &&
      taps > 32 * (kMaxChain - 64))
    return true;
  if (job.is_of(Family::Statistic) && !is_float(job.source.type) && bytes_of(job.source.type) > 2)
    return true;
  if (counts) return job.most_elements() > kMaxExact;
  // All the windows over an input may have it as their winner, and `scatter` adds them one by one.
  return traits_of(fold_of(job)).follows_offsets() && taps > kMaxChain;
}

Divisor divisor_of(const Job& job, const Geometry& geometry) {
  const std::optional<double> common = common_divisor(job, geometry);
  return common ? Divisor{Counting::Constant, *common} : Divisor{job.counting};
}

Plan make_plan(const Job& job, const Machine& machine) {
  Plan plan;
  Problem& problem = plan.problem;
  const Geometry geometry = job.geometry.simplified();
  problem = pose(fold_of(job), is_backward(job.op), geometry, job.type, machine,
                 needs_doubles(job, geometry));
  problem.padding = job.padding;
  problem.has_any_winners = job.has_any_winners();
  problem.divisor = divisor_of(job, problem.geometry);
  if (job.source.type != job.type) problem.source.type = job.source.type;
  choose_steps(plan);
  return plan;
}

Plan make_plan(Fold fold, const Geometry& geometry, Type type, const Machine& machine) {
  Plan plan;
  plan.problem = pose(fold, false, geometry, type, machine);
  choose_steps(plan);
  return plan;
}

View whole_source(const Problem& problem, const void* values, void* offsets) {
  return View::whole(problem.geometry, problem.backward ? &Axis::output_size : &Axis::input_size,
                     problem.source, values, offsets);
}

View whole_dest(const Problem& problem, void* values, void* offsets) {
  return View::whole(problem.geometry, problem.backward ? &Axis::input_size : &Axis::output_size,
                     problem.dest, values, offsets);
}

}  // namespace torch_pool::cpu
