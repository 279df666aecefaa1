// The first and the last step of a variance and of its gradient. simd/reductions.h names the
// fields.
#pragma once

#include "cpu/simd/memory.h"

namespace torch_pool::POOL_TARGET {

template <class T>
POOL_INLINE Vec<T> square_root(Vec<T> value) {
#if POOL_X86 == 64
  if constexpr (std::is_same_v<T, float>) return _mm512_maskz_sqrt_ps(0xffff, value);
#elif POOL_X86 == 32
  if constexpr (std::is_same_v<T, float>) return _mm256_sqrt_ps(value);
#endif
  for (int i = 0; i < kLanes<T>; ++i) value[i] = std::sqrt(value[i]);
  return value;
}

inline bool has_unsafe(const float* values, const Slabs& runs, int64_t length) {
  // Doubled, a float's bits lose the sign. Less 1, zero wraps to the top; and with 1 added to the
  // exponent, infinities and NaNs wrap to the bottom.
  constexpr uint32_t kExponent = 1 << 24;
  Vec<uint32_t> least = ~Vec<uint32_t>{}, greatest = {};
  const auto note = [&](Vec<float> value) POOL_LAMBDA {
    const auto doubled = Vec<uint32_t>(value) + Vec<uint32_t>(value);
    least = extreme_of<uint32_t, true>(least, doubled - 1);
    greatest = extreme_of<uint32_t, false>(greatest, doubled + kExponent);
  };
  for (int64_t run = 0; run < runs.count; ++run) {
    const float* from = values + runs.from(run);
    int64_t i = 0;
    for (; i + 2 * kLanes<float> <= length; i += 2 * kLanes<float>) {
      each<2>([&](int u) POOL_LAMBDA { note(load<float>(from + i + u * kLanes<float>)); });
      prefetch<2 * kVectorBytes>(from + i, kPrefetchBytes);
    }
    for (; i < length; i += kLanes<float>) note(load_inside<float>(from, i, length));
  }
  return any((least < 2 * bit_cast<uint32_t>(kSafeElements.low) - 1) |
             (greatest > 2 * bit_cast<uint32_t>(kSafeElements.high) + kExponent));
}

template <class T, MomentOp Which>
bool apply_to_moments(const MomentParams& params) {
  const MomentParams p = params;  // a copy, which no store can alias
  const T correction = p.freedom.correction, least = p.freedom.min_count;
  [[maybe_unused]] const SafeRange safe = p.freedom.takes_root ? kSafeRoots : kSafeVariances;
  IntVec<T> any_unsafe = {};
  for (T *at = static_cast<T*>(p.fields), *end = at + p.count; at < end; at += kLanes<T>) {
    const auto get = [&](int field) POOL_LAMBDA { return load<T>(at + field * p.field_pitch); };
    const auto set = [&](int field, Vec<T> value)
                         POOL_LAMBDA { store<T>(at + field * p.field_pitch, value); };
    [[maybe_unused]] const auto note = [&](IntVec<T> unsafe) POOL_LAMBDA {
      // The lanes after the last hold anything.
      if (!POOL_LIKELY(end - at >= kLanes<T>)) unsafe &= lane_numbers<Int<T>>() < Int<T>(end - at);
      any_unsafe |= unsafe;
    };
    if constexpr (Which == MomentOp::Start) {  // from the count and the input
      const Vec<T> anchor = keep<T>(get(0) > 0, get(1));
      set(1, anchor), set(2, Vec<T>{}), set(3, anchor - anchor);  // an infinity makes a NaN
    } else if constexpr (Which == MomentOp::Finish) {  // to the result and what backward needs
      const Vec<T> count = get(0), freedom = count - correction;
      const IntVec<T> enough = (freedom > 0) & (count > 0) & (count >= least);
      Vec<T> result = get(3) / freedom;
      if (p.freedom.takes_root) result = square_root<T>(result);
      if constexpr (std::is_same_v<T, float>)
        note(enough & ~((result >= safe.low) & (result <= safe.high)));
      const Vec<T> slope =
          p.freedom.takes_root ? keep<T>(result != 0, 1 / (freedom * result)) : 2 / freedom;
      set(0, select<T>(enough, result, splat(std::numeric_limits<T>::quiet_NaN())));
      set(1, keep<T>(enough, get(1)));
      set(2, keep<T>(enough, with_nans_of<T>(get(2), result, result)));
      set(3, keep<T>(enough, slope));
    } else if constexpr (Which == MomentOp::StartBackward) {  // from the gradient and those three
      const Vec<T> slope = get(3);
      Vec<T> weight = keep<T>(slope != 0, get(0) * slope), height = -weight * get(2);
      if constexpr (std::is_same_v<T, float>) {
        const Vec<T> size = keep<T>(splat(kHighest<Int<T>>), weight);
        const IntVec<T> unsafe = (slope < 0) | (size > kSafeWeights.high) |
                                 ((size < kSafeWeights.low) & (slope != 0) & (get(0) != 0));
        note(unsafe);
        weight = keep<T>(~unsafe, weight), height = keep<T>(~unsafe, height);
        set(1, keep<T>(~unsafe, get(1)));
      }
      set(0, weight), set(2, height);
    } else {  // the fourth field holds the input
      set(0, keep<T>(get(0) != 0, get(0) * (get(3) - get(1))) + get(2));
    }
  }
  return any(any_unsafe);
}

template <class T>
MomentKernel find_moments([[maybe_unused]] MomentOp op) {
  if constexpr (kIsFloat<T>) {
    if (op == MomentOp::Start) return apply_to_moments<T, MomentOp::Start>;
    if (op == MomentOp::Finish) return apply_to_moments<T, MomentOp::Finish>;
    if (op == MomentOp::StartBackward) return apply_to_moments<T, MomentOp::StartBackward>;
    return apply_to_moments<T, MomentOp::FinishBackward>;
  }
  return nullptr;
}

}  // namespace torch_pool::POOL_TARGET
