// Moving elements between lanes.
#pragma once

#include "cpu/simd/memory.h"

namespace torch_pool::POOL_TARGET {

template <class T, class Pick, int... I>
POOL_INLINE Vec<T> shuffle(Vec<T> a, Vec<T> b, std::integer_sequence<int, I...>) {
#if defined(__clang__)
  return __builtin_shufflevector(a, b, Pick::lane(I)...);
#else
  return __builtin_shuffle(a, b, IntVec<T>{Int<T>(Pick::lane(I))...});
#endif
}

// Lane i of the result is lane Pick::lane(i) of a followed by b.
template <class T, class Pick>
POOL_INLINE Vec<T> shuffle(Vec<T> a, Vec<T> b) {
  return shuffle<T, Pick>(a, b, std::make_integer_sequence<int, kLanes<T>>{});
}

// A shuffle that is known only at run time: word i of the result is words[i] of the vector's.
template <class V>
POOL_INLINE V permuted(V vector, Vec<int32_t> words) {
#if POOL_X86 == 64
  return V(_mm512_maskz_permutexvar_epi32(0xffff, __m512i(words), __m512i(vector)));
#elif POOL_X86 == 32
  return V(_mm256_permutevar8x32_epi32(__m256i(vector), __m256i(words)));
#elif !defined(__clang__)
  return V(__builtin_shuffle(Vec<int32_t>(vector), words));
#else
  Vec<int32_t> result;
  each<kLanes<int32_t>>([&](int i) POOL_LAMBDA { result[i] = Vec<int32_t>(vector)[words[i]]; });
  return V(result);
#endif
}

// The lanes of T in 16 bytes. On x86, shuffles that stay within such a piece are the cheap ones.
template <class T>
constexpr int kPiece = 16 / sizeof(T);

// Within each block of lanes, the even or the odd ones of a and then of b.
template <class T, int Block, int Odd>
struct Unzip {
  static constexpr int lane(int i) {
    return i / Block * Block + (2 * i + Odd) % Block + (2 * (i % Block) >= Block) * kLanes<T>;
  }
};

// The inverse: within each block, the lower or the upper half of a and of b take turns.
template <class T, int Block, int Upper>
struct Zip {
  static constexpr int lane(int i) {
    return i / Block * Block + Upper * Block / 2 + i % Block / 2 + i % 2 * kLanes<T>;
  }
};

// A vector whose piece i comes from the elements at address(i).
template <class T, class Address>
POOL_INLINE Vec<T> load_pieces(const Address& address) {
  constexpr int kPieces = kVectorBytes / 16;
  using E = std::decay_t<decltype(*address(0))>;
#if POOL_X86 == 64
  if constexpr (sizeof(E) == sizeof(T)) {
    __m512i all = _mm512_maskz_broadcast_i32x4(0xffff, load_bytes<__m128i>(address(0)));
    each<3>([&](int i) POOL_LAMBDA {
      all = _mm512_mask_broadcast_i32x4(all, 0xf0 << 4 * i, load_bytes<__m128i>(address(i + 1)));
    });
    return Vec<T>(all);
  }
#elif POOL_X86 == 32
  if constexpr (sizeof(E) == sizeof(T))
    return Vec<T>(_mm256_set_m128(load_bytes<__m128>(address(1)), load_bytes<__m128>(address(0))));
#endif
  if constexpr (sizeof(E) < 4 && sizeof(T) == 4) {  // a load from several stores would stall
    Vec<uint32_t, kLanes<T>> pieces = {};
    each<kPieces>([&](int i) POOL_LAMBDA { pieces[i] = load_bytes<uint32_t>(address(i)); });
    return load<T>(reinterpret_cast<const E*>(&pieces));
  } else {
    E elements[kLanes<T>];
    for (int i = 0; i < kPieces; ++i)
      memcpy(elements + i * kPiece<T>, address(i), kPiece<T> * sizeof(E));
    return load<T>(elements);
  }
}

// Transposes the square that each piece of these vectors forms.
template <class T, int Side>
POOL_INLINE void transpose_pieces(Vec<T> (&vectors)[Side]) {
  each<__builtin_ctz(Side)>([&](int) POOL_LAMBDA {
    Vec<T> zipped[Side];
    each<Side / 2>([&](int i) POOL_LAMBDA {
      zipped[2 * i] = shuffle<T, Zip<T, Side, 0>>(vectors[i], vectors[i + Side / 2]);
      zipped[2 * i + 1] = shuffle<T, Zip<T, Side, 1>>(vectors[i], vectors[i + Side / 2]);
    });
    each<Side>([&](int i) POOL_LAMBDA { vectors[i] = zipped[i]; });
  });
}

// Transposes a block of kLanes lines by kPiece elements: from(i) is line i, and to(j, vector) takes
// the elements j of them all.
template <class T, class From, class To>
POOL_INLINE void transpose_block(const From& from, const To& to) {
  constexpr int kSide = kPiece<T>;
  Vec<T> vectors[kSide];
  each<kSide>([&](int i) POOL_LAMBDA {
    vectors[i] = load_pieces<T>([&](int piece) POOL_LAMBDA { return from(piece * kSide + i); });
  });
  transpose_pieces<T>(vectors);
  each<kSide>([&](int i) POOL_LAMBDA { to(i, vectors[i]); });
}

}  // namespace torch_pool::POOL_TARGET
