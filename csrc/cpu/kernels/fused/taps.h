// The fused kernels pool a small window in a single pass from tensor to tensor, so that memory
// streams without a pause. This is how they walk its taps.
#pragma once

namespace torch_pool::POOL_TARGET {

// `Outer` folds the taps that are whole rows. Where the last dimension lies along the lanes, `Last`
// then folds shifted copies of that result, without leaving the registers.
template <class OuterFold, class LastFold, class ElementType, bool Backward>
struct Fused {
  using Outer = OuterFold;
  using Last = LastFold;
  using Element = ElementType;
  using T = typename Outer::Scalar;
  using Index = typename Outer::Index;
  using State = typename Outer::State;
  using Source = Reader<Outer, Element>;
  using Dest = Writer<Last, Element>;
  static constexpr bool kBackward = Backward;
  static constexpr int kVector = kLanes<T>;
  static constexpr bool kSums = !Outer::kCompares && !Outer::kReadsLabels;
  static constexpr bool kDivides = kSums && !Backward, kShares = kSums && Backward;

  // One destination's taps along one axis, from the last to the first.
  struct Walk {
    int64_t count, at, code, source, fresh;
  };

  struct Tap {
    int64_t at;
    Index code;
    T share;
    bool fresh;
  };

  // The destinations that share all coordinates but the last.
  struct Line {
    int64_t slab, row;
    int64_t from;  // where its last row of taps starts
    Walk planes, rows;
    T divisor;
  };

  static POOL_INLINE Walk walk_of(const FusedAxis& axis, int64_t i, Taps taps) {
    const int64_t code = taps.digit * axis.weight + (taps.count - 1) * axis.code_step;
    const int64_t source = taps.first + (taps.count - 1) * axis.step;
    return {taps.count, source * axis.pitch, code, source, i == 0 ? taps.count : axis.fresh};
  }

  static POOL_INLINE T factor(const FusedAxis& axis, int64_t window) {
    return T(axis.factors[window]);
  }

  // f(line) returns how many lines it has done, which in 2-D may run on into later slabs.
  template <class F>
  static POOL_INLINE void for_each_line(const FusedCall& call, F f) {
    const FusedAxis &planes = call.axes[0], &rows = call.axes[1];
    for (int64_t slab = call.outer.begin, row = 0; slab < call.outer.end; ++slab) {
      for (int64_t plane = 0; plane < planes.dests; ++plane, row -= rows.dests) {
        Line line = {slab, 0, 0, walk_of(planes, plane, planes.taps[plane]), {}, 1};
        const int64_t from = slab * call.slab + std::exchange(line.planes.at, 0);
        while (row < rows.dests) {
          line.row = row;
          line.rows = walk_of(rows, row, rows.taps[row]);
          line.from = from + std::exchange(line.rows.at, 0);
          if (kDivides && call.uneven) {
            line.divisor =
                factor(planes, planes.first_dest + plane) * factor(rows, rows.first_dest + row);
          }
          row += f(line);
        }
        if (row >= 2 * rows.dests) {
          slab += row / rows.dests - 1;
          row = rows.dests + row % rows.dests;
        }
      }
    }
  }

  // Calls f(position, code, share of the gradient, whether it may be new to this tile).
  template <class F>
  static POOL_INLINE void for_each_tap(const FusedAxis& axis, Walk walk, int64_t at, int64_t code,
                                       T share, bool fresh, F f) {
    at += walk.at;
    code += walk.code;
    const int64_t fresh_taps = fresh ? walk.fresh : 0;
    for (int64_t j = 0; j < walk.count; ++j, at -= axis.jump, code -= axis.code_step) {
      const bool varies = kShares && axis.factors;
      f(at, code, varies ? share * factor(axis, walk.source - j * axis.step) : share,
        j < fresh_taps);
    }
  }

  template <class F>
  static POOL_INLINE void for_each_row(const FusedCall& call, const Line& line, F f) {
    for_each_tap(call.axes[0], line.planes, line.from, 0, T(call.share), true,
                 [&](int64_t at, int64_t code, T share, bool fresh) POOL_LAMBDA {
                   for_each_tap(call.axes[1], line.rows, at, code, share, fresh, f);
                 });
  }

  template <bool Checked, bool First = false, class Fold, class From, int U>
  static POOL_INLINE void add_row(State (&cells)[U], Fold fold, From& reader, int64_t at,
                                  int64_t code, T share, bool fresh) {
    State taps[U];
    reader.template read_again<Checked>(taps, at);
    if (fresh) {
      reader.watch(taps);
      reader.template fetch_ahead<U>(at);
    }
    const auto codes = splat(Index(code));
    each<U>([&](int u) POOL_LAMBDA {
      if constexpr (kShares) taps[u].value *= share;
      cells[u] = First ? fold.first(taps[u], codes) : fold.add(cells[u], taps[u], codes);
    });
  }

  // Calls f(Slide<shift>, phase, tap's number) for each tap of the last dimension.
  template <int Phases, int Most, int Shift = 0, class F>
  static POOL_INLINE void for_each_shift(const FusedLine& call, F f) {
    each<Phases>([&](int phase) POOL_LAMBDA {
      const int place = Phases * Shift + phase;
      if (call.present >> place & 1) f(Slide<Shift>{}, phase, call.codes[place]);
    });
    if constexpr (Shift < Most && Shift + 1 < kVector) {
      if (call.shifts > Shift) for_each_shift<Phases, Most, Shift + 1>(call, f);
    }
  }

  // Vector u of `row`, moved down by some lanes. The last vector ends in rubbish.
  template <class By, int N>
  static POOL_INLINE State slid(By, const State (&row)[N], int u) {
    return pick<By>(row[u], row[lesser(u + 1, N - 1)]);
  }
};

}  // namespace torch_pool::POOL_TARGET
