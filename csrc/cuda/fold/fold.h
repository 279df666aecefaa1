// Chooses a fold's ends and its lanes.
#pragma once

#include "cuda/fold/folder.h"
#include "cuda/fold/statistic_ends.h"

namespace torch_pool::cuda {

// Whether float32 holds the elements and adds them up well enough, and 32 bits hold the positions.
inline bool fits_floats(const Job& job, const PaddedGeometry& geometry) {
  const Type type = job.input ? job.input.type : job.source ? job.source.type : Type::Float32;
  if (!floats_hold(type) || !fits_32_bits(job, geometry)) return false;
  if (job.min_count > kMaxExact / 2 || job.most_elements() > 0x1p60) return false;
  if (job.op == Op::Pool && job.is_of(Family::Extreme)) return true;
  if (job.is_of(Family::Linear) && !is_float(type))  // those are summed exactly
    return is_float(job.type) && std::ldexp(job.most_elements(), 8 * bytes_of(type)) <= kMaxExact;
  // A thread may add a 32nd of the taps; see Total in cells.h.
  return TapCounts(geometry.padded, true).by_axis <= 1 << 22;
}

// Calls f(std::bool_constant). To compile fewer kernels, wide lanes always take the true one.
template <class L, class F>
void with_flag(bool flag, const F& f) {
  if constexpr (kIsNarrow<L>) {
    if (!flag) return f(std::false_type{});
  }
  f(std::true_type{});
}

template <class L, class Device, class T = typename L::Lane>
void fold_in(const Job& job, const PaddedGeometry& geometry, int* alarms, Device& device) {
  const bool backward = is_backward(job.op), has_least = job.min_count > 0;
  Call<L> call = call_of<L>(job, geometry);
  call.alarms = alarms;
  const auto run = [&](auto ends) {
    Folder<decltype(ends), Device>(job, geometry, call, device).run();
  };
  // Folds ones into what a derivative must know of each window.
  const auto count = [&](auto ends, bool has_counts, bool has_keys) {
    const int64_t windows = job.geometry.product(&Axis::output_size);
    const int bytes = call.has_short_ties ? 4 : sizeof(T);
    Job ones = job;
    ones.op = Op::Jvp, ones.source = {}, ones.counting = Counting::Constant, ones.divisor = 1;
    ones.dest = {has_counts ? device.allocate(windows, bytes) : nullptr,
                 bytes == 4 ? Type::Float32 : Type::Float64};
    if (has_keys) ones.offsets = {device.allocate(windows, bytes), integer_of(bytes)};
    Folder<decltype(ends), Device>(ones, geometry, call_of<L>(ones, geometry), device).run();
    call.counts = ones.dest.data, call.keys = ones.offsets.data;
  };
  if (job.is_of(Family::Statistic)) {
    Reductions::visit<Family::Statistic>(*job.reduction, [&](auto tag) {
      using S = typename decltype(tag)::type;
      const auto parameters = S::template Parameters<T>::of(job.parameters);
      static_assert(sizeof(parameters) <= sizeof(call.parameters));
      memcpy(call.parameters, &parameters, sizeof(parameters));
      backward ? run(StatisticGradients<typename S::Gradient, L>{}) : run(Statistics<S, L>{});
    });
  } else if (job.finds_winners()) {
    with_flag<L>(has_least, [&](auto counts) {
      if (backward || call.splits)
        count(TiedSums<L, false, counts>{}, call.splits || has_least, backward);
      backward ? run(TiedSums<L, true, false>{}) : run(TiedSums<L, false, counts>{});
    });
  } else if (job.is_of(Family::Linear) && backward) {
    if (call.by_counts || has_least) count(Sums<L, !kIsNarrow<L>>{}, true, false);
    run(SumGradients<L>{});
  } else if (job.is_of(Family::Linear)) {
    with_flag<L>(call.by_counts || has_least, [&](auto counts) { run(Sums<L, counts>{}); });
  } else if (backward) {
    with_flag<L>(!job.has_any_winners(), [&](auto chained) { run(WinnerGradients<L, chained>{}); });
  } else if (has_least) {
    run(Extremes<L, true, true>{});
  } else {
    with_flag<L>(bool(job.offsets), [&](auto finds) { run(Extremes<L, finds, !kIsNarrow<L>>{}); });
  }
}

// A derivative under the tie rule "first" must have its offsets.
template <class Device>
void fold(Job job, Device& device) {
  // An average that counts the padding that it ignores has as many taps as zeros would give it.
  if (divides_by_counts(job) && job.counting == Counting::Padded && !job.mask &&
      job.padding == Padding::Ignore && !job.min_count)
    job.padding = Padding::Zeros;
  const PaddedGeometry geometry = padded_geometry_of(job);
  const auto run = [&](auto ends) {
    using E = decltype(ends);
    Folder<E, Device>(job, geometry, call_of<typename E::Lanes>(job, geometry), device).run();
  };
  if (device.is_wide || !fits_floats(job, geometry)) {
    if (job.op != Op::Pool || is_float(job.type))
      return fold_in<Scalar<double>>(job, geometry, {}, device);
    if (job.is_of(Family::Extreme)) return run(Extremes<Scalar<int64_t>, true, false>{});
    if (job.divides() && std::ldexp(job.most_elements(), 8 * bytes_of(job.source.type)) > 0x1p96)
      require_summable(job.most_elements());
    return run(Sums<Scalar<UInt128>, true>{});
  }
  if (!job.is_of(Family::Statistic)) return fold_in<Scalar<float, int>>(job, geometry, {}, device);
  // See Note [Alarms] in call.h.
  int* const alarms = static_cast<int*>(device.allocate_zeros(kAlarms, sizeof(int)));
  fold_in<Scalar<float, int>>(job, geometry, alarms, device);
  fold_in<Scalar<double>>(job, geometry, alarms, device);
}

}  // namespace torch_pool::cuda
