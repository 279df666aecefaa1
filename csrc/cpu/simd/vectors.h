// Vectors, on the compiler's vector extensions, and the loops that keep them in registers.
#pragma once

#include "cpu/simd/target.h"

namespace torch_pool::POOL_TARGET {

constexpr int kVectorBytes = POOL_VECTOR_BYTES;

// Calls f(i) for i from 0 to Count - 1. Unlike a pragma, it unrolls early enough for arrays of
// vectors to stay in registers.
#if defined(__SANITIZE_ADDRESS__)  // see POOL_INLINE
template <int Count, int First = 0, class F>
void each(const F& f) {
  for (int i = First; i < Count; ++i) f(i);
}
#else
// Four at a time, because each level of inlining costs compile time.
template <int Count, int First = 0, class F>
POOL_INLINE void each(const F& f) {
  if constexpr (Count > First) f(First);
  if constexpr (Count > First + 1) f(First + 1);
  if constexpr (Count > First + 2) f(First + 2);
  if constexpr (Count > First + 3) f(First + 3);
  if constexpr (Count > First + 4) each<Count, First + 4>(f);
}
#endif

template <int Value>
using Constant = std::integral_constant<int, Value>;

#define POOL_LIKELY(condition) __builtin_expect(!!(condition), 1)

template <class T, int Bytes>
struct VectorOf {
  typedef T type __attribute__((vector_size(Bytes)));
};

template <class T, int Bytes = kVectorBytes>
using Vec = typename VectorOf<T, Bytes>::type;

template <class T>
constexpr int kLanes = kVectorBytes / sizeof(T);

// The integer as wide as T: the lanes of masks and offsets.
template <class T>
using Int =
    std::tuple_element_t<__builtin_ctz(sizeof(T)), std::tuple<int8_t, int16_t, int32_t, int64_t>>;

template <class T>
using IntVec = Vec<Int<T>>;

template <class T>
using UnsignedVec = Vec<std::make_unsigned_t<Int<T>>>;

template <class T>
POOL_INLINE Vec<T> splat(T value) {
  return value - Vec<T>{};
}

template <class T, int... I>
POOL_INLINE Vec<T> lane_numbers(std::integer_sequence<int, I...>) {
  return Vec<T>{T(I)...};
}

// 0, 1, 2 and so on.
template <class T>
POOL_INLINE Vec<T> lane_numbers() {
  return lane_numbers<T>(std::make_integer_sequence<int, kLanes<T>>{});
}

// `mask ? a : b`, for a mask that was computed earlier, which GCC would compare with zero again.
template <class T>
POOL_INLINE Vec<T> select(IntVec<T> mask, Vec<T> a, Vec<T> b) {
#if POOL_X86 == 32
  if constexpr (sizeof(T) == 4) return Vec<T>(_mm256_blendv_ps(__m256(b), __m256(a), __m256(mask)));
#endif
  return Vec<T>((IntVec<T>(a) & mask) | (IntVec<T>(b) & ~mask));
}

// Zero outside the mask, whatever was there.
template <class T>
POOL_INLINE Vec<T> keep(IntVec<T> mask, Vec<T> vector) {
  return Vec<T>(IntVec<T>(vector) & mask);
}

// Whether any bit is set.
template <class V>
POOL_INLINE bool any(V vector) {
#if POOL_X86 == 32
  return !_mm256_testz_si256(__m256i(vector), __m256i(vector));
#elif POOL_X86 == 64
  return _mm512_test_epi64_mask(__m512i(vector), __m512i(vector));
#else
  const auto words = Vec<uint64_t>(vector);
  uint64_t bits = 0;
  each<kLanes<uint64_t>>([&](int i) POOL_LAMBDA { bits |= words[i]; });
  return bits;
#endif
}

// The minimum or the maximum of two, and b if either is NaN, as on x86.
template <class T, bool Minimum>
POOL_INLINE Vec<T> extreme_of(Vec<T> a, Vec<T> b) {
#if POOL_X86 == 64
  if constexpr (std::is_same_v<T, float>)
    return Minimum ? _mm512_maskz_min_ps(0xffff, a, b) : _mm512_maskz_max_ps(0xffff, a, b);
#elif POOL_X86 == 32
  if constexpr (std::is_same_v<T, float>)
    return Minimum ? _mm256_min_ps(a, b) : _mm256_max_ps(a, b);
  if constexpr (std::is_same_v<T, double>)
    return Minimum ? _mm256_min_pd(a, b) : _mm256_max_pd(a, b);
#endif
  if constexpr (Minimum) return a < b ? a : b;
  return a > b ? a : b;
}

// `value`, but NaN where a or b is.
template <class T>
POOL_INLINE Vec<T> with_nans_of(Vec<T> value, Vec<T> a, Vec<T> b) {
#if POOL_X86 == 64
  if constexpr (std::is_same_v<T, float>)
    return _mm512_mask_add_ps(value, _mm512_cmp_ps_mask(a, b, _CMP_UNORD_Q), a, b);
#elif POOL_X86 == 32
  if constexpr (std::is_same_v<T, float>)
    return _mm256_or_ps(value, _mm256_cmp_ps(a, b, _CMP_UNORD_Q));
#endif
  return Vec<T>(IntVec<T>(value) | (a != a) | (b != b));  // all ones is a NaN
}

template <class T>
POOL_INLINE Vec<T> square_root(Vec<T> value) {
#if POOL_X86 == 64
  if constexpr (std::is_same_v<T, float>) return _mm512_maskz_sqrt_ps(0xffff, value);
#elif POOL_X86 == 32
  if constexpr (std::is_same_v<T, float>) return _mm256_sqrt_ps(value);
  if constexpr (std::is_same_v<T, double>) return _mm256_sqrt_pd(value);
#endif
  for (int i = 0; i < kLanes<T>; ++i) value[i] = std::sqrt(value[i]);
  return value;
}

}  // namespace torch_pool::POOL_TARGET
