// Decides how a pooling runs.
//
// Note [Plans]
// A plan is a list of steps. Each takes one or more pooled dimensions by one of the routes in
// routes/routes.cpp, or only converts elements. The destination is cut into rectangular tiles, and
// each tile goes through all steps, by way of buffers that stay in cache. A fold's plan ignores
// the number of threads, which is why its rounding does not depend on that.
#pragma once

#include <memory>
#include <vector>

#include "core/directed_axis.h"
#include "core/reductions/table.h"
#include "cpu/machine/machine.h"
#include "cpu/plan/view.h"

namespace torch_pool::cpu {

// From this stride on, a route does better to take a window's taps side by side than its windows.
constexpr int64_t kLongStride = 64;

// What sums are divided by. Unless `counting` is Constant, it differs from window to window.
struct Divisor {
  Counting counting = Counting::Constant;
  double constant = 1;

  bool uneven() const { return counting != Counting::Constant; }
};

// One fold of a job, or the part of one that runs on transposed data.
struct Problem {
  Geometry geometry;
  const Machine* machine;
  Isa isa;
  Fold fold;
  FoldTraits traits;
  bool backward;
  Divisor divisor;
  Format source, dest;
  Type lane;  // what it computes in
  const Kernels* kernels;
  Padding padding = Padding::Ignore;  // any other needs a step that takes it
  bool has_mask = false;              // a step that takes it saves a pass
  bool prefetches = true;             // in the kernels that lose by it on tensors in the cache
  bool has_any_winners = false;       // its offsets are not those of extremes; see ToWinner
  int64_t longest_chain = 0;          // if not 0, an axis may add no more taps one by one
  bool nested = false;                // it is the part that runs on transposed data
  bool chained = false;               // if nested: the `chained` of the step that runs it
  int64_t weight = 1;                 // of the innermost axis; see Note [Offsets] in core/axis.h

  DirectedAxis axis(int dim) const { return {geometry.axes[dim], backward}; }
  bool has_offsets() const { return traits.finds_offsets() || traits.follows_offsets(); }
  bool divides_by_taps() const { return !backward && divisor.counting == Counting::Elements; }
  // A statistic's states have several fields, and this makes them from single values.
  bool starts_statistic() const { return source.fields < dest.fields; }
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
  int64_t run = 1;    // a shorter extent would waste cache lines of a strided tensor

  // The nearest cut at or before a coordinate, and the nearest cuts around a range.
  int64_t before(int64_t at) const { return at - (at + shift) % multiple; }
  Range around(Range range) const {
    return {before(range.begin), before(range.end + multiple - 1)};
  }
};

// Halves a view, the outermost dimension first and as far as `cuts` allow, while too_large(View).
// Calls f(View) for each slice.
template <class TooLarge, class F>
void for_each_slice(const View& view, const Cut* cuts, const TooLarge& too_large, const F& f) {
  for (int d = too_large(view) ? 0 : view.rank; d < view.rank; ++d) {
    const Range range = view.ranges[d];
    const int64_t least = max(cuts[d].min_extent, cuts[d].run);
    if (range.size() / 2 < least || range.size() <= cuts[d].multiple) continue;
    const int64_t middle = cuts[d].before(range.begin + (range.size() + cuts[d].multiple) / 2);
    if (middle == range.begin) continue;
    for_each_slice(view.sliced(d, {range.begin, middle}), cuts, too_large, f);
    return for_each_slice(view.sliced(d, {middle, range.end}), cuts, too_large, f);
  }
  f(view);
}

struct Route;
struct Plan;

struct Step {
  const Route* route;  // null if it only converts
  int first, last;     // its dimensions
  bool chained;        // other steps take the pooled dimensions inside these
  int64_t inner;       // elements after `last`
  Format reads, writes;
  bool takes_any_type = false, takes_any_divisor = false;
  // These three hold only if it is the whole plan.
  bool takes_any_count = false;  // of slabs: it holds none in scratch, and pools each the same way
  bool takes_padding = false;    // it reads the problem's padding in place
  bool takes_mask = false;       // it has a kernel for MaskedMean
  bool shares_windows = false;   // among the threads; never unless the first step does
  Divisor divisor = {};
  std::shared_ptr<Plan> nested = nullptr;
};

struct Plan {
  Problem problem;
  std::vector<Step> steps;
  Cut cuts[kMaxRank];
  double effort = 1;  // how much longer than a fold it takes; less of it is then worth a thread
  int threads = 2;    // that its tiles must keep busy even at some cost
  bool is_one_tile = false;  // because its threads share each window

  bool is_one_step(bool Step::* that) const { return steps.size() == 1 && steps[0].*that; }
};

// Without a divisor, and with elements of that type on both sides. `geometry` is simplified.
Problem pose(Fold fold, bool backward, const Geometry& geometry, Type type, const Machine& machine,
             bool in_doubles = false);

// Whether lanes of float32 would round too much. `geometry` is the one that the plan will see.
bool needs_doubles(const Job& job, const Geometry& geometry);

// For a job that sums floats over this geometry.
Divisor divisor_of(const Job& job, const Geometry& geometry);

// For a job on dense tensors without a mask.
Plan make_plan(const Job& job, const Machine& machine);

// For a fold without a divisor, of elements of that type.
Plan make_plan(Fold fold, const Geometry& geometry, Type type, const Machine& machine);

// Fills in the steps and cuts for `plan.problem`.
void choose_steps(Plan& plan);

// The whole of a problem's source or destination, as if it were dense.
View whole_source(const Problem& problem, const void* values = nullptr, void* offsets = nullptr);
View whole_dest(const Problem& problem, void* values = nullptr, void* offsets = nullptr);

// The part of `source` that `dest` reads.
inline View reach_of(const Problem& problem, View source, const View& dest) {
  for (int d = 0; d < dest.rank; ++d) source.slice(d, problem.axis(d).reach(dest.ranges[d]));
  return source;
}

}  // namespace torch_pool::cpu
