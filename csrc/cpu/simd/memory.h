// Loads and stores that convert between a tensor's elements and lanes, and stay inside the buffer.
#pragma once

#include "cpu/simd/vectors.h"

namespace torch_pool::POOL_TARGET {

template <class V>
POOL_INLINE V load_bytes(const void* from) {
  V vector;
  memcpy(&vector, from, sizeof(V));
  return vector;
}

template <class V>
POOL_INLINE void store_bytes(void* to, V vector) {
  memcpy(to, &vector, sizeof(V));
}

// GCC would load a vector again for each of its uses, and loads that cross cache lines are slow.
template <class V>
POOL_INLINE V in_register(V vector) {
#if POOL_X86
  asm("" : "+v"(vector));
#endif
  return vector;
}

// As many elements E as T has lanes.
template <class T, class E>
using Packed = Vec<std::conditional_t<std::is_same_v<E, bool>, uint8_t, E>, kLanes<T> * sizeof(E)>;

template <class T>
constexpr bool kIsLong = std::is_integral_v<T> && sizeof(T) == 8;

// A vector of T from as many elements E.
template <class T, class E>
POOL_INLINE Vec<T> load(const E* from) {
  constexpr bool kFloat = std::is_same_v<T, float>;
  if constexpr (std::is_same_v<E, bool>) {  // any byte but 0 is true; Pillow writes 255
    const Vec<T> bytes = load<T>(reinterpret_cast<const uint8_t*>(from));
    return extreme_of<T, true>(bytes, splat(T(1)));
  } else if constexpr (sizeof(E) == sizeof(T) && kIsFloat<E> == kIsFloat<T>) {
    return load_bytes<Vec<T>>(from);
  } else if constexpr (kFloat && std::is_same_v<E, BFloat16>) {
    return Vec<T>(load<uint32_t>(reinterpret_cast<const uint16_t*>(from)) << 16);
  } else if constexpr (kFloat && std::is_integral_v<E> && !std::is_same_v<E, uint32_t>) {
    return __builtin_convertvector(load<int32_t>(from), Vec<T>);
#if POOL_X86 == 64
  } else if constexpr (kFloat && std::is_same_v<E, Half>) {
    return _mm512_maskz_cvtph_ps(0xffff, load_bytes<__m256i>(from));
  } else if constexpr (sizeof(T) == 4 && std::is_same_v<E, uint16_t>) {
    return Vec<T>(_mm512_maskz_cvtepu16_epi32(0xffff, load_bytes<__m256i>(from)));
  } else if constexpr (sizeof(T) == 4 && std::is_same_v<E, uint8_t>) {
    return Vec<T>(_mm512_maskz_cvtepu8_epi32(0xffff, load_bytes<__m128i>(from)));
#elif POOL_X86 == 32
  } else if constexpr (std::is_same_v<T, double> && std::is_same_v<E, float>) {
    return _mm256_cvtps_pd(load_bytes<__m128>(from));
  } else if constexpr (std::is_same_v<T, double> && std::is_integral_v<E> && sizeof(E) < 4) {
    return _mm256_cvtepi32_pd(
        __m128i(__builtin_convertvector(load_bytes<Packed<T, E>>(from), Vec<int32_t, 16>)));
  } else if constexpr (kFloat && std::is_same_v<E, Half>) {
    return _mm256_cvtph_ps(load_bytes<__m128i>(from));
  } else if constexpr (sizeof(T) == 4 && std::is_same_v<E, uint16_t>) {
    return Vec<T>(_mm256_cvtepu16_epi32(load_bytes<__m128i>(from)));
  } else if constexpr (sizeof(T) == 4 && std::is_same_v<E, uint8_t>) {
    return Vec<T>(_mm256_cvtepu8_epi32(_mm_cvtsi64_si128(load_bytes<int64_t>(from))));
  } else if constexpr (sizeof(T) == 4 && std::is_same_v<E, int16_t>) {
    return Vec<T>(_mm256_cvtepi16_epi32(load_bytes<__m128i>(from)));
  } else if constexpr (kIsLong<T> && std::is_same_v<E, int32_t>) {
    return Vec<T>(_mm256_cvtepi32_epi64(load_bytes<__m128i>(from)));
  } else if constexpr (kIsLong<T> && std::is_same_v<E, uint8_t>) {
    return Vec<T>(_mm256_cvtepu8_epi64(_mm_cvtsi32_si128(load_bytes<int32_t>(from))));
#endif
  } else if constexpr (kIsHalf<E>) {
    T lanes[kLanes<T>];
    for (int i = 0; i < kLanes<T>; ++i) lanes[i] = widen(from[i]);
    return load_bytes<Vec<T>>(lanes);
  } else {
    return __builtin_convertvector(load_bytes<Packed<T, E>>(from), Vec<T>);
  }
}

// What is known of the values that a store narrows to its elements. The more, the cheaper it is.
enum class Fit {
  Any,
  Sum,    // they are sums of such elements, so rounding cannot turn a NaN into a number
  Exact,  // they are such elements, and need no rounding
};

// Floats whose upper halves are their values as bfloat16, rounded to nearest even.
template <Fit F>
POOL_INLINE Vec<uint32_t> rounded_to_bfloat16(Vec<float> vector) {
  const auto bits = Vec<uint32_t>(vector);
  if constexpr (F == Fit::Exact) return bits;
  const auto rounded = bits + 0x7fff + ((bits >> 16) & 1);
  if constexpr (F == Fit::Sum) return rounded;
  return rounded | Vec<uint32_t>(vector != vector);
}

// The inverse of `load`. Floats round; integers must fit.
template <class T, Fit F = Fit::Any, class E>
POOL_INLINE void store(E* to, Vec<T> vector) {
  constexpr bool kFloat = std::is_same_v<T, float>;
  if constexpr (sizeof(E) == sizeof(T)) {
    store_bytes(to, vector);
  } else if constexpr (kFloat && std::is_same_v<E, BFloat16>) {
    store<uint32_t>(reinterpret_cast<uint16_t*>(to), rounded_to_bfloat16<F>(vector) >> 16);
  } else if constexpr (kFloat && std::is_integral_v<E>) {
    store<int32_t>(to, __builtin_convertvector(vector, Vec<int32_t>));
#if POOL_X86 == 64
  } else if constexpr (kFloat && std::is_same_v<E, Half>) {
    store_bytes(to, _mm512_maskz_cvtps_ph(0xffff, vector, _MM_FROUND_TO_NEAREST_INT));
#elif POOL_X86 == 32
  } else if constexpr (kFloat && std::is_same_v<E, Half>) {
    store_bytes(to, _mm256_cvtps_ph(vector, _MM_FROUND_TO_NEAREST_INT));
  } else if constexpr (sizeof(T) == 4 && std::is_unsigned_v<E> && sizeof(E) < 4) {
    const __m256i whole = __m256i(vector);
    const __m128i words =
        _mm_packus_epi32(_mm256_castsi256_si128(whole), _mm256_extracti128_si256(whole, 1));
    if constexpr (sizeof(E) == 2) store_bytes(to, words);
    if constexpr (sizeof(E) == 1)
      store_bytes(to, _mm_cvtsi128_si64(_mm_packus_epi16(words, words)));
  } else if constexpr (sizeof(T) == 4 && std::is_same_v<E, int16_t>) {
    const __m256i whole = __m256i(vector);
    store_bytes(to,
                _mm_packs_epi32(_mm256_castsi256_si128(whole), _mm256_extracti128_si256(whole, 1)));
  } else if constexpr (kIsLong<T> && std::is_same_v<E, uint8_t>) {
    const __m256i whole = __m256i(vector);
    const __m128i lows = __m128i(_mm_shuffle_ps(__m128(_mm256_castsi256_si128(whole)),
                                                __m128(_mm256_extracti128_si256(whole, 1)), 0x88));
    store_bytes(to, _mm_cvtsi128_si32(_mm_shuffle_epi8(lows, _mm_cvtsi32_si128(0x0c080400))));
#endif
  } else if constexpr (kIsHalf<E>) {
    T lanes[kLanes<T>];
    store_bytes(lanes, vector);
    for (int i = 0; i < kLanes<T>; ++i) to[i] = narrow<E>(lanes[i]);
  } else {
    const auto converted = __builtin_convertvector(vector, Packed<T, E>);
    memcpy(to, &converted, sizeof(converted));
  }
}

// Copies fewer than Limit bytes, a power of two. Calling memcpy would spill every register.
template <int Limit>
POOL_INLINE void copy_few(void* to, const void* from, int64_t bytes) {
  if constexpr (Limit > 1) {
    const int64_t piece = bytes & Limit / 2;
    if (piece) memcpy(to, from, Limit / 2);
    copy_few<Limit / 2>(static_cast<char*>(to) + piece, static_cast<const char*>(from) + piece,
                        bytes);
  }
}

// `load` from a buffer of `size` elements. Lanes beyond it are zero.
template <class T, class E>
POOL_INLINE Vec<T> load_inside(const E* buffer, int64_t at, int64_t size) {
  if (POOL_LIKELY(at + kLanes<T> <= size)) return load<T>(buffer + at);
  E copy[kLanes<T>] = {};
  copy_few<sizeof(copy)>(copy, buffer + at, (size - at) * sizeof(E));
  return load<T>(copy);
}

// Stores no more than `room` lanes.
template <class T, Fit F = Fit::Any, class E>
POOL_INLINE void store_within(E* to, Vec<T> vector, int64_t room) {
  if (POOL_LIKELY(room >= kLanes<T>)) return store<T, F>(to, vector);
  E copy[kLanes<T>];
  store<T, F>(copy, vector);
  copy_few<sizeof(copy)>(to, copy, room * sizeof(E));
}

// Asks for the cache lines of Bytes at an address, which need not exist. On Intel they go to L2,
// which can wait for many more lines at once than L1. On Zen 5 that is up to 40% slower than L1.
template <int Bytes = 1>
POOL_INLINE void prefetch(uintptr_t address) {
  const auto line = [=](int i) POOL_LAMBDA { return reinterpret_cast<char*>(address + 64 * i); };
  if (POOL_X86 && kIsAmd) {
    each<(Bytes + 63) / 64>([&](int i) POOL_LAMBDA { __builtin_prefetch(line(i), 0, 3); });
  } else {
    each<(Bytes + 63) / 64>([&](int i) POOL_LAMBDA { __builtin_prefetch(line(i), 0, 2); });
  }
}

template <int Bytes = 1>
POOL_INLINE void prefetch(const void* now, int64_t bytes_ahead) {
  prefetch<Bytes>(uintptr_t(now) + bytes_ahead);
}

}  // namespace torch_pool::POOL_TARGET
