// Fills a tile of the input's gradient from those of its padded copies. See Note [Staging].
#include "cpu/fold/statistic.h"
#include "cpu/fold/window_gradients.h"

namespace torch_pool::cpu {
namespace {

class Backward : public Worker {
 public:
  explicit Backward(const StagedFold& staging)
      : staging_(staging),
        geometry_(staging.geometry),
        problem_(staging.plan.problem),
        source_(whole_source(problem_, nullptr, staging.job.offsets.data)),
        padded_(whole_dest(problem_)),
        copies_(padded_, geometry_.axes, {}, {}, problem_.isa),
        mask_(View::whole(geometry_.given, &Axis::input_size, {}, nullptr, nullptr), nullptr, {},
              staging.job.mask, problem_.isa) {
    // Slivers of the channels would fill no vector.
    std::copy_n(staging.plan.cuts, padded_.rank, slice_cuts_);
    if (const int last = padded_.rank - 1; !problem_.geometry.axes[last].pooled)
      slice_cuts_[last].run = max(slice_cuts_[last].run, 2 * problem_.kernels->lanes);
    if (problem_.traits.follows_offsets()) copies_.ignore_weights();
    if (staging.looks_forward()) windows_.emplace(staging);
    if (staging.job.is_of(Family::Statistic)) {
      statistic_ = std::make_unique<StatisticGradient>(staging, false);
    } else {
      pipeline_.emplace(staging.plan, windows_ ? nullptr : &gradients_.emplace(staging));
    }
  }

  void run(const View& tile, const View& dest) override {
    tile_ = &tile, dest_ = &dest;
    if (geometry_.is_input) return run_span(padded_.sliced(tile));
    sums_ = dest;
    sums_.format = {problem_.lane, 0};
    const bool narrows = dest.format.type != problem_.lane;
    if (narrows) sums_buffer_.hold(sums_);
    has_sums_ = false;
    for_each_span(padded_, 0);
    if (!has_sums_) fill_bytes(sums_, 0);
    if (narrows) convert_values(problem_.isa, problem_.lane, sums_, dest);
    mask_.hide(tile, dest);
  }

 private:
  // A span is a part of the padded input that holds inputs of the tile, or copies of them. This
  // finds spans that do not overlap, and that the plan can take, in the dimensions from `dim` on.
  void for_each_span(const View& outer, int dim) {
    if (dim == outer.rank) return run_span(outer);
    const PaddedAxis& axis = geometry_.axes[dim];
    const Cut& cut = staging_.plan.cuts[dim];
    Range span = {0, 0};
    axis.for_each_copy(tile_->ranges[dim], [&](Range range) {
      if (range.size() == 0) return;
      if (!axis.is_input) range = clipped(cut.around(range), outer.ranges[dim]);
      if (span.size() > 0 && range.begin <= span.end) {
        span.end = max(span.end, range.end);
      } else {
        if (span.size() > 0) for_each_span(outer.sliced(dim, span), dim + 1);
        span = range;
      }
    });
    if (span.size() > 0) for_each_span(outer.sliced(dim, span), dim + 1);
  }

  void run_span(const View& span) {
    const int64_t fitting = problem_.machine->tuning.largest / bytes_of(problem_.lane);
    const auto run_slices = [&](const View& source, const View& part) {
      for_each_slice(
          part, slice_cuts_, [&](const View& slice) { return slice.elements() > fitting; },
          [&](const View& slice) { run_slice(source, slice); });
    };
    if (!windows_) return run_slices(source_, span);
    for_each_slice(
        span, staging_.span_cuts,
        [&](const View& part) { return reach_of(problem_, source_, part).elements() > fitting; },
        [&](const View& part) {
          run_slices(windows_->of(reach_of(problem_, source_, part)), part);
        });
  }

  void run_slice(const View& source, const View& slice) {
    if (geometry_.is_input && !problem_.traits.has_keys() && !statistic_) {
      const View dest = dest_->sliced(slice);
      pipeline_->fill(source, dest);
      return mask_.hide(slice, dest);
    }
    View lanes = slice;
    if (statistic_) {
      lanes = statistic_->of(slice);
    } else {
      lanes_.hold(lanes);
      pipeline_->fill(source, lanes);
      if (problem_.traits.has_keys()) windows_->keep_tied(slice, lanes);
    }
    if (geometry_.is_input) {
      const View dest = dest_->sliced(slice);
      convert_values(problem_.isa, problem_.lane, lanes, dest);
      return mask_.hide(slice, dest);
    }
    const bool overwrites = !has_sums_ && holds_tile(slice);
    if (!has_sums_ && !overwrites) fill_bytes(sums_, 0);
    has_sums_ = true;
    copies_.add(sums_, slice, lanes, overwrites);
  }

  bool holds_tile(const View& slice) const {
    for (int d = 0; d < slice.rank; ++d) {
      const int64_t lead = geometry_.axes[d].lead();
      const Range own = {tile_->ranges[d].begin + lead, tile_->ranges[d].end + lead};
      if (!(clipped(own, slice.ranges[d]) == own)) return false;
    }
    return !geometry_.unfolded;
  }

  const StagedFold& staging_;
  const PaddedGeometry& geometry_;
  const Problem& problem_;
  const View source_, padded_;  // the plan's whole source and destination
  Cut slice_cuts_[kMaxRank];
  TileCopier copies_, mask_;
  std::optional<GradientReader> gradients_;
  std::optional<WindowGradients> windows_;
  std::optional<Pipeline> pipeline_;
  std::unique_ptr<StatisticGradient> statistic_;  // in place of a pipeline
  Buffer lanes_, sums_buffer_;
  // Of the tile at hand:
  const View *tile_, *dest_;
  View sums_;  // in lanes
  bool has_sums_;
};

}  // namespace

std::unique_ptr<Worker> make_backward(const StagedFold& staging) {
  return std::make_unique<Backward>(staging);
}

}  // namespace torch_pool::cpu
