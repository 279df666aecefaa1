// From a window's offset to its winner.
#pragma once

#include "cuda/threads/walk.h"

namespace torch_pool::cuda {

template <class I>
struct Locator {
  Walk<I> walk;
  View<I> offsets;
  uint64_t taps;
  bool pooled_only;  // it gives indices: positions among the pooled dimensions

  static Locator of(const Job& job, const PaddedGeometry& geometry) {
    return {Walk<I>::of(geometry), View<I>::of(job.offsets), uint64_t(geometry.padded.taps()),
            job.op == Op::Indices};
  }

  // The winner's position in the input; -1 if there is none, or if it is a padded zero.
  POOL_DEVICE I position(I window) const {
    const uint64_t whole = offsets.template get<uint64_t>(window);
    if (whole >= taps) return -1;
    I offset = I(whole), position = 0, pitch = 1;
    POOL_LOOP
    for (int d = walk.rank - 1; d >= 0; --d) {
      const Dimension<I>& dim = walk.dims[d];
      const I column = peel(window, dim.gap), rest = d ? offset / dim.axis.offset_range : 0;
      if (!pooled_only) position += column * pitch, pitch *= dim.gap.divisor;
      const I tap = offset - rest * dim.axis.offset_range;
      const I place = dim.axis.origin(peel(window, dim.outputs)) + tap * dim.axis.dilation;
      if (place < 0 || place >= dim.axis.input_size) return -1;
      const I input = dim.element_at(place).input;
      if (input == kPaddedZero) return -1;
      position += input * pitch, pitch *= dim.inputs.divisor, offset = rest;
    }
    return pooled_only ? position : position + window * pitch;
  }
};

// dest[i] = source[locator.position(i)], or zero for position -1. Without a source, the position.
template <class I, class AnyLocator, class Device>
void fetch(const Job& job, const AnyLocator& locator, Range dests, Device& device) {
  const View<I> source = View<I>::of(job.source), dest = View<I>::of(job.dest);
  for_each_index(device, "fetch", dests.size(), [=] POOL_THREAD(int64_t i) {
    i += dests.begin;
    const I from = locator.position(I(i));
    dest.set(I(i), !source.data ? uint64_t(from)
                   : from < 0   ? 0
                                : source.template get<uint64_t>(from));
  });
}

}  // namespace torch_pool::cuda
