// Takes a tile through the steps of a plan, on one thread.
#pragma once

#include <algorithm>

#include "cpu/plan/route.h"

namespace torch_pool::cpu {

// Gives dense memory to a view whose ranges and format are set, with margins that kernels may read.
class Buffer {
 public:
  void hold(View& view) { hold(view, view.format.fields); }

  // With room for that many fields.
  void hold(View& view, int fields) {
    view.make_dense();
    view.margin = kMargin;
    view.field_pitch = round_up(view.size, 64) + kMargin;
    const auto reserve = [&](Scratch& memory, int64_t before, int bytes) -> void* {
      return bytes ? memory.reserve((before + view.size + 2 * kMargin) * bytes) + kMargin * bytes
                   : nullptr;
    };
    view.values = reserve(values_, (fields - 1) * view.field_pitch, bytes_of(view.format.type));
    view.offsets = reserve(offsets_, (view.format.offset_fields - 1) * view.field_pitch,
                           view.format.offset_bytes);
  }

 private:
  static constexpr int64_t kMargin = 3 * 64;  // beyond kPlanarMargin, and keeps the alignment

  Scratch values_, offsets_;
};

class Pipeline {
 public:
  // With a reader, a source has no memory of its own: it only names the tile for the reader to
  // bring.
  explicit Pipeline(const Plan& plan, Reader* reader = nullptr) : plan_(plan) {
    runners_.reserve(plan.steps.size());
    for (const Step& step : plan.steps) {
      runners_.push_back(
          (step.route ? step.route->make_runner : make_conversion)(plan.problem, step));
    }
    if (runners_.size() > 1) buffers_ = std::make_unique<Buffer[]>(runners_.size() - 1);
    if (reader && !runners_[0]->adopt(*reader)) read_with(*reader);
  }

  void run(const View& source, const View& dest) { run_up_to(runners_.size() - 1, source, dest); }

  // The same for any source that holds what `dest` reaches.
  void fill(const View& source, const View& dest) {
    View reach = reach_of(plan_.problem, source, dest);
    // Earlier steps would pool the inputs after the last window too.
    for (size_t i = 1; !plan_.problem.backward && i < plan_.steps.size(); ++i) {
      const Step& step = plan_.steps[i];
      if (step.route && step.inner >= plan_.problem.kernels->lanes && !step.nested) {
        const int d = step.last;
        reach.slice(d, plan_.problem.geometry.axes[d].inputs_near(dest.ranges[d]));
      }
    }
    run(reach, dest);
  }

 private:
  void read_with(Reader& reader) {
    const Problem& problem = plan_.problem;
    reader_ = &reader;
    reading_cuts_.assign(plan_.cuts, plan_.cuts + problem.geometry.rank);
    for (int d = 0; d < problem.geometry.rank; ++d) {
      int64_t& least = reading_cuts_[d].min_extent;
      if (least != Cut::kNever) least = is_taken(d, 0) ? 4 * problem.axis(d).overlap() + 1 : 1;
    }
    // A slice should fill a few vectors with results, unless a long stride makes that a large copy.
    const int64_t stride =
        problem.backward ? 1 : max(problem.geometry.axes[reading_cuts_.size() - 1].stride, 1);
    const int64_t fitting = 4 * problem.machine->tuning.largest / problem.source.bytes() / stride;
    reading_cuts_.back().run =
        max(reading_cuts_.back().run, min(4 * problem.kernels->lanes, fitting));
  }

  // The first step, on slices whose copies stay in cache.
  void read_and_run(const View& source, const View& dest) {
    const Problem& problem = plan_.problem;
    const auto source_of = [&](const View& slice) {
      View part = source;
      for (int d = 0; d < dest.rank; ++d)
        part.slice(d, is_taken(d, 0) ? problem.axis(d).reach(slice.ranges[d]) : slice.ranges[d]);
      return part;
    };
    const int64_t fitting =
        problem.machine->tuning.staged / bytes_of(source.format.type) / source.format.fields;
    if (source.elements() <= fitting) return runners_[0]->run(reader_->read(source), dest);
    for_each_slice(
        dest, reading_cuts_.data(),
        [&](const View& slice) { return source_of(slice).elements() > fitting; },
        [&](const View& slice) { runners_[0]->run(reader_->read(source_of(slice)), slice); });
  }

  // Fills `dest` by the steps from the first to `last`.
  void run_up_to(int last, const View& source, const View& dest) {
    if (last == 0) return reader_ ? read_and_run(source, dest) : runners_[0]->run(source, dest);
    View between;
    between.format = plan_.steps[last - 1].writes;
    between.rank = dest.rank;
    double bytes = between.format.bytes();
    for (int d = 0; d < dest.rank; ++d) {
      between.ranges[d] = (is_taken(d, last - 1) ? dest : source).ranges[d];
      bytes *= between.ranges[d].size();
    }
    const double fitting = plan_.problem.machine->tuning.largest / max(bytes, 1);
    if (fitting < 0.5 && run_in_slices(last, source, dest, fitting)) return;
    buffers_[last - 1].hold(between);
    run_up_to(last - 1, source, between);
    runners_[last]->run(between, dest);
  }

  // Large windows make large tiles. But along a dimension that only later steps pool, the earlier
  // ones have no halo, and can go a slice at a time. Returns false if there is no such dimension.
  bool run_in_slices(int last, const View& source, const View& dest, double fitting) {
    for (int d = 0; d < dest.rank; ++d) {
      if (is_taken(d, last) || plan_.cuts[d].min_extent == Cut::kNever) continue;
      const Range whole = dest.ranges[d];
      const int64_t unit =
          d == dest.rank - 1 ? 4 * plan_.problem.kernels->lanes : plan_.cuts[d].multiple;
      const int64_t extent = max(int64_t(whole.size() * fitting) / unit, 1) * unit;
      if (extent >= whole.size()) continue;
      for (int64_t begin = whole.begin; begin < whole.end; begin += extent) {
        const Range slice = {begin, min(begin + extent, whole.end)};
        run_up_to(last, source.sliced(d, slice), dest.sliced(d, slice));
      }
      return true;
    }
    return false;
  }

  // Whether one of the steps up to `last` pools this dimension.
  bool is_taken(int dim, int last) const {
    return std::any_of(plan_.steps.begin(), plan_.steps.begin() + last + 1,
                       [=](const Step& step) { return step.first <= dim && dim <= step.last; });
  }

  const Plan& plan_;
  Reader* reader_ = nullptr;  // null if there is none, or if the first step calls it itself
  std::vector<Cut> reading_cuts_;
  std::vector<std::unique_ptr<Runner>> runners_;
  std::unique_ptr<Buffer[]> buffers_;  // after each step but the last
};

}  // namespace torch_pool::cpu
