// Reading and writing elements whose type is known only at run time. Every thread takes the same
// branch, which costs far less than compiling each kernel for each type.
#pragma once

#include "core/elements.h"
#include "core/geometry.h"

namespace torch_pool::cuda {

// Stands for bool and all the integer types.
struct AnyInteger {};

template <class E>
using ScalarOf = std::conditional_t<std::is_same_v<E, AnyInteger>, int64_t, Wide<E>>;

template <class E, class I>
POOL_INLINE ScalarOf<E> load(const void* from, [[maybe_unused]] Type type, I at) {
  if constexpr (std::is_same_v<E, AnyInteger>) {
    switch (type) {
      case Type::Bool:
      case Type::UInt8: return static_cast<const uint8_t*>(from)[at];
      case Type::Int8: return static_cast<const int8_t*>(from)[at];
      case Type::UInt16: return static_cast<const uint16_t*>(from)[at];
      case Type::Int16: return static_cast<const int16_t*>(from)[at];
      case Type::Int32: return static_cast<const int32_t*>(from)[at];
      default: return static_cast<const int64_t*>(from)[at];
    }
  } else if constexpr (std::is_same_v<E, double>) {  // in which long sums of any floats run
    switch (type) {
      case Type::Float32: return load<float>(from, type, at);
      case Type::Float16: return load<Half>(from, type, at);
      case Type::BFloat16: return load<BFloat16>(from, type, at);
      default: return static_cast<const double*>(from)[at];
    }
  } else {
    return widen(static_cast<const E*>(from)[at]);
  }
}

// The same for any elements that are computed in T.
template <class T, class I>
POOL_INLINE T load_as(const void* from, Type type, I at) {
  if constexpr (std::is_same_v<T, float>) {
    if (type == Type::Float16) return load<Half>(from, type, at);
    if (type == Type::BFloat16) return load<BFloat16>(from, type, at);
  }
  return load<std::conditional_t<std::is_integral_v<T>, AnyInteger, T>>(from, type, at);
}

template <class E, class T, class I>
POOL_INLINE void store_as(void* to, I at, T value) {
  static_cast<E*>(to)[at] = narrow<E>(value);
}

template <class T, class I>
POOL_INLINE void store(void* to, Type type, I at, T value) {
  if constexpr (std::is_floating_point_v<T>) {
    switch (type) {
      case Type::Float16: return store_as<Half>(to, at, value);
      case Type::BFloat16: return store_as<BFloat16>(to, at, value);
      case Type::Float32: return store_as<float>(to, at, value);
      default: return store_as<T>(to, at, value);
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
POOL_INLINE uint64_t load_bits(const void* from, int bytes, I at) {
  switch (bytes) {
    case 1: return static_cast<const uint8_t*>(from)[at];
    case 2: return static_cast<const uint16_t*>(from)[at];
    case 4: return static_cast<const uint32_t*>(from)[at];
    default: return static_cast<const uint64_t*>(from)[at];
  }
}

template <class I>
POOL_INLINE void store_bits(void* to, int bytes, I at, uint64_t bits) {
  switch (bytes) {
    case 1: static_cast<uint8_t*>(to)[at] = uint8_t(bits); break;
    case 2: static_cast<uint16_t*>(to)[at] = uint16_t(bits); break;
    case 4: static_cast<uint32_t*>(to)[at] = uint32_t(bits); break;
    default: static_cast<uint64_t*>(to)[at] = bits;
  }
}

// Removes the innermost coordinate from a flat index and returns it.
template <class I>
POOL_INLINE I peel(I& index, I size) {
  if (size == 1) return 0;
  const I rest = index / size, coordinate = index - rest * size;
  index = rest;
  return coordinate;
}

// A Geometry as a kernel argument.
template <class I>
struct Shape {
  int rank;
  BasicAxis<I> axes[kMaxRank];

  static Shape of(const Geometry& geometry) {
    Shape shape = {geometry.rank, {}};
    for (int d = 0; d < geometry.rank; ++d) shape.axes[d] = geometry.axes[d].cast<I>();
    return shape;
  }
};

}  // namespace torch_pool::cuda
