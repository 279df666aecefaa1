// The divisors of a tile's windows, where they differ from window to window.
#pragma once

#include <algorithm>

#include "cpu/box.h"
#include "cpu/plan.h"

namespace torch_pool::cpu {

class Divisors {
 public:
  void set_up(char* buffer) {
    buffer_ = buffer;
    std::fill_n(keys_, kMaxRank, Range{0, 0});
  }

  // One lane for each window of the box. Tiles that are alike share the work.
  const char* of(const Box& windows, const Plan& plan, Counting counting) {
    bool same = true;
    for (int d = 0; d < windows.rank; ++d) {
      const Range range = windows.ranges[d], even = even_part(plan, d, range);
      const Range key = even == range ? Range{-range.size(), 0} : range;
      same &= key == keys_[d];
      keys_[d] = key;
    }
    if (same || windows.volume() == 0) return buffer_;
    plan.kernels->lane_bytes == 4 ? build<float>(windows, plan, counting)
                                  : build<double>(windows, plan, counting);
    return buffer_;
  }

 private:
  static Range even_part(const Plan& plan, int dim, Range range) {
    const Range interior = DirectedAxis{plan.geometry.axes[dim], false}.interior();
    const int64_t begin = clamp(interior.begin, range.begin, range.end);
    return {begin, clamp(interior.end, begin, range.end)};
  }

  // The outer product of each dimension's factors, grown in place from the innermost.
  template <class T>
  void build(const Box& windows, const Plan& plan, Counting counting) {
    T* divisors = reinterpret_cast<T*>(buffer_);
    divisors[0] = 1;
    for (int64_t d = windows.rank - 1, length = 1; d >= 0; length *= windows.ranges[d--].size()) {
      const Axis& axis = plan.geometry.axes[d];
      const Range range = windows.ranges[d], even = even_part(plan, d, range);
      for (int64_t i = range.end - 1; i >= range.begin; --i) {
        const T factor = even.begin <= i && i < even.end ? axis.kernel : axis.divisor(i, counting);
        T* row = divisors + (i - range.begin) * length;
        for (int64_t c = 0; c < length; ++c) row[c] = divisors[c] * factor;
      }
    }
  }

  char* buffer_;
  Range keys_[kMaxRank];
};

}  // namespace torch_pool::cpu
