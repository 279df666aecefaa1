// The fused kernel for planes: lanes run along a line, whose stride is 1 to 4.
//
// A chunk reads N vectors of each row and writes the destinations that they decide, then rubbish,
// which the next chunk overwrites.
#pragma once

namespace torch_pool::POOL_TARGET {

template <class F, int Stride>
class LineKernel {
  using T = typename F::T;
  using State = typename F::State;
  using Line = typename F::Line;
  using Outer = typename F::Outer;
  using Last = typename F::Last;
  using Source = typename F::Source;
  using Dest = typename F::Dest;
  using Unsigned = std::make_unsigned_t<typename F::Index>;
  static constexpr int kVector = F::kVector;
  static constexpr int kIn = F::kBackward ? 1 : Stride, kOut = F::kBackward ? Stride : 1;
  static constexpr int kMost = kUnroll / Stride * kIn;  // source vectors in a chunk
  static constexpr int kFewer = (kMost + 1) / 2;

  // The destinations of that many source vectors, rubbish included.
  static constexpr int worth(int vectors) { return vectors * kVector * kOut / kIn; }

 public:
  static bool run(const FusedCall& shared) {
    const FusedCall call = shared;  // stores cannot alias a copy
    Source reader(call);
    Dest writer(call);
    const int64_t length = call.axes[2].dests, lost = call.shifts * kOut;
    int64_t to = 0;
    bool nan = false;
    F::for_each_line(call, [&](const Line& line) POOL_LAMBDA {
      if constexpr (Stride == 2) {
        if (const int64_t lines = square_lines(call, line, to)) {
          nan |= (call.square == 2 ? squares<2> : squares<3>)(shared, line.from, to, lines);
          to += lines * length;
          return lines;
        }
      }
      for (int64_t done = 0; done < length; done -= lost) {
        if (!is_safe(call, line.from + start_of(call, done), to + done)) {
          done += chunk<1, true>(call, line, reader, writer, to, done);
        } else if (kFewer < kMost && length - done <= worth(kFewer) - lost) {
          done += chunk<kFewer, false>(call, line, reader, writer, to, done);
        } else {
          done += chunk<kMost, false>(call, line, reader, writer, to, done);
        }
      }
      to += length;
      return int64_t(1);
    });
    return nan || reader.saw_nan();
  }

 private:
  // Whether a chunk that reads and writes there stays inside its buffers.
  static POOL_INLINE bool is_safe(const FusedCall& call, int64_t from, int64_t to) {
    return from >= call.safe.begin && from < call.safe.end &&
           to + kUnroll * kVector <= call.writable;
  }

  static POOL_INLINE int64_t start_of(const FusedLine& call, int64_t done) {
    return call.lead + int64_t(uint64_t(done) * kIn / kOut);
  }

  // Which lanes of a chunk lie inside the row.
  struct Trim {
    Vec<Unsigned> lanes;
    Unsigned last;
    bool needed, all;

    POOL_INLINE Trim(const FusedLine& call, int64_t start, int64_t width) {
      const int64_t begin = greater(-start, 0), end = lesser(call.sources - start, width);
      lanes = lane_numbers<Unsigned>() - Unsigned(begin);
      last = Unsigned(end - begin - 1);
      needed = start < 0 || start + width > call.trim_after;
      all = begin >= end;
    }

    template <int N>
    POOL_INLINE void apply(State (&columns)[N]) const {
      if (!needed) return;
      if (__builtin_expect(all, 0)) return fill(columns, Outer{}.identity());
      each<N>([&](int u) POOL_LAMBDA {
        columns[u] = select(lanes + Unsigned(u * kVector) <= last, columns[u], Outer{}.identity());
      });
    }
  };

  // The last dimension's part in divisors that differ from window to window.
  struct Factors {
    const float* factors;
    int64_t first_dest;

    POOL_INLINE explicit Factors(const FusedCall& call)
        : factors(call.axes[2].factors), first_dest(call.axes[2].first_dest) {}

    template <int N>
    POOL_INLINE void share(State (&columns)[N], int64_t start) const {
      if (!F::kShares || !factors) return;
      each<N>([&](int u) POOL_LAMBDA { columns[u].value *= at(start + u * kVector); });
    }

