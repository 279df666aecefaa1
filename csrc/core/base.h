// Small helpers that compile for the host and the GPU alike.
#pragma once

#include <cstdint>
#include <cstring>
#include <stdexcept>
#include <string>
#include <type_traits>

#if defined(__CUDACC__)
#define POOL_SHARED __host__ __device__
#define POOL_RARE POOL_SHARED __noinline__  // a copy in each kernel would take minutes to compile
#define POOL_INLINE POOL_SHARED __forceinline__
#define POOL_UNROLL _Pragma("unroll")
#elif defined(__SANITIZE_ADDRESS__) || defined(POOL_COMPILE_QUICKLY)
// Inlined and unrolled, the checks take many minutes to compile.
#define POOL_SHARED
#define POOL_RARE
#define POOL_INLINE inline
#define POOL_LAMBDA
#define POOL_UNROLL
#else
#define POOL_SHARED
#define POOL_RARE
#define POOL_INLINE inline __attribute__((always_inline))
#define POOL_LAMBDA __attribute__((always_inline))
#define POOL_UNROLL _Pragma("GCC unroll 16")
#endif

namespace torch_pool {

template <class T>
struct Tag {
  using type = T;
};

template <class T>
POOL_INLINE T min(T a, typename Tag<T>::type b) {
  return b < a ? b : a;
}

template <class T>
POOL_INLINE T max(T a, typename Tag<T>::type b) {
  return b > a ? b : a;
}

template <class T>
POOL_INLINE T clamp(T value, typename Tag<T>::type low, typename Tag<T>::type high) {
  return min(max(value, low), high);
}

// For a >= 0 and b > 0.
template <class T>
POOL_INLINE T ceil_div(T a, typename Tag<T>::type b) {
  return (a + b - 1) / b;
}

template <class T>
POOL_INLINE T round_up(T a, typename Tag<T>::type b) {
  return ceil_div(a, b) * b;
}

template <class To, class From>
POOL_INLINE To bit_cast(From from) {
  static_assert(sizeof(To) == sizeof(From));
  To to;
  memcpy(&to, &from, sizeof(To));
  return to;
}

template <class... Parts>
[[noreturn]] __attribute__((noinline, cold)) void fail(Parts... parts) {
  const auto text = [](auto part) -> std::string {
    if constexpr (std::is_arithmetic_v<decltype(part)>) {
      return std::to_string(part);
    } else {
      return part;
    }
  };
  throw std::runtime_error((text(parts) + ...));
}

template <class... Parts>
void require(bool condition, Parts... parts) {
  if (!condition) fail(parts...);
}

}  // namespace torch_pool
