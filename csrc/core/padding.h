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

  // Throws if the mode cannot pad that far.
  PaddedAxis(const Axis& axis, Padding mode) : given(axis), padded(axis), mode_(mode) {
    if (!axis.pooled || axis.adaptive() || axis.output_size == 0) return;
    const int64_t size = axis.input_size, outputs = axis.output_size;
    const int64_t limit = mirrors()                   ? size - inset()
                          : mode == Padding::Circular ? size
                                                      : kMaxArgument;
    require(max(axis.before, axis.after) <= limit, "padding must be at most ", limit,
            " in this mode, got ", max(axis.before, axis.after));
    const bool ignores = mode == Padding::Ignore;
    const bool is_uniform = mode == Padding::Zeros || mode == Padding::Replicate;
    const int64_t length = size + (ignores ? 0 : axis.before + axis.after);
    const int64_t taps = ignores      ? axis.offset_range
                         : is_uniform ? min(axis.kernel, size + 2)
                                      : axis.kernel;
    unfolded = taps <= length / kSparse / outputs;
    weighted = unfolded && !ignores && taps < axis.kernel;
    const int64_t used_after = clamp(axis.stop(outputs - 1) - size, 0, axis.after);
    is_input = !unfolded && (ignores || axis.before + used_after == 0);
    if (unfolded) {
      padded = pooled_axis(outputs * taps, outputs, taps, taps, 1, 0, 0);
    } else if (!is_input) {
      padded = pooled_axis(axis.before + size + used_after, outputs, axis.kernel, axis.stride,
                           axis.dilation, 0, 0);
    }
  }

  // How many positions lie before that of the first input, unless the axis is unfolded.
  int64_t lead() const { return is_input || unfolded ? 0 : given.before; }

  // The longest segment that starts at this position. It may run on past the end of the axis.
  Segment segment_at(int64_t position) const {
    if (is_input) return {Segment::Input, given.input_size - position, position, 1};
    if (!unfolded) return taps_from(position - given.before, 1);
    const int64_t window = position / padded.kernel, tap = position % padded.kernel;
    Segment segment = mode_ == Padding::Ignore || weighted
                          ? around_inputs(window, tap)
                          : taps_from(given.start(window) + tap * given.dilation, given.dilation);
    segment.count = min(segment.count, padded.kernel - tap);
    return segment;
  }

  // Calls f(Range) for three ranges of positions, in order and perhaps empty or overlapping, that
  // together hold these inputs and all their copies.
  template <class F>
  void for_each_copy(Range inputs, const F& f) const {
    if (inputs.size() == given.input_size) return f(Range{0, padded.input_size});
    if (is_input) return f(inputs);
    const int64_t size = given.input_size;
    const auto [begin, end] = inputs;
    Range before = {}, after = {};  // counting from the first input
    if (mode_ == Padding::Replicate) {
      if (begin == 0) before = {-given.before, 0};
      if (end == size) after = {size, size + given.after};
    } else if (mirrors()) {
      before = {inset() - end, inset() - begin};
      after = {2 * size - inset() - end, 2 * size - inset() - begin};
    } else if (mode_ == Padding::Circular) {
      before = {begin - size, end - size}, after = {begin + size, end + size};
    }
    for (const Range taps : {clipped(before, {-given.before, 0}), inputs,
                             clipped(after, {size, size + given.after})}) {
      if (taps.size() == 0) continue;
      const Range windows = given.outputs_near(taps);
      f(unfolded ? Range{windows.begin * padded.kernel, windows.end * padded.kernel}
                 : clipped({taps.begin + lead(), taps.end + lead()}, {0, padded.input_size}));
    }
  }

  Axis given, padded;    // the same windows, over the input and over the padded input
  bool is_input = true;  // the two are the same
  bool unfolded = false, weighted = false;

 private:
  static constexpr int64_t kSparse = 16;  // positions for each tap

  bool mirrors() const { return mode_ == Padding::Reflect || mode_ == Padding::Symmetric; }
  int64_t inset() const { return mode_ == Padding::Reflect; }  // a mirror may leave out the edge

  // Taps `step` apart from `at` on, which counts from the first input.
  Segment taps_from(int64_t at, int64_t step) const {
    const int64_t size = given.input_size;
    if (at >= size + given.after) return {Segment::Nothing, kMaxElements};
    const bool is_before = at < 0;
    const int64_t end = is_before ? 0 : at < size ? size : size + given.after;
    const int64_t count = step == 1 ? end - at : ceil_div(end - at, step);
    if (!is_before && at < size) return {Segment::Input, count, at, step};
    if (mirrors())
      return {Segment::Input, count, (is_before ? inset() : 2 * size - inset()) - 1 - at, -step};
    if (mode_ == Padding::Circular)
      return {Segment::Input, count, is_before ? at + size : at - size, step};
    return {mode_ == Padding::Zeros ? Segment::Zero : Segment::Input, count,
            is_before ? 0 : size - 1, 0};
  }

  // For a window whose padding is no elements, or one position on each side.
  Segment around_inputs(int64_t window, int64_t tap) const {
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
  bool is_input = true, unfolded = false, weighted = false;  // as for all axes, or any

  PaddedGeometry(const Geometry& geometry, Padding mode) : given(geometry), padded(geometry) {
    for (int d = 0; d < geometry.rank; ++d) {
      const PaddedAxis& axis = axes[d] = {geometry.axes[d], mode};
      padded.axes[d] = axis.padded;
      is_input &= axis.is_input, unfolded |= axis.unfolded, weighted |= axis.weighted;
    }
  }
};

}  // namespace torch_pool
