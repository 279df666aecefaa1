// The taps of an axis's destinations, listed so that the kernels need no geometry.
#pragma once

#include "core/directed_axis.h"
#include "cpu/machine/scratch.h"

namespace torch_pool::cpu {

class TapTable {
 public:
  explicit TapTable(DirectedAxis axis) : axis_(axis) {}

  const Taps* of(Range dests) {
    if (dests.begin < listed_.begin || dests.end > listed_.end) {
      list(axis_.dests() <= kLongestListed ? Range{0, axis_.dests()} : dests);
    }
    return taps_ + (dests.begin - listed_.begin);
  }

 private:
  static constexpr int64_t kLongestListed = 4096;  // a longer axis is listed a part at a time

  // Away from the borders, taps are those of an earlier destination, shifted. That saves dividing.
  void list(Range dests) {
    const Axis& axis = axis_.axis;
    const Range interior = axis_.interior();
    const int64_t period = axis_.backward ? axis.stride : 1,
                  advance = axis_.backward ? 1 : axis.stride;
    const Range repeats = {max(interior.begin, dests.begin) + period,
                           axis.plain_offsets() ? interior.end : 0};
    Taps* taps = taps_ = memory_.reserve<Taps>(dests.size());
    for (int64_t i = dests.begin; i < dests.end; ++i, ++taps) {
      if (repeats.begin <= i && i < repeats.end) {
        *taps = {taps[-period].first + advance, taps[-period].count, taps[-period].offset};
      } else {
        *taps = axis_.taps(i);
      }
    }
    listed_ = dests;
  }

  const DirectedAxis axis_;
  Scratch memory_;
  Taps* taps_ = nullptr;
  Range listed_ = {0, 0};
};

}  // namespace torch_pool::cpu
