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

template <class T, MomentOp Which>
void apply_to_moments(const MomentParams& params) {
  const MomentParams p = params;  // a copy, which no store can alias
  const T correction = p.freedom.correction, least = p.freedom.min_count;
  for (T *at = static_cast<T*>(p.fields), *end = at + p.count; at < end; at += kLanes<T>) {
    const auto get = [&](int field) POOL_LAMBDA { return load<T>(at + field * p.field_pitch); };
    const auto set = [&](int field, Vec<T> value)
                         POOL_LAMBDA { store<T>(at + field * p.field_pitch, value); };
    if constexpr (Which == MomentOp::Start) {  // from the count and the input
      const Vec<T> anchor = keep<T>(get(0) > 0, get(1));
      set(1, anchor), set(2, Vec<T>{}), set(3, anchor - anchor);  // an infinity makes a NaN
    } else if constexpr (Which == MomentOp::Finish) {  // to the result and what backward needs
      const Vec<T> count = get(0), freedom = count - correction;
      const IntVec<T> enough = (freedom > 0) & (count > 0) & (count >= least);
      Vec<T> result = get(3) / freedom;
      if (p.freedom.takes_root) result = square_root<T>(result);
      const Vec<T> slope =
          p.freedom.takes_root ? keep<T>(result != 0, 1 / (freedom * result)) : 2 / freedom;
      set(0, select<T>(enough, result, splat(std::numeric_limits<T>::quiet_NaN())));
      set(1, keep<T>(enough, get(1)));
      set(2, keep<T>(enough, with_nans_of<T>(get(2), result, result)));
      set(3, keep<T>(enough, slope));
    } else if constexpr (Which == MomentOp::StartBackward) {  // from the gradient and those three
      const Vec<T> slope = get(3), weight = keep<T>(slope != 0, get(0) * slope);
      set(0, weight), set(2, -weight * get(2));
    } else {  // the fourth field holds the input
      set(0, keep<T>(get(0) != 0, get(0) * (get(3) - get(1))) + get(2));
    }
  }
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
