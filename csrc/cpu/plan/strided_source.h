// Tiles of a source that is not dense, such as a slice or an expanded gradient.
#pragma once

#include <algorithm>

#include "cpu/plan/pipeline.h"

namespace torch_pool::cpu {

class StridedSource {
 public:
  explicit StridedSource(const std::vector<Stride>& strides)
      : strides_(strides), block_(strides.back().step == 1 ? strides.back().size : 1) {}

  // `tile` is a view as if the source were dense. Its offsets, if it has any, really are.
  const View& read(const View& tile) {
    int64_t last = tile.at;
    bool empty = false;
    for (int d = 0; d < tile.rank; ++d) {
      last += (tile.ranges[d].size() - 1) * tile.pitches[d];
      empty |= tile.ranges[d].size() == 0;
    }
    view_ = tile;
    !empty&& tile.at / block_ == last / block_ ? point_at_block(tile) : copy(tile);
    return view_;
  }

 private:
  // The tile lies within one contiguous block of memory, and is read there.
  void point_at_block(const View& tile) {
    const int64_t start = tile.at / block_ * block_;
    view_.values = advance(tile.values, address_of(start), bytes_of(tile.format.type));
    view_.offsets = advance(tile.offsets, start, tile.format.offset_bytes);
    view_.at = tile.at - start;
    view_.size = block_;
  }

  void copy(const View& tile) {
    buffer_.hold(view_);
    const int offset_bytes = tile.format.offset_bytes;
    for_each_slabs(tile, view_, 0, -1, [&](const Slabs& runs, int64_t length) {
      for (int64_t i = 0; i < runs.count; ++i) {
        visit_width(bytes_of(tile.format.type), [&](auto tag) {
          using Bits = typename decltype(tag)::type;
          copy_run(static_cast<const Bits*>(tile.values), runs.from(i), length,
                   static_cast<Bits*>(view_.values) + runs.to(i));
        });
        if (!offset_bytes) continue;
        memcpy(advance(view_.offsets, runs.to(i), offset_bytes),
               advance(tile.offsets, runs.from(i), offset_bytes), length * offset_bytes);
      }
    });
  }

  // The elements from `position` on, a row of the innermost dimension at a time.
  template <class Bits>
  void copy_run(const Bits* source, int64_t position, int64_t length, Bits* to) const {
    const Stride row = strides_.back();
    const Stride above = strides_.size() > 1 ? strides_.end()[-2] : Stride{1, 0};
    while (length > 0) {
      int64_t column = position % row.size, at = address_of(position - column);
      for (int64_t rows = above.size - position / row.size % above.size; rows && length; --rows) {
        const int64_t count = min(row.size - column, length);
        const Bits* from = source + at + column * row.step;
        if (row.step == 1) {
          memcpy(to, from, count * sizeof(Bits));
        } else if (row.step == 0) {
          const int64_t singly = min(count, 32);  // fewer are not worth a call of memcpy
          std::fill_n(to, singly, *from);
          replicate(to, singly, count, sizeof(Bits));
        } else {
          for (int64_t i = 0; i < count; ++i) to[i] = from[i * row.step];
        }
        to += count, position += count, length -= count;
        at += above.step, column = 0;
      }
    }
  }

  int64_t address_of(int64_t position) const {
    int64_t address = 0;
    for (auto dim = strides_.rbegin(); dim != strides_.rend(); position /= dim++->size) {
      address += position % dim->size * dim->step;
    }
    return address;
  }

  const std::vector<Stride>& strides_;
  const int64_t block_;  // how many elements are adjacent in memory
  View view_;
  Buffer buffer_;
};

}  // namespace torch_pool::cpu
