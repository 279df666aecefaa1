// The mechanism for reductions that must see a whole window.
#pragma once

#include "cuda/select/network.h"
#include "cuda/select/tiles.h"

namespace torch_pool::cuda {

template <class S, class Device>
void select_with(const Job& job, const PaddedGeometry& geometry, Device& device) {
  using I = typename S::I;
  constexpr int kSmall = 9, kLarge = sizeof(I) == 4 ? 32 : 16;  // the latter fills 32 KB
  const double taps = geometry.given.footprint ? geometry.given.footprint_taps()
                                               : TapCounts(geometry.padded, false).together;
  if (geometry.weighted || taps > kLarge) return ByWavelet<S>::launch(job, geometry, device);
  const I windows = job.geometry.product(&Axis::output_size);
  const I blocks = ceil_div(windows, kBlockThreads);
  const S selector = S::of(job, geometry, device);
  taps <= kSmall ? device.launch("network", ByNetwork<S, kSmall>{selector, windows}, blocks)
                 : device.launch("network", ByNetwork<S, kLarge>{selector, windows}, blocks);
}

template <class Device>
void select(const Job& job, Device& device) {
  const PaddedGeometry geometry = padded_geometry_of(job);
  const bool is_narrow = !device.is_wide && bytes_of(job.source.type) <= 4 && !geometry.weighted &&
                         fits_32_bits(job, geometry);
  Reductions::visit<Family::Rank>(*job.reduction, [&](auto tag) {
    using R = typename decltype(tag)::type;
    is_narrow ? select_with<Selector<R, Scalar<float, int>>>(job, geometry, device)
              : select_with<Selector<R, Scalar<double>>>(job, geometry, device);
  });
}

}  // namespace torch_pool::cuda