    template <int N>
    POOL_INLINE void divide(State (&result)[N], int64_t done, T others) const {
      if (!F::kDivides || !factors) return;
      each<N>([&](int u)
                  POOL_LAMBDA { result[u].value /= others * at(first_dest + done + u * kVector); });
    }

    POOL_INLINE Vec<T> at(int64_t window) const { return load_bytes<Vec<T>>(factors + window); }
  };

  template <int N>
  static constexpr int kWide = (N + kIn - 1) / kIn;

  // Folds the last dimension. Square, if not 0, is its kernel size, without dilation.
  template <int Square, int N>
  static POOL_INLINE void across(const FusedLine& call, const State (&columns)[N],
                                 State (&result)[kOut * kWide<N>]) {
    constexpr int kTaken = std::min(kIn, std::max(N, 2));
    State phases[kIn][kWide<N>], cells[kOut][kWide<N>];
    each<kWide<N>>([&](int u) POOL_LAMBDA {
      unrolled<kIn>([&](auto phase) POOL_LAMBDA {
        phases[phase][u] = regroup<Every<kIn, phase()>, kTaken>(
            [&](int m) POOL_LAMBDA { return columns[lesser(kIn * u + m, N - 1)]; });
      });
    });
    each<kOut>([&](int phase) POOL_LAMBDA { fill(cells[phase], Last{}.identity()); });
    const auto add = [&](auto by, int phase, int code) POOL_LAMBDA {
      each<kWide<N>>([&](int u) POOL_LAMBDA {
        State& cell = cells[phase % kOut][u];
        cell =
            Last{}.add(cell, F::slid(by, phases[phase % kIn], u), splat(typename F::Index(code)));
      });
    };
    if constexpr (Square && !F::kBackward) {
      each<kWide<N>>([&](int u) POOL_LAMBDA {
        cells[0][u] = Last{}.first(phases[0][u], typename Last::Label{});
      });
      add(Slide<0>{}, 1, 1);
      if constexpr (Square == 3) add(Slide<1>{}, 0, 2);
    } else if (Square == 2 && call.shifts == 0) {
      add(Slide<0>{}, 0, 0);
      add(Slide<0>{}, 1, 1);
    } else {
      F::template for_each_shift<Stride, Square ? 1 : FusedCall::kMostShifts / Stride>(call, add);
    }
    each<kWide<N>>([&](int u) POOL_LAMBDA {
      unrolled<kOut>([&](auto part) POOL_LAMBDA {
        result[kOut * u + part] = regroup<Interleave<T, kOut, part()>, kOut>(
            [&](int phase) POOL_LAMBDA { return cells[phase][u]; });
      });
    });
  }

  template <int N, bool Checked>
  static POOL_INLINE int64_t chunk(const FusedCall& call, const Line& line, Source& reader,
                                   Dest& writer, int64_t to, int64_t done) {
    const Outer outer{{typename F::Index(call.axes[1].weight)}};
    const int64_t start = start_of(call, done);
    State columns[N], result[kOut * kWide<N>];
    fill(columns, outer.identity());
    F::for_each_row(call, line, [&](int64_t row, int64_t code, T share, bool fresh) POOL_LAMBDA {
      F::template add_row<Checked>(columns, outer, reader, row + start, code, share, fresh);
    });
    const Factors factors(call);
    factors.share(columns, start);
    Trim(call, start, N * kVector).apply(columns);
    across<0>(call, columns, result);
    factors.divide(result, done, line.divisor);
    writer.template write<Checked>(result, to + done);
    return worth(N);
  }

  // Note [Squares]
  // On short lines, finding the taps costs more than folding them. So 2x2 and 3x3 windows of stride
  // 2 take the lines that no border cuts in one go, unrolled. Backward, those lines come in pairs.
  static POOL_INLINE int64_t square_lines(const FusedCall& call, const Line& line, int64_t to) {
    const Range rows = call.square_rows;
    if (line.row < rows.begin || line.row >= rows.end || (line.row - rows.begin) % kOut) return 0;
    const int64_t length = call.axes[2].dests, pitch = call.axes[1].pitch;
    int64_t lines = rows.end - line.row;
    if (call.slabs_join) lines += (call.outer.end - 1 - line.slab) * call.axes[1].dests;
    const int64_t room = call.writable - kUnroll * kVector - to;
    const int64_t readable = call.safe.end - pitch - line.from;
    if (line.from < call.safe.begin || readable < 0 || room < 0) return 0;
    if (lines * length > room) lines = room / length;
    if (lines * kIn * pitch / kOut > readable) lines = readable * kOut / (kIn * pitch);
    return lines / kOut * kOut;
  }

