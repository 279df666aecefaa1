// Cuts a reduction into launches: small windows in one, and large ones a dimension at a time. There
// long windows slide if they overlap. If not, threads share each, and a further launch joins them.
#pragma once

#include "core/job.h"
#include "cuda/sliding.h"

namespace torch_pool::cuda {

constexpr int64_t kMaxDirectTaps = 32;
constexpr int64_t kMinSharedTaps = 32;
constexpr int64_t kTapsPerPart = 8;
constexpr int64_t kMinSlidingTaps = 12;

template <class I, class Device>
class Stages {
 public:
  Stages(const Job& job, Device& device)
      : job_(job),
        device_(device),
        geometry_(job.geometry.simplified()),
        backward_(is_backward(job.op)),
        in_doubles_(
            job.type == Type::Float64 ||
            (job.op != Op::Extreme && TapCounts(geometry_, backward_).by_axis > kMaxChain)) {}

  void run() {
    const std::optional<double> common = common_divisor(job_, geometry_);
    divisor_ = {common ? Counting::Constant : job_.counting, common.value_or(1),
                Shape<I>::of(geometry_)};
    current_ = {const_cast<void*>(job_.source), job_.type, backward_ ? job_.offsets : nullptr,
                offset_bytes()};
    if (backward_ && !common) {  // a launch without windows, which only divides
      const int64_t count = geometry_.product(&Axis::output_size);
      launch(connected(new_stage(1), count, false, true), count);
    }
    int64_t outer = 1;
    for (int d = 0; d < geometry_.rank;) {
      const int end = geometry_.axes[d].pooled ? direct_end(d) : d + 1;
      if (geometry_.axes[d].pooled) reduce(outer, d, end);
      for (; d < end; ++d) outer *= dests(d);
    }
  }

 private:
  int64_t dests(int d) const {
    return backward_ ? geometry_.axes[d].input_size : geometry_.axes[d].output_size;
  }
  int offset_bytes() const { return job_.offsets ? geometry_.offset_bytes() : 0; }

  // How many taps a destination has along dimension d.
  int64_t taps(int d) const {
    const Axis& axis = geometry_.axes[d];
    return backward_ ? ceil_div(axis.offset_range * axis.output_size, axis.input_size)
                     : axis.offset_range;
  }

  bool slides(int d) const {
    const Axis& axis = geometry_.axes[d];
    return axis.dilation == 1 && !axis.adaptive() && axis.output_size > 2 &&
           min(axis.kernel, axis.input_size) >= kMinSlidingTaps * axis.stride;
  }

  int direct_end(int begin) const {
    int end = begin + 1;
    for (int64_t together = taps(begin); end < geometry_.rank && end - begin < kDirectAxes; ++end) {
      if (!geometry_.axes[end].pooled || slides(begin) || slides(end) ||
          taps(end) > kMaxDirectTaps / max(together, 1))
        break;
      together *= taps(end);
    }
    return end;
  }

  Stage<I> new_stage(int64_t inner) const {
    Stage<I> stage = {};
    for (auto& axis : stage.axes) axis = pass_through_axis(1).cast<I>();
    stage.inner = I(inner);
    stage.parts = 1;
    stage.minimum = job_.minimum;
    stage.divisor.constant = 1;
    return stage;
  }

  // Threads share a long window where they would otherwise be few, or read far apart.
  int64_t parts_for(const Axis& axis, int64_t windows, int64_t inner) const {
    const int64_t length = min(axis.kernel, axis.input_size);
    const bool overlaps = axis.output_size > 2 && !axis.adaptive() && axis.kernel > 2 * axis.stride;
    if (backward_ || axis.dilation > 1 || length < kMinSharedTaps || overlaps) return 1;
    const bool idle = windows < kBusyThreads || inner < kTapsPerPart;
    return idle ? max(length / kTapsPerPart, kTapsPerPart) : 1;
  }

  void reduce(int64_t outer, int begin, int end) {
    const int64_t inner =
        geometry_.product(backward_ ? &Axis::output_size : &Axis::input_size, end);
    const bool last =
        end == geometry_.rank || (end == geometry_.rank - 1 && !geometry_.axes[end].pooled);
    Stage<I> stage = new_stage(inner);
    int64_t windows = outer * inner;
    for (int d = begin; d < end; ++d) {
      const int slot = kDirectAxes - (end - d);
      stage.axes[slot] = geometry_.axes[d].template cast<I>();
      stage.weights[slot] = I(job_.offsets ? geometry_.product(&Axis::offset_range, d + 1) : 0);
      windows = checked_product(windows, dests(d), "a partial result's size");
    }
    const bool divides = last && (!backward_ || divisor_.counting == Counting::Constant);
    if (slides(begin))
      return slide(connected(stage, windows, last, divides), outer, geometry_.axes[begin], 0);
    int64_t parts = end - begin == 1 ? parts_for(geometry_.axes[begin], windows, inner) : 1;
    while (parts > 1) {
      stage.parts = I(parts);
      launch(connected(stage, windows * parts, false, false), windows * parts);
      stage = new_stage(inner);
      stage.axes[kDirectAxes - 1] = global_axis(parts).cast<I>();
      parts = parts_for(global_axis(parts), windows, inner);
    }
    launch(connected(stage, windows, last, divides), windows);
  }

