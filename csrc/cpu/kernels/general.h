// Any windows over one or two dimensions, with the channels in the lanes. Each dimension lists runs
// of destinations whose taps are alike, and the kernel folds those taps a few vectors at a time.
//
// Three taps at stride 2 with padding 1, over eight inputs, make two runs:
//
//   output 0         2 taps from input 0
//   outputs 1 to 3   3 taps from input 1, then from 2 further each time
#pragma once

#include "cpu/kernels/access.h"

namespace torch_pool::POOL_TARGET {

// Where a pixel's taps start, where it goes, and its first tap's offset; or a step in those.
struct Place {
  int64_t from, to, offset;

  POOL_INLINE void operator+=(Place by) { from += by.from, to += by.to, offset += by.offset; }
};

// A run of rows by a run of columns: pixels that all have the same grid of taps.
struct PixelGrid {
  int64_t rows, columns, channels;
  int64_t row_taps, column_taps;
  Place first = {}, row_step = {}, column_step = {};
};

template <class F>
POOL_INLINE void for_each_pixel(const PixelGrid& grid, const F& f) {
  Place row = grid.first;
  for (int64_t rows = grid.rows; rows > 0; --rows, row += grid.row_step) {
    Place pixel = row;
    for (int64_t columns = grid.columns; columns > 0; --columns, pixel += grid.column_step)
      f(pixel);
  }
}

template <class R, class E, class G>
__attribute__((noinline)) void fold_grid(const GeneralParams& p, const PixelGrid& params) {
  using T = typename R::Lane;
  using A = typename R::A;
  constexpr int kCount = G::kCount;
  const PixelGrid grid = params;  // a copy, which no store can alias
  const Source source = p.source;
  const double taps_of_each = max(grid.row_taps * grid.column_taps, 1);
  const Writer<R> writer(p.dest, p.divides_by_taps ? Scale{taps_of_each, true} : p.scale);
  const int64_t source_ahead = p.source_ahead, row_jump = p.rows.step * p.rows.source_pitch;
  const int64_t jump = p.columns.step * p.columns.source_pitch;
  const int64_t row_length = grid.column_taps * jump;
  constexpr int kBytes = kCount * kLanes<T> * sizeof(E);
  const Int<T> weight = p.columns.weight;
  const auto row_step = splat(Int<T>(p.rows.offset_step * p.rows.weight));
  const auto step = splat(Int<T>(p.columns.offset_step * p.columns.weight));

  const auto fold = [&](A(&results)[kCount], int64_t at, IntVec<T> offset) POOL_LAMBDA {
    const auto read_taps = [&](A(&taps)[kCount]) POOL_LAMBDA {
      read<R, E, G::kPartial>(taps, source, at);
      if (source_ahead) prefetch<kBytes>(static_cast<const E*>(source.values) + at, source_ahead);
      each<kCount>([&](int u) POOL_LAMBDA { taps[u] = R::tap(taps[u], offset, weight); });
      at += jump;
      offset += step;
    };
    IntVec<T> row_offset = offset;
    int64_t row_end = at + row_length;
    read_taps(results);
    for (int64_t rows = grid.row_taps;;) {
      A taps[2][kCount];
      if constexpr ((R::kKeyed || !(R::kReadsOffsets || R::kWritesOffsets)) && !G::kPartial &&
                    R::kFields == 1) {  // cheaper in pairs
        while (at + jump < row_end) {
          each<2>([&](int i) POOL_LAMBDA { read_taps(taps[i]); });
          each<kCount>(
              [&](int u) POOL_LAMBDA { results[u] = join<R>(results[u], taps[0][u], taps[1][u]); });
        }
      }
      while (at != row_end) {
        read_taps(taps[0]);
        each<kCount>([&](int u) POOL_LAMBDA { results[u] = R::join(results[u], taps[0][u]); });
      }
      if (--rows == 0) return;
      row_end += row_jump;
      at = row_end - row_length;
      offset = row_offset += row_step;
    }
  };

  const bool empty = grid.row_taps == 0 || grid.column_taps == 0;
  for_each_pixel(grid, [&](Place pixel) POOL_LAMBDA {
    for_each_group<T, G>(grid.channels, [&](int64_t channel, int64_t room) POOL_LAMBDA {
      A results[kCount];
      if (POOL_LIKELY(!empty)) {
        fold(results, pixel.from + channel, splat(Int<T>(pixel.offset)));
      } else {
        each<kCount>([&](int u) POOL_LAMBDA { results[u] = R::identity(); });
      }
      writer.write(results, pixel.to + channel, room);
    });
  });
}

// The same for that many taps in all, which leaves no loop but those over the destinations.
template <class R, int Taps>
__attribute__((noinline)) void fold_few(const GeneralParams& p, const PixelGrid& params) {
  using T = typename R::Lane;
  using A = typename R::A;
  const PixelGrid grid = params;  // a copy, which no store can alias
  const Source source = p.source;
  const Writer<R> writer(p.dest, p.divides_by_taps ? Scale{Taps, true} : p.scale);
  const Int<T> weight = p.columns.weight;
  const T *sources = static_cast<const T*>(source.values), *dests = static_cast<T*>(p.dest.values);
  int64_t jumps[Taps];
  Int<T> offsets[Taps];
  int64_t i = 0, j = 0;
  each<Taps>([&](int tap) POOL_LAMBDA {
    jumps[tap] =
        i * p.rows.step * p.rows.source_pitch + j * p.columns.step * p.columns.source_pitch;
    offsets[tap] = i * p.rows.offset_step * p.rows.weight + j * p.columns.offset_step * weight;
    if (++j == grid.column_taps) j = 0, ++i;
  });
  const auto fold = [&](Place pixel, int64_t channel) POOL_LAMBDA {
    if constexpr (R::kTakesElements) {
      const T* first = sources + pixel.from + channel;
      Vec<T> elements[R::kFieldsRead][Taps];
      each<R::kFieldsRead>([&](int f) POOL_LAMBDA {
        each<Taps>([&](int tap) POOL_LAMBDA {
          elements[f][tap] = load<T>(first + f * source.field_pitch + jumps[tap]);
        });
      });
      return writer.write({R::of_elements(elements)}, pixel.to + channel, kLanes<T>);
    }
    A taps[Taps][1];
    each<Taps>([&](int tap) POOL_LAMBDA {
      read<R, T, false>(taps[tap], source, pixel.from + channel + jumps[tap]);
      taps[tap][0] = R::tap(taps[tap][0], splat(Int<T>(pixel.offset + offsets[tap])), weight);
    });
    A total = taps[0][0];
    each<(Taps - 1) / 2>([&](int pair) POOL_LAMBDA {
      total = join<R>(total, taps[2 * pair + 1][0], taps[2 * pair + 2][0]);
    });
    writer.write({Taps % 2 ? total : R::join(total, taps[Taps - 1][0])}, pixel.to + channel,
                 kLanes<T>);
  };
  const int64_t source_ahead = p.source_ahead, dest_ahead = p.dest_ahead;
  const int64_t last = grid.channels - 2 * kLanes<T>;
  // A short run is mostly its loops' set-up, so it has just one.
  if (grid.channels < 8 * kLanes<T> && !source_ahead) {
    return for_each_pixel(grid, [&](Place pixel) POOL_LAMBDA {
      for_each_group<T, Group<1, false>>(grid.channels, [&](int64_t channel, int64_t) POOL_LAMBDA {
        fold(pixel, channel);
        if (dest_ahead) prefetch(dests + pixel.to + channel, dest_ahead);
      });
    });
  }
  for_each_pixel(grid, [&](Place pixel) POOL_LAMBDA {
    int64_t channel = 0;
    for (; channel <= last; channel += 2 * kLanes<T>) {
      fold(pixel, channel), fold(pixel, channel + kLanes<T>);
      if (source_ahead) {
        each<Taps>([&](int tap) POOL_LAMBDA {
          prefetch<2 * kVectorBytes>(sources + pixel.from + channel + jumps[tap], source_ahead);
        });
      }
      if (dest_ahead) prefetch<2 * kVectorBytes>(dests + pixel.to + channel, dest_ahead);
    }
    for (; channel < grid.channels; channel += kLanes<T>)
      fold(pixel, min(channel, last + kLanes<T>));
  });
}

// Returns false if there is no such kernel. Only the folds of training are worth compiling.
template <class R, class E, int... Taps>
bool try_few([[maybe_unused]] const GeneralParams& p, [[maybe_unused]] const PixelGrid& grid,
             std::integer_sequence<int, Taps...>) {
  if constexpr (std::is_same_v<E, float> && (R::kFields == 1 || R::kTakesElements) &&
                R::kNumbersTaps && R::kPicks != Picks::Least && (kVectorBytes > 16 || POOL_NEON)) {
    const int64_t taps = grid.channels >= kLanes<float> ? grid.row_taps * grid.column_taps : 0;
    return ((taps == Taps + 1 && (fold_few<R, Taps + 1>(p, grid), true)) || ...);
  }
  return false;
}

template <class R, class E>
struct General {
  static constexpr bool kExists = !R::kCounts;

