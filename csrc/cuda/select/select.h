// The mechanism for reductions that must see a whole window.
#pragma once

#include "cuda/select/network.h"
#include "cuda/select/radix.h"
#include "cuda/select/runs.h"
#include "cuda/select/scan.h"

namespace torch_pool::cuda {

template <class S, class Device>
void select_with(const Job& job, const PaddedGeometry& geometry, Device& device) {
  const double box = TapCounts(geometry.padded, false).together;
  const double taps =
      geometry.given.footprint ? geometry.given.footprint_taps() : geometry.padded.taps();
  const double windows = job.geometry.product(&Axis::output_size),
               inputs = job.geometry.product(&Axis::input_size);
  const int last = geometry.given.last_pooled();
  // About the instructions of a wavelet matrix, which grow with a window's rows.
  const double rows = min(box / DirectedAxis{geometry.padded.axes[last], false}.max_taps(), taps);
  const double limit = 2000 * (windows * rows + max(inputs, 8 * kBusyThreads));
  const auto by_network = [&](auto size) {
    return ByNetwork<S, size>::launch(job, geometry, limit, device);
  };
  bool is_done = false;
  if (taps <= 9) {
    is_done = by_network(std::integral_constant<int, 9>{});
  } else if (taps <= 25) {
    is_done = by_network(std::integral_constant<int, 25>{});
  } else if constexpr (sizeof(typename S::Key) == 4) {
    is_done = taps <= 32 ? by_network(std::integral_constant<int, 32>{})
                         : taps <= 64 && by_network(std::integral_constant<int, 64>{});
  }
  if (is_done) return;
  if (!geometry.weighted && geometry.padded.taps() <= ByGathering<S>::kTaps)
    return ByGathering<S>::launch(job, geometry, device);
  if constexpr (S::kRanks) {
    if (!geometry.weighted && min(taps, box) >= 1024 && windows * box <= 4 * inputs &&
        ByRadix<S>::launch(job, geometry, box, device))
      return;
  }
  if (!ByScan<S>::launch(job, geometry, limit, device)) ByWavelet<S>::launch(job, geometry, device);
}

inline Job some_results(Job job, int first, int count) {
  const auto list = job.parameters.begin() + (job.reduction->parameter_count - 1);
  job.parameters.erase(list + first + count, job.parameters.end());
  job.parameters.erase(list, list + first);
  job.dest.data = advance(job.dest.data, first * job.pitch, bytes_of(job.dest.type));
  job.offsets.data =
      advance(job.offsets.data, first * (1 + job.blends()) * job.pitch, bytes_of(job.offsets.type));
  return job;
}

template <class Device>
void select(const Job& job, Device& device) {
  if (const int stacked = job.stacked(); stacked > kMaxStacked) {  // which take turns
    for (int first = 0; first < stacked; first += kMaxStacked) {
      const Scratch::Scope scope(device);
      select(some_results(job, first, min(stacked - first, kMaxStacked)), device);
    }
    return;
  }
  const PaddedGeometry geometry = padded_geometry_of(job);
  const Type type = job.source.type;
  const bool is_narrow = !device.is_wide && floats_hold(type) && floats_hold(job.type) &&
                         !geometry.weighted && fits_32_bits(job, geometry);
  Reductions::visit<Family::Rank>(*job.reduction, [&](auto tag) {
    using R = typename decltype(tag)::type;
    is_narrow ? select_with<Selector<R, Scalar<float, int>>>(job, geometry, device)
              : select_with<Selector<R, Scalar<double>>>(job, geometry, device);
  });
}

}  // namespace torch_pool::cuda
