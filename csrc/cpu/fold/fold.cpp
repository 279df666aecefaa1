#include "cpu/fold/fold.h"

#include "cpu/fold/staged_fold.h"
#include "cpu/plan/tiling.h"

namespace torch_pool::cpu {
namespace {

void run_plan(const Plan& plan, const void* sources, void* dests, void* offsets) {
  const View source = whole_source(plan.problem, sources, offsets);
  const View dest = whole_dest(plan.problem, dests, offsets);
  const Tiling tiling(plan, dest, plan.cuts);
  tiling.share([&](Range tiles) {
    Pipeline pipeline(plan);
    View tile = dest;
    if (plan.is_one_step(&Step::takes_any_count) && tiling.join(tiles, tile))
      return pipeline.fill(source, tile);
    for (int64_t i = tiles.begin; i < tiles.end; ++i) {
      tiling.place(i, tile);
      pipeline.fill(source, tile);
    }
  });
}

bool divides_integers(const Job& job) { return job.type == Type::Int64 && job.divides(); }

void run_staged(const Job& job, const Machine& machine, bool in_doubles) {
  const StagedFold staged(job, machine, in_doubles);
  const bool gives_winners = job.op == Op::Pool && job.is_of(Family::Extreme);
  Format format = gives_winners ? staged.plan.problem.dest : Format{job.dest.type, 0};
  if (job.as_indices) format.offset_bytes = sizeof(int64_t);
  const auto make_worker = is_backward(job.op)            ? make_backward
                           : job.is_of(Family::Statistic) ? make_statistic
                           : divides_integers(job)        ? make_integer_average
                                                          : make_forward;
  run_tiles(staged, format, [&] { return make_worker(staged); });
  if (staged.is_abandoned) run_staged(job, machine, true);
}

}  // namespace

bool needs_staging(const Job& job) {
  return job.mask || job.input || (job.geometry.footprint && job.counting != Counting::Constant) ||
         job.as_indices || job.min_count || job.is_of(Family::Statistic) || divides_integers(job) ||
         may_round_integers(job) || !job.source.strides.empty() || !job.dest.strides.empty() ||
         !job.offsets.strides.empty();
}

void fold(const Job& job, const Machine& machine) {
  if (!needs_staging(job)) {
    const Plan plan = make_plan(job, machine);
    if (job.padding == Padding::Ignore || plan.is_one_step(&Step::takes_padding))
      return run_plan(plan, job.source.data, job.dest.data, job.offsets.data);
  }
  run_staged(job, machine, false);
}

}  // namespace torch_pool::cpu
