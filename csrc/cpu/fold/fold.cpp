#include "cpu/fold/fold.h"

#include "cpu/fold/staged_fold.h"
#include "cpu/plan/tiling.h"

namespace torch_pool::cpu {
namespace {

constexpr int64_t kMostParts = 256;

void run_plan(const Plan& plan, const void* sources, void* dests, void* offsets = nullptr) {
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

// A global pooling of a single image has only its channels to share out, and threads that share
// the pixels all fetch the whole image. So its parts are pooled first, and then their results.
bool is_better_in_parts(const Problem& problem) {
  const Geometry& geometry = problem.geometry;
  const Tuning& tuning = problem.machine->tuning;
  const int64_t pixel_bytes = geometry.product(&Axis::input_size, 2) * bytes_of(problem.lane);
  return !problem.backward && !problem.has_offsets() && is_float(problem.lane) &&
         !geometry.footprint && geometry.axes[0].input_size == 1 &&
         Geometry::is_global(geometry.axes[1]) &&
         (geometry.rank == 2 || (geometry.rank == 3 && !geometry.axes[2].pooled)) &&
         32 * pixel_bytes <= tuning.tile &&
         pixel_bytes * geometry.axes[1].input_size >= 16 * tuning.tile;
}

void run_in_parts(const Job& job, const Problem& whole) {
  const int64_t size = whole.geometry.axes[1].input_size;
  const int64_t bytes = whole.geometry.larger_side() * bytes_of(whole.lane);
  const int64_t length = ceil_div(size, min(bytes / (2 * whole.machine->tuning.tile), kMostParts));
  const int64_t count = ceil_div(size, length);
  Plan parts = {whole, {}, {}}, results = parts;
  parts.problem.geometry.axes[1] = pooled_axis(size, count, length, length, 1, 0, 0);
  parts.problem.divisor = {};
  results.problem.geometry.axes[1] = global_axis(count);
  parts.problem.dest.type = results.problem.source.type = whole.lane;
  choose_steps(parts), choose_steps(results);
  Scratch memory;
  void* between = memory.reserve(bytes / size * count);
  run_plan(parts, job.source.data, between);
  run_plan(results, between, job.dest.data);
}

void run_plain(const Job& job, const Plan& plan) {
  if (is_better_in_parts(plan.problem)) return run_in_parts(job, plan.problem);
  run_plan(plan, job.source.data, job.dest.data, job.offsets.data);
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
      return run_plain(job, plan);
  }
  run_staged(job, machine, false);
}

}  // namespace torch_pool::cpu
