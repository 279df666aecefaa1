// Global pooling of [outer, length, inner], where `inner` is 1 or whole packs of channels.
#pragma once

#include "cuda/fast/arithmetic.h"
#include "cuda/fold/folder.h"

namespace torch_pool::cuda {

struct Lines {
  int64_t outer, length, inner;
  float divisor;
  int offset_bytes;
};

template <class F>
POOL_DEVICE void visit_offsets(uint8_t* offsets, int bytes, const F& f) {
  if (bytes == 1) return f(offsets);
  bytes == 2 ? f(reinterpret_cast<uint16_t*>(offsets)) : f(reinterpret_cast<uint32_t*>(offsets));
}

// A window's parts are threads of one block. They take its packs in turn, and join their results in
// a tree. If that would leave the GPU idle, windows are first split among blocks, and a
// step joins the splits.
template <class E, Kind Op, bool HasChannels>
struct Global {
  static constexpr int V = kLanes<E>, N = HasChannels ? V : 1;  // a thread's windows
  static constexpr int kTogether = 4, kTurns = 2, kBytes = kTurns * kTogether * kPackBytes;
  // With more turns a sum would round too often.
  static constexpr int kMaxTurns = 64;
  using L = Scalar<float, int>;
  using Ends = std::conditional_t<Op == Kind::Sum, Sums<L, false>, Extremes<L, true, false>>;
  using Packed = typename Ends::Cell::Packed;

  Tensors<E, Op> tensors;
  int windows, length, inner, size, offset_bytes;  // each split counts as a window
  float divisor;
  int shift;  // there are 2^shift parts
  int split_length;
  Divider<int> packs, splits;
  Packed* cells;  // the results of splits

  template <class Device>
  static bool launch(const Job& job, const Lines& lines, Device& device) {
    const int64_t whole = lines.outer * lines.inner / N;
    const int64_t packs = HasChannels ? lines.length : lines.length / V + 1;
    // Two neighbouring threads read neighbouring packs, which make one sector of the cache.
    int shift = !HasChannels && packs > 2;
    const int most = HasChannels ? 7 : 8;
    const auto turns = [&] { return ceil_div(packs, kTogether << shift); };
    while (shift < most && turns() > (whole << shift < kBusyThreads ? 1 : HasChannels ? 16 : 2))
      ++shift;
    const int64_t wanted =
        max(clamp(kBusyThreads / 2 / (whole << shift), 1, max(packs >> shift, 1)),
            ceil_div(turns(), kMaxTurns));
    const int64_t split_length = round_up(ceil_div(lines.length, wanted), V);
    const int64_t splits = ceil_div(lines.length, split_length), windows = whole * splits;
    Global body = {Tensors<E, Op>::of(job),
                   int(windows),
                   int(lines.length),
                   int(lines.inner),
                   int(lines.outer * lines.length * lines.inner),
                   lines.offset_bytes,
                   lines.divisor,
                   shift,
                   int(split_length),
                   Divider<int>::by(lines.inner / N),
                   Divider<int>::by(splits),
                   {}};
    if (splits > 1) body.cells = static_cast<Packed*>(device.allocate(windows * N, sizeof(Packed)));
    device.launch_fast("global", body, ceil_div(windows, kBlockThreads >> shift));
    if (splits == 1) return true;
    const PaddedGeometry geometry = padded_geometry_of(job);
    Folder<Ends, Device>(job, geometry, call_of<L>(job, geometry), device)
        .finish_from(body.cells, splits);
    return true;
  }

  template <class Block>
  POOL_DEVICE void operator()(Block& block) const {
    const Partials<Block> partials = {
        block.template shared<float, N * kBlockThreads, 0>(),
        block.template shared<int, Op == Kind::ArgMax ? N * kBlockThreads : 1, 1>()};
    const int first = block.index() * (kBlockThreads >> shift);
    block.each([=, self = this](int thread) {
      self->fold(self->share_of(first, thread), partials, thread);
    });
    POOL_LOOP
    for (int half = 1 << shift >> 1; half > 0; half >>= 1) {
      block.sync();
      block.each([=, self = this](int thread) {
        if (self->share_of(first, thread).part < half) self->join_parts(partials, thread, half);
      });
    }
    block.each([=, self = this](int thread) {
      self->finish(self->share_of(first, thread), partials, thread);
    });
  }

