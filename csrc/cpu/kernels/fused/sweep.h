// The fused kernel for channels-last at stride 1. It sweeps along a line with a few vectors of
// channels and folds each column of taps once, for all the Width windows that hold it.
#pragma once

namespace torch_pool::POOL_TARGET {

template <class F, int Width>
class SweepKernel {
  using T = typename F::T;
  using Index = typename F::Index;
  using State = typename F::State;
  using Tap = typename F::Tap;
  using Outer = typename F::Outer;
  using Last = typename F::Last;
  static constexpr int kVector = F::kVector;
  // The unfinished windows must stay in registers.
  static constexpr int kMost =
      (Width - 1) * (Last::kWritesLabels ? 2 : 1) * kUnroll < kRegisters * 2 / 3 ? kUnroll : 2;

  struct Sweep {
    const Tap *rows, *rows_end;
    int64_t to;
    T divisor;
  };

 public:
  static bool run(const FusedCall& call) {
    int64_t to = 0;
    bool nan = false;
    F::for_each_line(call, [&](const typename F::Line& line) POOL_LAMBDA {
      Tap rows[FusedCall::kMostTaps], *end = rows;
      F::for_each_row(call, line, [&](int64_t at, int64_t code, T share, bool fresh) POOL_LAMBDA {
        *end++ = {at, Index(code), share, fresh};
      });
      const Sweep job = {rows, end, to, line.divisor};
      int64_t channel = 0;
      for (; call.inner - channel > (kMost - 1) * kVector && call.inner >= kMost * kVector;
           channel += kMost * kVector) {
        nan |= sweep<kMost>(call, job, lesser(channel, call.inner - kMost * kVector));
      }
      for (; kMost > 2 && call.inner - channel > kVector && call.inner >= 2 * kVector;
           channel += 2 * kVector) {
        nan |= sweep<2>(call, job, lesser(channel, call.inner - 2 * kVector));
      }
      for (; channel < call.inner; channel += kVector) {
        nan |= sweep<1>(call, job, lesser(channel, call.inner - kVector));
      }
      to += call.axes[2].dests * call.inner;
      return 1;
    });
    return nan;
  }

 private:
  static POOL_INLINE Vec<Index> code_of(int shift) {
    return splat(Index(F::kBackward ? Width - 1 - shift : shift));
  }

  template <int U>
  static __attribute__((noinline)) bool sweep(const FusedCall& call, const Sweep& shared,
                                              int64_t channel) {
    const Sweep job = shared;  // stores cannot alias a copy
    const Outer outer{{Width}};
    const bool uneven = call.uneven;
    const float* factors = call.axes[2].factors;
    const int64_t inner = call.inner, first_whole = call.lead + Width - 1;
    const int64_t end = first_whole + call.axes[2].dests;
    const int64_t to_window = call.axes[2].first_dest - first_whole;
    const uint64_t sources = job.rows == job.rows_end ? 0 : call.sources;
    typename F::Source reader(call);
    typename F::Dest writer(call);
    State unfinished[Width - 1][U];
    each<Width - 1>([&](int w) POOL_LAMBDA { fill(unfinished[w], Last{}.identity()); });
    int64_t from = call.lead * inner + channel, to = job.to + channel;
    for (int64_t source = call.lead; source < end; ++source, from += inner) {
      State column[U], cells[U];
      if (uint64_t(source) < sources) {
        const Tap* row = job.rows;
        F::template add_row<false, true>(column, outer, reader, row->at + from, row->code,
                                         row->share, row->fresh);
        while (++row != job.rows_end) {
          F::template add_row<false>(column, outer, reader, row->at + from, row->code, row->share,
                                     row->fresh);
        }
        each<U>([&](int u) POOL_LAMBDA {
          if (F::kShares && uneven) column[u].value *= T(factors[source]);
        });
      } else {
        fill(column, outer.identity());
      }
      each<U>([&](int u) POOL_LAMBDA {
        cells[u] = Last{}.add(unfinished[0][u], column[u], code_of(Width - 1));
        each<Width - 2>([&](int w) POOL_LAMBDA {
          unfinished[w][u] = Last{}.add(unfinished[w + 1][u], column[u], code_of(Width - 2 - w));
        });
        unfinished[Width - 2][u] = Last{}.first(column[u], code_of(0));
      });
      if (source < first_whole) continue;
      if (F::kDivides && uneven) {
        const T divisor = job.divisor * T(factors[source + to_window]);
        each<U>([&](int u) POOL_LAMBDA { cells[u].value /= divisor; });
      }
      writer.write(cells, to);
      to += inner;
    }
    return reader.saw_nan();
  }
};

}  // namespace torch_pool::POOL_TARGET
