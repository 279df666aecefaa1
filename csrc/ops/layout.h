// Checks an operator's `windows` and `order` against a tensor, and derives both sides' shapes.
//
// Note [Arguments]
// `windows` has eight ints for each pooled dimension: the dimension (negative, increasing), input
// size, output size, kernel, stride, dilation, and the padding before and after. One more int at
// its end is the Padding, if that is not ignored. `order` lists the result's dimensions from the
// outermost in memory; empty means contiguous. Where a tensor lies otherwise, it is taken as a
// view, or it or the result is copied.
#pragma once

#include <algorithm>
#include <numeric>

#include "core/job.h"
#include "ops/abi.h"

namespace torch_pool {

enum class Side { Input, Output };

class Layout {
 public:
  Layout(const Tensor& tensor, Side side, const Ints& windows, const Ints& order)
      : windows_(windows), rank_(tensor.dim()), order_(order) {
    const int64_t pooled = windows.size() / kFields;
    require(windows.size() % kFields <= 1 && pooled >= 1 && pooled <= kMaxPooled,
            "windows must have 8 ints for each of 1 to 8 dimensions, got ", windows.size());
    const int64_t padding = windows.size() % kFields ? windows.back() : 0;
    require(0 <= padding && padding <= int(Padding::Symmetric),
            "windows names no padding mode: ", padding);
    padding_ = Padding(padding);
    const auto sizes = tensor.sizes();
    input_sizes_.assign(sizes.begin(), sizes.end());
    output_sizes_ = input_sizes_;
    for (int64_t i = 0, lowest = -rank_; i < pooled; ++i) {
      const int64_t* fields = &windows[i * kFields];
      require(lowest <= fields[0] && fields[0] < 0, "windows must name increasing dimensions from ",
              -rank_, " to -1, got ", fields[0]);
      lowest = fields[0] + 1;
      require(fields[1] >= 0 && fields[2] >= 0,
              "windows has a negative size: ", min(fields[1], fields[2]));
      input_sizes_[rank_ + fields[0]] = fields[1];
      output_sizes_[rank_ + fields[0]] = fields[2];
    }
    check_shape(tensor, side, "the first tensor");
    check_order();
  }

  const Ints& sizes(Side side) const { return side == Side::Input ? input_sizes_ : output_sizes_; }

  void check_shape(const Tensor& tensor, Side side, const char* argument,
                   bool broadcasts = false) const {
    require(tensor.dim() == rank_, argument, " must have ", rank_, " dimensions, got ",
            tensor.dim());
    const auto actual = tensor.sizes();
    for (int64_t d = 0; d < rank_; ++d) {
      require(actual[d] == sizes(side)[d] || (broadcasts && actual[d] == 1), argument,
              " must have size ", sizes(side)[d], " in dimension ", d, ", got ", actual[d]);
    }
  }

  const Ints& order() const { return order_; }
  Padding padding() const { return padding_; }

  // Counts empty dimensions as 1, and throws if even that overflows.
  int64_t volume(Side side) const {
    int64_t volume = 1;
    for (const int64_t size : sizes(side)) {
      volume = checked_product(volume, max(size, 1), "the number of elements");
    }
    return volume;
  }

  Ints strides(Side side) const {
    Ints strides(rank_);
    for (int64_t i = rank_ - 1, stride = 1; i >= 0; --i) {
      strides[order_[i]] = stride;
      stride *= max(sizes(side)[order_[i]], 1);
    }
    return strides;
  }

  bool is_dense(const Tensor& tensor) const {
    const auto sizes = tensor.sizes(), strides = tensor.strides();
    for (int64_t i = rank_ - 1, stride = 1; i >= 0; stride *= sizes[order_[i--]]) {
      if (sizes[order_[i]] != 1 && strides[order_[i]] != stride) return false;
    }
    return true;
  }

  // Takes the order in which the tensor lies. Expanded dimensions keep their places.
  void follow(const Tensor& tensor) {
    const auto sizes = tensor.sizes(), strides = tensor.strides();
    const auto moves = [&](int64_t d) { return sizes[d] > 1 && strides[d] > 0; };
    Ints sorted;
    std::copy_if(order_.begin(), order_.end(), std::back_inserter(sorted), moves);
    std::stable_sort(sorted.begin(), sorted.end(),
                     [&](int64_t a, int64_t b) { return strides[a] > strides[b]; });
    auto next = sorted.begin();
    for (int64_t& d : order_) d = moves(d) ? *next++ : d;
  }

  // Of a tensor that has one side's shape, or broadcasts to it.
  Strides strides_of(const Tensor& tensor, Side side) const {
    const auto own = tensor.sizes(), steps = tensor.strides();
    const Ints& all = sizes(side);
    Strides strides;
    if (std::equal(all.begin(), all.end(), own.begin()) && is_dense(tensor)) return strides;
    for (const int64_t d : order_) {
      if (all[d] != 1) strides.push_back({all[d], own[d] == 1 ? 0 : steps[d]});
    }
    return strides;
  }

  // Offsets and indices are row-major, so the kernels need the pooled dimensions in that order.
  bool has_pooled_sorted() const {
    const int64_t* next = windows_.data();
    for (const int64_t d : order_) {
      if (fields_of(d) && fields_of(d) != std::exchange(next, next + kFields)) return false;
    }
    return true;
  }

  void sort_pooled() {
    const int64_t* next = windows_.data();
    for (int64_t& d : order_) {
      if (fields_of(d)) d = rank_ + *std::exchange(next, next + kFields);
    }
  }

  Geometry geometry() const {
    Geometry geometry;
    for (const int64_t d : order_) {
      const int64_t* f = fields_of(d);
      geometry.append(f ? pooled_axis(f[1], f[2], f[3], f[4], f[5], f[6], f[7])
                        : pass_through_axis(input_sizes_[d]));
    }
    return geometry;
  }

  // For Take and Put, which see the pooled dimensions as one and use only their sizes.
  Geometry flat_geometry() const {
    Geometry geometry;
    for (const int64_t d : order_) {
      if (!fields_of(d)) {
        geometry.append(pass_through_axis(input_sizes_[d]));
        continue;
      }
      if (geometry.rank == 1) geometry.axes[geometry.rank++] = global_axis(1);
      require(geometry.rank == 2, "order must keep the pooled dimensions together");
      geometry.axes[1].input_size *= input_sizes_[d];
      geometry.axes[1].output_size *= output_sizes_[d];
    }
    return geometry;
  }

  int64_t pooled_count() const { return windows_.size() / kFields; }

 private:
  static constexpr int64_t kFields = 8;

  const int64_t* fields_of(int64_t dim) const {
    for (size_t at = 0; at + kFields <= windows_.size(); at += kFields) {
      if (windows_[at] == dim - rank_) return &windows_[at];
    }
    return nullptr;
  }

  void check_order() {
    if (order_.empty()) {
      order_.resize(rank_);
      return std::iota(order_.begin(), order_.end(), 0);
    }
    require(int64_t(order_.size()) == rank_, "order must list ", rank_, " dimensions, got ",
            order_.size());
    for (int64_t d = 0; d < rank_; ++d) {
      require(std::count(order_.begin(), order_.end(), d) == 1, "order must list dimension ", d,
              " once");
    }
  }

  const Ints& windows_;
  int64_t rank_;
  Padding padding_;
  Ints order_, input_sizes_, output_sizes_;
};

}  // namespace torch_pool
