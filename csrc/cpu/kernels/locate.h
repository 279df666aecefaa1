// Offsets to positions, a vector at a time.
#pragma once

namespace torch_pool::POOL_TARGET {

template <class Offset>
POOL_INLINE void locate_as(const Digits& digits, const Offset* offsets, int64_t length,
                           uint32_t origin, int64_t* positions) {
  using Unsigned = Vec<uint32_t>;
  constexpr int kVector = kLanes<uint32_t>;
  const Unsigned origins = origin + lane_numbers<uint32_t>() * digits.step;
  const auto locate = [&](Unsigned offset, int64_t at, int64_t* to) POOL_LAMBDA {
    // The half keeps each quotient of 16 bits clear of the integers, whatever the rounding.
    const auto real = __builtin_convertvector(Vec<int32_t>(offset), Vec<float>) + 0.5f;
    Unsigned position = origins + uint32_t(at) * digits.step + offset * digits.jumps[0];
    for (int d = 1; d < digits.count; ++d) {
      const auto quotient = __builtin_convertvector(real * digits.reciprocals[d], Vec<int32_t>);
      position += Unsigned(quotient) * digits.jumps[d];
    }
    position = offset < digits.taps ? position : splat(~0u);
    store<int32_t>(to, Vec<int32_t>(position < digits.cells ? position : splat(~0u)));
  };
  if (length < kVector) {
    int64_t padded[kVector];
    locate(load_inside<uint32_t>(offsets, 0, length), 0, padded);
    std::copy_n(padded, length, positions);
    return;
  }
  for (int64_t next = 0; next < length; next += kVector) {
    const int64_t at = lesser(next, length - kVector);
    locate(load<uint32_t>(offsets + at), at, positions + at);
    prefetch<kVector * sizeof(int64_t)>(positions + at, kPrefetchDistance);
  }
}

inline void locate(const Digits& digits, const void* offsets, int64_t length, uint32_t origin,
                   int64_t* positions) {
  if (digits.bytes == 1) {
    locate_as(digits, static_cast<const uint8_t*>(offsets), length, origin, positions);
  } else {
    locate_as(digits, static_cast<const uint16_t*>(offsets), length, origin, positions);
  }
}

}  // namespace torch_pool::POOL_TARGET
