// Vectors of POOL_VECTOR_BYTES, on the compiler's vector extensions. POOL_X86 (the vector bytes of
// the x86 extension in use, or 0) adds intrinsics where compilers would fall back to scalar code.
#pragma once

namespace torch_pool::POOL_TARGET {

constexpr int kVectorBytes = POOL_VECTOR_BYTES;
constexpr int kRegisters = kVectorBytes == 64 ? 32 : 16;

template <int N>
using Constant = std::integral_constant<int, N>;

// Calls f(Constant<i>) for i from 0 to Count - 1.
template <int Count, class F>
POOL_INLINE void unrolled(const F& f) {
  if constexpr (Count > 1) unrolled<Count - 1>(f);
  if constexpr (Count > 0) f(Constant<Count - 1>{});
}

// The same for an f that takes an int. Unlike a pragma, it unrolls early enough for arrays of
// vectors to stay in registers, and GCC 12 cannot hand it on to the enclosing loop.
#if defined(__SANITIZE_ADDRESS__)  // see POOL_INLINE
#define POOL_LAMBDA
template <int Count, class F>
void each(const F& f) {
  for (int i = 0; i < Count; ++i) f(i);
}
#else
#define POOL_LAMBDA __attribute__((always_inline))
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

template <class T, int Bytes>
struct VectorOf {
  typedef T type __attribute__((vector_size(Bytes)));
};

template <class T, int Bytes = kVectorBytes>
using Vec = typename VectorOf<T, Bytes>::type;

template <class T>
constexpr int kLanes = kVectorBytes / sizeof(T);

template <class T>
using IndexOf = std::conditional_t<sizeof(T) == 1, int8_t,
                                   std::conditional_t<sizeof(T) == 4, int32_t, int64_t>>;

template <class T>
struct Lanes {
  using Scalar = T;
  using Index = IndexOf<T>;
  using Value = Vec<T>;
  using Label = Vec<Index>;
  using Unsigned = Vec<std::make_unsigned_t<Index>>;
  static constexpr bool kOrdersNan = false;  // see Note [NaN] in cpu/nan.h