  static void run(const GeneralParams& p) {
    const auto place = [](const TapRuns& axis, TapRun::Position at) {
      return Place{at.source * axis.source_pitch, at.dest * axis.dest_pitch,
                   at.offset * axis.weight};
    };
    for (const TapRun* row = p.rows.begin; row != p.rows.end; ++row) {
      for (const TapRun* column = p.columns.begin; column != p.columns.end; ++column) {
        PixelGrid grid = {row->dests, column->dests, p.channels, row->taps, column->taps};
        grid.first = {p.source_at, p.dest_at, 0};
        grid.first += place(p.rows, row->first);
        grid.first += place(p.columns, column->first);
        grid.row_step = place(p.rows, row->step);
        const Place step = grid.column_step = place(p.columns, column->step);
        // At stride 1 the channels of neighbouring pixels form one long run.
        const bool joins = step.from == p.channels && step.to == p.channels && step.offset == 0;
        if (joins) grid.channels *= std::exchange(grid.columns, 1);
        constexpr int kMostFew = R::kBeside == Beside::Nothing ? 9 : 5;
        if (try_few<R, E>(p, grid, std::make_integer_sequence<int, kMostFew>{})) continue;
        visit_group<R, (R::kReadsOffsets && R::kWritesOffsets) || (R::kFields > 1)>(
            grid.channels, [&](auto g) { fold_grid<R, E, decltype(g)>(p, grid); });
      }
    }
  }
};

void add_general(Kernels& table, Type lane) {
  visit_lane(lane, [&](auto zero) {
    using T = decltype(zero);
    table.general = find_reader<GeneralKernel, General, T>;
  });
}

}  // namespace torch_pool::POOL_TARGET
