// Unpooling and its gradient. Both skip index -1 and assert that no other is out of range.
#pragma once

#undef NDEBUG  // the assertion is part of the contract
#include <cassert>

#include "core/job.h"
#include "cuda/access.h"

namespace torch_pool::cuda {

// Tensors are [outer, size, inner] and [outer, count, inner].
template <class I>
struct Positions {
  const int64_t* indices;
  I size, count, inner;

  static Positions of(const Job& job) {
    const Axis& axis = job.geometry.axes[1];
    return {job.indices, I(axis.size), I(axis.count), I(job.geometry.product(&Axis::size, 2))};
  }

  // The cell that a window names, or -1.
  POOL_INLINE I cell(I window) const {
    const int64_t index = indices[window];
    const bool index_is_in_range = -1 <= index && index < size;
#if defined(__CUDA_ARCH__)
    assert(index_is_in_range);
#else
    require(index_is_in_range, "indices must be -1 or from 0 to ", size - 1, ", got ", index);
#endif
    if (!index_is_in_range || index < 0) return -1;
    const I column = peel(window, inner);
    return (window / count * size + I(index)) * inner + column;
  }
};

// dest[i] = source[position(i)], or zero for position -1.
template <class I, class Position>
struct Fetch {
  using Index = I;
  Position position;
  const void* source;
  void* dest;
  int bytes;

  POOL_INLINE void operator()(I index) const {
    const I from = position.cell(index);
    store_bits(dest, bytes, index, from < 0 ? 0 : load_bits(source, bytes, from));
  }
};

// For each cell, the last window that names it. A maximum does not depend on the order of arrival.
template <class I>
struct Claims {
  using Claim = std::conditional_t<sizeof(I) == 4, int, long long>;
  Claim* windows;

  POOL_INLINE I cell(I index) const { return I(windows[index]); }
};

template <class I>
struct ClearClaims {
  using Index = I;
  Claims<I> claims;

  POOL_INLINE void operator()(I index) const { claims.windows[index] = -1; }
};

template <class I>
struct MakeClaims {
  using Index = I;
  Claims<I> claims;
  Positions<I> positions;

  POOL_INLINE void operator()(I window) const {
    const I cell = positions.cell(window);
    if (cell < 0) return;
#if defined(__CUDA_ARCH__)
    atomicMax(claims.windows + cell, typename Claims<I>::Claim(window));
#else
    claims.windows[cell] = greater(claims.windows[cell], window);
#endif
  }
};

template <class I, class Device>
void take(const Job& job, Device& device) {
  device.launch(
      Fetch<I, Positions<I>>{Positions<I>::of(job), job.source, job.dest, bytes_of(job.type)},
      job.geometry.product(&Axis::count));
}

template <class I, class Device>
void put(const Job& job, Device& device) {
  const int64_t cells = job.geometry.product(&Axis::size);
  const Claims<I> claims{
      static_cast<typename Claims<I>::Claim*>(device.allocate(cells, sizeof(I)))};
  device.launch(ClearClaims<I>{claims}, cells);
  device.launch(MakeClaims<I>{claims, Positions<I>::of(job)}, job.geometry.product(&Axis::count));
  device.launch(Fetch<I, Claims<I>>{claims, job.source, job.dest, bytes_of(job.type)}, cells);
}

}  // namespace torch_pool::cuda
