// Sends each window's gradient to its winner, at a cost that does not depend on the window.
//
// Atomic additions of floats would round in another order on each run. So each input first learns
// the largest magnitude that it will get. Its terms are then added as integers on that scale.
#pragma once

#include <cmath>

#include "cuda/threads/view.h"

namespace torch_pool::cuda {

// A word holds 40 bits of each float32, or 31 of each float64, and has room for the carries.
template <class T>
struct FixedSums {
  using Bits = std::conditional_t<sizeof(T) == 4, unsigned, Atomic>;
  static constexpr int kWords = sizeof(T) / 4, kBits = kWords == 1 ? 40 : 31;

  Bits* largest;  // the bits of NaN are above those of infinity
  Atomic* words;  // if that is infinite, the halves of the first count the infinities of each sign

  POOL_DEVICE void measure(int64_t at, T term) const {
    raise_to(largest + at, bit_cast<Bits>(std::fabs(term)));
  }

  POOL_DEVICE void add(int64_t at, T term) const {
    if (std::fabs(term) == INFINITY) add_to(words + at * kWords, int64_t(1) << 32 * (term < 0));
    if (!std::isfinite(bit_cast<T>(largest[at]))) return;
    term = std::ldexp(term, kBits - exponent(at));
    POOL_UNROLL
    for (int w = 0; w < kWords; ++w, term = (term - std::rint(term)) * T(Atomic(1) << kBits))
      add_to(words + at * kWords + w, std::llrint(term));
  }

  POOL_DEVICE T value(int64_t at) const {
    const T size = bit_cast<T>(largest[at]);
    const int64_t upper = words[at * kWords], lower = kWords > 1 ? words[at * kWords + 1] : 0;
    if (!std::isfinite(size))
      return upper >> 32 && uint32_t(upper) ? T(NAN) : upper >> 32 ? -size : size;
    return std::ldexp(T(upper) + T(lower) / T(Atomic(1) << kBits), exponent(at) - kBits);
  }

 private:
  POOL_DEVICE int exponent(int64_t at) const {
    return int(largest[at] >> (std::numeric_limits<T>::digits - 1)) +
           std::numeric_limits<T>::min_exponent - 1;
  }
};

// The inputs take turns, so that their sums fit the scratch. Without a source, the gradients are
// ones.
template <class T, class I, class AnyLocator, class Device>
void scatter_in(const Job& job, const AnyLocator& locator, Device& device) {
  using Sums = FixedSums<T>;
  const View<I> source = View<I>::of(job.source), dest = View<I>::of(job.dest);
  const int64_t inputs = job.geometry.product(&Axis::input_size);
  const int64_t most = ceil_div(device.room(), sizeof(T) + 8 * Sums::kWords);
  for (int64_t first = 0; first < inputs; first += most) {
    const Scratch::Scope scope(device);
    const int64_t count = min(inputs - first, most);
    const Sums sums = {static_cast<typename Sums::Bits*>(device.allocate_zeros(count, sizeof(T))),
                       static_cast<Atomic*>(device.allocate_zeros(count, 8 * Sums::kWords))};
    for (const bool adds : {false, true}) {
      for_each_index(device, "scatter", job.geometry.product(&Axis::output_size),
                     [=] POOL_THREAD(int64_t i) {
                       const int64_t at = locator.position(I(i)) - first;
                       if (at < 0 || at >= count) return;
                       const T term = source.data ? source.template get<T>(I(i)) : 1;
                       adds ? sums.add(at, term) : sums.measure(at, term);
                     });
    }
    for_each_index(device, "scatter", count,
                   [=] POOL_THREAD(int64_t i) { dest.set(I(first + i), sums.value(i)); });
  }
}

// An input gets no more than `terms`.
template <class I, class AnyLocator, class Device>
void scatter(const Job& job, const AnyLocator& locator, double terms, Device& device) {
  if (job.dest.type == Type::Float64 || terms > 1 << 22)
    return scatter_in<double, I>(job, locator, device);
  scatter_in<float, I>(job, locator, device);
}

}  // namespace torch_pool::cuda
