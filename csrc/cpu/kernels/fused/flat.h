// The fused kernel for planes and volumes that keep their size at stride 1. Every tap then lies a
// fixed distance from its destination, so lanes run on across lines and planes, however narrow, and
// masks stand in for the borders.
#pragma once

namespace torch_pool::POOL_TARGET {

// Square, if not 0, is the side of a centred 2-D window without dilation.
template <class F, int Square>
class FlatKernel {
  using T = typename F::T;
  using Index = typename F::Index;
  using State = typename F::State;
  using Source = typename F::Source;
  using Outer = typename F::Outer;
  using Last = typename F::Last;
  static constexpr int kVector = F::kVector, kCentre = Square / 2;

  // Where in their periods of masks the lanes are: those read for planes and rows, those written
  // for columns.
  struct Phases {
    int64_t plane, row, column;
  };

 public:
  static bool run(const FusedCall& shared) {
    const FusedCall call = shared;  // stores cannot alias a copy
    const int64_t plane_period = call.slab, row_period = call.borders[1]->period;
    const int64_t column_period = call.sources;
    Source reader(call);
    typename F::Dest writer(call);
    const auto phases_at = [&](int64_t read, int64_t written) {
      const auto wrapped = [](int64_t at, int64_t period) {
        return (at % period + period) % period;
      };
      return Phases{wrapped(read, plane_period), wrapped(read, row_period),
                    written % column_period};
    };
    const int64_t first = call.position + call.lead;
    State carried[1];  // the columns under the next chunk's first destinations
    fold_columns<true>(carried, call, reader, first, phases_at(first, 0));
    Phases phases = phases_at(first + kVector, call.position);
    int64_t done = 0;
    const auto chunks = [&](auto vectors, auto checked, int64_t end) POOL_LAMBDA {
      constexpr int kVectors = decltype(vectors)::value, kAdvance = kVectors * kVector;
      if (done >= end) return;
      const Phases step = phases_at(kAdvance, kAdvance);
      for (; done < end; done += kAdvance) {
        State columns[kVectors], cells[kVectors];
        fold_columns<checked()>(columns, call, reader, first + kVector + done, phases);
        fold_across(cells, call, carried[0], columns, phases);
        carried[0] = columns[kVectors - 1];
        writer.template write<checked()>(cells, done);
        phases = {Square ? 0 : next_phase(phases.plane, step.plane, plane_period),
                  next_phase(phases.row, step.row, row_period),
                  next_phase(phases.column, step.column, column_period)};
      }
    };
    const int64_t unchecked_end =
        lesser(call.safe.end - call.position, call.writable - kUnroll * kVector + 1);
    for (const int64_t end :
         {lesser(call.safe.begin - call.position, call.writable), call.writable}) {
      chunks(Constant<1>{}, std::true_type{}, end);
      chunks(Constant<kUnroll>{}, std::false_type{}, unchecked_end);
    }
    return reader.saw_nan();
  }

 private:
  static POOL_INLINE int64_t in_slab(Phases phases) { return Square ? phases.row : phases.plane; }

  // Folds all dimensions but the last.
  template <bool Checked, int N>
  static POOL_INLINE void fold_columns(State (&columns)[N], const FusedCall& call, Source& reader,
                                       int64_t from, Phases phases) {
    const Outer outer{{Square ? Index(Square) : Index(call.axes[1].weight)}};
    const Shifts& rows = *call.borders[1];
    const Borders<Index, N> vertical(rows, phases.row);
    State taps[N];
    const auto read = [&](int j, int64_t distance) POOL_LAMBDA {
      reader.template read_again<Checked>(taps, from + distance);
      if (call.watched >> j & 1) reader.watch(taps);
      if constexpr (F::kShares) {
        each<N>([&](int u) POOL_LAMBDA {
          taps[u].value *=
              call.uneven ? load<T>(call.slab_factors + in_slab(phases) + distance + u * kVector)
                          : splat(T(call.share));
        });
      }
    };
    if constexpr (Square) {
      from_centre(columns, outer, vertical, Square, [&](auto j) POOL_LAMBDA {
        return read(j, j == kCentre ? 0 : rows.distance[j]), taps;
      });
    } else {
      const Shifts& planes = *call.borders[0];
      const Borders<Index, N> deep(planes, phases.plane);
      fill(columns, outer.identity());
      for (int i = planes.count - 1; i >= 0; --i) {
        const Borders<Index, N> both = vertical.within(deep, i);
        for (int j = rows.count - 1; j >= 0; --j) {
          read(j, planes.distance[i] + rows.distance[j]);
          both.add(columns, outer, taps, j, planes.code[i] + rows.code[j]);
        }
      }
    }
    reader.template fetch_ahead<N>(from + call.farthest);
  }

  template <int N>
  static POOL_INLINE void fold_across(State (&cells)[N], const FusedCall& call, State carried,
                                      const State (&columns)[N], Phases phases) {
    const Borders<Index, N> horizontal(*call.borders[2], phases.column);
    State taps[N];
    const auto slid = [&](auto by) POOL_LAMBDA {
      each<N>([&](int u) POOL_LAMBDA {
        taps[u] = pick<decltype(by)>(u ? columns[greater(u - 1, 0)] : carried, columns[u]);
      });
      return taps;
    };
    if constexpr (Square) {
      from_centre(cells, Last{}, horizontal, 1, [&](auto j) POOL_LAMBDA {
        return slid(Slide<F::kBackward ? Square - 1 - j() : j()>{});
      });
    } else {
      fill(cells, Last{}.identity());
      F::template for_each_shift<1, FusedCall::kMostShifts>(
          call,
          [&](auto by, int, int j) POOL_LAMBDA { horizontal.add(cells, Last{}, slid(by), j, j); });
    }
    if constexpr (F::kDivides) {
      if (!call.uneven) return;
      each<N>([&](int u) POOL_LAMBDA {
        const int64_t at = in_slab(phases) - call.lead + (u - 1) * kVector;
        cells[u].value /= load<T>(call.slab_factors + at);
      });
    }
  }

  // Starts with the tap that no border cuts. tap(Constant<j>) gives tap j.
  template <int N, class Fold, class Tap>
  static POOL_INLINE void from_centre(State (&cells)[N], Fold fold,
                                      const Borders<Index, N>& borders, int weight, Tap tap) {
    const State* taps = tap(Constant<kCentre>{});
    each<N>([&](int u)
                POOL_LAMBDA { cells[u] = fold.first(taps[u], splat(Index(kCentre * weight))); });
    unrolled<kCentre>([&](auto distance) POOL_LAMBDA {
      constexpr int kBefore = kCentre - 1 - distance(), kAfter = kCentre + 1 + distance();
      borders.add(cells, fold, tap(Constant<kBefore>{}), kBefore, kBefore * weight);
      taps = tap(Constant<kAfter>{});
      borders.update(cells, kAfter, [&](int u) POOL_LAMBDA {
        return fold.append(cells[u], taps[u], splat(Index(kAfter * weight)));
      });
    });
  }
};

}  // namespace torch_pool::POOL_TARGET
