// A tensor whose type and strides are known only at run time. Every thread takes the same branch,
// which costs far less than compiling each kernel for each type.
#pragma once

#include "core/job.h"
#include "cuda/threads/divider.h"

namespace torch_pool::cuda {

// T is float for tensors of floats up to that width, double for any, and else an integer.
template <class T, class I>
POOL_DEVICE T load(const void* from, Type type, I at) {
  if constexpr (kIsFloat<T>) {
    if (type == Type::Float32) return static_cast<const float*>(from)[at];
    if (type == Type::Float16) return widen(static_cast<const Half*>(from)[at]);
    if (sizeof(T) == 4 || type == Type::BFloat16)
      return widen(static_cast<const BFloat16*>(from)[at]);
    return type == Type::Float64 ? static_cast<const double*>(from)[at]
                                 : load<int64_t>(from, type, at);
  } else {
    switch (type) {
      case Type::Bool: return static_cast<const uint8_t*>(from)[at] != 0;
      case Type::UInt8: return static_cast<const uint8_t*>(from)[at];
      case Type::Int8: return static_cast<const int8_t*>(from)[at];
      case Type::UInt16: return static_cast<const uint16_t*>(from)[at];
      case Type::Int16: return static_cast<const int16_t*>(from)[at];
      case Type::Int32: return static_cast<const int32_t*>(from)[at];
      default: return static_cast<const int64_t*>(from)[at];
    }
  }
}

template <class E, class T, class I>
POOL_DEVICE void store_as(void* to, I at, T value) {
  static_cast<E*>(to)[at] = narrow<E>(value);
}

// T is a float for tensors of floats or bools, and int64 for those of integers or bools.
template <class T, class I>
POOL_DEVICE void store(void* to, Type type, I at, T value) {
  if constexpr (kIsFloat<T>) {
    switch (type) {
      case Type::Float16: return store_as<Half>(to, at, value);
      case Type::BFloat16: return store_as<BFloat16>(to, at, value);
      case Type::Float32: return store_as<float>(to, at, value);
      case Type::Bool: return store_as<bool>(to, at, value != 0);
      default: return store_as<double>(to, at, value);
    }
  } else {
    switch (type) {
      case Type::Bool: return store_as<bool>(to, at, value);
      case Type::UInt8: return store_as<uint8_t>(to, at, value);
      case Type::Int8: return store_as<int8_t>(to, at, value);
      case Type::UInt16: return store_as<uint16_t>(to, at, value);
      case Type::Int16: return store_as<int16_t>(to, at, value);
      case Type::Int32: return store_as<int32_t>(to, at, value);
      default: return store_as<int64_t>(to, at, value);
    }
  }
}

template <class I>
POOL_DEVICE uint64_t load_bits(const void* from, int bytes, I at) {
  if (bytes == 1) return static_cast<const uint8_t*>(from)[at];
  if (bytes == 2) return static_cast<const uint16_t*>(from)[at];
  if (bytes == 4) return static_cast<const uint32_t*>(from)[at];
  return static_cast<const uint64_t*>(from)[at];
}

template <class I>
POOL_DEVICE void store_bits(void* to, int bytes, I at, uint64_t bits) {
  if (bytes == 1) return store_as<uint8_t>(to, at, uint8_t(bits));
  if (bytes == 2) return store_as<uint16_t>(to, at, uint16_t(bits));
  if (bytes == 4) return store_as<uint32_t>(to, at, uint32_t(bits));
  store_as<uint64_t>(to, at, bits);
}

// A position counts the elements as if they were dense.
template <class I>
struct View {
  void* data;  // null if the job does without it
  Type type;
  int bytes;
  int rank;  // 0 if it is dense; its dimensions are listed from the innermost
  Divider<I> sizes[kMaxViewRank];
  I steps[kMaxViewRank];

  static View of(const Operand& tensor) {
    View view = {tensor.data, tensor.type, bytes_of(tensor.type), 0, {}, {}};
    for (auto dim = tensor.strides.rbegin(); dim != tensor.strides.rend(); ++view.rank) {
      require(view.rank < kMaxViewRank, "a view may have ", kMaxViewRank, " dimensions");
      Stride merged = *dim++;
      for (; dim != tensor.strides.rend() && dim->step == merged.size * merged.step; ++dim)
        merged.size *= dim->size;
      view.sizes[view.rank] = Divider<I>::by(merged.size), view.steps[view.rank] = I(merged.step);
    }
    return view;
  }

  POOL_DEVICE I address(I position) const {
    if (rank == 0) return position;
    I at = 0;
    POOL_LOOP
    for (int d = 0; d < rank; ++d) at += peel(position, sizes[d]) * steps[d];
    return at;
  }

  template <class T>
  POOL_DEVICE T get(I position) const {
    return load<T>(data, type, address(position));
  }
  template <class T>
  POOL_DEVICE void set(I position, T value) const {
    store(data, type, address(position), value);
  }
  POOL_DEVICE uint64_t bits(I position) const { return load_bits(data, bytes, address(position)); }
  POOL_DEVICE void set_bits(I position, uint64_t bits) const {
    store_bits(data, bytes, address(position), bits);
  }

  // Of a mask.
  POOL_DEVICE bool hides(I position) const {
    return data && !static_cast<const uint8_t*>(data)[address(position)];
  }
};

// Whether no view of the job reaches further than that many elements.
inline bool views_are_within(const Job& job, int64_t limit) {
  for (const Operand* tensor : {&job.source, &job.dest, &job.input, &job.mask, &job.offsets}) {
    double extent = 1;
    for (const Stride dim : tensor->strides) extent += double(dim.size - 1) * dim.step;
    if (extent > limit) return false;
  }
  return true;
}

}  // namespace torch_pool::cuda
