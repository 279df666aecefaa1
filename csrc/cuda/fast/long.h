// Long windows at stride 1, with a launch for each dimension.
//
// A thread takes kChunk neighbouring windows. All hold the same middle, so each is a suffix of what
// lies before that, the middle, and a prefix of what lies after. With chunks of 4:
//
//   sources    a b c | d e f g h i j k l m n | o p q
//   window 0   a b c + middle
//   window 1     b c + middle + o
#pragma once

#include "cuda/fast/arithmetic.h"

namespace torch_pool::cuda {

constexpr int kChunk = 13;  // odd, so that the chunks of a warp start in different banks
constexpr int kLongest = 256;

// [outer, sources, inner] to [outer, dests, inner]. A sum's backward is such a pass too.
struct Pass {
  const void* source;
  void* dest;
  const uint16_t* source_offsets;  // those along the later dimensions
  void* dest_offsets;
  int offset_bytes;
  int outer, sources, dests, inner;
  int kernel, before, weight;
  float divisor, sign;
};

// Where rows are innermost, a block brings them through shared memory, laid end to end with their
// padding. Otherwise neighbouring threads have neighbouring columns. Those are Chained if they
// bring offsets.
enum class Lanes { Rows, Columns, Chained };

template <class From, class To, Kind Op, Lanes Have>
struct Long {
  static constexpr bool kHasOffsets = Op == Kind::ArgMax;
  static constexpr int kTogether = 6, kTurns = 3;  // for windows of 31
  static constexpr int kBytes =
      kChunk * (sizeof(From) + sizeof(To) + 2 * kHasOffsets * (Have == Lanes::Chained ? 2 : 1));
  static constexpr int kTile = kChunk * kBlockThreads;

  Pass pass;
  Divider<int> inner, chunks;  // for rows, the latter is the length of a padded row
  int threads;

  template <class Device>
  static void launch(const Pass& pass, Device& device) {
    const int padded = pass.dests + pass.kernel - 1, chunks = ceil_div(pass.dests, kChunk);
    const int threads = Have == Lanes::Rows ? ceil_div(pass.outer * padded, kChunk)
                                            : pass.outer * chunks * pass.inner;
    device.launch_fast("long",
                       Long{pass, Divider<int>::by(pass.inner),
                            Divider<int>::by(Have == Lanes::Rows ? padded : chunks), threads},
                       ceil_div(threads, kBlockThreads));
  }

  template <class Block>
  POOL_DEVICE void operator()(Block& block) const {
    if constexpr (Have == Lanes::Rows) {
      along_rows(block);
    } else {
      block.each([this, first = block.index() * kBlockThreads](int thread) {
        if (first + thread < threads) down_columns(first + thread);
      });
    }
  }

 private:
  // read(i) gives the chunk's source i, and write(j, result) takes its window j.
  template <class Read, class Write>
  POOL_DEVICE void slide(const Read& read, const Write& write) const {
    using R = FoldOf<Op>;
    Tap suffixes[kChunk];
    Tap& middle = suffixes[kChunk - 1] = read(kChunk - 1);
    POOL_LOOP
    for (int i = kChunk; i < pass.kernel; i += kTogether) {
      Tap part = read(i);  // a turn is summed by itself, which rounds less
      POOL_UNROLL
      for (int u = 1; u < kTogether; ++u) {
        const Tap tap = read(i + u);
        if (i + u < pass.kernel) part = R::join(part, tap);
      }
      middle = R::join(middle, part);
    }
    POOL_UNROLL
    for (int j = kChunk - 2; j >= 0; --j) suffixes[j] = R::join(read(j), suffixes[j + 1]);
    write(0, suffixes[0]);
    Tap prefix = {};
    POOL_UNROLL
    for (int j = 1; j < kChunk; ++j) {
      const Tap tap = read(pass.kernel + j - 1);
      prefix = j == 1 ? tap : R::join(prefix, tap);
      write(j, R::join(suffixes[j], prefix));
    }
  }

  POOL_DEVICE float value_at(Cursor at) const {
    return flipped<Op>(widen(load_constant<From>(at.pointer())), pass.sign);
  }

