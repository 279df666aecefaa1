// Checks an operator's windows and `order` against a tensor, and derives both sides' shapes.
#pragma once

#include <algorithm>
#include <numeric>

#include "ops/options.h"

namespace torch_pool {

enum class Side { Input, Output };

class Layout {
 public:
  Layout(const Tensor& tensor, Side side, const Options& options)
      : options_(options), rank_(tensor.dim()), order_(options.order) {
    const size_t pooled = options.dims.size();
    require(1 <= pooled && pooled <= kMaxPooled, "dims must have 1 to 8 entries, got ", pooled);
    const auto check_length = [](const char* name, const Ints& list, size_t length) {
      require(list.size() == length, name, " must have ", length, " entries, got ", list.size());
    };
    check_length("input_size", options.input_size, pooled);
    check_length("output_size", options.output_size, pooled);
    check_length("kernel_size", options.kernel_size, pooled);
    check_length("stride", options.stride, pooled);
    check_length("dilation", options.dilation, pooled);
    check_length("padding", options.padding, 2 * pooled);
    input_sizes_.assign(tensor.sizes());
    output_sizes_ = input_sizes_;
    for (size_t i = 0; i < pooled; ++i) {
      const int64_t dim = options.dims[i],
                    least = min(options.input_size[i], options.output_size[i]);
      require((i ? options.dims[i - 1] < dim : -rank_ <= dim) && dim < 0,
              "dims must increase from ", -rank_, " to -1, got ", dim);
      require(least >= 0, "input_size and output_size must not be negative, got ", least);
      input_sizes_[rank_ + dim] = options.input_size[i];
      output_sizes_[rank_ + dim] = options.output_size[i];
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

  // Counts empty dimensions as 1, and throws if even that overflows.
  int64_t volume(Side side) const {
    int64_t volume = 1;
    for (const int64_t size : sizes(side)) {
      volume = checked_product(volume, max(size, 1), "the number of elements");
    }
    return volume;
  }

  Ints strides(Side side) const {
    Ints strides;
    strides.resize(rank_);
    for (int64_t i = rank_ - 1, stride = 1; i >= 0; --i) {
      strides[order_[i]] = stride;
      stride *= max(sizes(side)[order_[i]], 1);
    }
    return strides;
  }

  // False too for a tensor that only broadcasts to that side.
  bool is_dense(const Tensor& tensor, Side side) const {
    const auto sizes = tensor.sizes(), strides = tensor.strides();
    if (!this->sizes(side).equals(sizes)) return false;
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
    for (const int64_t d : order_) {
      if (moves(d)) sorted.push_back(d);
    }
    std::stable_sort(sorted.begin(), sorted.end(),
                     [&](int64_t a, int64_t b) { return strides[a] > strides[b]; });
    auto next = sorted.begin();
    for (int64_t& d : order_) d = moves(d) ? *next++ : d;
  }

  // Of a tensor that has one side's shape, or broadcasts to it.
  Strides strides_of(const Tensor& tensor, Side side) const {
    Strides strides;
    if (is_dense(tensor, side)) return strides;
    const auto own = tensor.sizes(), steps = tensor.strides();
    const Ints& all = sizes(side);
    for (const int64_t d : order_) {
      if (all[d] != 1) strides.push_back({all[d], own[d] == 1 ? 0 : steps[d]});
    }
    return strides;
  }

  // Offsets and indices are row-major, so the kernels need the pooled dimensions in that order.
  bool has_pooled_sorted() const {
    int next = 0;
    return std::all_of(order_.begin(), order_.end(), [&](int64_t d) {
      return pooled_number(d) < 0 || pooled_number(d) == next++;
    });
  }

  void sort_pooled() {
    auto next = options_.dims.begin();
    for (int64_t& d : order_) {
      if (pooled_number(d) >= 0) d = rank_ + *next++;
    }
  }

  Geometry geometry() const {
    Geometry geometry;
    const Options& o = options_;
    for (const int64_t d : order_) {
      const int i = pooled_number(d);
      if (i < 0) {
        geometry.append(pass_through_axis(input_sizes_[d]));
        continue;
      }
      const Axis axis =
          pooled_axis(o.input_size[i], o.output_size[i], o.kernel_size[i], o.stride[i],
                      o.dilation[i], o.padding[2 * i], o.padding[2 * i + 1]);
      require(o.footprint.empty() || o.stride[i], "adaptive windows cannot have a footprint");
      geometry.append(o.footprint.empty() ? axis : with_footprint(axis));
    }
    if (o.footprint.empty()) return geometry;
    require(geometry.taps() == int64_t(o.footprint.size()), "footprint must have the kernel's ",
            geometry.taps(), " entries, got ", o.footprint.size());
    geometry.footprint = o.footprint.data();
    require(geometry.footprint_taps() > 0, "footprint must have a true entry");
    return geometry;
  }

  // For unpooling, which sees the pooled dimensions as one and uses only their sizes.
  Geometry flat_geometry() const {
    Geometry geometry;
    for (const int64_t d : order_) {
      if (pooled_number(d) < 0) {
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

 private:
  // Its place among the pooled dimensions, or -1.
  int pooled_number(int64_t dim) const {
    const Ints& dims = options_.dims;
    const auto found = std::find(dims.begin(), dims.end(), dim - rank_);
    return found == dims.end() ? -1 : found - dims.begin();
  }

  void check_order() {
    if (order_.size() == 0) {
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

  const Options& options_;
  int64_t rank_;
  Ints order_, input_sizes_, output_sizes_;
};

}  // namespace torch_pool
