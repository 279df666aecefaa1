// Which cells each window holds, and which windows hold each cell, along one dimension.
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

// `count` evenly spaced sources from `first` on, and the digit of the first (see Note [Offsets]).
template <class I>
struct BasicTaps {
  I first, count, digit;
};

// What an average divides by.
enum class Counting { Constant, Padded, Elements };

// Note [Offsets]
// An offset names a window's winner with one digit per pooled dimension, in row-major order. A
// digit is the tap's number. Where the kernel is longer than both the input and kPlainRadix, digits
// count from the first tap inside the input instead, so that padding cannot widen the offsets.
// An offset of all ones marks a window with no element.
constexpr int64_t kPlainRadix = 16;

// I is the index type: the GPU narrows it to 32 bits where everything fits.
template <class I>
struct BasicAxis {
  using Range = BasicRange<I>;
  using Taps = BasicTaps<I>;

  I size, count;  // cells and windows
  I kernel, stride, dilation, before, after;
  I radix;
  // With g = gcd(stride, dilation), the windows that hold one cell lie period = dilation / g apart,
  // and inverse * (stride / g) is 1 modulo period.
  I gcd, period, inverse;
  bool pooled;

  // Adaptive windows divide the cells as evenly as they can; `kernel` bounds their length.
  POOL_INLINE bool adaptive() const { return stride == 0; }
  POOL_INLINE bool plain_digits() const { return !adaptive() && kernel <= radix; }
  POOL_INLINE I span() const { return dilation * (kernel - 1) + 1; }

  // A window's bounds, padding included.
  POOL_INLINE I start(I i) const { return adaptive() ? i * size / count : i * stride - before; }
  POOL_INLINE I stop(I i) const {
    return adaptive() ? ceil_div((i + 1) * size, count) : start(i) + span();
  }

  // The cells of window i, `dilation` apart.
  POOL_INLINE Taps window(I i) const {
    const I low = start(i);
    const I skipped = taps_within(-low);
    const I held = taps_within(lesser(stop(i), size) - low) - skipped;
    if (held <= 0) return {0, 0, 0};
    return {low + skipped * dilation, held, plain_digits() ? skipped : 0};
  }

  // Where digit 0 of window i lies.
  POOL_INLINE I origin(I i) const { return plain_digits() ? start(i) : window(i).first; }

  // The windows that hold cell p, `period` apart. The digit is valid for plain digits only, and
  // falls by stride / gcd from one window to the next.
  POOL_INLINE Taps cover(I p) const {
    Range near = windows_near({p, p + 1});
    if (dilation == 1) return {near.begin, near.size(), p - start(near.begin)};
    if ((p + before) % gcd != 0) return {0, 0, 0};
    const I residue = I(int64_t((p + before) / gcd % period) * inverse % period);
    near.begin += (residue - near.begin % period + period) % period;
    if (near.size() <= 0) return {0, 0, 0};
    return {near.begin, ceil_div(near.size(), period), (p - start(near.begin)) / dilation};
  }

  // The cells between the bounds of these windows.
  POOL_INLINE Range cells_near(Range windows) const {
    return {clamp(start(windows.begin), 0, size), clamp(stop(windows.end - 1), 0, size)};
  }

  // The windows whose bounds meet these cells.
  POOL_INLINE Range windows_near(Range cells) const {
    if (adaptive()) return {cells.begin * count / size, ceil_div(cells.end * count, size)};
    const I low = greater(cells.begin + before - span() + 1, 0);
    const I high = cells.end + before;
    if (stride == 1) return {lesser(low, count), lesser(high, count)};
    return {lesser(ceil_div(low, stride), count), lesser(ceil_div(high, stride), count)};
  }

  // The same windows with another index type, in which everything must fit.
  template <class J>
  BasicAxis<J> cast() const {
    return {J(size),  J(count), J(kernel), J(stride), J(dilation), J(before),
            J(after), J(radix), J(gcd),    J(period), J(inverse),  pooled};
  }

  // This dimension's factor of window i's divisor; never zero.
  POOL_INLINE I divisor(I i, Counting counting) const {
    if (counting == Counting::Elements) return greater(window(i).count, 1);
    return greater(taps_within(lesser(stop(i), size + after) - start(i)), 1);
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