  // `at` counts from these cursors, in that many elements.
  POOL_DEVICE void put(bool exists, Cursor values, Cursor offsets, unsigned pitch, unsigned at,
                       Tap result) const {
    const float value = Op == Kind::Sum ? quotient<To>(result.value, pass.divisor) : result.value;
    values.moved(pitch * sizeof(To), at)
        .store_if(exists, narrow<To>(flipped<Op>(value, pass.sign)));
    if constexpr (kHasOffsets) {
      const Cursor own = offsets.moved(pitch * pass.offset_bytes, at);
      own.store_if(exists & (pass.offset_bytes == 1), uint8_t(result.offset));
      own.store_if(exists & (pass.offset_bytes != 1), uint16_t(result.offset));
    }
  }

  POOL_DEVICE void down_columns(int outer) const {
    const int column = peel(outer, inner), first = peel(outer, chunks) * kChunk;
    const int start = first - pass.before;
    const unsigned from = outer * pass.sources * pass.inner + column, pitch = pass.inner;
    const unsigned to = outer * pass.dests * pass.inner + column;
    const Cursor sources = Cursor::at(pass.source).moved(sizeof(From), from).pinned();
    const Cursor theirs = Cursor::at(pass.source_offsets).moved(2, from).pinned();
    const Cursor values = Cursor::at(pass.dest).moved(sizeof(To), to).pinned();
    const Cursor offsets = Cursor::at(pass.dest_offsets).moved(pass.offset_bytes, to).pinned();
    // The edge is read again in place of the padding. An extreme need not even drop it.
    const auto read = [&](int i) {
      const int row = max(min(start + i, pass.sources - 1), 0);
      Tap tap = {value_at(sources.moved(pitch * sizeof(From), row)),
                 kHasOffsets ? row * pass.weight : 0};
      if (Op == Kind::Sum && row != start + i) tap.value = 0;
      if (Have == Lanes::Chained)
        tap.offset += load_constant<uint16_t>(theirs.moved(pitch * 2, row).pointer());
      return tap;
    };
    slide(read, [&](int j, Tap result) {
      result.offset -= kHasOffsets ? (start + j) * pass.weight : 0;
      put(first + j < pass.dests, values, offsets, pitch, first + j, result);
    });
  }

  template <class Block>
  POOL_DEVICE void along_rows(Block& block) const {
    const auto sources = block.template shared<float, kTile + kBlockThreads + kTogether, 0>();
    const auto values = block.template shared<float, kTile, 1>();
    const auto offsets = block.template shared<int, kHasOffsets ? kTile : 1, 2>();
    const int first = block.index() * kTile;
    static_assert(kLongest <= kBlockThreads, "one more source for each thread is the halo");
    block.each([=, self = this](int thread) {
      const Pass& pass = self->pass;
      POOL_UNROLL
      for (int i = thread, turn = 0; turn <= kChunk; ++turn, i += kBlockThreads) {
        int row = first + i;
        const unsigned x = peel(row, self->chunks) - pass.before;
        const bool exists = x < unsigned(pass.sources);
        const unsigned at = min(unsigned(row) * pass.sources + x, pass.outer * pass.sources - 1);
        const float value = self->value_at(Cursor::at(pass.source).moved(sizeof(From), at));
        sources[i] = exists ? value : KindTraits<Op>::kIdentity;
      }
    });
    block.sync();
    block.each([=, self = this](int thread) {
      const int own = thread * kChunk;
      self->slide([&](int i) { return Tap{sources[own + i], i}; },
                  [&](int j, Tap result) {
                    values[own + j] = result.value;
                    if constexpr (kHasOffsets) offsets[own + j] = result.offset - j;
                  });
    });
    block.sync();
    block.each([=, self = this](int thread) {
      const Pass& pass = self->pass;
      POOL_UNROLL
      for (int i = thread, turn = 0; turn < kChunk; ++turn, i += kBlockThreads) {
        int row = first + i;
        const int x = peel(row, self->chunks);
        Tap result = {values[i], 0};
        // If all elements are -inf, padding must not win.
        if constexpr (kHasOffsets) result.offset = max(int(offsets[i]), pass.before - x);
        self->put((x < pass.dests) & (row < pass.outer), Cursor::at(pass.dest),
                  Cursor::at(pass.dest_offsets), 1, unsigned(row) * pass.dests + x, result);
      }
    });
  }
};

}  // namespace torch_pool::cuda
