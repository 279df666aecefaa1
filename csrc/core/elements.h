// The element types of tensors, and the types that arithmetic on them uses.
#pragma once

#include <limits>
#include <type_traits>

#include "core/base.h"

namespace torch_pool {

enum class Type {
  Float64,
  Float32,
  Float16,
  BFloat16,
  Bool,
  UInt8,
  Int8,
  UInt16,
  UInt32,
  UInt64,
  Int16,
  Int32,
  Int64
};

struct Half {
  uint16_t bits;
};

struct BFloat16 {
  uint16_t bits;
};

template <class E>
constexpr bool kIsHalf = std::is_same_v<E, Half> || std::is_same_v<E, BFloat16>;

template <class E>
constexpr bool kIsFloat = kIsHalf<E> || std::is_floating_point_v<E>;

template <class E>
using Wide = std::conditional_t<kIsHalf<E>, float, E>;

// A float32 sum that adds this many terms one by one is within 1e-5 of the sum of their magnitudes,
// since each addition is off by 2^-24 at most. Longer sums run as trees, or in doubles.
constexpr int64_t kMaxChain = 160;

constexpr double kMaxExact = 1 << 24;  // float32 has all whole numbers up to this

// What no element is below: the maximum of an empty window.
template <class T>
constexpr T kLowest = std::is_floating_point_v<T> ? T(-std::numeric_limits<T>::infinity())
                                                  : std::numeric_limits<T>::lowest();

template <class T>
constexpr T kHighest = std::is_floating_point_v<T> ? std::numeric_limits<T>::infinity()
                                                   : std::numeric_limits<T>::max();

template <class E>
POOL_INLINE Wide<E> widen(E element) {
  if constexpr (std::is_same_v<E, BFloat16>) {
    return bit_cast<float>(uint32_t(element.bits) << 16);
#if defined(__CUDA_ARCH__)
  } else if constexpr (std::is_same_v<E, Half>) {
    float value;
    asm("cvt.f32.f16 %0, %1;" : "=f"(value) : "h"(element.bits));
    return value;
#endif
  } else if constexpr (std::is_same_v<E, Half>) {
    const uint32_t sign = uint32_t(element.bits & 0x8000) << 16;
    const uint32_t rest = element.bits & 0x7fff;
    const uint32_t bias = rest >= 0x7c00 ? 224 : 112;
    const uint32_t normal = (rest << 13) + (bias << 23);
    const uint32_t subnormal = bit_cast<uint32_t>(float(int32_t(rest)) * 0x1p-24f);
    return bit_cast<float>(sign | (rest < 0x400 ? subnormal : normal));
  } else {
    return element;
  }
}

// Floats round to nearest even. Integers saturate, which keeps an empty window's extreme.
template <class E, class T>
POOL_INLINE E narrow(T value) {
#if defined(__CUDA_ARCH__) && __CUDA_ARCH__ >= 800
  if constexpr (kIsHalf<E>) {
    uint16_t bits;
    if constexpr (std::is_same_v<E, Half>) {
      asm("cvt.rn.f16.f32 %0, %1;" : "=h"(bits) : "f"(float(value)));
    } else {
      asm("cvt.rn.bf16.f32 %0, %1;" : "=h"(bits) : "f"(float(value)));
    }
    return {bits};
  } else
#endif
      if constexpr (std::is_same_v<E, BFloat16>) {
    const uint32_t bits = bit_cast<uint32_t>(float(value));
    return {uint16_t(value != value ? 0x7fc0 : (bits + 0x7fff + ((bits >> 16) & 1)) >> 16)};
  } else if constexpr (std::is_same_v<E, Half>) {
    const uint32_t bits = bit_cast<uint32_t>(float(value));
    const uint32_t rest = bits & 0x7fffffff;
    // Adding one half leaves a subnormal's mantissa, rounded, in the lowest bits.
    const uint32_t subnormal = bit_cast<uint32_t>(bit_cast<float>(rest) + 0.5f) & 0x7ff;
    const uint32_t normal = (rest - (112u << 23) + 0xfff + ((rest >> 13) & 1)) >> 13;
    const uint32_t finite = rest < (113u << 23) ? subnormal : min(normal, 0x7c00u);
    return {uint16_t(((bits >> 16) & 0x8000) | (rest > 0x7f800000 ? 0x7e00 : finite))};
  } else if constexpr (std::is_floating_point_v<E> || std::is_same_v<E, T>) {
    return E(value);
  } else {
    return E(clamp(value, T(kLowest<E>), T(kHighest<E>)));
  }
}

// Calls f(Tag<E>) for the element type E that `type` names.
template <class F>
auto visit(Type type, F&& f) {
  switch (type) {
    case Type::Float64: return f(Tag<double>{});
    case Type::Float32: return f(Tag<float>{});
    case Type::Float16: return f(Tag<Half>{});
    case Type::BFloat16: return f(Tag<BFloat16>{});
    case Type::Bool: return f(Tag<bool>{});
    case Type::UInt8: return f(Tag<uint8_t>{});
    case Type::Int8: return f(Tag<int8_t>{});
    case Type::UInt16: return f(Tag<uint16_t>{});
    case Type::UInt32: return f(Tag<uint32_t>{});
    case Type::UInt64: return f(Tag<uint64_t>{});
    case Type::Int16: return f(Tag<int16_t>{});
    case Type::Int32: return f(Tag<int32_t>{});
    case Type::Int64: break;
  }
  return f(Tag<int64_t>{});
}

// Calls f(Tag<U>) for the unsigned integer U of that many bytes.
template <class F>
auto visit_width(int bytes, F&& f) {
  switch (bytes) {
    case 1: return f(Tag<uint8_t>{});
    case 2: return f(Tag<uint16_t>{});
    case 4: return f(Tag<uint32_t>{});
    default: return f(Tag<uint64_t>{});
  }
}

inline int bytes_of(Type type) {
  return visit(type, [](auto tag) { return int(sizeof(typename decltype(tag)::type)); });
}

template <class Byte>
Byte* advance(Byte* pointer, int64_t elements, int element_bytes) {
  using Char = std::conditional_t<std::is_const_v<Byte>, const char, char>;
  return pointer ? static_cast<Char*>(pointer) + elements * element_bytes : nullptr;
}

// Repeats the first `filled` elements until there are `count`. It doubles them, because memcpy uses
// the widest vectors that the machine has.
inline void replicate(void* memory, int64_t filled, int64_t count, int element_bytes) {
  for (; filled < count; filled *= 2) {
    memcpy(advance(memory, filled, element_bytes), memory,
           min(filled, count - filled) * element_bytes);
  }
}

// An integer type of that many bytes.
inline Type integer_of(int bytes) {
  constexpr Type kIntegers[] = {Type::UInt8, Type::Int16, Type::Int32, Type::Int64};
  return kIntegers[__builtin_ctz(bytes)];
}

inline bool is_float(Type type) { return type <= Type::BFloat16; }

// Whether float32 has every value of the type.
inline bool floats_hold(Type type) { return bytes_of(type) <= (is_float(type) ? 4 : 2); }

POOL_INLINE bool is_unsigned(Type type) {
  return type >= Type::Bool && type <= Type::UInt64 && type != Type::Int8;
}

// Whether a double may not hold an integer of the type.
POOL_INLINE bool is_long(Type type) { return type == Type::Int64 || type == Type::UInt64; }

}  // namespace torch_pool
