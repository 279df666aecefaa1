#include "cpu/staging/staging.h"

#include <cmath>

#include "cpu/plan/tiling.h"
#include "cpu/staging/counts.h"
#include "cpu/statistics/median.h"
#include "cpu/statistics/variance.h"

namespace torch_pool::cpu {
namespace {

constexpr int64_t kShortestRun = 128;  // in bytes: shorter runs waste cache lines

bool divides_integers(const Job& job) {
  return job.op == Op::Sum && job.type == Type::Int64 &&
         (job.counting != Counting::Constant || job.divisor != 1);
}

// An unfolded axis would leave that padding out, and with it a part of the divisor.
bool counts_ignored_padding(const Job& job) {
  return job.padding == Padding::Ignore && job.counting == Counting::Padded && !job.mask.data;
}

// Ties and switches are summed in a float as wide as their keys.
Type type_of_sums(Type type) {
  return bytes_of(type) == 8 || type == Type::Int32 ? Type::Float64 : Type::Float32;
}

// Where a view's adjacent elements lie along an outer dimension, tiles must hold runs of them.
void keep_runs(const Strides& strides, int element_bytes, const View& whole,
               int64_t (&runs)[kMaxRank]) {
  int64_t pitch = 1;
  for (auto dim = strides.rbegin(); dim != strides.rend(); pitch *= dim++->size) {
    if (pitch == 1 || dim->step == 0 || dim->step * element_bytes >= kShortestRun) continue;
    int d = 0;
    while (whole.pitches[d] > pitch) ++d;
    const int64_t count = min(kShortestRun / element_bytes / dim->step, dim->size);
    runs[d] = max(runs[d], count * (pitch / whole.pitches[d]));
  }
}

// Takes the tiles of a strided destination, or of its offsets, from a buffer.
class StridedDest {
 public:
  StridedDest(const Staging& staging, const View& whole)
      : values_(whole, nullptr, staging.job.dest_strides, {}, staging.machine.isa),
        offsets_(whole, nullptr, whole.offsets ? staging.job.offset_strides : Strides{}, {},
                 staging.machine.isa) {}

  void run(Worker& worker, const View& tile) {
    View copy = tile;
    buffer_.hold(copy);
    worker.run(tile, copy);
    values_.write(tile.values, tile, copy);
    if (tile.offsets) offsets_.write(tile.offsets, tile, copy.of_offsets());
  }

