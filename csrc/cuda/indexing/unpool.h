// Unpooling and its gradient. Both skip index -1 and assert that no other is out of range.
#pragma once

#undef NDEBUG  // the assertion is part of the contract
#include <cassert>

#include "cuda/indexing/scatter.h"
#include "cuda/indexing/winners.h"

namespace torch_pool::cuda {

// Tensors are [outer, input_size, inner] and [outer, output_size, inner].
template <class I>
struct Positions {
  const int64_t* indices;
  I input_size;
  Divider<I> outputs, inner;

  static Positions of(const Job& job) {
    const Axis& axis = job.geometry.axes[1];
    return {static_cast<const int64_t*>(job.offsets.data), I(axis.input_size),
            Divider<I>::by(axis.output_size),
            Divider<I>::by(job.geometry.product(&Axis::input_size, 2))};
  }

  // The position in the input that an output's index names, or -1.
  POOL_DEVICE I position(I output) const {
    const int64_t index = indices[output];
    const bool index_is_in_range = -1 <= index && index < input_size;
#if defined(__CUDACC__)
    assert(index_is_in_range);
#else
    require(index_is_in_range, "indices must be -1 or from 0 to ", input_size - 1, ", got ", index);
#endif
    if (!index_is_in_range || index < 0) return -1;
    const I column = peel(output, inner);
    return (outputs.quotient(output) * input_size + I(index)) * inner.divisor + column;
  }
};

// For each input from `first` on, 1 more than the last output whose index names it.
template <class I>
struct Claims {
  using Claim = std::conditional_t<sizeof(I) == 4, unsigned, Atomic>;
  Claim* outputs;
  I first;

  POOL_DEVICE I position(I input) const { return I(outputs[input - first]) - 1; }
};

template <class I, class Device>
void unpool(const Job& job, Device& device) {
  using Claim = typename Claims<I>::Claim;
  const Positions<I> positions = Positions<I>::of(job);
  const int64_t inputs = job.geometry.product(&Axis::input_size);
  const int64_t outputs = job.geometry.product(&Axis::output_size);
  if (job.op == Op::UnpoolBackward) return fetch<I>(job, positions, {0, outputs}, device);
  if (job.is_of(Family::Linear))
    return scatter<I>(job, positions, positions.outputs.divisor, device);
  // The inputs take turns, so that their claims fit the scratch.
  const int64_t most = ceil_div(device.room(), sizeof(Claim));
  for (int64_t first = 0; first < inputs; first += most) {
    const Scratch::Scope scope(device);
    const int64_t count = min(inputs - first, most);
    const Claims<I> claims = {static_cast<Claim*>(device.allocate_zeros(count, sizeof(Claim))),
                              I(first)};
    for_each_index(device, "claims", outputs, [=] POOL_THREAD(int64_t output) {
      const I input = positions.position(I(output)) - claims.first;
      if (0 <= input && input < count) raise_to(claims.outputs + input, Claim(output + 1));
    });
    fetch<I>(job, claims, {first, first + count}, device);
  }
}

}  // namespace torch_pool::cuda
