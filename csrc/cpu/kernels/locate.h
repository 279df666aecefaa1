// Offsets to positions, a vector at a time. The constructor in locator.cpp has an example.
#pragma once

#include "cpu/simd/memory.h"

namespace torch_pool::POOL_TARGET {

// The sum of the first Count terms for each number. Unused terms have a jump of 0.
template <int Count>
POOL_INLINE Vec<uint32_t> distance_of(Vec<uint32_t> number, const Term* terms) {
  // Adding a half keeps 6 * (1 / 3.0f) from coming out just below 2.
  const auto real = __builtin_convertvector(Vec<int32_t>(number), Vec<float>) + 0.5f;
  Vec<uint32_t> distance = number * terms[0].jump;
  each<Count, 1>([&](int d) POOL_LAMBDA {
    const auto quotient = __builtin_convertvector(real * terms[d].reciprocal, Vec<int32_t>);
    distance += Vec<uint32_t>(quotient) * terms[d].jump;
  });
  return distance;
}

template <int Count, class Offset>
void locate_as(const LocateParams& params, const Offset* offsets, Range windows, uint32_t origin,
               int64_t* positions) {
  constexpr int kVector = kLanes<uint32_t>;
  const LocateParams p = params;  // a copy, which no store can alias
  const int64_t length = windows.size();
  const auto first = lane_numbers<uint32_t>() + uint32_t(windows.begin);
  const auto locate = [&](Vec<uint32_t> offset, int64_t at, int64_t* to) POOL_LAMBDA {
    const auto position = origin + distance_of<2>(first + uint32_t(at), p.of_window) +
                          distance_of<Count>(offset, p.of_offset);
    const auto invalid = (Vec<int32_t>(offset) >= int32_t(p.taps)) | (position >= p.inputs);
    store<int32_t>(to, Vec<int32_t>(position) | invalid);
  };
  if (length < kVector) {
    int64_t padded[kVector];
    locate(load_inside<uint32_t>(offsets, 0, length), 0, padded);
    std::copy_n(padded, length, positions);
    return;
  }
  for (int64_t next = 0; next < length; next += kVector) {
    const int64_t at = min(next, length - kVector);
    locate(load<uint32_t>(offsets + at), at, positions + at);
    prefetch<kVector * sizeof(int64_t)>(positions + at, kPrefetchBytes);
  }
}

inline void locate(const LocateParams& p, const void* offsets, Range windows, uint32_t origin,
                   int64_t* positions) {
  const auto with = [&](const auto* typed) {
    p.terms <= 2   ? locate_as<2>(p, typed, windows, origin, positions)
    : p.terms == 3 ? locate_as<3>(p, typed, windows, origin, positions)
                   : locate_as<kMaxPooled>(p, typed, windows, origin, positions);
  };
  p.offset_bytes == 1 ? with(static_cast<const uint8_t*>(offsets))
                      : with(static_cast<const uint16_t*>(offsets));
}

}  // namespace torch_pool::POOL_TARGET
