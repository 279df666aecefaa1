// Loads and stores whose lanes lie Stride elements apart.
#pragma once

#include "cpu/simd/shuffles.h"

namespace torch_pool::POOL_TARGET {

// Strides 3 and 4 are for floats, and go by way of a transposition.
template <class T, class E, int Stride>
class Strided {
  // Two bfloat16 fill a lane, so shifts take the place of shuffles.
  static constexpr bool kPairs = Stride == 2 && std::is_same_v<E, BFloat16>;
  // AVX2 unzips quickly only within pieces. Loaded lanes then stand in the order 0 1 4 5 2 3 6 7.
  static constexpr bool kScrambled = Stride == 2 && !kPairs && POOL_X86 == 32 && sizeof(T) == 4;
  static constexpr int kBlock = kScrambled ? kPiece<T> : kLanes<T>;

 public:
  // from[first], from[first + Stride] and so on; `in_order` puts the lanes in that order. The
  // compiler merges the loads and shuffles that calls for neighbouring `first` have in common.
  static POOL_INLINE Vec<T> load_from(const E* from, int first) {
    if constexpr (Stride == 1) {
      return load<T>(from + first);
    } else if constexpr (Stride > 2) {
      Vec<T> taps[4];
      transpose_block<T>([&](int lane) POOL_LAMBDA { return from + lane * Stride; },
                         [&](int j, Vec<T> vector) POOL_LAMBDA { taps[j] = vector; });
      return taps[first];
    } else if constexpr (kPairs) {
      const auto pairs = load_bytes<Vec<uint32_t>>(from + first / 2 * 2);
      return Vec<T>(first % 2 ? pairs & 0xffff0000 : pairs << 16);
    } else {
      const Vec<T> a = in_register(load<T>(from + first / 2 * 2)),
                   b = in_register(load<T>(from + first / 2 * 2 + kLanes<T>));
      return first % 2 ? shuffle<T, Unzip<T, kBlock, 1>>(a, b)
                       : shuffle<T, Unzip<T, kBlock, 0>>(a, b);
    }
  }

  // Also its own inverse.
  template <class Lane>
  static POOL_INLINE Vec<Lane> in_order(Vec<Lane> lanes) {
#if POOL_X86 == 32
    if constexpr (kScrambled) return Vec<Lane>(_mm256_permute4x64_pd(__m256d(lanes), 0xd8));
#endif
    return lanes;
  }

  // Lane i of sums[p] goes to to[Stride * i + p].
  static POOL_INLINE void store_sums(E* to, const Vec<T> (&sums)[Stride]) {
    if constexpr (Stride == 1) {
      store<T, Fit::Sum>(to, sums[0]);
    } else if constexpr (Stride > 2) {
      Vec<T> lines[] = {sums[0], sums[1], sums[2], sums[Stride - 1]};
      transpose_pieces<T>(lines);
      each<kLanes<T>>([&](int lane) POOL_LAMBDA {  // at stride 3, the next store covers the fourth
        const T* line = reinterpret_cast<const T*>(&lines[lane % 4]) + lane / 4 * 4;
        memcpy(to + lane * Stride, line, sizeof(T) * (lane + 1 < kLanes<T> ? 4 : Stride));
      });
    } else if constexpr (kPairs) {
      store_bytes(to, rounded_to_bfloat16<Fit::Sum>(sums[0]) >> 16 |
                          (rounded_to_bfloat16<Fit::Sum>(sums[1]) & 0xffff0000));
    } else {
      store<T>(to, shuffle<T, Zip<T, kLanes<T>, 0>>(sums[0], sums[1]));
      store<T>(to + kLanes<T>, shuffle<T, Zip<T, kLanes<T>, 1>>(sums[0], sums[1]));
    }
  }
};

}  // namespace torch_pool::POOL_TARGET
