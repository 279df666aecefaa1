// Passes whose lanes run along one long window, as in global pooling.
#pragma once

namespace torch_pool::POOL_TARGET {

// Leaves in lane i of cells[0] the fold of all lanes of cells[i], for the first `count`.
template <class Fold, int Lanes>
POOL_INLINE void fold_lanes(Fold fold, typename Fold::State (&cells)[Lanes], int count) {
  for (int lanes = Lanes; lanes > 1; lanes /= 2, count = (count + 1) / 2) {
    for (int i = 0; i < count; i += 2) {
      const auto a = cells[i], b = cells[lesser(i + 1, count - 1)];
      cells[i / 2] = fold.merge(pick<Every<2, 0>>(a, b), pick<Every<2, 1>>(a, b));
    }
  }
}

// Folds one window down to a vector.
template <class Fold, class Source>
POOL_INLINE typename Fold::State fold_window(Fold fold, Source& reader, int64_t from, Taps window) {
  using Index = typename Fold::Index;
  using State = typename Fold::State;
  constexpr int kVector = kLanes<typename Fold::Scalar>;
  const auto lanes = lane_numbers<Index>();
  const int64_t whole = uint64_t(window.count) / kVector, rest = uint64_t(window.count) % kVector;
  const int64_t code = window.digit * fold.weight, code_step = kVector * int64_t(fold.weight);
  State cell = fold.identity(), tap[1];
  const int64_t groups = whole / kUnroll;
  const auto merge_group = [&](const State(&group)[kUnroll]) POOL_LAMBDA {
    static_assert(kUnroll == 4);
    State own[kUnroll];
    each<kUnroll>([&](int u) POOL_LAMBDA {
      own[u] = group[u];
      if constexpr (Fold::kWritesLabels) own[u].label += Index(u * code_step);
    });
    cell = fold.merge(fold.merge(own[0], own[1]), fold.merge(own[2], own[3]));
  };
  if (!Fold::kCompares && groups > kTapsPerBlock) {
    State group[1][kUnroll];
    fold_many_taps<false>(group, 0, fold, reader, from, kUnroll * kVector, groups, 0, 0);
    merge_group(group[0]);
  } else if (groups) {
    State group[kUnroll];
    fold_ascending<false>(group, fold, reader, from, kUnroll * kVector, groups, code,
                          kUnroll * code_step);
    merge_group(group);
  }
  int64_t done = groups * kUnroll;
  for (; done < whole; ++done) {
    reader.read(tap, from + done * kVector);
    reader.template fetch_ahead<1>(from + done * kVector);
    cell = fold.merge(cell, fold.first(tap[0], splat(Index(code + done * code_step))));
  }
  if (rest) {
    reader.template read<true>(tap, from + whole * kVector);
    reader.template fetch_ahead<1>(from + whole * kVector);
    const State added =
        fold.merge(cell, fold.first(tap[0], splat(Index(code + whole * code_step))));
    cell = select(lanes < Index(rest), added, cell);
  }
  if constexpr (Fold::kWritesLabels) cell.label += lanes * fold.weight;
  return cell;
}

template <class Fold, class Element>
bool along(const PassCall& shared) {
  constexpr int kVector = kLanes<typename Fold::Scalar>;
  Prefetch nothing;  // the reads fetch ahead for themselves
  PassCall call = shared;
  call.prefetch = &nothing;
  const Fold fold{{typename Fold::Index(call.weight)}};
  Reader<Fold, Element> reader(call);
  Writer<Fold> writer(call);
  const int64_t windows = call.outer * call.dests;
  for (int64_t to = 0, slab = -call.base, i = 0; to < windows; to += kVector) {
    const int count = lesser(windows - to, kVector);
    typename Fold::State cells[kVector];
    for (int lane = 0; lane < count; ++lane) {
      cells[lane] = fold_window(fold, reader, slab + call.taps[i].first, call.taps[i]);
      if (++i == call.dests) i = 0, slab += call.slab;
    }
    fold_lanes(fold, cells, count);
    const typename Fold::State folded[] = {cells[0]};
    writer.template write<true>(folded, to);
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