  template <int Square>
  static bool squares(const FusedCall& call, int64_t from, int64_t to, int64_t lines) {
    const int64_t lost = call.shifts * kOut, advance = worth(kMost) - lost;
    int64_t whole = 0;  // the destinations before the last chunk
    while (call.axes[2].dests - whole > advance) whole += advance;
    const int64_t rest = call.axes[2].dests - whole + lost;
    if (rest <= worth(1)) return squares_ending<Square, 1>(call, from, to, lines, whole);
    if (rest <= worth(2)) return squares_ending<Square, 2>(call, from, to, lines, whole);
    return squares_ending<Square, kMost>(call, from, to, lines, whole);
  }

  template <int Square, int N>
  static __attribute__((noinline)) bool squares_ending(const FusedCall& shared, int64_t from,
                                                       int64_t to, int64_t lines, int64_t whole) {
    const FusedLine call = shared;
    Source reader(shared);
    Dest writer(shared);
    const int64_t length = shared.axes[2].dests, pitch = shared.axes[1].pitch;
    const int64_t advance = worth(kMost) - call.shifts * kOut, last_start = start_of(call, whole);
    const Factors factors(shared);
    const T share = T(shared.uneven ? 1.0 / Square : shared.share);
    const Outer outer{{Square}};
    const auto square = [&](auto vectors, int phase, const Trim& trim, int64_t start,
                            int64_t at) POOL_LAMBDA {
      constexpr int kVectors = decltype(vectors)::value;
      State columns[kVectors], result[kOut * kWide<kVectors>];
      // Forward, taps fall from the last row; backward, they rise by two from `phase`.
      constexpr int kStep = F::kBackward ? 2 : -1;
      const int first = F::kBackward ? phase : Square - 1;
      const int rows = F::kBackward ? (Square + 1 - phase) / 2 : Square,
                fresh = F::kBackward ? 1 - phase : 2;
      if (rows == 1 && Outer::kReadsLabels) {  // another row's offset leaves no column's digit
        reader.read(columns, from + start);
        each<kVectors>([&](int u)
                           POOL_LAMBDA { columns[u].label -= typename F::Index(first * Square); });
        if (fresh) reader.template fetch_ahead<kVectors>(from + start);
      } else {
        F::template add_row<false, true>(columns, outer, reader, from + start, first * Square,
                                         share, fresh > 0);
      }
      each<Square - 1>([&](int i) POOL_LAMBDA {
        if (i + 1 >= rows) return;
        F::template add_row<false>(columns, outer, reader, from + start - (i + 1) * pitch,
                                   (first + (i + 1) * kStep) * Square, share, i + 1 < fresh);
      });
      factors.share(columns, start);
      trim.apply(columns);
      across<Square>(call, columns, result);
      factors.divide(result, at - to, Square);
      if (F::kBackward && kVectors == 1 &&
          length - whole <= kVector) {  // the second is all rubbish
        const State half[] = {result[0]};
        return writer.write(half, at);
      }
      writer.write(result, at);
    };
    // Each line looks for NaNs in its last two rows, which leaves the very first row.
    for (int64_t at = call.lead; Square == 3 && Outer::kCompares && at < call.sources;
         at += kVector) {
      State row[1];
      reader.read(row, from - 2 * pitch + at);
    }
    const Trim last_trim(call, last_start, N * kVector);
    for (; lines > 0; lines -= kOut, from += kIn * pitch) {
      each<kOut>([&](int phase) POOL_LAMBDA {
        for (int64_t done = 0; done < whole; done += advance) {
          const int64_t start = start_of(call, done);
          square(Constant<kMost>{}, phase, Trim(call, start, kMost * kVector), start, to + done);
        }
        square(Constant<N>{}, phase, last_trim, last_start, to + whole);
        to += length;
      });
    }
    return reader.saw_nan();
  }
};

}  // namespace torch_pool::POOL_TARGET