  // See Note [Sliding] in sliding.h.
  void slide(const Stage<I>& stage, int64_t outer, const Axis& axis, int shift) {
    const int64_t lines = outer * stage.inner, scale = int64_t(1) << shift;
    const int64_t sources = (backward_ ? axis.output_size : axis.input_size) >> shift;
    const int64_t dests = ceil_div(backward_ ? axis.input_size : axis.output_size, scale);
    const int64_t taps =
        min((backward_ ? axis.kernel / axis.stride : axis.kernel) >> shift, sources);
    const int64_t threads = lines * ceil_div(dests, kChunk);
    Buffer middles = {};
    if (job_.op != Op::MaxBackward && taps > 4 * kChunk) {
      const int64_t chunks = sources / kChunk;
      Stage<I> totals = new_stage(stage.inner), coarser = stage;
      totals.axes[kDirectAxes - 1] =
          pooled_axis(sources, chunks, kChunk, kChunk, 1, 0, 0).cast<I>();
      totals.weights[kDirectAxes - 1] = I(stage.weights[kDirectAxes - 1] * scale);
      totals.source = stage.source;
      totals.dest = coarser.source = partial_results(lines * chunks);
      launch(totals, lines * chunks, false);
      coarser.dest = middles = partial_results(threads);
      coarser.taps = 0, coarser.divisor = totals.divisor;
      slide(coarser, outer, axis, shift + __builtin_ctz(kChunk));
    }
    visit_source(stage, true, [&](auto, auto reduction) {
      using R = typename decltype(reduction)::type;
      if constexpr (R::kReduction == Reduction::MaxBackward) {
        device_.launch(SlidingMaxBackward<R>{stage},
                       lines * ceil_div(axis.input_size, axis.kernel));
      } else if constexpr (R::kReadsOffsets == R::kWritesOffsets) {
        device_.launch(Sliding<R>{stage, middles, shift, I(sources), I(dests), backward_}, threads);
      }
    });
  }

  Buffer partial_results(int64_t count) const {
    const Type type = !is_float(job_.type) ? Type::Int64
                      : in_doubles_        ? Type::Float64
                                           : Type::Float32;
    return {device_.allocate(count, bytes_of(type)), type,
            job_.offsets ? device_.allocate(count, sizeof(I)) : nullptr, sizeof(I)};
  }

  // The stage that reads the last one's results, and writes `count` of its own.
  Stage<I> connected(Stage<I> stage, int64_t count, bool last, bool divides) {
    stage.source = current_;
    stage.dest = current_ =
        last ? Buffer{job_.dest, job_.type, backward_ ? nullptr : job_.offsets, offset_bytes()}
             : partial_results(count);
    if (last && job_.offsets) stage.taps = I(geometry_.taps());
    if (divides) stage.divisor = divisor_;
    return stage;
  }

  void launch(const Stage<I>& stage, int64_t count) { launch(stage, count, backward_); }

  void launch(const Stage<I>& stage, int64_t count, bool backward) {
    visit_source(stage, false, [&](auto element, auto reduction) {
      using E = typename decltype(element)::type;
      using R = typename decltype(reduction)::type;
      if constexpr (R::kAdds) {
        if (backward) return device_.launch(Reduce<R, E, true>{stage}, count);
      }
      if constexpr (R::kReduction != Reduction::MaxBackward)
        device_.launch(Reduce<R, E, false>{stage}, count);
    });
  }

  // Calls f(Tag<E>, Tag<R>) for the source's elements and the reduction. A kernel that takes `any`
  // source counts halves as floats, and is always chained.
  template <class F>
  void visit_source(const Stage<I>& stage, bool any, const F& f) const {
    const auto with = [&](auto element) {
      visit_reduction<typename decltype(element)::type, I>(
          reduction_of(job_), any || stage.source.offsets,
          [&](auto reduction) { f(element, reduction); });
    };
    const Type type = stage.source.type;
    if (!is_float(type)) return with(Tag<AnyInteger>{});
    if (in_doubles_) return with(Tag<double>{});
    if (type == Type::Float32 || any) return with(Tag<float>{});
    type == Type::Float16 ? with(Tag<Half>{}) : with(Tag<BFloat16>{});
  }

  const Job& job_;
  Device& device_;
  const Geometry geometry_;
  const bool backward_;
  const bool in_doubles_;  // a thread may add all its taps one by one
  Divisor<I> divisor_;
  Buffer current_;
};

}  // namespace torch_pool::cuda
