// Sends each window's gradient to its winner, at a cost that does not depend on the window.
//
// Atomic additions of floats would round in another order on each run. So each input first learns
// the largest magnitude that it will get. Its terms are then added as integers of 62 bits on that
// scale, in two halves that have room for 2^32 of them.
#pragma once

#include <cmath>

#include "cuda/threads/view.h"

namespace torch_pool::cuda {

struct FixedSum {
  Atomic largest;    // the bits of a double. Those of NaN are above those of infinity
  Atomic halves[2];  // if that is infinite, they count the positive and the negative infinities

  POOL_DEVICE int exponent() const { return int(largest >> 52) - 1022; }
  POOL_DEVICE bool is_finite() const { return largest >> 52 < 0x7ff; }

  POOL_DEVICE void add(double term) {
    if (!is_finite()) {
      if (std::fabs(term) == INFINITY) add_to(&halves[term < 0], 1);
      return;
    }
    const double scaled = std::ldexp(term, 31 - exponent()), upper = std::trunc(scaled);
    add_to(&halves[0], int64_t(upper));
    if (scaled != upper) add_to(&halves[1], std::llrint((scaled - upper) * 0x1p31));
  }

  POOL_DEVICE double value() const {
    if (is_finite())
      return std::ldexp(int64_t(halves[0]) + int64_t(halves[1]) * 0x1p-31, exponent() - 31);
    return halves[0] && halves[1] ? NAN : bit_cast<double>(largest) * (halves[1] ? -1 : 1);
  }
};

// Without a source, the gradients are ones.
template <class I, class AnyLocator, class Device>
void scatter(const Job& job, const AnyLocator& locator, Device& device) {
  const int64_t inputs = job.geometry.product(&Axis::input_size);
  auto* const sums = static_cast<FixedSum*>(device.allocate_zeros(inputs, sizeof(FixedSum)));
  const View<I> source = View<I>::of(job.source), dest = View<I>::of(job.dest);
  for (const bool adds : {false, true}) {
    for_each_index(device, "scatter", job.geometry.product(&Axis::output_size),
                   [=] POOL_THREAD(int64_t i) {
                     const I at = locator.position(I(i));
                     if (at < 0) return;
                     const double term = source.data ? source.template get<double>(I(i)) : 1;
                     const Atomic size = bit_cast<Atomic>(term) << 1 >> 1;
                     adds ? sums[at].add(term) : raise_to(&sums[at].largest, size);
                   });
  }
  for_each_index(device, "scatter", inputs,
                 [=] POOL_THREAD(int64_t i) { dest.set(I(i), sums[i].value()); });
}

}  // namespace torch_pool::cuda
