// Along one dimension: which inputs each window holds, and which windows hold each input.
#pragma once

#include "core/base.h"

namespace torch_pool {

template <class I>
struct BasicRange {
  I begin, end;
  POOL_INLINE I size() const { return end - begin; }
  POOL_INLINE bool operator==(const BasicRange& other) const {
    return begin == other.begin && end == other.end;
  }
};

// `count` evenly spaced elements from `first` on. `offset` is that of the first: see below.
template <class I>
struct BasicTaps {
  I first, count, offset;
};

// What an average divides by: a constant, the taps inside the padded input, or the elements.
enum class Counting { Constant, Padded, Elements };

// Note [Offsets]
// An offset is the winner's place in its window. Along one axis it is the tap's number. Over
// several axes it is row-major, the sum of each axis's offset times that axis's weight: in a 3x3
// window the weights are 3 and 1, so row 2, column 1 is offset 7. An offset with all bits set marks
// a window with no element.
//
// Such offsets are "plain". A kernel that is longer than both the input and kPlainOffsetRange lies
// mostly in the padding, so there the numbers start at the first tap inside the input instead.
// That keeps padding from widening the offsets.
constexpr int64_t kPlainOffsetRange = 16;

// I is the index type: the GPU narrows it to 32 bits where everything fits.
template <class I>
struct BasicAxis {
  using Range = BasicRange<I>;
  using Taps = BasicTaps<I>;

  I input_size, output_size;
  I kernel, stride, dilation, before, after;  // the last two are the padding
  I offset_range;                             // offsets along this axis are below it
  // For dilated windows. With gcd = gcd(stride, dilation), the windows that hold one input lie
  // period = dilation / gcd apart, and inverse * (stride / gcd) is 1 modulo period.
  I gcd, period, inverse;
  bool pooled;
  bool has_footprint = false;  // then its offsets stay plain, to be places in that

  // Adaptive windows divide the input as evenly as they can; `kernel` bounds their length.
  POOL_INLINE bool adaptive() const { return stride == 0; }
  POOL_INLINE bool plain_offsets() const { return !adaptive() && kernel <= offset_range; }
  POOL_INLINE I span() const { return dilation * (kernel - 1) + 1; }

  // The bounds of window i, padding included.
  POOL_INLINE I start(I i) const {
    return adaptive() ? i * input_size / output_size : i * stride - before;
  }
  POOL_INLINE I stop(I i) const {
    return adaptive() ? ceil_div((i + 1) * input_size, output_size) : start(i) + span();
  }

  // The inputs of window i, `dilation` apart.
  POOL_INLINE Taps window(I i) const {
    const I low = start(i);
    const I skipped = taps_within(-low);
    const I held = taps_within(min(stop(i), input_size) - low) - skipped;
    if (held <= 0) return {0, 0, 0};
    return {low + skipped * dilation, held, plain_offsets() ? skipped : 0};
  }

  // Where offset 0 of window i lies.
  POOL_INLINE I origin(I i) const { return plain_offsets() ? start(i) : window(i).first; }

  // The windows that hold input p, `period` apart. The offset, if plain, is that of p in the first
  // of them, and falls by stride / gcd from each to the next.
  POOL_INLINE Taps cover(I p) const {
    Range near = outputs_near({p, p + 1});
    if (dilation == 1) return {near.begin, near.size(), p - start(near.begin)};
    // Window i holds p if i * stride = p + before, modulo the dilation. Solve that for i.
    if ((p + before) % gcd != 0) return {0, 0, 0};
    const I residue = I(int64_t((p + before) / gcd % period) * inverse % period);
    near.begin += (residue - near.begin % period + period) % period;
    if (near.size() <= 0) return {0, 0, 0};
    return {near.begin, ceil_div(near.size(), period), (p - start(near.begin)) / dilation};
  }

  // The inputs between the bounds of these outputs' windows.
  POOL_INLINE Range inputs_near(Range outputs) const {
    return {clamp(start(outputs.begin), 0, input_size),
            clamp(stop(outputs.end - 1), 0, input_size)};
  }

  // The outputs whose windows' bounds meet these inputs.
  POOL_INLINE Range outputs_near(Range inputs) const {
    if (adaptive()) {
      return {inputs.begin * output_size / input_size,
              ceil_div(inputs.end * output_size, input_size)};
    }
    const I low = max(inputs.begin + before - span() + 1, 0);
    const I high = inputs.end + before;
    if (stride == 1) return {min(low, output_size), min(high, output_size)};
    return {min(ceil_div(low, stride), output_size), min(ceil_div(high, stride), output_size)};
  }

  // The same windows with another index type, in which everything must fit.
  template <class J>
  BasicAxis<J> cast() const {
    return {J(input_size), J(output_size), J(kernel),       J(stride), J(dilation),
            J(before),     J(after),       J(offset_range), J(gcd),    J(period),
            J(inverse),    pooled,         has_footprint};
  }

  // Whether every tap of every window lies inside the input, or inside the padded input.
  POOL_INLINE bool has_whole_windows(bool padded) const {
    return !adaptive() && (padded || before == 0) &&
           stop(output_size - 1) <= input_size + (padded ? after : 0);
  }

  // This dimension's factor of window i's divisor; never zero.
  POOL_INLINE I divisor(I i, Counting counting) const {
    if (counting == Counting::Elements) return max(window(i).count, 1);
    return max(taps_within(min(stop(i), input_size + after) - start(i)), 1);
  }

 private:
  POOL_INLINE I taps_within(I length) const {
    return length <= 0 ? 0 : dilation == 1 ? length : ceil_div(length, dilation);
  }
};

using Axis = BasicAxis<int64_t>;
using Range = Axis::Range;
using Taps = Axis::Taps;

}  // namespace torch_pool
