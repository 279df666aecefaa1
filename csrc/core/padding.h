// Padding modes, as a padded input that is pooled without padding. Nothing holds it whole: these
// classes only say where each of its positions comes from.
//
// Note [Unfolded]
// Padding may be billions long, and windows may leave most of it unused. An axis that would be
// mostly unused is unfolded instead: its windows lie end to end, each with just its own taps. Where
// a side's padding is all one value, a single position stands for all of a window's taps there, and
// has their number as its weight. The inputs a b, replicated, under two windows of 1000:
//
//   positions   a    a  b  -      a  b  b    -       (the dash is no element)
//   weights     998  1  1         1  1  998
#pragma once

#include "core/directed_axis.h"
#include "core/geometry.h"

namespace torch_pool {

enum class Padding { Ignore, Zeros, Replicate, Reflect, Circular, Symmetric };

// Neighbouring positions of a padded axis. Those of kind Input are the inputs from `first` on,
// `step` apart.
struct Segment {
  enum Kind { Input, Zero, Nothing };

  Kind kind;
  int64_t count;
  int64_t first = 0, step = 0;
  int64_t weight = 1;
};

class PaddedAxis {
 public:
  PaddedAxis() = default;

  PaddedAxis(const Axis& axis, Padding mode, bool may_unfold = true)
      : given(axis), padded(axis), mode_(mode) {
    if (!axis.pooled || axis.adaptive() || axis.output_size == 0) return;
    const int64_t size = axis.input_size, outputs = axis.output_size;
    const bool ignores = mode == Padding::Ignore;
    const bool is_uniform = mode == Padding::Zeros || mode == Padding::Replicate;
    const int64_t length = size + (ignores ? 0 : axis.before + axis.after);
    const int64_t taps = ignores      ? axis.offset_range
                         : is_uniform ? min(axis.kernel, size + 2)
                                      : axis.kernel;
    unfolded = may_unfold && !axis.has_footprint && taps <= length / kSparse / outputs;
    weighted = unfolded && !ignores && taps < axis.kernel;
    repeats = is_wide() || (unfolded && (is_periodic() || mode == Padding::Replicate) &&
                            axis.span() > axis.stride);
    const int64_t used_after = clamp(axis.stop(outputs - 1) - size, 0, axis.after);
    is_input = !unfolded && (ignores || axis.before + used_after == 0);
    if (unfolded) {
      padded = pooled_axis(outputs * taps, outputs, taps, taps, 1, 0, 0);
    } else if (!is_input) {
      padded = pooled_axis(axis.before + size + used_after, outputs, axis.kernel, axis.stride,
                           axis.dilation, 0, 0);
      if (axis.has_footprint) padded = with_footprint(padded);
    }
  }

  // How many positions lie before that of the first input, unless the axis is unfolded.
  POOL_SHARED int64_t lead() const { return is_input || unfolded ? 0 : given.before; }

  // The longest segment that starts at this position. It may run on past the end of the axis.
  POOL_RARE Segment segment_at(int64_t position) const {
    if (is_input) return {Segment::Input, given.input_size - position, position, 1};
    if (!unfolded) return taps_from(position - given.before, 1);
    const int64_t window = position / padded.kernel, tap = position % padded.kernel;
    Segment segment = mode_ == Padding::Ignore || weighted
                          ? around_inputs(window, tap)
                          : taps_from(given.start(window) + tap * given.dilation, given.dilation);
    segment.count = min(segment.count, padded.kernel - tap);
    return segment;
  }

  // Calls f(Range) for ranges of positions, in order and perhaps empty or overlapping, that
  // together hold these inputs and all their copies.
  template <class F>
  POOL_SHARED void for_each_copy(Range inputs, const F& f) const {
    const int64_t size = given.input_size;
    if (is_input) return f(inputs);
    if (inputs.size() == size || (unfolded && is_wide())) return f(Range{0, padded.input_size});
    const auto add = [&](int64_t begin, int64_t end) {  // counting from the first input
      const Range taps = clipped({begin, end}, {-given.before, size + given.after});
      if (taps.size() == 0) return;
      const Range windows = given.outputs_near(taps);
      f(unfolded ? Range{windows.begin * padded.kernel, windows.end * padded.kernel}
                 : clipped({taps.begin + lead(), taps.end + lead()}, {0, padded.input_size}));
    };
    const auto [begin, end] = inputs;
    if (!is_periodic()) {
      const bool spreads = mode_ == Padding::Replicate;
      return add(spreads && begin == 0 ? -given.before : begin,
                 spreads && end == size ? size + given.after : end);
    }
    const int64_t stop = unfolded ? size + given.after : padded.input_size - lead();
    for (int64_t at = -round_up(given.before, period()); at < stop; at += period()) {
      add(at + begin, at + end);
      if (mirrors()) add(at + period() + inset() - end, at + period() + inset() - begin);
    }
  }

