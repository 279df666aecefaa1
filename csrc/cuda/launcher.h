// Cuts a fold into launches: small windows in one, and large ones a dimension at a time. There long
// windows slide if they overlap. If not, threads share each, and a further launch joins them.
#pragma once

#include "cuda/sliding.h"

namespace torch_pool::cuda {

constexpr int64_t kMaxDirectTaps = 32;
constexpr int64_t kMinSharedTaps = 32;
constexpr int64_t kTapsPerPart = 8;
constexpr int64_t kMinSlidingTaps = 12;

// One fold of dense buffers, over a simplified geometry whose padding is ignored.
struct Problem {
  Fold fold;
  bool backward;
  Geometry geometry;
  Buffer source, dest;
  Counting counting = Counting::Constant;
  double divisor = 1;  // under Counting::Constant
};

template <class I, class Device>
class Launcher {
 public:
  Launcher(const Problem& problem, Device& device)
      : problem_(problem),
        traits_(traits_of(problem.fold)),
        device_(device),
        geometry_(problem.geometry),
        backward_(problem.backward),
        in_doubles_(
            problem.dest.type == Type::Float64 ||
            (traits_.picks == Picks::None && TapCounts(geometry_, backward_).by_axis > kMaxChain)),
        divisor_{problem.counting, problem.divisor, Shape<I>::of(geometry_)},
        current_(problem.source) {}

  void run() {
    if (backward_ && divisor_.counting != Counting::Constant) {  // a launch that only divides
      const int64_t count = geometry_.product(&Axis::output_size);
      launch(connected(new_step(1), count, false, true), count);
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
  bool has_offsets() const { return traits_.finds_offsets() || traits_.follows_offsets(); }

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

  Step<I> new_step(int64_t inner) const {
    Step<I> step = {};
    for (auto& axis : step.axes) axis = pass_through_axis(1).cast<I>();
    step.inner = I(inner);
    step.parts = 1;
    step.minimum = traits_.picks == Picks::Least;
    step.divisor.constant = 1;
    return step;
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
    Step<I> step = new_step(inner);
    int64_t windows = outer * inner;
    for (int d = begin; d < end; ++d) {
      const int slot = kDirectAxes - (end - d);
      step.axes[slot] = geometry_.axes[d].template cast<I>();
      step.weights[slot] = I(has_offsets() ? geometry_.product(&Axis::offset_range, d + 1) : 0);
      windows = checked_product(windows, dests(d), "a partial result's size");
    }
    const bool divides = last && (!backward_ || divisor_.counting == Counting::Constant);
    if (slides(begin))
      return slide(connected(step, windows, last, divides), outer, geometry_.axes[begin], 0);
    int64_t parts = end - begin == 1 ? parts_for(geometry_.axes[begin], windows, inner) : 1;
    while (parts > 1) {
      step.parts = I(parts);
      launch(connected(step, windows * parts, false, false), windows * parts);
      step = new_step(inner);
      step.axes[kDirectAxes - 1] = global_axis(parts).cast<I>();
      parts = parts_for(global_axis(parts), windows, inner);
    }
    launch(connected(step, windows, last, divides), windows);
  }

  // See Note [Sliding] in sliding.h.
  void slide(const Step<I>& step, int64_t outer, const Axis& axis, int shift) {
    const int64_t lines = outer * step.inner, scale = int64_t(1) << shift;
    const int64_t sources = (backward_ ? axis.output_size : axis.input_size) >> shift;
    const int64_t dests = ceil_div(backward_ ? axis.input_size : axis.output_size, scale);
    const int64_t taps =
        min((backward_ ? axis.kernel / axis.stride : axis.kernel) >> shift, sources);
    const int64_t threads = lines * ceil_div(dests, kChunk);
    Buffer middles = {};
    if (!traits_.follows_offsets() && taps > 4 * kChunk) {
      const int64_t chunks = sources / kChunk;
      Step<I> totals = new_step(step.inner), coarser = step;
      totals.axes[kDirectAxes - 1] =
          pooled_axis(sources, chunks, kChunk, kChunk, 1, 0, 0).cast<I>();
      totals.weights[kDirectAxes - 1] = I(step.weights[kDirectAxes - 1] * scale);
      totals.source = step.source;
      totals.dest = coarser.source = partial_results(lines * chunks);
      launch(totals, lines * chunks, false);
      coarser.dest = middles = partial_results(threads);
      coarser.taps = 0, coarser.divisor = totals.divisor;
      slide(coarser, outer, axis, shift + __builtin_ctz(kChunk));
    }
    visit_source(step, true, [&](auto, auto fold) {
      using R = typename decltype(fold)::type;
      if constexpr (R::kFollowsOffsets) {
        device_.launch(SlidingToWinner<R>{step}, lines * ceil_div(axis.input_size, axis.kernel));
      } else if constexpr (R::kReadsOffsets == R::kWritesOffsets) {
        device_.launch(Sliding<R>{step, middles, shift, I(sources), I(dests), backward_}, threads);
      }
    });
  }

  Buffer partial_results(int64_t count) const {
    const Type type = !is_float(problem_.dest.type) ? Type::Int64
                      : in_doubles_                 ? Type::Float64
                                                    : Type::Float32;
    return new_buffer(device_, count, type, traits_.fields,
                      traits_.beside == Beside::Nothing ? 0 : sizeof(I));
  }

  // The step that reads the last one's results, and writes `count` of its own.
  Step<I> connected(Step<I> step, int64_t count, bool last, bool divides) {
    step.source = current_;
    step.dest = current_ = last ? problem_.dest : partial_results(count);
    if (last && traits_.finds_offsets()) step.taps = I(geometry_.taps());
    if (divides) step.divisor = divisor_;
    return step;
  }

  void launch(const Step<I>& step, int64_t count) { launch(step, count, backward_); }

  void launch(const Step<I>& step, int64_t count, bool backward) {
    visit_source(step, false, [&](auto element, auto fold) {
      using E = typename decltype(element)::type;
      using R = typename decltype(fold)::type;
      if constexpr (!R::kCompares) {
        if (backward) return device_.launch(General<R, E, true>{step}, count);
      }
      if constexpr (!R::kFollowsOffsets) device_.launch(General<R, E, false>{step}, count);
    });
  }

  // Calls f(Tag<E>, Tag<R>) for the source's elements and the fold. A kernel that takes `any`
  // source counts halves as floats, and is always chained.
  template <class F>
  void visit_source(const Step<I>& step, bool any, const F& f) const {
    const auto with = [&](auto element) {
      visit_fold<typename decltype(element)::type, I>(problem_.fold, any || step.source.offsets,
                                                      [&](auto fold) { f(element, fold); });
    };
    const Type type = step.source.type;
    if (!is_float(type)) return with(Tag<AnyInteger>{});
    if (in_doubles_) return with(Tag<double>{});
    if (type == Type::Float32 || any) return with(Tag<float>{});
    type == Type::Float16 ? with(Tag<Half>{}) : with(Tag<BFloat16>{});
  }

  const Problem& problem_;
  const FoldTraits traits_;
  Device& device_;
  const Geometry& geometry_;
  const bool backward_;
  const bool in_doubles_;  // a thread may add all its taps one by one
  const Divisor<I> divisor_;
  Buffer current_;
};

}  // namespace torch_pool::cuda
