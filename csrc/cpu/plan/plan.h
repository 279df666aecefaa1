// Decides how a pooling runs.
//
// Note [Plans]
// A plan is a list of steps. Each takes one or more pooled dimensions by one of the routes in
// routes.cpp, or only converts elements. The destination is cut into rectangular tiles, and each
// tile goes through all steps, by way of buffers that stay in cache. The plan ignores the number of
// threads, which is why results do not depend on it.
#pragma once

#include <memory>
#include <vector>

#include "core/directed_axis.h"
#include "core/job.h"
#include "cpu/machine.h"
#include "cpu/plan/view.h"

namespace torch_pool::cpu {

// What sums are divided by. Unless `counting` is Constant, it differs from window to window.
struct Divisor {
  Counting counting = Counting::Constant;
  double constant = 1;

  bool uneven() const { return counting != Counting::Constant; }
};

// A job, or the part of one that runs on transposed data.
struct Problem {
  Geometry geometry;
  const Machine* machine;
  Isa isa;
  Reduction reduction;
  bool backward;
  Divisor divisor;
  Format source, dest;
  Type lane;  // what it computes in
  const Kernels* kernels;
  bool nested = false;   // it is such a part
  bool chained = false;  // if nested: as for its Step
  int64_t weight = 1;    // of the innermost axis; see Note [Offsets] in core/axis.h

  DirectedAxis axis(int dim) const { return {geometry.axes[dim], backward}; }
  bool has_offsets() const { return source.offset_bytes || dest.offset_bytes; }
  int64_t weight_of(int dim) const {
    return has_offsets() ? weight * geometry.product(&Axis::offset_range, dim + 1) : 0;
  }
};

// How tiles may cut one dimension of the destination.
struct Cut {
  static constexpr int64_t kNever = kMaxElements;

  int64_t min_extent = 1;
  int64_t multiple = 1;
  int64_t shift = 0;  // cuts lie this far before the multiples of a tile's extent
};

struct Route;
struct Plan;

struct Step {
  const Route* route;  // null if it only converts
  int first, last;     // its dimensions
  bool chained;        // other steps take the pooled dimensions inside these
  int64_t inner;       // elements after `last`
  Format reads, writes;
  bool takes_any_type = false, takes_any_divisor = false;
  Divisor divisor = {};
  std::shared_ptr<Plan> nested = nullptr;
};

struct Plan {
  Problem problem;
  std::vector<Step> steps;
  Cut cuts[kMaxRank];
};

// For a job whose operator is a reduction.
Plan make_plan(const Job& job, const Machine& machine);

// Fills in the steps and cuts for `plan.problem`.
void choose_steps(Plan& plan);

// Cuts a job's plan into tiles, and shares them among the threads.
void run_tiles(const Job& job, const Machine& machine);

}  // namespace torch_pool::cpu
