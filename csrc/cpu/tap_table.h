// The taps of an axis's destinations, listed so that the kernels need no geometry.
#pragma once

#include "cpu/plan.h"
#include "cpu/scratch.h"

namespace torch_pool::cpu {

class TapTable {
 public:
  // A long axis is listed `most` destinations at a time.
  void set_up(DirectedAxis axis, int64_t most, Carver& scratch) {
    axis_ = &axis.axis;
    backward_ = axis.backward;
    whole_ = axis.dests() <= kLongestListed;
    taps_ = reinterpret_cast<Taps*>(scratch.take((whole_ ? axis.dests() : most) * sizeof(Taps)));
    listed_ = {0, 0};
  }

  const Taps* of(Range dests) {
    if (dests.size() == 0) return taps_;
    if (dests.begin < listed_.begin || dests.end > listed_.end) list(dests);
    return taps_ + (dests.begin - listed_.begin);
  }

  static constexpr int64_t kLongestListed = 4096;

 private:
  // The interior repeats itself, which saves its divisions.
  void list(Range dests) {
    const DirectedAxis axis{*axis_, backward_};
    const Range range = listed_ = whole_ ? Range{0, axis.dests()} : dests,
                interior = axis.interior();
    const int64_t period = backward_ ? axis_->stride : 1, advance = backward_ ? 1 : axis_->stride;
    const Range repeats = {greater(interior.begin, range.begin) + period,
                           axis_->plain_digits() ? interior.end : 0};
    Taps* taps = taps_;
    for (int64_t i = range.begin; i < range.end; ++i, ++taps) {
      if (repeats.begin <= i && i < repeats.end) {
        *taps = {taps[-period].first + advance, taps[-period].count, taps[-period].digit};
      } else {
        *taps = axis.taps(i);
      }
    }
  }

  const Axis* axis_;
  bool backward_, whole_;
  Taps* taps_;
  Range listed_;
};

}  // namespace torch_pool::cpu
