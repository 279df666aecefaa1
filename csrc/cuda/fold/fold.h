// Chooses a fold's ends and its lanes.
#pragma once

#include "cuda/fold/folder.h"

namespace torch_pool::cuda {

// Whether float32 holds the elements, their counts and their sums, and 32 bits the positions.
inline bool fits_floats(const Job& job, const PaddedGeometry& geometry) {
  const Type type = job.input ? job.input.type : job.source ? job.source.type : Type::Float32;
  if (!is_float(type) || type == Type::Float64 || !fits_32_bits(job, geometry)) return false;
  if (job.most_elements() > kMaxExact || job.sums_in_doubles()) return false;
  if (job.op == Op::Pool && job.is_of(Family::Extreme)) return true;
  // A thread may add all its taps one by one.
  const TapCounts taps(geometry.padded, is_backward(job.op));
  return !geometry.repeats && !geometry.weighted &&
         (geometry.given.footprint || job.offsets ? taps.together : taps.by_axis) <=
             (geometry.is_input ? kMaxChain : kMaxChain / 2);
}

template <class L, class Device>
void fold_in(const Job& job, const PaddedGeometry& geometry, Device& device) {
  const bool backward = is_backward(job.op);
  Job over_ones = job;
  over_ones.source = {};
  if (job.finds_winners()) {
    Cells<Tied<L, false>> ties = {};
    if (backward || job.ties == Ties::Split)
      ties = Folder<TiedSums<L>, Device>(over_ones, geometry, device).run_to_cells();
    backward ? Folder<TiedGradients<L>, Device>(job, geometry, device, ties).run()
             : Folder<TiedSums<L>, Device>(job, geometry, device, ties).run();
  } else if (!job.is_of(Family::Linear)) {
    backward ? Folder<WinnerGradients<L>, Device>(job, geometry, device).run()
             : Folder<Winners<L>, Device>(job, geometry, device).run();
  } else if (backward) {
    Cells<Add<L, false>> counts = {};
    if (divides_by_counts(job) || job.parameters.min_count)
      counts = Folder<Sums<L>, Device>(over_ones, geometry, device).run_to_cells();
    Folder<SumGradients<L>, Device>(job, geometry, device, counts).run();
  } else {
    Folder<Sums<L>, Device>(job, geometry, device).run();
  }
}

// A derivative under the tie rule "first" must have its offsets.
template <class Device>
void fold(Job job, Device& device) {
  // An average that counts the padding that it ignores has as many taps as zeros would give it.
  if (divides_by_counts(job) && job.counting == Counting::Padded && !job.mask &&
      job.padding == Padding::Ignore && !job.parameters.min_count)
    job.padding = Padding::Zeros;
  const PaddedGeometry geometry = padded_geometry_of(job);
  if (job.is_of(Family::Statistic)) {
    Reductions::visit<Family::Statistic>(*job.reduction, [&](auto tag) {
      using S = typename decltype(tag)::type;
      job.op == Op::Pool ? Folder<Statistics<S>, Device>(job, geometry, device).run()
                         : Folder<StatisticGradients<S>, Device>(job, geometry, device).run();
    });
  } else if (job.op == Op::Pool && !is_float(job.type)) {
    if (job.is_of(Family::Extreme))
      return Folder<Winners<Scalar<int64_t>>, Device>(job, geometry, device).run();
    if (job.divides() && std::ldexp(job.most_elements(), 8 * bytes_of(job.source.type)) > 0x1p96)
      require_summable(job.most_elements());
    Folder<Sums<Scalar<UInt128>>, Device>(job, geometry, device).run();
  } else if (!device.is_wide && fits_floats(job, geometry)) {
    fold_in<Scalar<float, int>>(job, geometry, device);
  } else {
    fold_in<Scalar<double>>(job, geometry, device);
  }
}

}  // namespace torch_pool::cuda
