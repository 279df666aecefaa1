// The fused kernel for planes that keep their size at stride 1. Every tap then lies a fixed
// distance from its destination, so lanes run on across lines and planes, however narrow, and masks
// stand in for the borders. Like a LineKernel's, a chunk ends in rubbish.
#pragma once

namespace torch_pool::POOL_TARGET {

template <class F>
class FlatKernel {
  using T = typename F::T;
  using Index = typename F::Index;
  using State = typename F::State;
  static constexpr int kVector = F::kVector;

 public:
  static bool run(const FusedCall& shared) {
    const FusedCall call = shared;  // stores cannot alias a copy
    const Shifts &rows = *call.row_shifts, &columns = *call.column_shifts;
    typename F::Source reader(call);
    typename F::Dest writer(call);
    const auto wrapped = [](int64_t value, int64_t period) {
      return (value % period + period) % period;
    };
    Place place = {0, wrapped(call.position + call.lead, rows.period),
                   call.position % columns.period};
    const auto chunks = [&](auto vectors, auto checked, int64_t end) POOL_LAMBDA {
      const int64_t advance = vectors() * kVector - call.shifts;
      const int64_t row_step = advance % rows.period, column_step = advance % columns.period;
      for (; place.done < end; place.done += advance) {
        chunk<vectors(), checked()>(call, rows, columns, reader, writer, place);
        place.row_phase = next_phase(place.row_phase, row_step, rows.period);
        place.column_phase = next_phase(place.column_phase, column_step, columns.period);
      }
    };
    const int64_t unchecked_end =
        lesser(call.safe.end - call.position, call.writable - kUnroll * kVector);
    for (const int64_t end :
         {lesser(call.safe.begin - call.position, call.writable), call.writable}) {
      chunks(std::integral_constant<int, 1>{}, std::true_type{}, end);
      chunks(std::integral_constant<int, kUnroll>{}, std::false_type{}, unchecked_end);
    }
    return reader.saw_nan();
  }

 private:
  // The row phase is that of the lanes read, the column phase that of the lanes written.
  struct Place {
    int64_t done, row_phase, column_phase;
  };

  template <int N, bool Checked>
  static POOL_INLINE void chunk(const FusedCall& call, const Shifts& rows, const Shifts& columns,
                                typename F::Source& reader, typename F::Dest& writer, Place place) {
    const typename F::Outer outer{{Index(call.axes[1].weight)}};
    const int64_t from = call.position + place.done + call.lead;
    const float* divisors = call.plane_divisors + (call.uneven ? place.row_phase : 0);
    State folded[N], cells[N];
    fill(folded, outer.identity());
    const Borders<Index, N> vertical(rows, place.row_phase);
    for (int j = rows.count - 1; j >= 0; --j) {
      State taps[N];
      reader.template read_again<Checked>(taps, from + rows.distance[j]);
      if (call.watched >> j & 1) reader.watch(taps);
      if constexpr (F::kShares) {
        POOL_UNROLL
        for (int u = 0; u < N; ++u) {
          taps[u].value *= call.uneven ? load<T>(divisors + rows.distance[j] + u * kVector)
                                       : splat(T(call.share));
        }
      }
      vertical.add(folded, outer, taps, j, rows.code[j]);
    }
    reader.template fetch_ahead<N>(from + call.farthest);

    fill(cells, typename F::Last{}.identity());
    const Borders<Index, N> horizontal(columns, place.column_phase);
    F::template for_each_shift<1, FusedCall::kMostShifts>(
        call, [&](auto by, int, int j) POOL_LAMBDA {
          State taps[N];
          POOL_UNROLL
          for (int u = 0; u < N; ++u) taps[u] = F::slid(by, folded, u);
          horizontal.add(cells, typename F::Last{}, taps, j, j);
        });
    if constexpr (F::kDivides) {
      POOL_UNROLL
      for (int u = 0; u < N; ++u) {
        if (call.uneven) cells[u].value /= load<T>(divisors - call.lead + u * kVector);
      }
    }
    writer.template write<Checked>(cells, place.done);
  }
};

}  // namespace torch_pool::POOL_TARGET
