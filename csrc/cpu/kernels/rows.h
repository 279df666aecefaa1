// Passes whose lanes run along the inner dimension: any windows at all.
#pragma once

namespace torch_pool::POOL_TARGET {

// Both kernels cover a row with groups of U vectors; the last group steps back to end with the row.
// Narrow is for rows shorter than one vector, which run over into the next row.

struct RowsKernel {
  template <class Fold, class Element, int U, bool Narrow>
  static bool run(const PassCall& shared) {
    constexpr int64_t kWidth = U * kLanes<typename Fold::Scalar>;
    const PassCall call = shared;  // stores cannot alias a copy
    const Fold fold{{typename Fold::Index(call.weight)}};
    Reader<Fold, Element> reader(call);
    Writer<Fold> writer(call);
    const int64_t last = Narrow ? 0 : call.inner - kWidth;
    const int64_t pitch = call.step * call.pitch, code_step = call.digit_step * call.weight;
    int64_t to = 0;
    for (int64_t o = 0; o < call.outer; ++o) {
      const int64_t slab = o * call.slab - call.base * call.pitch;
      for (const Taps* taps = call.taps; taps != call.taps + call.dests; ++taps, to += call.inner) {
        const int64_t from = slab + taps->first * call.pitch, count = taps->count;
        const int64_t code = taps->digit * call.weight;
        if constexpr (!kRoutes<Fold>) {
          if (__builtin_expect(count > kTapsAhead, 0)) {
            constexpr int kGroups = Narrow ? 1 : kPanel / U;
            for (int64_t next = 0; next < call.inner; next += kGroups * kWidth) {
              typename Fold::State cells[kGroups][U];
              const int64_t first = lesser(next, last);
              const int64_t rest = lesser((kGroups - 1) * kWidth, last - first);
              fold_many_taps<Narrow>(cells, rest, fold, reader, from + first, pitch, count, code,
                                     code_step);
              for (int64_t g = 0; g <= ceil_div(rest, kWidth); ++g) {
                writer.template write<Narrow>(cells[g], to + first + lesser(g * kWidth, rest));
              }
            }
            continue;
          }
        }
        for (int64_t c = 0;; c = lesser(c + kWidth, last)) {
          typename Fold::State cells[U];
          if (__builtin_expect(count == 0, 0)) {
            fill(cells, fold.identity());
          } else {
            fold_taps<Narrow>(cells, fold, reader, from + c, pitch, count, code, code_step);
          }
          writer.template write<Narrow>(cells, to + c);
          if (c == last) break;
        }
      }
    }
    return reader.saw_nan();
  }

  static constexpr int kPanel = 64;  // vectors of a row that a long window folds together
};

// After van Herk, and Gil and Werman: the windows that straddle one pivot are each a suffix of what
// lies before it and a prefix of the rest. That costs three steps per window, whatever its length,
// and subtracts nothing.
struct SlidingKernel {
  template <class Fold, class Element, int U, bool Narrow>
  static bool run(const PassCall& shared) {
    constexpr int64_t kWidth = U * kLanes<typename Fold::Scalar>;
    const PassCall call = shared;
    Reader<Fold, Element> reader(call);
    Writer<Fold> writer(call);
    const int64_t last = Narrow ? 0 : call.inner - kWidth;
    for (int64_t o = 0; o < call.outer; ++o) {
      for (int64_t residue = 0; residue < lesser(call.period, call.dests); ++residue) {
        for (int64_t i = residue, end; i < call.dests; i = end) {
          const int64_t pivot = call.taps[i].first + call.taps[i].count * call.step;
          for (end = i + call.period; end < call.dests && call.taps[i].count; end += call.period) {
            if (!call.taps[end].count || call.taps[end].first >= pivot) break;
          }
          for (int64_t c = 0;; c = lesser(c + kWidth, last)) {
            const int64_t from = o * call.slab - call.base * call.pitch + c;
            const int64_t to = o * call.dests * call.inner + c;
            group<Fold, U, Narrow>(call, reader, writer, {i, end}, pivot, from, to);
            if (c == last) break;
          }
        }
      }
    }
    return reader.saw_nan();
  }

  // Labels count from the pivot until a window is complete.
  template <class Fold, int U, bool Narrow, class Source>
  static POOL_INLINE void group(const PassCall& call, Source& reader, Writer<Fold>& writer,
                                Range dests, int64_t pivot, int64_t from, int64_t to) {
    using Index = typename Fold::Index;
    using Label = typename Fold::Label;
    using Value = typename Fold::Value;
    constexpr int kSlots = Fold::kWritesLabels ? 2 * U + 1 : U;
    const Fold fold{{Index(call.weight)}};
    Value* suffix = static_cast<Value*>(call.suffixes);
    typename Fold::State running[U], taps[U];

    fill(running, fold.identity());
    Label code = {};
    for (int64_t i = dests.end - call.period, p = pivot; i >= dests.begin; i -= call.period) {
      const Taps window = call.taps[i];
      while (p > window.first) {
        p -= call.step;
        code -= Index(call.weight);
        reader.template read<Narrow>(taps, from + p * call.pitch);
        each<U>([&](int u) POOL_LAMBDA { running[u] = fold.add(running[u], taps[u], code); });
      }
      each<U>([&](int u) POOL_LAMBDA {
        suffix[u] = running[u].value;
        if constexpr (Fold::kWritesLabels) suffix[U + u] = Value(running[u].label);
      });
      if constexpr (Fold::kWritesLabels) {
        suffix[2 * U] = Value(Index(window.digit * call.weight) - code);
      }
      suffix += kSlots;
    }

    fill(running, fold.identity());
    code = Label{};
    for (int64_t i = dests.begin, p = pivot; i < dests.end; i += call.period) {
      const int64_t stop = call.taps[i].first + call.taps[i].count * call.step;
      for (; p < stop; p += call.step, code += Index(call.weight)) {
        reader.template read<Narrow>(taps, from + p * call.pitch);
        each<U>([&](int u) POOL_LAMBDA {
          running[u] = fold.merge(running[u], fold.first(taps[u], code));
        });
      }
      suffix -= kSlots;
      each<U>([&](int u) POOL_LAMBDA {
        if constexpr (Fold::kWritesLabels) {
          taps[u] = fold.merge({suffix[u], Label(suffix[U + u])}, running[u]);
          taps[u].label = Fold::plus(taps[u].label, Label(suffix[2 * U]));
        } else {
          taps[u] = fold.merge({suffix[u], Label{}}, running[u]);
        }
      });
      const int64_t at = to + i * call.inner;
      writer.template write<Narrow>(taps, at, call.period == 1 ? INT64_MAX : at + call.inner);
    }
  }
};

template <class Kernel, class Fold, class Element>
bool by_rows(const PassCall& call) {
  using T = typename Fold::Scalar;
  if (call.inner < kLanes<T>) return Kernel::template run<Fold, Element, 1, true>(call);
  switch (best_unroll<T>(call.inner)) {
    case 4: return Kernel::template run<Fold, Element, 4, false>(call);
    case 2: return Kernel::template run<Fold, Element, 2, false>(call);
    default: return Kernel::template run<Fold, Element, 1, false>(call);
  }
}

}  // namespace torch_pool::POOL_TARGET
