// Whole windows that lie end to end along the innermost dimension, with up to two dimensions above.
#include "cpu/routes/routes.h"

namespace torch_pool::cpu {
namespace {

DisjointKernel kernel_for(const Problem& problem, const Step& step, bool partial) {
  const Axis& axis = problem.geometry.axes[step.last];
  return problem.kernels->disjoint(problem.fold, axis.kernel, axis.stride, problem.backward,
                                   partial);
}

// Backward, each input must lie in one window at most.
bool is_whole(const Problem& problem, const Axis& axis) {
  return axis.pooled && axis.dilation == 1 && axis.has_whole_windows(false) &&
         (!problem.backward || axis.kernel <= axis.stride);
}

class Disjoint : public Runner {
 public:
  using Runner::Runner;

  void run(const View& source, const View& dest) override {
    const View &inputs = problem_.backward ? dest : source,
               &outputs = problem_.backward ? source : dest;
    const int last = step_.last;
    DisjointParams p;
    p.scale = scale(), p.row_count = 1, p.rows[0] = 0;
    Loop loops[kMaxDimensions] = {};  // from the input to the output, from the innermost
    int64_t skipped = 0;
    bool has_gaps = false;
    for (int d = last; d >= step_.first; --d) {
      const Axis& axis = problem_.geometry.axes[d];
      const int64_t pitch = inputs.pitches[d], windows = outputs.ranges[d].size();
      loops[last - d] = {windows, axis.stride * pitch, outputs.pitches[d], 0};
      skipped += (axis.start(outputs.ranges[d].begin) - inputs.ranges[d].begin) * pitch;
      has_gaps |= windows * axis.kernel < inputs.ranges[d].size();
      for (int i = p.row_count, below = i; d < last && i < below * axis.kernel; ++i)
        p.rows[p.row_count++] = p.rows[i - below] + pitch;
    }
    if (problem_.backward && has_gaps) fill_bytes(dest, 0);
    if (outputs.elements() == 0) return;
    for_each_slabs(source, dest, step_.first, last, [&](const Slabs& slabs, int64_t) {
      const bool backward = problem_.backward;
      Loop all[kMaxDimensions + 1];
      int count = std::copy_n(loops, last - step_.first + 1, all) - all;
      all[count++] = backward ? Loop{slabs.count, slabs.dest_pitch, slabs.source_pitch, 0}
                              : Loop{slabs.count, slabs.source_pitch, slabs.dest_pitch, 0};
      p.input = advance(inputs.values, (backward ? slabs.dest_at : slabs.source_at) + skipped,
                        lane_bytes_);
      p.output = advance(outputs.values, backward ? slabs.source_at : slabs.dest_at, lane_bytes_);
      run_loops(p, all, merge(all, count), dest);
    });
  }

 private:
  // Joins the loops that continue each other. Returns how many are left.
  int merge(Loop* loops, int count) const {
    int kept = 1;
    for (int i = 1; i < count; ++i) {
      Loop& inner = loops[kept - 1];
      const bool continues = (kept > 1 || axis_.kernel == axis_.stride) &&
                             loops[i].from == inner.count * inner.from &&
                             loops[i].to == inner.count * inner.to;
      loops[i].count == 1 || continues ? void(inner.count *= loops[i].count)
                                       : void(loops[kept++] = loops[i]);
    }
    return kept;
  }

  void run_loops(DisjointParams p, const Loop* loops, int count, const View& dest) const {
    const int64_t lanes = kernels_.lanes;
    p.windows = loops[0].count, p.length = (p.windows - 1) * axis_.stride + axis_.kernel;
    const Loop once = {1, 0, 0, 0}, outer = loops[count - 1];
    // A vector reaches beyond a short row. The last turns of the outermost loop may leave the
    // buffers that way, or spoil other results.
    int64_t safe = count > 1 ? outer.count : 1;
    if (p.windows < lanes) {
      const int64_t source_pitch = problem_.backward ? outer.to : outer.from;
      const int64_t dest_pitch = problem_.backward ? outer.from : outer.to;
      const bool is_dense = count > 1 && dest.extent() == dest.elements() && source_pitch > 0 &&
                            !(problem_.backward && step_.first + 1 < step_.last);
      const int64_t reach = lanes * axis_.stride;
      safe = !is_dense
                 ? 0
                 : max(outer.count - max(ceil_div(problem_.backward ? lanes : reach, source_pitch),
                                         ceil_div(problem_.backward ? reach : lanes, dest_pitch)),
                       0);
    }
    const int64_t span = count > 1 ? outer.from : p.length;
    int64_t vectors = ceil_div(p.windows, lanes);
    for (int i = 1; i + 1 < count; ++i) vectors *= loops[i].count;
    p.advance = min(ceil_div(span, vectors), 2 * p.row_count * axis_.stride * lanes) * lane_bytes_;
    p.ahead =
        clamp(16 * p.rows[p.row_count - 1] * lane_bytes_, kPrefetchBytes / 2, kFarPrefetchBytes);
    const auto run_turns = [&](DisjointKernel kernel, int64_t begin, int64_t end) {
      for (int64_t turn = begin; turn < end; turn += count > 3 ? 1 : end) {
        DisjointParams own = p;
        const Loop turns = {end - begin, outer.from, outer.to, 0};
        own.input = advance(p.input, turn * outer.from, lane_bytes_);
        own.output = advance(p.output, turn * outer.to, lane_bytes_);
        own.lines = count > 2 ? loops[1] : count > 1 ? turns : once;
        own.planes = count > 3 ? loops[2] : count > 2 ? turns : once;
        kernel(own);
      }
    };
    run_turns(whole_, 0, safe);
    run_turns(partial_, safe, count > 1 ? outer.count : 1);
  }

  static constexpr int kMaxDimensions = 3;
  const Axis& axis_ = problem_.geometry.axes[step_.last];
  const DisjointKernel whole_ = kernel_for(problem_, step_, false);
  const DisjointKernel partial_ = kernel_for(problem_, step_, true);
};

}  // namespace

bool disjoint_applies(const Problem& problem, const Step& step) {
  const Axis& axis = problem.geometry.axes[step.last];
  // Where windows have gaps or overlap, a row's last vector reads beyond it, as only those of short
  // rows may.
  return step.last == problem.geometry.rank - 1 && is_whole(problem, axis) &&
         (axis.kernel == axis.stride || axis.output_size < problem.kernels->lanes) &&
         kernel_for(problem, step, false);
}

void set_up_disjoint(const Problem& problem, Step& step, Cut* cuts) {
  const Axis* axes = problem.geometry.axes;
  for (int64_t rows = 1; step.last - step.first < 2 && is_whole(problem, axes[step.first - 1]);) {
    const Axis& above = axes[step.first - 1];
    if ((rows *= above.kernel) > kMaxDisjointRows || above.kernel > 2 * above.stride) break;
    --step.first;
  }
  // Short rows take another kernel at a tile's end, whose NaNs may have other bits.
  step.takes_any_count = axes[step.last].output_size > problem.kernels->lanes;
  for (int d = step.first; problem.backward && d <= step.last; ++d) {
    cuts[d].multiple = axes[d].stride;
    // Inputs under no window are cleared first, and should then still be in the cache.
    step.takes_any_count &= axes[d].output_size * axes[d].kernel == axes[d].input_size;
  }
}

std::unique_ptr<Runner> make_disjoint(const Problem& problem, const Step& step) {
  return std::make_unique<Disjoint>(problem, step);
}

}  // namespace torch_pool::cpu
