#include "cpu/run.h"

#include "cpu/indexing/operators.h"
#include "cpu/plan/tiling.h"
#include "cpu/staging/staging.h"

namespace torch_pool::cpu {

static void reduce(const Job& job, const Machine& machine) {
  if (needs_staging(job)) return run_staged(job, machine);
  const Plan plan = make_plan(job, machine);
  if (job.padding != Padding::Ignore && !plan.is_one_step(&Step::takes_padding))
    return run_staged(job, machine);
  const View source = whole_source(plan.problem, job.source, job.offsets);
  const View dest = whole_dest(plan.problem, job.dest, job.offsets);
  const Tiling tiling(plan, dest, plan.cuts);
  tiling.share([&](Range tiles) {
    Pipeline pipeline(plan);
    View tile = dest;
    for (int64_t i = tiles.begin; i < tiles.end; ++i) {
      tiling.place(i, tile);
      pipeline.fill(source, tile);
    }
  });
}

void run(const Job& job, const Machine& machine) {
  switch (job.op) {
    case Op::Gather: return gather(job, machine);
    case Op::Indices: return indices(job, machine);
    case Op::TiedSum:
    case Op::TiedSumBackward: return tied(job, machine);
    case Op::Take: return take(job, machine);
    case Op::Put: return put(job, machine);
    default: return reduce(job, machine);
  }
}

}  // namespace torch_pool::cpu
