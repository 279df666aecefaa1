// Passes whose lanes run along one long window, as in global pooling.
#pragma once

namespace torch_pool::POOL_TARGET {

// Leaves the fold of all lanes in every lane.
template <int Distance, class Fold>
POOL_INLINE typename Fold::State fold_lanes(Fold fold, typename Fold::State cell) {
  if constexpr (Distance == 0) {
    return cell;
  } else {
    return fold_lanes<Distance / 2>(fold, fold.merge(cell, pick<Swap<Distance>>(cell, cell)));
  }
}

template <class Fold, class Element>
bool along(const PassCall& shared) {
  using Index = typename Fold::Index;
  using State = typename Fold::State;
  constexpr int kVector = kLanes<typename Fold::Scalar>;
  Prefetch nothing;  // the reads fetch ahead for themselves
  PassCall call = shared;
  call.prefetch = &nothing;
  const Fold fold{{Index(call.weight)}};
  Reader<Fold, Element> reader(call);
  Writer<Fold> writer(call);
  const auto lanes = lane_numbers<Index>();
  for (int64_t o = 0, to = 0; o < call.outer; ++o) {
    for (int64_t i = 0; i < call.dests; ++i, ++to) {
      const Taps window = call.taps[i];
      const int64_t from = o * call.slab + window.first - call.base;
      const int64_t whole = uint64_t(window.count) / kVector,
                    rest = uint64_t(window.count) % kVector;
      const int64_t code = window.digit * call.weight, code_step = kVector * call.weight;
      State cell[1] = {fold.identity()}, tap[1];
      int64_t done = whole >= 2 * kUnroll ? whole / kUnroll * kUnroll : 0;
      if (done) {
        State wide[kUnroll];
        fold_many_taps<false>(wide, fold, reader, from, kUnroll * kVector, done / kUnroll, code,
                              kUnroll * code_step);
        POOL_UNROLL
        for (int u = 0; u < kUnroll; ++u) {
          if constexpr (Fold::kWritesLabels) wide[u].label += Index(u * code_step);
          cell[0] = fold.merge(cell[0], wide[u]);
        }
      }
      for (; done < whole; ++done) {
        reader.read(tap, from + done * kVector);
        reader.template fetch_ahead<1>(from + done * kVector);
        cell[0] = fold.merge(cell[0], fold.first(tap[0], splat(Index(code + done * code_step))));
      }
      if (rest) {
        reader.template read<true>(tap, from + whole * kVector);
        const auto last_code = splat(Index(code + whole * code_step));
        const State added = fold.merge(cell[0], fold.first(tap[0], last_code));
        cell[0] = select(lanes < Index(rest), added, cell[0]);
      }
      if constexpr (Fold::kWritesLabels) cell[0].label += lanes * Index(call.weight);
      cell[0] = fold_lanes<kVector / 2>(fold, cell[0]);
      writer.template write<true>(cell, to);
    }
  }
  return reader.saw_nan();
}

template <class Fold>
bool repeat(const PassCall& shared) {
  using T = typename Fold::Scalar;
  const PassCall call = shared;
  const Writer<Fold> writer(call);
  const T* values = static_cast<const T*>(call.values);
  T* out = static_cast<T*>(call.out_values);
  for (int64_t o = 0; o < call.outer; ++o) {
    const int64_t row = o * call.dests;
    int64_t done = 0;
    // One turn more than there are windows, to clear the cells after the last.
    for (int64_t i = 0; i <= call.sources; ++i) {
      Vec<T> value = {};
      int64_t end = call.dests;
      if (i < call.sources) {
        value = writer.finish(splat(values[o * call.slab + i]));
        end = clamp(call.taps[i].first + call.taps[i].count - call.base, done, end);
      }
      for (int64_t at = row + done; at < row + end; at += kLanes<T>) {
        store_within<T>(out + at, value, call.writable - at);
      }
      done = end;
    }
  }
  return false;
}

}  // namespace torch_pool::POOL_TARGET