 private:
  TileCopier values_, offsets_;
  Buffer buffer_;
};

View whole_result(const Staging& staging) {
  const Job& job = staging.job;
  const bool backward = is_backward(job.op);
  Format format =
      job.op == Op::Extreme ? staging.plan.problem.dest : Format{staging.result_type(), 0};
  if (job.op == Op::Median && job.offsets) format.offset_bytes = job.offset_bytes();
  if (job.as_indices) format.offset_bytes = sizeof(int64_t);
  return View::whole(staging.geometry.given, backward ? &Axis::input_size : &Axis::output_size,
                     format, job.dest, job.offsets);
}

// The plan reads and writes the tensors' own types, unless a worker computes on either side of it.
void make_plan(Staging& staging, bool in_doubles) {
  const Job& job = staging.job;
  const PaddedGeometry& geometry = staging.geometry;
  const bool backward = is_backward(job.op);
  Problem& problem = staging.plan.problem;
  // Backward adds the gradients of an input's copies one by one.
  in_doubles |= needs_doubles(job, geometry.padded) || (backward && geometry.repeats);
  const Type type = !staging.follows_extremes() ? job.type
                    : in_doubles                ? Type::Float64
                                                : type_of_sums(job.type);
  problem = pose(reduction_of(job), backward, geometry.padded, type, staging.machine, in_doubles);
  if (job.widened_from) problem.source.type = *job.widened_from;
  problem.of_medians = job.of_medians;
  if (job.op == Op::Variance && !job.mask.data && !geometry.unfolded && !geometry.weighted)
    problem.source.fields = 1;
  if (backward) {
    if (staging.counts()) problem.source.type = problem.lane;
    const bool is_final = geometry.is_input && !problem.has_keys() && problem.dest.fields == 1;
    problem.dest.type = is_final ? staging.result_type() : problem.lane;
  } else if (problem.reduction == Reduction::Sum) {
    if (geometry.weighted) problem.source.type = problem.lane;
    if (staging.counts()) problem.dest.type = problem.lane;
  }
  if (!staging.counts() && is_float(job.type)) problem.divisor = divisor_of(job, geometry.padded);
  choose_steps(staging.plan);

  // A kernel that sees whole windows counts a mask's elements as it goes, and divides by them.
  if (staging.counts() && !backward && !geometry.weighted && job.type == Type::Float32 &&
      !in_doubles && !job.widened_from && staging.plan.is_one_step(&Step::takes_mask)) {
    problem.reduction = Reduction::Mean;
    problem.source.offset_bytes = staging.plan.steps[0].reads.offset_bytes = 1;
  }
}

void make_helpers(Staging& staging) {
  const Job& job = staging.job;
  const Problem& problem = staging.plan.problem;
  const auto plan_of = [&](Reduction reduction, Type type) {
    auto plan = std::make_unique<Plan>();
    plan->problem = pose(reduction, false, problem.geometry, type, staging.machine);
    choose_steps(*plan);
    for (int d = 0; d < problem.geometry.rank; ++d) {  // they all take the same tiles
      if (plan->cuts[d].min_extent == Cut::kNever) staging.plan.cuts[d].min_extent = Cut::kNever;
    }
    return plan;
  };
  if (staging.counts())
    staging.shared_counts = SharedCounts::of(job, problem.lane, staging.machine);
  if (staging.shared_counts) return;
  if (staging.counts() || (problem.has_keys() && (problem.backward || job.ties == Ties::Split))) {
    staging.helper = plan_of(problem.reduction, problem.lane);
  } else if (staging.looks_forward()) {
    staging.helper = plan_of(job.minimum ? Reduction::ArgMin : Reduction::ArgMax, job.type);
  }
  const bool finds_winners = problem.has_offsets() && job.op != Op::MaxBackward;
  if (finds_winners && (job.mask.data || staging.geometry.unfolded))
    staging.firsts = plan_of(Reduction::ArgMax, Type::Float32);
}

void choose_cuts(Staging& staging) {
  const Job& job = staging.job;
  Plan& plan = staging.plan;
  const bool backward = plan.problem.backward;
  const auto whole = [&](int64_t Axis::* side) {
    return View::whole(staging.geometry.given, side, {}, nullptr, nullptr);
  };
  int64_t inputs[kMaxRank] = {}, outputs[kMaxRank] = {};
  const int bytes = bytes_of(job.type);
  keep_runs(backward ? job.dest_strides : job.source_strides, bytes, whole(&Axis::input_size),
            inputs);
  keep_runs(job.input.strides, bytes, whole(&Axis::input_size), inputs);
  keep_runs(job.mask.strides, 4, whole(&Axis::input_size), inputs);
  keep_runs(backward ? job.source_strides : job.dest_strides, bytes, whole(&Axis::output_size),
            outputs);

  for (int d = 0; d < plan.problem.geometry.rank; ++d) {
    const Axis& axis = plan.problem.geometry.axes[d];
    const double growth = double(axis.input_size) / axis.output_size;
    plan.cuts[d].run = backward ? max(inputs[d], min(outputs[d] * growth, axis.input_size))
                                : max(outputs[d], min(inputs[d] / growth, axis.output_size));
    Cut& cut = staging.cuts[d] = plan.cuts[d];
    if (backward && staging.helper && axis.pooled && !axis.adaptive()) {
      // Every tile that meets a window pools all of it again.
      const int64_t halo = max(axis.span() - axis.stride, 0);
      cut.min_extent = max(cut.min_extent, max(axis.span(), 16 * min(halo, 4)));
      if (cut.multiple == 1) cut.multiple = axis.stride, cut.shift = axis.before % axis.stride;
    }
    staging.span_cuts[d] = cut;
    if (backward) cut.shift = (cut.shift + staging.geometry.axes[d].lead()) % cut.multiple;
    cut.min_extent = max(cut.min_extent, cut.run);
  }
}

}  // namespace

Staging::Staging(const Job& job, const Machine& machine, bool in_doubles)
    : job(job),
      machine(machine),
      geometry(job.geometry.simplified(), job.padding, !counts_ignored_padding(job)) {
  if (job.op == Op::Median) {  // its plan has no steps, and lanes that have room for offsets
    plan.problem = pose(Reduction::Max, false, geometry.padded,
                        bytes_of(job.type) < 4 ? Type::Float32 : job.type, machine);
  } else {
    make_plan(*this, in_doubles);
    make_helpers(*this);
  }
  choose_cuts(*this);
  const Problem& problem = plan.problem;
  const bool buffers = counts() || problem.has_keys() || problem.dest.fields > 1 ||
                       job.as_indices || !job.dest_strides.empty() ||
                       (problem.backward && !geometry.is_input);
  buffer_bytes = buffers ? bytes_of(problem.lane) * problem.dest.fields : 0;
}

bool may_round_integers(const Job& job) {
  if (!job.widened_from || job.type != Type::Float32) return false;
  return std::ldexp(most_elements(job), 8 * bytes_of(*job.widened_from)) > kMaxExact;
}

bool needs_staging(const Job& job) {
  return job.op == Op::Variance || job.op == Op::Median || job.mask.data || job.input.data ||
         job.as_indices || divides_integers(job) || may_round_integers(job) ||
         !job.source_strides.empty() || !job.dest_strides.empty() || !job.offset_strides.empty();
}

void run_staged(const Job& job, const Machine& machine, bool in_doubles) {
  const Staging staging(job, machine, in_doubles);
  const View whole = whole_result(staging);
  const Tiling tiling(staging.plan, whole, staging.cuts, staging.buffer_bytes);
  const bool is_strided =
      !job.dest_strides.empty() || (whole.offsets && !job.offset_strides.empty());
  tiling.share([&](Range tiles) {
    const auto worker = (is_backward(job.op)      ? make_backward
                         : job.op == Op::Variance ? make_variance
                         : job.op == Op::Median   ? make_median
                         : divides_integers(job)  ? make_integer_average
                                                  : make_forward)(staging);
    std::optional<StridedDest> strided;
    if (is_strided) strided.emplace(staging, whole);
    View tile = whole;
    for (int64_t i = tiles.begin; i < tiles.end && !staging.has_rounded; ++i) {
      tiling.place(i, tile);
      strided ? strided->run(*worker, tile) : worker->run(tile, tile);
    }
  });
  if (staging.has_rounded) run_staged(job, machine, true);
}

}  // namespace torch_pool::cpu
