// Copies between a tensor's elements and lanes, dividing on the way if asked. A divisor of 0, which
// a window with no element has, counts as 1.
#pragma once

#include "cpu/kernels/access.h"

namespace torch_pool::POOL_TARGET {

// Whether tensors of E are ever computed in lanes of T.
template <class T, class E>
constexpr bool kHolds = sizeof(T) <= 2 ? !kIsFloat<E> && sizeof(E) == sizeof(T)
                                       : (kIsFloat<T> == kIsFloat<E> && sizeof(E) <= sizeof(T)) ||
                                             (std::is_same_v<T, float> && sizeof(E) <= 2);

// to[i] = change(from[i], the number of elements before), a vector of T at a time.
template <class T, class From, class To, class Change>
POOL_INLINE void for_each_element(const RunParams& params, const Change& change) {
  const RunParams p = params;  // a copy, which no store can alias
  for (int64_t slab = 0; slab < p.slabs.count; ++slab) {
    const From* from = static_cast<const From*>(p.source) + p.slabs.from(slab);
    To* to = static_cast<To*>(p.dest) + p.slabs.to(slab);
    if (p.length < kLanes<T>) {
      store_within<T>(to, change(load_inside<T>(from, 0, p.length), slab * p.length), p.length);
      continue;
    }
    const auto move = [&](int64_t i) POOL_LAMBDA {
      store<T>(to + i, change(load<T>(from + i), slab * p.length + i));
    };
    int64_t i = 0;
    for (; i + 4 * kLanes<T> <= p.length; i += 4 * kLanes<T>) {
      each<4>([&](int u) POOL_LAMBDA { move(i + u * kLanes<T>); });
      prefetch<4 * kLanes<T> * sizeof(From)>(from + i, kPrefetchBytes);
    }
    for (; i < p.length; i += kLanes<T>) move(min(i, p.length - kLanes<T>));
  }
}

template <class T, class From, class To>
void convert(const RunParams& p) {
  if constexpr (kIsFloat<From> && kIsFloat<To>) {
    if (const T* divisors = static_cast<const T*>(p.operand)) {
      return for_each_element<T, From, To>(p, [=](Vec<T> value, int64_t at) POOL_LAMBDA {
        return value / extreme_of<T, false>(load<T>(divisors + at), splat(T(1)));
      });
    }
  }
  for_each_element<T, From, To>(p, [=](Vec<T> value, int64_t) POOL_LAMBDA {
    if constexpr (sizeof(T) <= 2 && (std::is_same_v<From, Int<T>> || std::is_same_v<To, Int<T>>)) {
      return value ^ T(kLowest<Int<T>>);  // unsigned lanes, in the same order
    } else if constexpr (kIsLong<T> &&
                         (std::is_same_v<From, uint64_t> || std::is_same_v<To, uint64_t>)) {
      return value ^ kLowest<T>;                                     // the reverse
    } else if constexpr (!kIsFloat<To> && !std::is_same_v<To, T>) {  // an empty window saturates
      return extreme_of<T, true>(extreme_of<T, false>(value, splat(T(kLowest<To>))),
                                 splat(T(kHighest<To>)));
    } else {
      return value;
    }
  });
}

template <class T>
RunKernel find_convert(Type type, bool to_lanes) {
  return visit(type, [=](auto tag) -> RunKernel {
    using E = typename decltype(tag)::type;
    if constexpr (kHolds<T, E>) return to_lanes ? convert<T, E, T> : convert<T, T, E>;
    if constexpr (kIsFloat<T> && !kHolds<T, E> && std::is_integral_v<E> && sizeof(E) <= sizeof(T)) {
      // Averages and variances of integers are floats, and switches are sums that are not zero.
      if (to_lanes) return convert<T, E, T>;
      if constexpr (std::is_same_v<E, bool>) return convert<T, T, E>;
    }
    return nullptr;
  });
}

template <class T, class From, class To>
void convert_offsets(const RunParams& p) {
  for_each_element<Int<T>, From, To>(
      p, [=](IntVec<T> offsets, int64_t) POOL_LAMBDA { return saturated<T, To>(offsets); });
}

// From bytes or lanes, to any width up to that of a lane.
template <class T>
RunKernel find_convert_offsets(int from_bytes, int to_bytes) {
  return visit_width(to_bytes, [=](auto tag) -> RunKernel {
    using To = typename decltype(tag)::type;
    if constexpr (sizeof(T) > 2 && sizeof(To) <= sizeof(T)) {
      return from_bytes == 1 ? convert_offsets<T, uint8_t, To> : convert_offsets<T, Int<T>, To>;
    }
    return nullptr;
  });
}

}  // namespace torch_pool::POOL_TARGET
