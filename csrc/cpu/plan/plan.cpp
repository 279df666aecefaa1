#include "cpu/plan/plan.h"

#include "cpu/plan/routes.h"

namespace torch_pool::cpu {
namespace {

constexpr int64_t kMostNarrowTaps = 1 << 28;  // whose offsets fit 32 bits, with room for sums

Reduction reduction_of(const Job& job) {
  if (job.op == Op::Scatter) return Reduction::MaxBackward;
  if (job.op != Op::Extreme) return Reduction::Sum;
  if (job.offsets) return job.minimum ? Reduction::ArgMin : Reduction::ArgMax;
  return job.minimum ? Reduction::Min : Reduction::Max;
}

// The narrowest lane that holds the elements exactly, and their offsets.
Type lane_of(const Job& job) {
  const int bytes = bytes_of(job.type);
  if (bytes == 1 && !job.offsets) return Type::UInt8;
  const bool wide = job.op == Op::Extreme && job.offsets && job.geometry.taps() > kMostNarrowTaps;
  if (!wide && (bytes <= 2 || job.type == Type::Float32)) return Type::Float32;
  return is_float(job.type) ? Type::Float64 : Type::Int64;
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
  const auto format = [&](bool offsets) { return Format{problem.lane, offsets * Format::kEither}; };
  const auto side = inner_is_pooled != problem.backward ? &Axis::count : &Axis::size;
  const Format reads = format(follows_offsets || (finds_offsets && chained));
  const Format writes = format(finds_offsets || (follows_offsets && chained));
  return {nullptr, dim, dim, chained, problem.geometry.product(side, dim + 1), reads, writes};
}

// Offsets dictate the order; see Note [Order] in simd/reductions.h. Otherwise a transposition goes
// on the smaller side. A direct step goes on the input's, where it prefetches. What is left starts
// with the outermost, so that no halo is reduced twice.
bool starts_innermost(const Problem& problem, const Step& innermost) {
  const Geometry& geometry = problem.geometry;
  if (problem.has_offsets()) return !problem.backward;
  if (!innermost.nested) return !problem.backward && innermost.first < innermost.last;
  return problem.backward && geometry.product(&Axis::size) > 2 * geometry.product(&Axis::count);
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

// Settles what `writes` hands to `reads`, where either takes offsets of any width.
void agree(Format& writes, Format& reads, const Problem& problem) {
  const int lane_bytes = bytes_of(problem.lane);
  const bool bytes_serve = greater(problem.source.offset_bytes, problem.dest.offset_bytes) == 1;
  if (writes.offset_bytes == Format::kEither) {
    writes.offset_bytes = bytes_serve && reads.offset_bytes != lane_bytes ? 1 : lane_bytes;
  }
  if (reads.offset_bytes == Format::kEither) reads.offset_bytes = writes.offset_bytes;
}

// Gives the divisor to the step at the output's end, and puts a conversion wherever formats differ
// or that step cannot divide.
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

// Neighbouring tiles read the same halo, and repeat on it the work of the steps before.
void allow_for_halos(Plan& plan) {
  for (const Step& step : plan.steps) {
    for (int d = step.first; d <= step.last; ++d) {
      const int64_t overlap = plan.problem.axis(d).overlap();
      const bool is_first = &step == &plan.steps.front() && d == step.last && !step.nested;
      // The halo is an eighth of a tile, or a quarter where tiles would otherwise be too few.
      const int64_t ample = greater(4 * overlap, lesser(8 * overlap, 64));
      plan.cuts[d].least = greater(plan.cuts[d].least, is_first ? overlap + 1 : ample);
    }
  }
}

}  // namespace

void choose_steps(Plan& plan) {
  choose_routes(plan);
  connect(plan);
  allow_for_halos(plan);
  for (Step& step : plan.steps) {
    if (!step.nested) continue;
    step.nested->problem.divisor = step.divisor;
    choose_steps(*step.nested);
  }
}

Plan make_plan(const Job& job, const Machine& machine) {
  Plan plan;
  Problem& problem = plan.problem;
  problem.geometry = job.geometry.simplified();
  problem.machine = &machine;
  problem.reduction = reduction_of(job);
  problem.backward = writes_cells(job.op);
  if (problem.reduction == Reduction::Sum) {
    const std::optional<double> common = common_divisor(job);
    problem.divisor = common ? Divisor{Counting::Constant, *common} : Divisor{job.counting};
  }
  // A maximum of bools is that of their bytes. A minimum is not: an empty window would give 255.
  const Type type = job.type == Type::Bool && !job.minimum ? Type::UInt8 : job.type;
  const int offset_bytes = job.offsets ? problem.geometry.offset_bytes() : 0;
  problem.source = {type, problem.backward ? offset_bytes : 0};
  problem.dest = {type, problem.backward ? 0 : offset_bytes};
  problem.lane = lane_of(job);
  problem.isa = isa_for(problem.geometry, problem.lane, machine.isa);
  problem.kernels = &kernels(problem.isa, problem.lane);
  choose_steps(plan);
  return plan;
}

}  // namespace torch_pool::cpu