 private:
  struct Share {
    int window, part;
  };

  template <class Block>
  struct Partials {
    typename Block::template Array<float> values;
    typename Block::template Array<int> offsets;

    POOL_DEVICE Tap get(int thread, int n) const {
      const int at = n * kBlockThreads + thread;
      return {values[at], Op == Kind::ArgMax ? offsets[at] : 0};
    }
    POOL_DEVICE void set(int thread, int n, Tap tap) const {
      values[n * kBlockThreads + thread] = tap.value;
      if (Op == Kind::ArgMax) offsets[n * kBlockThreads + thread] = tap.offset;
    }
  };

  POOL_DEVICE Share share_of(int first, int thread) const {
    if (HasChannels)
      return {first + (thread & ((kBlockThreads >> shift) - 1)), (thread << shift) / kBlockThreads};
    return {first + (thread >> shift), thread & ((1 << shift) - 1)};
  }

  template <class P>
  POOL_DEVICE void fold(Share share, P partials, int thread) const {
    constexpr float kIdentity = KindTraits<Op>::kIdentity;
    Tap totals[N];
    POOL_UNROLL
    for (Tap& total : totals) total = {kIdentity, 0};
    int image = min(share.window, windows - 1);
    const int pack = peel(image, packs), skipped = peel(image, splits) * split_length;
    const int begin = (image * length + skipped) * inner + pack * N;
    const int taps = min(length - skipped, split_length);
    // Without channels, a pack holds several taps, and the first may start before the window.
    constexpr int kTaps = V / N;
    const int step = kTaps << shift, end = share.window < windows ? taps : -V;
    POOL_LOOP
    for (int tap = share.part * kTaps - (begin & (kTaps - 1)); tap < end; tap += kTogether * step) {
      Pack read_packs[kTogether];
      POOL_UNROLL
      for (int u = 0; u < kTogether; ++u) {
        read_packs[u] = pack_of<Pack>([](int) { return identity<E, Op>(); });
        if (tap + u * step < end)
          read_packs[u] = tensors.flip(read(begin + (tap + u * step) * inner));
      }
      // A turn is summed by itself, which rounds less.
      Tap sums[N] = {};
      POOL_UNROLL
      for (int i = 0; i < kTogether * V; ++i) {
        const int offset = tap + i / V * step + i % kTaps;
        const float value = widen(lane_of<E>(read_packs[i / V], i % V));
        Tap& total = (Op == Kind::Sum ? sums : totals)[i % N];
        total = FoldOf<Op>::join(
            total, {HasChannels || unsigned(offset) < unsigned(taps) ? value : kIdentity, offset});
      }
      POOL_UNROLL
      for (int n = 0; Op == Kind::Sum && n < N; ++n) totals[n].value += sums[n].value;
    }
    POOL_UNROLL
    for (int n = 0; n < N; ++n)
      partials.set(thread, n, {totals[n].value, totals[n].offset + skipped});
  }

  // The tensor may end inside its last pack.
  POOL_DEVICE Pack read(int at) const {
    if (HasChannels || at + V <= size) return load_constant<Pack>(tensors.source + at);
    return pack_of<Pack>([&](int n) { return tensors.source[min(at + n, size - 1)]; });
  }

  template <class P>
  POOL_DEVICE void join_parts(P partials, int thread, int half) const {
    const int other = thread + (HasChannels ? half * (kBlockThreads >> shift) : half);
    POOL_UNROLL
    for (int n = 0; n < N; ++n) {
      partials.set(thread, n,
                   join_unordered<FoldOf<Op>>(partials.get(thread, n), partials.get(other, n)));
    }
  }

