// The fused kernel for channels-last: lanes run along `inner`, and every tap is a plain load.
#pragma once

namespace torch_pool::POOL_TARGET {

template <class F>
class PixelKernel {
  using T = typename F::T;
  using Fold = std::conditional_t<F::kBackward, typename F::Last, typename F::Outer>;
  using Source = Reader<Fold, typename F::Element>;

  struct Tap {
    int64_t at;
    typename F::Index code;
    T share;
    bool fresh;
  };

  // Pixels that have the same taps, `from_step` apart in the source and `to_step` in the result.
  struct Run {
    const Tap *taps, *taps_end;
    int64_t to, length, pixels, from_step, to_step;
    T divisor;
  };

 public:
  static bool run(const FusedCall& call) {
    const FusedAxis& axis = call.axes[2];
    const Range alike = call.alike;
    int64_t to = 0;
    bool nan = false;
    F::for_each_line(call, [&](const typename F::Line& line) POOL_LAMBDA {
      for (int64_t i = 0; i < axis.dests;
           i = i + 1 == alike.begin + call.phases ? alike.end : i + 1) {
        Tap taps[FusedCall::kMostTaps], *end = taps;
        const int64_t dest = axis.first_dest + i;
        const auto walk = F::walk_of(
            axis, i, F::kBackward ? call.last_axis->cover(dest) : call.last_axis->window(dest));
        F::for_each_row(
            call, line, [&](int64_t row, int64_t code, T share, bool fresh) POOL_LAMBDA {
              F::for_each_tap(axis, walk, row, code, share, fresh,
                              [&](int64_t at, int64_t code, T share, bool fresh) POOL_LAMBDA {
                                *end++ = {at, typename F::Index(code), share, fresh};
                              });
            });
        Run run = {taps,
                   end,
                   to + i * call.inner,
                   call.inner,
                   1,
                   call.advance * call.inner,
                   call.phases * call.inner,
                   1};
        if (F::kDivides && call.uneven) run.divisor = line.divisor * F::factor(axis, dest);
        if (alike.begin <= i && i < alike.end) run.pixels = ceil_div(alike.end - i, call.phases);
        if (run.from_step == run.to_step) run.length *= std::exchange(run.pixels, 1);
        const int unroll = run.length < F::kVector ? 0 : best_unroll<T>(run.length);
        nan |= (unroll == 4   ? pool<4, false>
                : unroll == 2 ? pool<2, false>
                : unroll      ? pool<1, false>
                              : pool<1, true>)(call, run);
      }
      to += axis.dests * call.inner;
      return 1;
    });
    return nan;
  }

 private:
  // In groups of U vectors, of which the last steps back to fit. Narrow runs over instead.
  template <int U, bool Narrow>
  static __attribute__((noinline)) bool pool(const FusedCall& call, const Run& shared) {
    const Run run = shared;  // stores cannot alias a copy
    const bool uneven = call.uneven;
    Source reader(call);
    typename F::Dest writer(call);
    const int64_t last = Narrow ? 0 : run.length - U * F::kVector;
    for (int64_t left = run.pixels, from = 0, to = run.to; left > 0;
         --left, from += run.from_step, to += run.to_step) {
      for (int64_t c = 0;; c = lesser(c + U * F::kVector, last)) {
        typename F::State cells[U];
        fill(cells, Fold{}.identity());
        for (const Tap* tap = run.taps; tap != run.taps_end; ++tap) {
          F::template add_row<Narrow>(cells, Fold{}, reader, tap->at + from + c, tap->code,
                                      tap->share, tap->fresh);
        }
        POOL_UNROLL
        for (int u = 0; u < U; ++u) {
          if (F::kDivides && uneven) cells[u].value /= run.divisor;
        }
        writer.template write<Narrow>(cells, to + c);
        if (c == last) break;
      }
    }
    return reader.saw_nan();
  }
};

}  // namespace torch_pool::POOL_TARGET
