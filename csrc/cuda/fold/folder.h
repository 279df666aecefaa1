// Cuts a fold into launches: small windows in one, and large ones in one or two for each dimension.
// Forward goes from the innermost dimension outwards, and backward returns the same way.
#pragma once

#include "cuda/fold/step.h"

namespace torch_pool::cuda {

constexpr int64_t kMaxDirectTaps = 32;

// Whether an average divides by counted elements, because the geometry does not tell how many.
inline bool divides_by_counts(const Job& job) {
  return job.counting != Counting::Constant && (job.mask || job.geometry.footprint);
}

// E is one of the structs in ends.h.
template <class E, class Device>
class Folder {
  using R = typename E::R;
  using I = typename R::Int;
  static constexpr bool kBackward = E::kBackward;

 public:
  Folder(const Job& job, const PaddedGeometry& geometry, Device& device, Cells<R> known = {})
      : device_(device),
        outer_(geometry.given.axes[0].input_size),
        counts_(!kBackward && R::kFields == 1 &&
                (divides_by_counts(job) || job.parameters.min_count)) {
    const auto view = View<I>::of;
    const bool is_padded = job.padding != Padding::Ignore && job.counting != Counting::Constant;
    step_.call = {Walk<I>::of(geometry),
                  view(job.source),
                  view(job.dest),
                  view(job.input),
                  view(job.mask),
                  view(job.offsets),
                  {job.kept[0].data, job.kept[1].data, job.kept[2].data},
                  job.kept_type(),
                  known,
                  job.parameters,
                  is_padded ? Counting::Padded : job.counting,
                  job.counting == Counting::Constant ? job.divisor : 1,
                  divides_by_counts(job),
                  picks_of(job) == Picks::Least,
                  job.ties == Ties::Split && job.op != Op::Switches,
                  job.op == Op::Jvp,
                  I(geometry.padded.taps())};
    const std::optional<double> common = common_divisor(job, geometry.given);
    if (common && *common < 0x1p53 && job.counting != Counting::Constant && !step_.call.by_counts)
      step_.call.counting = Counting::Constant, step_.call.divisor = *common;
    if (!R::kFollowsOffsets) walk_.footprint = uploaded_footprint(geometry.given, device);
    for (int d = 0; d < walk_.rank; ++d)
      sizes_[d] = (kBackward ? walk_.dims[d].outputs : walk_.dims[d].inputs).divisor;
    is_plain_ = job.source && job.source.strides.empty() && !job.mask && !known.fields &&
                !counts_ && geometry.is_input && !geometry.given.footprint &&
                !(kBackward && step_.call.counting != Counting::Constant);
  }

  // Writes the job's destination.
  void run() { run(true); }

  // Returns each destination's cell instead.
  Cells<R> run_to_cells() { return run(false), step_.dest; }

  // Writes the destination of a job with one pooled dimension, from cells that lie as
  // [outer, window, split, inner].
  void finish_from(const Cells<R>& cells, int64_t splits) {
    step_.dest = cells, sizes_[0] = walk_.dims[0].outputs.divisor;
    join_splits(0, splits, true);
  }

 private:
  void run(bool finishes) {
    if (walk_.footprint || R::kFollowsOffsets) return run_at_once(finishes);
    const auto is_last = [&](int d) { return d == (kBackward ? walk_.rank - 1 : 0); };
    const int onward = kBackward ? 1 : -1;
    for (int from = kBackward ? 0 : walk_.rank - 1, to;; from = to + onward) {
      double taps = direct_taps(to = from);
      while (!is_last(to) && (taps *= direct_taps(to + onward)) <= kMaxDirectTaps) to += onward;
      reduce(min(from, to), max(from, to), finishes && is_last(to));
      if (is_last(to)) return;
    }
  }

  // How many taps a dimension adds to a step that takes several; too many if it must go alone.
  double direct_taps(int d) const {
    const Dimension<I>& dim = walk_.dims[d];
    if (dim.padding.unfolded || (kBackward && dim.is_padded)) return INFINITY;
    return DirectedAxis{dim.padding.padded, kBackward}.max_taps();
  }

  // Backward, this ends at the padded input. Windows of one tap then gather each input's copies.
  void run_at_once(bool finishes) {
    int last_padded = -1;
    for (int d = 0; kBackward && d < walk_.rank; ++d) {
      Dimension<I>& dim = walk_.dims[d];
      if (std::exchange(dim.is_padded, false)) last_padded = d;
      dim.inputs = Divider<I>::by(dim.axis.input_size);
    }
    reduce(0, walk_.rank - 1, finishes && last_padded < 0);
    walk_.footprint = nullptr;
    for (int d = 0; d <= last_padded; ++d) {
      Dimension<I>& dim = walk_.dims[d];
      if (dim.padding.is_input) continue;
      dim.is_padded = true, dim.axis = pass_through_axis(sizes_[d]).template cast<I>();
      dim.outputs = std::exchange(dim.inputs, Divider<I>::by(dim.padding.given.input_size));
      reduce(d, d, finishes && d == last_padded);
    }
  }