  template <class P>
  POOL_DEVICE void finish(Share share, P partials, int thread) const {
    if (share.part > 0 || share.window >= windows) return;
    if (cells) {
      POOL_UNROLL
      for (int n = 0; n < N; ++n) {
        const Tap tap = partials.get(thread, n);
        if constexpr (Op == Kind::Sum) cells[share.window * N + n] = {{tap.value}};
        if constexpr (Op != Kind::Sum)
          cells[share.window * N + n] = {
              {unsigned(key_of<L, false>(tap.value)), unsigned(tap.offset)}};
      }
      return;
    }
    const auto result = [&](int n) {
      const float value = partials.get(thread, n).value;
      return narrow<E>(Op == Kind::Sum ? quotient<E>(value, divisor) : value);
    };
    if constexpr (HasChannels) {
      store_words(tensors.dest + share.window * N, tensors.flip(pack_of<Pack>(result)));
    } else {
      tensors.dest[share.window] = tensors.flip(result(0));
    }
    POOL_UNROLL
    for (int n = 0; Op == Kind::ArgMax && n < N; ++n)
      visit_offsets(tensors.offsets, offset_bytes, [&](auto* offsets) {
        offsets[share.window * N + n] = partials.get(thread, n).offset;
      });
  }
};

// A thread fills a few packs of the input. With channels they lie in the same windows; without,
// each lies in one or two.
template <class E, Kind Op, bool HasChannels>
struct GlobalBackward {
  static constexpr int V = kLanes<E>, kTurns = HasChannels ? 8 : 4, kBytes = kTurns * kPackBytes;

  Tensors<E, Op> tensors;
  int threads, length, inner, size, offset_bytes;
  float divisor;
  Divider<int> packs, along;  // with channels, the latter is the threads along the length

  template <class Device>
  static bool launch(const Job& job, const Lines& lines, Device& device) {
    if (!HasChannels && lines.length < V) return false;
    const int64_t size = lines.outer * lines.length * lines.inner,
                  along = ceil_div(lines.length, kTurns);
    const int64_t threads =
        HasChannels ? lines.outer * along * lines.inner / V : ceil_div(size, V * kTurns);
    device.launch_fast("global",
                       GlobalBackward{Tensors<E, Op>::of(job), int(threads), int(lines.length),
                                      int(lines.inner), int(size), lines.offset_bytes,
                                      lines.divisor, Divider<int>::by(max(lines.inner / V, 1)),
                                      Divider<int>::by(HasChannels ? along : lines.length)},
                       ceil_div(threads, kBlockThreads));
    return true;
  }

  template <class Block>
  POOL_DEVICE void operator()(Block& block) const {
    block.each([this, first = block.index() * kBlockThreads](int thread) {
      if constexpr (HasChannels) {
        if (first + thread < threads) fill_channels(first + thread);
      } else {
        const int end = min((first + kBlockThreads) * kTurns * V, size);
        POOL_LOOP
        for (int at = (first * kTurns + thread) * V; at < end; at += kBlockThreads * V)
          fill_plane(at);
      }
    });
  }

 private:
  struct Gradient {
    E value;
    unsigned offset;

    POOL_DEVICE E at(int tap) const {
      return Op == Kind::SumBackward || offset == unsigned(tap) ? value : E{};
    }
  };

  POOL_DEVICE Gradient gradient_of(int window, E value) const {
    if (Op == Kind::SumBackward) return {narrow<E>(quotient<E>(widen(value), divisor)), 0};
    Gradient gradient = {value, 0};
    visit_offsets(tensors.offsets, offset_bytes,
                  [&](auto* offsets) { gradient.offset = offsets[window]; });
    return gradient;
  }

  POOL_DEVICE void fill_channels(int thread) const {
    int image = thread;
    const int channel = peel(image, packs) * V, first = peel(image, along);
    const int window = image * inner + channel;
    const Pack values = load_constant<Pack>(tensors.source + window);
    Gradient gradients[V];
    POOL_UNROLL
    for (int n = 0; n < V; ++n) gradients[n] = gradient_of(window + n, lane_of<E>(values, n));
    POOL_LOOP
    for (int tap = first; tap < length; tap += along.divisor) {
      store_words(tensors.dest + ((image * length + tap) * inner + channel),
                  pack_of<Pack>([&](int n) { return gradients[n].at(tap); }));
    }
  }

  POOL_DEVICE void fill_plane(int at) const {
    int first = at;
    const int tap = peel(first, along), next = first + (at - tap + length < size);
    const Gradient a = gradient_of(first, tensors.source[first]),
                   b = gradient_of(next, tensors.source[next]);
    const Pack pack = pack_of<Pack>(
        [&](int n) { return tap + n < length ? a.at(tap + n) : b.at(tap + n - length); });
    if (at + V <= size) return store_words(tensors.dest + at, pack);
    POOL_UNROLL
    for (int n = 0; n < V - 1; ++n) {
      if (at + n < size) tensors.dest[at + n] = lane_of<E>(pack, n);
    }
  }
};

}  // namespace torch_pool::cuda