  static POOL_INLINE Value max(Value a, Value b) {
#if POOL_X86 == 64
    if constexpr (std::is_same_v<T, float>) return _mm512_maskz_max_ps(0xffff, a, b);
#elif POOL_X86 == 32
    if constexpr (std::is_same_v<T, float>) return _mm256_max_ps(a, b);
#endif
    return a > b ? a : b;
  }
};

template <class T>
POOL_INLINE Vec<T> splat(T value) {
  return value - Vec<T>{};
}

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

// A vector of T from as many elements E.
template <class T, class E>
POOL_INLINE Vec<T> load(const E* from) {
  constexpr bool kFloat = std::is_same_v<T, float>;
  if constexpr (sizeof(E) == sizeof(T)) {
    return load_bytes<Vec<T>>(from);
#if POOL_X86 == 64
  } else if constexpr (kFloat && std::is_same_v<E, Half>) {
    return _mm512_maskz_cvtph_ps(0xffff, load_bytes<__m256i>(from));
  } else if constexpr (sizeof(T) == 4 && std::is_same_v<E, uint16_t>) {
    return Vec<T>(_mm512_maskz_cvtepu16_epi32(0xffff, load_bytes<__m256i>(from)));
  } else if constexpr (sizeof(T) == 4 && std::is_same_v<E, uint8_t>) {
    return Vec<T>(_mm512_maskz_cvtepu8_epi32(0xffff, load_bytes<__m128i>(from)));
#elif POOL_X86 == 32
  } else if constexpr (kFloat && std::is_same_v<E, Half>) {
    return _mm256_cvtph_ps(load_bytes<__m128i>(from));
  } else if constexpr (sizeof(T) == 4 && std::is_same_v<E, uint16_t>) {
    return Vec<T>(_mm256_cvtepu16_epi32(load_bytes<__m128i>(from)));
  } else if constexpr (sizeof(T) == 4 && std::is_same_v<E, uint8_t>) {
    return Vec<T>(_mm256_cvtepu8_epi32(_mm_cvtsi64_si128(load_bytes<int64_t>(from))));
#endif
  } else if constexpr (kFloat && std::is_same_v<E, BFloat16>) {
    return Vec<T>(load<uint32_t>(reinterpret_cast<const uint16_t*>(from)) << 16);
  } else if constexpr (kIsHalf<E>) {
    T lanes[kLanes<T>];
    for (int i = 0; i < kLanes<T>; ++i) lanes[i] = widen(from[i]);
    return load_bytes<Vec<T>>(lanes);
  } else {
    using Stored = std::conditional_t<std::is_same_v<E, bool>, uint8_t, E>;
    return __builtin_convertvector(load_bytes<Vec<Stored, kLanes<T> * sizeof(E)>>(from), Vec<T>);
  }
}

// The inverse of `load`. Floats round; integers must fit.
template <class T, class E>
POOL_INLINE void store(E* to, Vec<T> vector) {
  constexpr bool kFloat = std::is_same_v<T, float>;
  if constexpr (sizeof(E) == sizeof(T)) {
    store_bytes(to, vector);
#if POOL_X86 == 64
  } else if constexpr (kFloat && std::is_same_v<E, Half>) {
    store_bytes(to, _mm512_maskz_cvtps_ph(0xffff, vector, _MM_FROUND_TO_NEAREST_INT));
#elif POOL_X86 == 32
  } else if constexpr (kFloat && std::is_same_v<E, Half>) {
    store_bytes(to, _mm256_cvtps_ph(vector, _MM_FROUND_TO_NEAREST_INT));
  } else if constexpr (sizeof(T) == 4 && std::is_integral_v<E> && sizeof(E) < 4) {
    const __m256i whole = __m256i(vector);
    const __m128i words =
        _mm_packus_epi32(_mm256_castsi256_si128(whole), _mm256_extracti128_si256(whole, 1));
    if constexpr (sizeof(E) == 2) store_bytes(to, words);
    if constexpr (sizeof(E) == 1)
      store_bytes(to, _mm_cvtsi128_si64(_mm_packus_epi16(words, words)));
#endif
  } else if constexpr (kFloat && std::is_same_v<E, BFloat16>) {
    const auto bits = Vec<uint32_t>(vector);
    const auto rounded = (bits + 0x7fff + ((bits >> 16) & 1)) >> 16;
    store<uint32_t>(reinterpret_cast<uint16_t*>(to),
                    vector != vector ? splat<uint32_t>(0x7fc0) : rounded);
  } else if constexpr (kIsHalf<E>) {
    T lanes[kLanes<T>];
    store_bytes(lanes, vector);
    for (int i = 0; i < kLanes<T>; ++i) to[i] = narrow<E>(lanes[i]);
  } else {
    using Stored = std::conditional_t<std::is_same_v<E, bool>, uint8_t, E>;
    const auto converted = __builtin_convertvector(vector, Vec<Stored, kLanes<T> * sizeof(E)>);
    memcpy(to, &converted, sizeof(converted));
  }
}

// Copies fewer bytes than a vector holds. A call to memcpy would spill every vector register.
POOL_INLINE void copy_few(void* to, const void* from, int64_t bytes) {
#if POOL_X86 == 64
  const __mmask64 mask = (uint64_t(1) << bytes) - 1;
  _mm512_mask_storeu_epi8(to, mask, _mm512_maskz_loadu_epi8(mask, from));
#else
  int64_t done = 0;
  POOL_UNROLL
  for (int piece = kVectorBytes / 2; piece > 0; piece /= 2) {
    if (!(bytes & piece)) continue;
    memcpy(static_cast<char*>(to) + done, static_cast<const char*>(from) + done, piece);
    done += piece;
  }
#endif
}

// `load` at `at` from a buffer of `size` elements. Lanes outside it are zero.
template <class T, class E>
POOL_INLINE Vec<T> load_inside(const E* buffer, int64_t at, int64_t size) {
  if (__builtin_expect(at >= 0 && at + kLanes<T> <= size, 1)) return load<T>(buffer + at);
  E padded[kVectorBytes / sizeof(E)] = {};
  const int64_t begin = greater(at, 0), count = lesser(at + kLanes<T>, size) - begin;
  if (count > 0) copy_few(padded + (begin - at), buffer + begin, count * sizeof(E));
  return load<T>(padded);
}

template <class T, class E>
POOL_INLINE void store_within(E* to, Vec<T> vector, int64_t room) {
  if (__builtin_expect(room >= kLanes<T>, 1)) return store<T>(to, vector);
  if (room <= 0) return;
  E padded[kVectorBytes / sizeof(E)] = {};
  store<T>(padded, vector);
  copy_few(to, padded, room * sizeof(E));
}

template <class T, class Pick, int... I>
POOL_INLINE Vec<T> shuffle(Vec<T> a, Vec<T> b, std::integer_sequence<int, I...>) {
#if defined(__clang__)
  return __builtin_shufflevector(a, b, Pick::lane(I)...);
#else
  return __builtin_shuffle(a, b, Vec<IndexOf<T>>{IndexOf<T>(Pick::lane(I))...});
#endif
}

template <int First>
struct Slide {
  static constexpr int lane(int i) { return First + i; }
};

// Lane i of the result is lane Pick::lane(i) of a followed by b.
template <class T, class Pick>
POOL_INLINE Vec<T> shuffle(Vec<T> a, Vec<T> b) {
#if POOL_X86 == 64  // GCC would use a general permute, which overwrites one of its inputs
  constexpr int kFirst = Pick::lane(0);
  if constexpr (sizeof(T) == 4 && kFirst > 0 && std::is_same_v<Pick, Slide<kFirst>>) {
    return Vec<T>(_mm512_maskz_alignr_epi32(0xffff, __m512i(b), __m512i(a), kFirst));
  }
#endif
  return shuffle<T, Pick>(a, b, std::make_integer_sequence<int, kLanes<T>>{});
}

// Every Stride-th lane.
template <int Stride, int First>
struct Every {
  static constexpr int lane(int i) { return First + Stride * i; }
};

// The inverse: vector Part of what Stride vectors give when they take turns.
template <class T, int Stride, int Part>
struct Interleave {
  static constexpr int lane(int i) {
    return (Part * kLanes<T> + i) % Stride * kLanes<T> + (Part * kLanes<T> + i) / Stride;
  }
};

// Alternates the lower or upper half of each block of a with that of b.
template <class T, int Block, int Upper>
struct Zip {
  static constexpr int lane(int i) {
    return i / Block * Block + Upper * Block / 2 + i % Block / 2 + i % 2 * kLanes<T>;
  }
};

template <class T>
POOL_INLINE Vec<T> lane_numbers() {
  T numbers[kLanes<T>];
  for (int i = 0; i < kLanes<T>; ++i) numbers[i] = T(i);
  return load<T>(numbers);
}

template <class T>
POOL_INLINE Vec<T> flip_bits(Vec<T> vector, Vec<IndexOf<T>> bits) {
  return Vec<T>(Vec<IndexOf<T>>(vector) ^ bits);
}

template <class T>
POOL_INLINE bool has_nan(Vec<T> vector) {
  const auto unordered = Vec<uint64_t>(vector != vector);
  uint64_t any = 0;
  for (int i = 0; i < kLanes<uint64_t>; ++i) any |= unordered[i];
  return any != 0;
}

// A vector's 16-byte pieces, from and to separate places: piece i is at base + starts[i * step].
template <class T>
POOL_INLINE Vec<T> load_pieces(const T* base, const int64_t* starts, int step) {
#if POOL_X86 == 64
  __m512i all = _mm512_maskz_broadcast_i32x4(0xffff, load_bytes<__m128i>(base + starts[0]));
  each<3>([&](int i) POOL_LAMBDA {
    all = _mm512_mask_broadcast_i32x4(all, 0xf0 << 4 * i,
                                      load_bytes<__m128i>(base + starts[(i + 1) * step]));
  });
  return Vec<T>(all);
#elif POOL_X86 == 32
  return Vec<T>(_mm256_set_m128i(load_bytes<__m128i>(base + starts[step]),
                                 load_bytes<__m128i>(base + starts[0])));
#else
  char bytes[kVectorBytes];
  for (int i = 0; i < kVectorBytes / 16; ++i) memcpy(bytes + 16 * i, base + starts[i * step], 16);
  return load_bytes<Vec<T>>(bytes);
#endif
}

template <class T>
POOL_INLINE void store_pieces(T* base, const int64_t* starts, int step, Vec<T> vector) {
#if POOL_X86 == 64
  store_bytes(base + starts[0], _mm512_maskz_extracti32x4_epi32(0xf, __m512i(vector), 0));
  store_bytes(base + starts[step], _mm512_maskz_extracti32x4_epi32(0xf, __m512i(vector), 1));
  store_bytes(base + starts[2 * step], _mm512_maskz_extracti32x4_epi32(0xf, __m512i(vector), 2));
  store_bytes(base + starts[3 * step], _mm512_maskz_extracti32x4_epi32(0xf, __m512i(vector), 3));
#elif POOL_X86 == 32
  store_bytes(base + starts[0], _mm256_castsi256_si128(__m256i(vector)));
  store_bytes(base + starts[step], _mm256_extracti128_si256(__m256i(vector), 1));
#else
  char bytes[kVectorBytes];
  store_bytes(bytes, vector);
  for (int i = 0; i < kVectorBytes / 16; ++i) memcpy(base + starts[i * step], bytes + 16 * i, 16);
#endif
}

}  // namespace torch_pool::POOL_TARGET
