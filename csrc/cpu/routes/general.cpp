#include "cpu/routes/routes.h"

namespace torch_pool::cpu {
namespace {

constexpr double kMostPrefetches = 2.5;  // of one source; more cost more than they save

// The taps of one dimension, listed again only when a tile has other destinations.
class RunList {
 public:
  RunList(const Problem& problem, int dim)
      : axis_(problem.axis(dim)), dim_(dim), weight_(problem.weight_of(dim)) {}

  TapRuns of(const View& source, const View& dest) {
    if (!(dest.ranges[dim_] == listed_)) list(dest.ranges[dim_], source.ranges[dim_].begin);
    const TapRun *begin = runs_.data(), *end = begin + runs_.size();
    const int64_t source_pitch = source.pitches[dim_], dest_pitch = dest.pitches[dim_];
    return {begin, end, source_pitch, dest_pitch, axis_.step(), axis_.offset_step(), weight_};
  }

 private:
  void list(Range dests, int64_t first_source) {
    const Axis& axis = axis_.axis;
    const Range interior = axis.plain_offsets() ? clipped(axis_.interior(), dests) : Range{0, 0};
    const auto add = [&](int64_t dest, int64_t count, TapRun::Position step) {
      const Taps taps = axis_.taps(dest);
      append(
          {count, taps.count, {taps.first - first_source, dest - dests.begin, taps.offset}, step});
    };
    // Backward, the interior repeats itself with the stride.
    const int64_t period = axis_.backward ? axis.stride : 1;
    const int64_t advance = axis_.backward ? 1 : axis.stride;
    runs_.clear();
    listed_ = dests;
    for (int64_t i = dests.begin; i < dests.end;) {
      if (i == interior.begin && interior.size() >= max(period * period, 1)) {
        for (int64_t phase = 0; phase < period; ++phase) {
          add(i + phase, ceil_div(interior.size() - phase, period), {advance, period, 0});
        }
        i = interior.end;
      } else {
        const int64_t end =
            clamp(end_of_same_windows(i), i + 1, i < interior.begin ? interior.begin : dests.end);
        const int64_t gap =
            axis_.backward ? axis.dilation : 1;  // between inputs under the same taps
        for (int64_t first = i; first < min(i + gap, end); ++first)
          add(first, ceil_div(end - first, gap), {0, gap, 1});
        i = end;
      }
    }
  }

  // A single destination continues the last run if it can, as most adaptive windows do.
  void append(const TapRun& run) {
    if (runs_.empty() || run.dests > 1 || runs_.back().taps != run.taps)
      return runs_.push_back(run);
    TapRun& last = runs_.back();
    const TapRun::Position gap = {run.first.source - last.first.source,
                                  run.first.dest - last.first.dest,
                                  run.first.offset - last.first.offset};
    if (last.dests == 1) last.step = gap;
    const bool continues = gap.source == last.dests * last.step.source &&
                           gap.dest == last.dests * last.step.dest &&
                           gap.offset == last.dests * last.step.offset;
    continues ? void(++last.dests) : runs_.push_back(run);
  }

  // Backward, inputs lie under the same windows until one of those ends or another starts.
  int64_t end_of_same_windows(int64_t input) const {
    const Axis& axis = axis_.axis;
    if (!axis_.backward) return input + 1;
    const Range windows = axis.outputs_near({input, input + 1});
    const int64_t next_start =
        windows.end < axis.output_size ? axis.start(windows.end) : axis.input_size;
    return windows.size() > 0 ? min(next_start, axis.stop(windows.begin)) : next_start;
  }

  const DirectedAxis axis_;
  const int dim_;
  const int64_t weight_;
  Range listed_ = {0, 0};
  std::vector<TapRun> runs_;
};

class General : public Runner {
 public:
  General(const Problem& problem, const Step& step)
      : Runner(problem, step),
        kernel_(kernels_.general(problem.fold, is_chained(), step.reads.type)),
        rows_(problem, step.first),
        columns_(problem, step.last) {}

  void run(const View& source, const View& dest) override {
    const TapRuns columns = columns_.of(source, dest);
    const int first = step_.first, last = step_.last;
    for_each_slabs(source, dest, first, last, [&](const Slabs& slabs, int64_t channels) {
      // Beyond a part of the channels lies another tile, and a short band of windows is soon done.
      // A view with a margin is a buffer, and in the cache already.
      const View& inputs = problem_.backward ? dest : source;
      const Axis& axis = problem_.geometry.axes[first];
      const int64_t band = min(axis.kernel, axis.input_size) * inputs.pitches[first] * lane_bytes_;
      const bool is_far = channels == step_.inner && band > kPrefetchBytes;
      const int64_t ahead = !problem_.prefetches ? 0 : is_far ? kFarPrefetchBytes : kPrefetchBytes;
      const int64_t source_ahead = source.margin == 0 && prefetches_taps_ ? ahead : 0;
      const int64_t dest_ahead = dest.margin == 0 ? ahead : 0;
      const auto run_slab = [&](int64_t slab, const TapRuns& rows) {
        kernel_({source.source(), dest.dest(), slabs.from(slab), slabs.to(slab), rows, columns,
                 channels, scale(), source_ahead, dest_ahead, step_.divisor.uneven()});
      };
      if (first == last) {  // the slabs serve as rows of one tap
        const TapRun all = {slabs.count, 1, {}, {1, 1, 0}};
        return run_slab(0, {&all, &all + 1, slabs.source_pitch, slabs.dest_pitch, 0, 0, 0});
      }
      for (int64_t slab = 0; slab < slabs.count; ++slab) run_slab(slab, rows_.of(source, dest));
    });
  }

 private:
  double reads_of_each_source() const {
    double reads = 1;
    for (int d = step_.first; d <= step_.last; ++d)
      reads *= double(problem_.axis(d).max_taps()) / max(problem_.axis(d).fresh_taps(), 1);
    return reads;
  }

  const GeneralKernel kernel_;
  RunList rows_, columns_;
  const bool prefetches_taps_ = !problem_.backward && reads_of_each_source() < kMostPrefetches;
};

}  // namespace

void set_up_separable(const Problem& problem, Step& step, Cut*) {
  step.takes_any_type = problem.kernels->general(problem.fold, step.chained, problem.source.type);
  step.takes_any_divisor = problem.divides_by_taps();
}

void set_up_general(const Problem& problem, Step& step, Cut* cuts) {
  --step.first;
  set_up_separable(problem, step, cuts);
}

std::unique_ptr<Runner> make_general(const Problem& problem, const Step& step) {
  return std::make_unique<General>(problem, step);
}

}  // namespace torch_pool::cpu