  int64_t elements_from(int first) const {
    int64_t count = 1;
    for (int d = first; d < walk_.rank; ++d)
      count = checked_product(count, sizes_[d] * walk_.dims[d].gap.divisor, "a partial result");
    return count;
  }

  void reduce(int first, int last, bool finishes, bool may_split = true) {
    const int64_t inner = walk_.dims[last].gap.divisor * elements_from(last + 1);
    walk_.choose(first, last, inner, kBackward);
    for (int d = first; d <= last; ++d)
      sizes_[d] = (kBackward ? walk_.dims[d].inputs : walk_.dims[d].outputs).divisor;
    const int64_t dests = checked_product(outer_, elements_from(0), "a partial result");
    step_.source = step_.dest, step_.nodes = {}, step_.splits = Divider<I>::by(1);
    step_.is_plain = false;

    const Axis own = walk_.dims[last].axis.template cast<int64_t>();
    const DirectedAxis axis = {own, kBackward};
    const int64_t taps = axis.max_taps();
    const bool is_long = first == last && taps > kMaxDirectTaps;
    const bool overlaps = taps > 8 * axis.fresh_taps() && axis.dests() > 8 * axis.period();
    const bool has_pyramid = is_long && overlaps && !walk_.footprint && !R::kFollowsOffsets;
    if (has_pyramid) build_pyramid(axis, dests / sizes_[last], last);
    int64_t splits = 1;
    step_.batch = {I(dests), 0};
    if (is_long && !has_pyramid) {
      step_.batch = Batch<I>::sharing(dests, taps, inner);
      const int64_t threads = dests << step_.batch.shift, each = taps >> step_.batch.shift;
      if (may_split && !kBackward) splits = clamp(kBusyThreads / threads, 1, max(each / 8, 1));
      step_.splits = Divider<I>::by(splits), step_.batch.dests *= splits;
    }
    step_.is_plain = is_plain_ && !step_.source.fields && !has_pyramid;
    step_.dest =
        finishes && splits == 1 ? Cells<R>{} : Cells<R>::allocate(device_, dests * splits, counts_);
    device_.launch(step_.batch.shift ? "shared" : "general", step_, step_.batch.blocks());
    if (splits > 1) join_splits(last, splits, finishes);
  }

  // The cells already have their whole offsets.
  void join_splits(int d, int64_t splits, bool finishes) {
    Dimension<I>& dim = walk_.dims[d];
    const int64_t windows = sizes_[d];
    dim.axis = pooled_axis(windows * splits, windows, splits, splits, 1, 0, 0).template cast<I>();
    dim.inputs = Divider<I>::by(windows * splits), dim.is_padded = false, dim.weight = 0;
    walk_.footprint = nullptr;
    reduce(d, d, finishes, false);
  }

  // See Note [Pyramid] in step.h. Under padding that dwarfs the input, it has no small nodes.
  void build_pyramid(const DirectedAxis& axis, int64_t lines, int d) {
    Pyramid<I>& pyramid = step_.pyramid;
    const Axis& given = walk_.dims[d].padding.given;
    pyramid.length = ceil_div(axis.sources(), axis.step()), pyramid.lines = lines * axis.step();
    pyramid.lowest = pyramid.kGrowth;
    while (axis.sources() >> pyramid.lowest > given.input_size + given.output_size)
      pyramid.lowest += pyramid.kGrowth;
    int64_t nodes = 0, blocks = 0;
    for (int size = pyramid.lowest; size == pyramid.lowest || axis.max_taps() >> size > 2;
         size += pyramid.kGrowth) {
      pyramid.highest = size;
      nodes += pyramid.nodes(size), blocks += step_.batch_of_nodes(size).blocks();
    }
    step_.dest = step_.nodes = Cells<R>::allocate(device_, nodes, counts_);
    step_.builds = true;
    device_.launch("pyramid", step_, blocks);
    step_.builds = false;
  }

  Device& device_;
  const int64_t outer_;
  const bool counts_;
  bool is_plain_;
  Step<E> step_ = {};
  Walk<I>& walk_ = step_.call.walk;
  int64_t sizes_[kMaxPooled];  // of the pooled dimensions, after the steps so far
};

}  // namespace torch_pool::cuda
