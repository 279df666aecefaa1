// Common windows with the channels innermost. A thread owns one pack of channels, and goes down a
// few rows; the cache serves the taps that its windows share.
#pragma once

#include "cuda/fast/window.h"

namespace torch_pool::cuda {

template <class E, Kind Op, int Kernel, int Stride>
struct ChannelsLast {
  using S = Strips<Op, Kernel, Stride, 1, 1>;
  static constexpr const char* kRoute = "channels-last";
  static constexpr int N = kLanes<E>, kTurns = 4, kBytes = kTurns * N * S::bytes(sizeof(E));

  Tensors<E, Op> tensors;
  S strips;
  int threads, channels;
  Divider by_packs, by_columns, by_bands;  // a band is kTurns strips

  template <class Device>
  static void launch(const Job& job, const Image& image, Device& device) {
    const S strips = S::of(image);
    const int64_t packs = image.inner / N, bands = ceil_div(strips.rows.strips, kTurns);
    const int64_t threads = image.outer * bands * strips.columns.strips * packs;
    device.launch_blocks(
        ChannelsLast{Tensors<E, Op>::of(job), strips, int(threads), int(image.inner),
                     Divider::by(packs), Divider::by(strips.columns.strips), Divider::by(bands)},
        ceil_div(threads, kBlockThreads));
  }

  template <class Block>
  POOL_DEVICE void operator()(Block& block) const {
    block.each([this, first = block.index() * kBlockThreads](int thread) {
      if (first + thread >= threads) return;
      const auto pack = by_packs(first + thread), column = by_columns(pack.quotient);
      const auto band = by_bands(column.quotient);
      const int end = min((band.remainder + 1) * kTurns, strips.rows.strips);
      POOL_LOOP
      for (int y = band.remainder * kTurns; y < end; ++y)
        pool(band.quotient, y, column.remainder, pack.remainder * N);
    });
  }

 private:
  POOL_DEVICE void pool(int image, int y, int x, int channel) const {
    // Unsigned, since the position of a tap in the padding may wrap.
    const auto position = [&](Side rows, Side columns, int row, int column) {
      return ((unsigned(image) * rows.size + row) * columns.size + column) * channels + channel;
    };
    const StripAxis &rows = strips.rows, &columns = strips.columns;
    const auto read = [&](int i, int j, bool, bool exists, Tap(&taps)[N]) {
      const unsigned at =
          position(rows.source, columns.source, S::source_rows().first(rows.source, y) + i,
                   S::source_columns().first(columns.source, x) + j);
      Pack values = pack_of<Pack>([](int) { return identity<E, Op>(); });
      OffsetPack<E> offsets = {};
      if (exists) values = tensors.flip(load_constant<Pack>(tensors.source + at));
      if (S::kReadsOffsets && exists) offsets = load_constant<OffsetPack<E>>(tensors.offsets + at);
      POOL_UNROLL
      for (int n = 0; n < N; ++n)
        taps[n] = {widen(lane_of<E>(values, n)), lane_of<uint8_t>(offsets, n)};
    };
    const auto write = [&](int i, int j, Tap(&taps)[N]) {
      const unsigned at = position(rows.dest, columns.dest, S::dest_rows().first(rows.dest, y) + i,
                                   S::dest_columns().first(columns.dest, x) + j);
      store_words(tensors.dest + at,
                  tensors.flip(pack_of<Pack>([&](int n) { return narrow<E>(taps[n].value); })));
      if constexpr (S::kWritesOffsets)
        store_words(tensors.offsets + at,
                    pack_of<OffsetPack<E>>([&](int n) { return uint8_t(taps[n].offset); }));
    };
    strips.template pool<N>(y, x, read, write);
  }
};

}  // namespace torch_pool::cuda
