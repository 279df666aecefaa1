// The fused kernel for channels-last: lanes run along `inner`, and every tap is a plain load.
#pragma once

namespace torch_pool::POOL_TARGET {

template <class F>
class PixelKernel {
  using T = typename F::T;
  using Tap = typename F::Tap;
  using Fold = std::conditional_t<F::kBackward, typename F::Last, typename F::Outer>;
  using Source = Reader<Fold, typename F::Element>;

  static constexpr int64_t kLongRun = 1024;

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
  // Note [Adjacent taps]
  // In a 1-D signal the taps are neighbouring elements. Nearly every such load of a 64-byte vector
  // splits a cache line, so it is cheaper to load once and slide.
  static constexpr bool kSlides = kVectorBytes == 64 && sizeof(T) == 4 && !F::kBackward;
  static constexpr int kMostAdjacent = 9;

  template <int U>
  static POOL_INLINE const Tap* add_adjacent(typename F::State (&cells)[U], Source& reader,
                                             const Run& run, int64_t from) {
    typename F::State row[U], next[1];
    const int64_t at = from + run.taps_end[-1].at;
    reader.read(row, at);
    reader.template read<true>(next, at + U * F::kVector);
    reader.template fetch_ahead<U>(at);
    add_slid<kMostAdjacent - 1>(cells, row, next[0], run);
    return run.taps_end;
  }

  template <int Shift, int U>
  static POOL_INLINE void add_slid(typename F::State (&cells)[U], const typename F::State (&row)[U],
                                   typename F::State next, const Run& run) {
    if (Shift < 4 || Shift < run.taps_end - run.taps) {
      const auto code = splat(run.taps_end[-1 - Shift].code);
      each<U>([&](int u) POOL_LAMBDA {
        cells[u] = Fold{}.add(
            cells[u], pick<Slide<Shift>>(row[u], u + 1 < U ? row[(u + 1) % U] : next), code);
      });
    }
    if constexpr (Shift > 0) add_slid<Shift - 1>(cells, row, next, run);
  }

  // In groups of U vectors, of which the last steps back to fit. Narrow runs over instead.
  template <int U, bool Narrow>
  static __attribute__((noinline)) bool pool(const FusedCall& call, const Run& shared) {
    const Run run = shared;  // stores cannot alias a copy
    const bool uneven = call.uneven;
    const int64_t taps = run.taps_end - run.taps;
    [[maybe_unused]] const bool adjacent = call.axes[1].pitch == 0 && taps > 3 &&
                                           taps <= kMostAdjacent &&
                                           run.taps->at - run.taps_end[-1].at == taps - 1;
    Source reader(call);
    typename F::Dest writer(call);
    const int64_t last = Narrow ? 0 : run.length - U * F::kVector;
    for (int64_t left = run.pixels, from = 0, to = run.to; left > 0;
         --left, from += run.from_step, to += run.to_step) {
      // In a long run, the second group steps back to align the stores.
      int64_t step = U * F::kVector - (last > kLongRun ? writer.misalignment(to) : 0);
      for (int64_t c = 0;; c = lesser(c + std::exchange(step, U * F::kVector), last)) {
        typename F::State cells[U];
        fill(cells, Fold{}.identity());
        const Tap* tap = run.taps;
        if constexpr (kSlides && U == kUnroll) {
          if (adjacent) tap = add_adjacent(cells, reader, run, from + c);
        }
        for (; tap != run.taps_end; ++tap) {
          F::template add_row<Narrow>(cells, Fold{}, reader, tap->at + from + c, tap->code,
                                      tap->share, tap->fresh);
        }
        each<U>([&](int u) POOL_LAMBDA {
          if (F::kDivides && uneven) cells[u].value /= run.divisor;
        });
        writer.template write<Narrow>(cells, to + c);
        if (c == last) break;
      }
    }
    return reader.saw_nan();
  }
};

}  // namespace torch_pool::POOL_TARGET
