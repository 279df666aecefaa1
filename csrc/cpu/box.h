// A box of a dense tensor.
#pragma once

#include "core/geometry.h"

namespace torch_pool::cpu {

struct Box {
  int rank;
  int64_t sizes[kMaxRank];  // of the tensor
  Range ranges[kMaxRank];

  int64_t volume(int first = 0) const {
    int64_t result = 1;
    for (int d = first; d < rank; ++d) result *= ranges[d].size();
    return result;
  }

  int64_t tensor_volume(int first = 0) const {
    int64_t result = 1;
    for (int d = first; d < rank; ++d) result *= sizes[d];
    return result;
  }

  // The tensor's elements from the box's first to its last.
  Range bounds() const {
    int64_t first = 0, last = 0;
    for (int d = 0; d < rank; ++d) {
      first = first * sizes[d] + ranges[d].begin;
      last = last * sizes[d] + ranges[d].end - 1;
    }
    return {first, last + 1};
  }

  // Calls f(position in the tensor, position in the box, length) for each contiguous run of the
  // box's elements `part`.
  template <class F>
  void for_each_run(Range part, F f) const {
    if (part.size() == 0) return;
    const Range all = bounds();
    if (all.size() == volume()) return f(all.begin + part.begin, part.begin, part.size());
    int cut = rank - 1;
    while (ranges[cut].size() == sizes[cut]) --cut;
    const int64_t run = volume(cut);
    for (int64_t at = part.begin; at < part.end;) {
      const int64_t length = lesser(run - at % run, part.end - at);
      int64_t position = all.begin + at % run, rest = at / run;
      for (int64_t d = cut - 1, stride = tensor_volume(cut); d >= 0; stride *= sizes[d--]) {
        position += rest % ranges[d].size() * stride;
        rest /= ranges[d].size();
      }
      f(position, at, length);
      at += length;
    }
  }
};

}  // namespace torch_pool::cpu
