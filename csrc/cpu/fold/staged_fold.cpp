#include "cpu/fold/staged_fold.h"

namespace torch_pool::cpu {

StagedFold::StagedFold(const Job& job, const Machine& machine, bool in_doubles)
    : Staging(job, machine) {
  make_own_plan(in_doubles);
  make_serving_plans();
  const Problem& problem = plan.problem;
  const bool buffers = divides_by_counts() || problem.traits.has_keys() ||
                       job.is_of(Family::Statistic) || job.as_indices ||
                       (problem.backward && !geometry.is_input);
  buffer_bytes = buffers ? bytes_of(problem.lane) * problem.dest.fields : 0;
  choose_cuts();
  if (problem.backward) allow_for_pooling_again();
}

// The plan reads and writes the tensors' own types, unless a worker computes on either side of it.
void StagedFold::make_own_plan(bool in_doubles) {
  const bool backward = is_backward(job.op);
  Problem& problem = plan.problem;
  // Backward adds the gradients of an input's copies one by one.
  in_doubles |= needs_doubles(job, geometry.padded) || (backward && geometry.repeats);
  // Ties and switches are summed in a float as wide as their keys.
  const bool is_wide = in_doubles || !floats_hold(job.type);
  const Type type = !job.finds_winners() ? job.type : is_wide ? Type::Float64 : Type::Float32;
  problem = pose(fold_of(job), backward, geometry.padded, type, machine, in_doubles);
  if (job.source && job.source.type != job.type) problem.source.type = job.source.type;
  problem.has_any_winners = job.has_any_winners();
  problem.has_mask = divides_by_counts() && !backward;
  if (job.is_of(Family::Statistic)) {
    problem.source.type = problem.dest.type = problem.lane;
    // Where each position is one element, the first step needs only the values.
    if (!backward && !job.mask && !geometry.unfolded && !geometry.given.footprint &&
        !is_long(job.source.type))
      problem.source.fields = job.reduction->inputs;
  } else if (backward) {
    if (divides_by_counts() || job.min_count) problem.source.type = problem.lane;
    const bool is_final = geometry.is_input && !problem.traits.has_keys();
    problem.dest.type = is_final ? job.dest.type : problem.lane;
  } else if (problem.traits.is_linear()) {
    if (geometry.weighted) problem.source.type = problem.lane;
    if (divides_by_counts()) problem.dest.type = problem.lane;
  }
  if (!divides_by_counts() && is_float(job.type))
    problem.divisor = divisor_of(job, geometry.padded);
  choose_steps(plan);

  // A kernel that sees whole windows counts a mask's elements as it goes, and divides by them.
  if (divides_by_counts() && !backward && !geometry.weighted && !in_doubles &&
      job.source.type == Type::Float32 && plan.is_one_step(&Step::takes_mask)) {
    problem.traits = traits_of(problem.fold = kFold<MaskedMean>);
    problem.source.offset_bytes = plan.steps[0].reads.offset_bytes = 1;
  }
}

void StagedFold::make_serving_plans() {
  const Problem& problem = plan.problem;
  const auto plan_of = [&](Fold fold, Type type) {
    auto other = std::make_unique<Plan>(make_plan(fold, problem.geometry, type, machine));
    take_tiles_with(*other);
    return other;
  };
  if (divides_by_counts()) {
    add_counts(*this, problem.lane);
  } else if (job.min_count && !job.is_of(Family::Statistic)) {  // which counts by itself
    add_counts(*this);
  }
  if (problem.traits.has_keys()) {
    if (problem.backward || job.ties == Ties::Split) winners = plan_of(problem.fold, problem.lane);
  } else if (job.finds_winners()) {
    winners = plan_of(job.reduction->with_offsets, job.type);
  }
  const bool finds_offsets = problem.has_offsets() && (!problem.backward || winners);
  if (finds_offsets && (job.mask || geometry.unfolded))
    firsts = plan_of(kFold<Maximum::WithOffsets>, Type::Float32);
}

// If backward pools the input, every tile that meets a window pools all of it again.
void StagedFold::allow_for_pooling_again() {
  const bool pools = winners || (counts && !counts->shared);
  for (int d = 0; d < geometry.padded.rank; ++d) {
    const Axis& axis = geometry.padded.axes[d];
    Cut& span = span_cuts[d] = plan.cuts[d];
    if (pools && axis.pooled && !axis.adaptive()) {
      const int64_t halo = max(axis.span() - axis.stride, 0);
      span.min_extent = max(span.min_extent, max(axis.span(), 16 * min(halo, 4)));
      if (span.multiple == 1) span.multiple = axis.stride, span.shift = axis.before % axis.stride;
    }
    cuts[d] = {max(span.min_extent, span.run), span.multiple,
               (span.shift + geometry.axes[d].lead()) % span.multiple, span.run};
  }
}

bool may_round_integers(const Job& job) {
  if (!job.is_of(Family::Linear) || job.type != Type::Float32 || is_float(job.source.type) ||
      !job.source)
    return false;
  return std::ldexp(job.most_elements(), 8 * bytes_of(job.source.type)) > kMaxExact;
}

}  // namespace torch_pool::cpu
