// Turns offsets into positions: the sum over the dimensions of coordinate times weight.
#pragma once

#include "cpu/machine/machine.h"

namespace torch_pool::cpu {

class Locator {
 public:
  // Positions count the tensor's elements or, if `pooled_only`, its pooled dimensions' elements.
  // Under a padding mode, the position of a padded copy is that of its input.
  Locator(const Geometry& geometry, bool pooled_only, Isa isa, Padding padding = Padding::Ignore);

  // The positions of `count` windows from `first` on; -1 where there is no winner. Here and below,
  // `offsets` starts with that of the first window.
  void list(const void* offsets, int64_t first, int64_t count, int64_t* positions) const;

  int offset_bytes() const { return params_.offset_bytes; }

  // Calls use(first window, positions, count) on batches.
  template <class Use>
  void for_each_batch(const void* offsets, Range windows, Use use) const {
    constexpr int64_t kBatch = 512;
    int64_t positions[kBatch];
    for (int64_t first = windows.begin; first < windows.end; first += kBatch) {
      const int64_t count = min(kBatch, windows.end - first);
      list(advance(offsets, first - windows.begin, params_.offset_bytes), first, count, positions);
      use(first, positions, count);
    }
  }

 private:
  void list_unpadded(const void* offsets, int64_t first, int64_t count, int64_t* positions) const;
  void list_borders(const void* offsets, int64_t first, int64_t count, int64_t* positions) const;
  int64_t padded_position(const int64_t* coordinates, uint64_t offset) const;
  void list_slowly(const void* offsets, Range along, uint64_t row, int64_t* positions) const;

  Geometry geometry_;
  std::vector<PaddedAxis> padded_;  // under a padding mode
  uint64_t taps_;
  int last_;       // rows run along the last dimension that has more than one window
  int above_ = 0;  // the next such dimension; one call of the kernel takes several of its rows
  int64_t max_rows_ = 1;
  uint64_t weights_[kMaxRank], inputs_ = 1;
  LocateParams params_ = {};
  LocateKernel kernel_ = nullptr;  // if the numbers fit its lanes
};

}  // namespace torch_pool::cpu