  // The input that a window's tap is, or is a copy of; -1 if it is a zero or no element.
  POOL_SHARED int64_t input_at(int64_t window, int64_t offset) const {
    const int64_t position = padded.origin(window) + offset * padded.dilation;
    if (position < 0 || position >= padded.input_size) return -1;
    const Segment segment = segment_at(position);
    return segment.kind == Segment::Input ? segment.first : -1;
  }

  Axis given, padded;    // the same windows, over the input and over the padded input
  bool is_input = true;  // the two are the same
  bool unfolded = false, weighted = false;
  bool repeats = false;  // an input may have any number of copies, in separate segments

 private:
  static constexpr int64_t kSparse = 16;  // positions for each tap

  POOL_SHARED bool mirrors() const {
    return mode_ == Padding::Reflect || mode_ == Padding::Symmetric;
  }
  POOL_SHARED bool is_periodic() const { return mirrors() || mode_ == Padding::Circular; }
  POOL_SHARED bool is_wide() const {
    return is_periodic() && max(given.before, given.after) > forward_run();
  }
  // A reflection leaves out the edge, unless that is the only input.
  POOL_SHARED int64_t inset() const { return mode_ == Padding::Reflect && given.input_size > 1; }
  // A period runs forward for this many inputs and then, in a mirror, back for as many.
  POOL_SHARED int64_t forward_run() const { return given.input_size - inset(); }
  POOL_SHARED int64_t period() const { return forward_run() * (mirrors() ? 2 : 1); }

  // Taps `step` apart from `at` on, which counts from the first input.
  POOL_SHARED Segment taps_from(int64_t at, int64_t step) const {
    const int64_t size = given.input_size;
    if (at >= size + given.after) return {Segment::Nothing, kMaxElements};
    const bool is_before = at < 0;
    const int64_t end = is_before ? 0 : at < size ? size : size + given.after;
    const auto taps_in = [=](int64_t length) {
      return step == 1 ? length : ceil_div(length, step);
    };
    const int64_t count = taps_in(end - at);
    if (!is_before && at < size) return {Segment::Input, count, at, step};
    if (is_periodic()) {
      // Dividing is slow, and most padding lies within a period of the input.
      int64_t phase = is_wide() ? at % period() : at < period() ? at : at - period();
      while (phase < 0) phase += period();
      const bool is_forward = phase < forward_run();
      const int64_t run = taps_in((is_forward ? forward_run() : period()) - phase);
      return {Segment::Input, min(count, run), is_forward ? phase : period() - 1 + inset() - phase,
              is_forward ? step : -step};
    }
    return {mode_ == Padding::Zeros ? Segment::Zero : Segment::Input, count,
            is_before ? 0 : size - 1, 0};
  }

  // For a window whose padding is no elements, or one position on each side.
  POOL_SHARED Segment around_inputs(int64_t window, int64_t tap) const {
    const Taps inputs = given.window(window);
    const int64_t start = given.start(window);
    const int64_t before = min(ceil_div(max(-start, 0), given.dilation), given.kernel);
    const int64_t after = given.divisor(window, Counting::Padded) - before - inputs.count;
    const auto side = [&](int64_t at, int64_t weight) {
      if (!weighted || weight == 0) return Segment{Segment::Nothing, 1};
      return Segment{taps_from(at, 1).kind, 1, clamp(at, 0, given.input_size - 1), 0, weight};
    };
    tap -= weighted ? before > 0 : inputs.offset;
    if (tap < 0) return side(-1, before);
    if (tap < inputs.count)
      return {Segment::Input, inputs.count - tap, inputs.first + tap * given.dilation,
              given.dilation};
    return tap == inputs.count ? side(given.input_size, after)
                               : Segment{Segment::Nothing, kMaxElements};
  }

  Padding mode_ = Padding::Ignore;
};

// A geometry with the same dimensions over the input and over the padded input.
struct PaddedGeometry {
  Geometry given, padded;
  PaddedAxis axes[kMaxRank];
  bool is_input = true;                                      // for every axis
  bool unfolded = false, weighted = false, repeats = false;  // for some axis

  PaddedGeometry(const Geometry& geometry, Padding mode, bool may_unfold = true)
      : given(geometry), padded(geometry) {
    for (int d = 0; d < geometry.rank; ++d) {
      const PaddedAxis& axis = axes[d] = {geometry.axes[d], mode, may_unfold};
      padded.axes[d] = axis.padded;
      is_input &= axis.is_input, unfolded |= axis.unfolded, weighted |= axis.weighted;
      repeats |= axis.repeats;
    }
  }
};

}  // namespace torch_pool
