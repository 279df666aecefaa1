// Unpooling and its gradient. Both skip index -1 and assert that no other is out of range.
#pragma once

#undef NDEBUG  // the assertion is part of the contract
#include <cassert>

#include "core/job.h"
#include "cuda/threads/access.h"

namespace torch_pool::cuda {

// Tensors are [outer, input_size, inner] and [outer, output_size, inner].
template <class I>
struct Positions {
  const int64_t* indices;
  I input_size, output_size, inner;

  static Positions of(const Job& job) {
    const Axis& axis = job.geometry.axes[1];
    return {static_cast<const int64_t*>(job.offsets.data), I(axis.input_size), I(axis.output_size),
            I(job.geometry.product(&Axis::input_size, 2))};
  }

  // The position in the input that an output's index names, or -1.
  POOL_INLINE I position(I output) const {
    const int64_t index = indices[output];
    const bool index_is_in_range = -1 <= index && index < input_size;
#if defined(__CUDA_ARCH__)
    assert(index_is_in_range);
#else
    require(index_is_in_range, "indices must be -1 or from 0 to ", input_size - 1, ", got ", index);
#endif
    if (!index_is_in_range || index < 0) return -1;
    const I column = peel(output, inner);
    return (output / output_size * input_size + I(index)) * inner + column;
  }
};

// dest[i] = source[locator.position(i)], or zero for position -1.
template <class I, class Locator>
struct Fetch {
  using Index = I;
  Locator locator;
  const void* source;
  void* dest;
  int bytes;

  POOL_INLINE void operator()(I index) const {
    const I from = locator.position(index);
    store_bits(dest, bytes, index, from < 0 ? 0 : load_bits(source, bytes, from));
  }
};

// For each input, the last output whose index names it. Threads claim inputs by an atomic maximum,
// whose result does not depend on their order.
template <class I>
struct Claims {
  using Claim = std::conditional_t<sizeof(I) == 4, int, long long>;
  Claim* outputs;

  POOL_INLINE I position(I index) const { return I(outputs[index]); }
};

template <class I>
struct ClearClaims {
  using Index = I;
  Claims<I> claims;

  POOL_INLINE void operator()(I index) const { claims.outputs[index] = -1; }
};

template <class I>
struct MakeClaims {
  using Index = I;
  Claims<I> claims;
  Positions<I> positions;

  POOL_INLINE void operator()(I output) const {
    const I input = positions.position(output);
    if (input < 0) return;
#if defined(__CUDA_ARCH__)
    atomicMax(claims.outputs + input, typename Claims<I>::Claim(output));
#else
    claims.outputs[input] = max(claims.outputs[input], output);
#endif
  }
};

template <class I, class Device>
void unpool_backward(const Job& job, Device& device) {
  device.launch(Fetch<I, Positions<I>>{Positions<I>::of(job), job.source.data, job.dest.data,
                                       bytes_of(job.type)},
                job.geometry.product(&Axis::output_size));
}

template <class I, class Device>
void unpool(const Job& job, Device& device) {
  require(!job.is_of(Family::Linear), "unpooling cannot add up duplicates on CUDA");
  const int64_t inputs = job.geometry.product(&Axis::input_size);
  const Claims<I> claims{
      static_cast<typename Claims<I>::Claim*>(device.allocate(inputs, sizeof(I)))};
  device.launch(ClearClaims<I>{claims}, inputs);
  device.launch(MakeClaims<I>{claims, Positions<I>::of(job)},
                job.geometry.product(&Axis::output_size));
  device.launch(Fetch<I, Claims<I>>{claims, job.source.data, job.dest.data, bytes_of(job.type)},
                inputs);
}

}  // namespace torch_pool::cuda
