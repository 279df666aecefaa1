// A dense tensor's dimensions in memory order, each with its windows.
#pragma once

#include <algorithm>
#include <numeric>
#include <utility>

#include "core/axis.h"

namespace torch_pool {

constexpr int kMaxPooled = 8;
constexpr int kMaxRank = 2 * kMaxPooled + 1;
constexpr int64_t kMaxArgument = (int64_t(1) << 31) - 1;
constexpr int64_t kMaxElements = int64_t(1) << 60;

inline int64_t checked_product(int64_t a, int64_t b, const char* what) {
  int64_t product;
  const bool overflows = __builtin_mul_overflow(a, b, &product);
  require(!overflows && product <= kMaxElements, what, " overflows: ", a, " * ", b);
  return product;
}

// Euclid's algorithm, extended.
inline int64_t modular_inverse(int64_t value, int64_t modulus) {
  int64_t remainder = modulus, inverse = 0, next = 1;
  while (value != 0) {
    inverse = std::exchange(next, inverse - remainder / value * next);
    remainder = std::exchange(value, remainder % value);
  }
  return (inverse % modulus + modulus) % modulus;
}

// A dimension that passes through.
inline Axis pass_through_axis(int64_t size) {
  return {size, size, 1, 1, 1, 0, 0, 1, 1, 1, 0, false};
}

// One window over the whole dimension.
inline Axis global_axis(int64_t size) {
  return {size, 1, size, size, 1, 0, 0, size, 1, 1, 0, true};
}

// Throws unless the kernels can index these windows safely. Stride 0 asks for adaptive windows.
inline Axis pooled_axis(int64_t input_size, int64_t output_size, int64_t kernel, int64_t stride,
                        int64_t dilation, int64_t before, int64_t after) {
  const auto check = [](const char* name, int64_t value, int64_t low, int64_t high) {
    require(low <= value && value <= high, name, " must be between ", low, " and ", high, ", got ",
            value);
  };
  check("input_size", input_size, output_size > 0, kMaxElements);
  check("stride", stride, 0, kMaxArgument);
  check("dilation", dilation, 1, stride ? kMaxArgument : 1);
  check("padding", before, 0, stride ? kMaxArgument : 0);
  check("padding", after, 0, stride ? kMaxArgument : 0);
  check("output_size", output_size, 0,
        stride ? ceil_div(input_size + before + after, stride) : kMaxElements / max(input_size, 1));
  if (stride) {
    check("kernel", kernel, 1, kMaxArgument);
  } else if (output_size) {
    const int64_t reach = input_size + output_size - std::gcd(input_size, output_size);
    check("kernel", kernel, ceil_div(reach, output_size), kMaxElements);
  }
  const int64_t offset_range = clamp(kernel, 1, max(input_size, kPlainOffsetRange));
  // Adaptive windows are ordinary ones if they divide the input evenly, or leave one over: 6
  // windows over 13 inputs have 3 taps at stride 2.
  if (!stride && output_size && input_size >= output_size && input_size % output_size <= 1) {
    stride = input_size / output_size;
    kernel = stride + input_size % output_size;
  }
  if (stride && output_size == 1 && dilation == 1) stride = kernel;  // one window has no stride
  const int64_t gcd = std::gcd(stride, dilation), period = dilation / gcd;
  const int64_t inverse = period == 1 ? 0 : modular_inverse(stride / gcd % period, period);
  return {input_size, output_size,  kernel, stride, dilation, before,
          after,      offset_range, gcd,    period, inverse,  true};
}

inline Axis with_footprint(Axis axis) {
  axis.has_footprint = true, axis.offset_range = axis.kernel;
  return axis;
}

// Dimension 0 always passes through, and no two dimensions that pass through are neighbours.
struct Geometry {
  int rank = 1;
  Axis axes[kMaxRank];
  const uint8_t* footprint = nullptr;  // for each offset, whether a window has that tap; or null

  Geometry() { axes[0] = pass_through_axis(1); }

  // Copying the unused axes too would be a good part of a small call's time.
  Geometry(const Geometry& other) { *this = other; }
  Geometry& operator=(const Geometry& other) {
    rank = other.rank, footprint = other.footprint;
    for (int d = 0; d < rank; ++d) axes[d] = other.axes[d];
    return *this;
  }

  void append(const Axis& axis) {
    Axis& last = axes[rank - 1];
    if (!axis.pooled && (!last.pooled || axis.input_size == 1)) {
      if (!last.pooled) last = pass_through_axis(last.input_size * axis.input_size);
    } else if (is_global(last) && is_global(axis)) {
      last = global_axis(last.input_size * axis.input_size);
    } else {
      axes[rank++] = axis;
    }
  }

  // The same pooling with fewer pooled dimensions: a window of one tap only copies, so its
  // dimension passes through. Dimension 1 of the result is always pooled.
  Geometry simplified() const {
    Geometry result;
    result.footprint = footprint;
    for (int d = 0; d < rank; ++d) {
      const Axis& axis = axes[d];
      const bool copies = axis.offset_range == 1 && axis.input_size == axis.output_size &&
                          !axis.adaptive() && axis.before == 0 &&
                          (axis.stride == 1 || axis.input_size == 1);
      result.append(copies ? pass_through_axis(axis.input_size) : axis);
    }
    if (result.rank > 1) return result;
    Geometry copy;
    copy.footprint = footprint;
    copy.append(global_axis(1));
    copy.append(result.axes[0]);
    return copy;
  }

  // The product of a field over the dimensions from `first` on.
  int64_t product(int64_t Axis::* field, int first = 0) const {
    int64_t result = 1;
    for (int d = first; d < rank; ++d) result = checked_product(result, axes[d].*field, "a size");
    return result;
  }

  // The elements of the input or of the output, whichever has more, from dimension `first` on.
  int64_t larger_side(int first = 0) const {
    return max(product(&Axis::input_size, first), product(&Axis::output_size, first));
  }

  bool has_plain_offsets() const {
    return std::all_of(axes, axes + rank, [](const Axis& axis) { return axis.plain_offsets(); });
  }

  int last_pooled() const { return rank - 1 - !axes[rank - 1].pooled; }

  int64_t taps() const { return product(&Axis::offset_range); }

  int64_t footprint_taps() const { return std::count(footprint, footprint + taps(), 1); }

  int offset_bytes() const {
    const int64_t count = taps();
    return count <= UINT8_MAX ? 1 : count <= UINT16_MAX ? 2 : count <= UINT32_MAX ? 4 : 8;
  }

  static bool is_global(const Axis& axis) {
    return axis.pooled && axis.output_size == 1 && axis.kernel == axis.input_size &&
           axis.offset_range == axis.input_size && axis.dilation == 1 && axis.before == 0;
  }
};

}  // namespace torch_pool
