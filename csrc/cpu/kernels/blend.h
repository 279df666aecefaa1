// Results that lie between two elements, in doubles, a vector at a time.
#pragma once

#include "cpu/kernels/folds.h"
#include "cpu/simd/memory.h"

namespace torch_pool::POOL_TARGET {

template <class E>
void blend(const BlendParams& params) {
  using Result =
      std::conditional_t<kIsFloat<E>, E, std::conditional_t<sizeof(E) < 4, float, double>>;
  using V = Vec<double>;
  const BlendParams p = params;  // a copy, which no store can alias
  const V usual = splat(p.weights[0]);
  for (int64_t run = 0; run < p.runs.count; ++run) {
    const int64_t from = p.runs.from(run);
    const E *lower = static_cast<const E*>(p.lower) + from,
            *upper = static_cast<const E*>(p.upper) + from;
    Result* const to = static_cast<Result*>(p.to) + p.runs.to(run);
    for (int64_t i = 0; i < p.length; i += kLanes<double>) {
      V weight = usual;
      const V low = load<double>(lower + i), high = load<double>(upper + i), gap = high - low;
      if (p.missing && load_bytes<uint64_t>(p.missing + from + i) << 8 * (8 - kLanes<double>)) {
        for (int lane = 0; lane < kLanes<double>; ++lane)
          weight[lane] = p.weights[p.missing[from + i + lane]];
      } else if (POOL_LIKELY(!any(gap - gap != 0))) {  // all are finite
        store_within<double>(to + i, extreme_of<double, true>(high, low + weight * gap),
                             p.length - i);
        continue;
      }
      const V result = with_nans_of<double>(interpolated<double>(low, high, weight), weight, low);
      store_within<double>(to + i, result, p.length - i);
    }
  }
}

inline BlendKernel find_blend(Type type) {
  return visit(type, [](auto tag) -> BlendKernel {
    using E = typename decltype(tag)::type;
    return blend<std::conditional_t<std::is_same_v<E, bool>, uint8_t, E>>;
  });
}

}  // namespace torch_pool::POOL_TARGET
