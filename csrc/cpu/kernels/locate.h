// Offsets to positions, a vector at a time.
#pragma once

namespace torch_pool::POOL_TARGET {

POOL_INLINE Vec<uint32_t> distance_of(Vec<uint32_t> number, const Digit* digits, int count) {
  // The half keeps each quotient clear of the integers, whatever the rounding.
  const auto real = __builtin_convertvector(Vec<int32_t>(number), Vec<float>) + 0.5f;
  Vec<uint32_t> distance = number * digits[0].jump;
  for (int d = 1; d < count; ++d) {
    const auto quotient = __builtin_convertvector(real * digits[d].reciprocal, Vec<int32_t>);
    distance += Vec<uint32_t>(quotient) * digits[d].jump;
  }
  return distance;
}

template <class Offset>
POOL_INLINE void locate_as(const Digits& digits, const Offset* offsets, Range windows,
                           uint32_t origin, int64_t* positions) {
  constexpr int kVector = kLanes<uint32_t>;
  const int64_t length = windows.size();
  const auto first = lane_numbers<uint32_t>() + uint32_t(windows.begin);
  const auto locate = [&](Vec<uint32_t> offset, int64_t at, int64_t* to) POOL_LAMBDA {
    auto position = origin + distance_of(first + uint32_t(at), digits.of_window, 2) +
                    distance_of(offset, digits.of_offset, digits.count);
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

inline void locate(const Digits& digits, const void* offsets, Range windows, uint32_t origin,
                   int64_t* positions) {
  if (digits.bytes == 1) {
    locate_as(digits, static_cast<const uint8_t*>(offsets), windows, origin, positions);
  } else {
    locate_as(digits, static_cast<const uint16_t*>(offsets), windows, origin, positions);
  }
}

}  // namespace torch_pool::POOL_TARGET
