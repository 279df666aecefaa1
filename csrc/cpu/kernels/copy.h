// Strided copies of a block of rows by columns, under a mask, and their reverse, which adds.
#pragma once

#include "cpu/simd/memory.h"

namespace torch_pool::POOL_TARGET {

// Calls f(i) for the vectors of a run that holds at least one. The last overlaps the one before.
template <class T, class F>
POOL_INLINE void for_each_vector_of(int64_t length, uintptr_t ahead, const T* to, const F& f) {
  constexpr int kLine = kVectorBytes < 64 ? 64 / kVectorBytes : 1;
  int64_t i = 0;
  for (; i + kLine * kLanes<T> <= length; i += kLine * kLanes<T>) {
    each<kLine>([&](int u) POOL_LAMBDA { f(i + u * kLanes<T>); });
    prefetch(ahead + i * sizeof(T)), prefetch(to + i, kPrefetchBytes / 2);
  }
  prefetch(ahead + i * sizeof(T)), prefetch(ahead + (length - 1) * sizeof(T));
  for (; i < length; i += kLanes<T>) f(min(i, length - kLanes<T>));
}

// Columns are adjacent, or if Repeats all read the same element. Unless Masked, the mask is the
// same along a row.
template <class Bits, bool Repeats, bool Masked>
bool copy_vectors(const CopyParams& params) {
  const CopyParams p = params;  // a copy, which no store can alias
  const Vec<Bits> filler = splat(Bits(p.filler));
  Vec<Bits> seen = {};
  // Short rows prefetch a later row, and not the gaps between rows.
  const int64_t row_bytes = p.columns.count * sizeof(Bits);
  const int64_t distance = row_bytes < kPrefetchBytes
                               ? ceil_div(kPrefetchBytes, row_bytes) * p.rows.from * sizeof(Bits)
                               : kPrefetchBytes / 2;
  for (int64_t row = 0; row < p.rows.count; ++row) {
    const Bits* from = static_cast<const Bits*>(p.from) + row * p.rows.from;
    Bits* to = static_cast<Bits*>(p.to) + row * p.rows.to;
    const uint8_t* mask = p.mask + row * p.rows.mask;
    if (!Masked && mask && !*mask) {
      for_each_vector_of(p.columns.count, uintptr_t(from) + distance, to,
                         [&](int64_t i) POOL_LAMBDA { store_bytes(to + i, filler); });
      continue;
    }
    const Vec<Bits> repeated = splat(*from);
    for_each_vector_of(p.columns.count, uintptr_t(from) + distance, to, [&](int64_t i) POOL_LAMBDA {
      const Vec<Bits> value = Repeats ? repeated : load<Bits>(from + i);
      const auto hidden = Masked ? Vec<Bits>(load<Bits>(mask + i) == 0) : Vec<Bits>{};
      seen |= Vec<Bits>(value == filler) & ~hidden;
      store_bytes(to + i, (value & ~hidden) | (filler & hidden));
    });
  }
  return any(seen);
}

// Calls f(source, destination, mask position) for each element, along the longer side first.
template <class T, class F>
POOL_INLINE void for_each_singly(const CopyParams& p, const F& f) {
  const bool tall = p.rows.count > p.columns.count && p.columns.count < 8;
  const Loop outer = tall ? p.columns : p.rows, inner = tall ? p.rows : p.columns;
  const T* const source = static_cast<const T*>(p.from);
  T* const dest = static_cast<T*>(p.to);
  for (int64_t i = 0; i < outer.count; ++i) {
    int64_t from = i * outer.from, to = i * outer.to, mask = i * outer.mask;
    for (int64_t j = inner.count; j > 0;
         --j, from += inner.from, to += inner.to, mask += inner.mask)
      f(source[from], dest[to], mask);
  }
}

template <class Bits>
bool copy(const CopyParams& p) {
  const Loop columns = p.columns;
  if (columns.count >= kLanes<Bits> && columns.to == 1 && uint64_t(columns.from) <= 1 &&
      uint64_t(columns.mask) <= 1) {
    if (columns.mask)
      return (columns.from ? copy_vectors<Bits, false, true> : copy_vectors<Bits, true, true>)(p);
    return (columns.from ? copy_vectors<Bits, false, false> : copy_vectors<Bits, true, false>)(p);
  }
  const Bits filler = p.filler;
  bool seen = false;
  if (const uint8_t* mask = p.mask) {
    for_each_singly<Bits>(p, [&](Bits value, Bits& to, int64_t at) POOL_LAMBDA {
      const Bits shown = -Bits(mask[at] != 0);  // a branch on a mask cannot be predicted
      seen |= (value == filler) & shown;
      to = (value & shown) | (filler & ~shown);
    });
  } else {
    for_each_singly<Bits>(p, [&](Bits value, Bits& to, int64_t) POOL_LAMBDA {
      seen |= value == filler;
      to = value;
    });
  }
  return seen;
}

inline CopyKernel find_copy(int element_bytes) {
  return visit_width(element_bytes,
                     [](auto tag) -> CopyKernel { return copy<typename decltype(tag)::type>; });
}

// Adds instead of copying, without a mask. Several sources may have the same destination.
template <class T>
bool add(const CopyParams& params) {
  if constexpr (kIsFloat<T>) {
    CopyParams p = params;
    const bool adjacent = p.columns.from == 1 && p.columns.to == 1;
    const int64_t whole = adjacent ? p.columns.count / kLanes<T> * kLanes<T> : 0;
    for (int64_t row = 0; whole && row < p.rows.count; ++row) {
      const T* from = static_cast<const T*>(p.from) + row * p.rows.from;
      T* to = static_cast<T*>(p.to) + row * p.rows.to;
      for (int64_t i = 0; i < whole; i += kLanes<T>)
        store<T>(to + i, load<T>(to + i) + load<T>(from + i));
    }
    p.from = advance(p.from, whole, sizeof(T)), p.to = advance(p.to, whole, sizeof(T));
    p.columns.count -= whole;
    for_each_singly<T>(p, [](T value, T& to, int64_t) POOL_LAMBDA { to += value; });
  }
  return false;
}

template <class Bits>
void mark_empty(const void* values, uint8_t* offsets, int64_t count, uint64_t filler) {
  using T = std::conditional_t<sizeof(Bits) == 2, uint32_t, Bits>;
  const Bits* from = static_cast<const Bits*>(values);
  int64_t i = 0;
  for (; i + kLanes<T> <= count; i += kLanes<T>) {
    const auto empty = Vec<T>(load<T>(from + i) == T(filler));
    store<T>(offsets + i, load<T>(offsets + i) | (empty & UINT8_MAX));
  }
  for (; i < count; ++i) offsets[i] |= -(from[i] == filler);
}

inline EmptyKernel find_mark_empty(int element_bytes) {
  return visit_width(element_bytes, [](auto tag) -> EmptyKernel {
    return mark_empty<typename decltype(tag)::type>;
  });
}

}  // namespace torch_pool::POOL_TARGET
