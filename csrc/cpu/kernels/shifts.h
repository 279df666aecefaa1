// Passes of stride 1 and 2 whose lanes run along the whole tile, across rows and planes. They read
// past both ends of the tile, into the scratch memory around it, and mask what they find there.
#pragma once

namespace torch_pool::POOL_TARGET {

POOL_INLINE int64_t next_phase(int64_t phase, int64_t step, int64_t period) {
  return phase + step - (phase + step >= period ? period : 0);
}

// Which taps lie inside the axis, for U vectors of destinations from `phase` on.
template <class Index, int U>
class Borders {
 public:
  POOL_INLINE Borders(const Shifts& shifts, int64_t phase) {
    const int64_t end = phase + U * kLanes<Index>;
    doubtful_ = phase < shifts.head || end > shifts.period ? shifts.short_at_head : 0;
    if (end > shifts.period - shifts.tail) doubtful_ |= shifts.short_at_tail;
    const int64_t entry = phase < shifts.head ? phase : greater(phase - shifts.skipped, 0);
    const Index* valid = static_cast<const Index*>(shifts.valid) + entry;
    each<U>([&](int u) POOL_LAMBDA {
      inside_[u] = doubtful_ ? load<Index>(valid + u * kLanes<Index>) : Vec<Index>{};
    });
  }

  // These, in the lanes where tap j of another axis lies inside too.
  POOL_INLINE Borders within(const Borders& other, int j) const {
    Borders both = *this;
    if (!(other.doubtful_ >> j & 1)) return both;
    both.doubtful_ = ~0u;
    each<U>([&](int u) POOL_LAMBDA {
      const Vec<Index> own = doubtful_ ? inside_[u] : splat<Index>(-1);
      both.inside_[u] = (other.inside_[u] & splat(Index(1u << j))) == 0 ? Vec<Index>{} : own;
    });
    return both;
  }

  // Adds tap j, the first U of `taps`, in the lanes where it lies inside.
  template <class Fold, class State>
  POOL_INLINE void add(State (&cells)[U], Fold fold, const State* taps, int j, int64_t code) const {
    const auto codes = splat(Index(code));
    update(cells, j, [&](int u) POOL_LAMBDA { return fold.add(cells[u], taps[u], codes); });
  }

  // Sets cells[u] to updated(u) in the lanes where tap j lies inside.
  template <class State, class Updated>
  POOL_INLINE void update(State (&cells)[U], int j, Updated updated) const {
    if (doubtful_ >> j & 1) {
      const auto bit = splat(Index(1u << j));
      each<U>([&](int u)
                  POOL_LAMBDA { cells[u] = select_by_bit(inside_[u], bit, updated(u), cells[u]); });
    } else {
      each<U>([&](int u) POOL_LAMBDA { cells[u] = updated(u); });
    }
  }

 private:
  uint32_t doubtful_;
  Vec<Index> inside_[U];
};

template <class Fold, Method M>
class ShiftKernel {
  using T = typename Fold::Scalar;
  using Index = typename Fold::Index;
  using State = typename Fold::State;
  static constexpr int kVector = kLanes<T>;
  static constexpr int kIn = M == Method::Halve ? 2 : 1, kOut = M == Method::Double ? 2 : 1;

 public:
  static bool run(const PassCall& call) {
    ShiftKernel kernel(call);
    const int64_t period = call.shifts->period;
    const int64_t source_row = call.sources * call.inner, dest_row = call.dests * call.inner;
    const bool continuous = source_row == kIn * period && dest_row == kOut * period;
    const int64_t runs = continuous ? 1 : call.outer;
    const int64_t length = continuous ? call.outer * period : period;
    const int64_t long_step = kUnroll * kVector % period, short_step = kVector % period;
    for (int64_t run = 0; run < runs; ++run) {
      const int64_t from = run * source_row, to = run * dest_row;
      int64_t done = 0, phase = 0;
      for (; length - done > (kUnroll - 1) * kVector; done += kUnroll * kVector) {
        kernel.template group<kUnroll>(from + kIn * done, to + kOut * done, phase);
        phase = next_phase(phase, long_step, period);
      }
      for (; done < length; done += kVector) {
        kernel.template group<1>(from + kIn * done, to + kOut * done, phase);
        phase = next_phase(phase, short_step, period);
      }
    }
    return false;
  }

 private:
  POOL_INLINE explicit ShiftKernel(const PassCall& call)
      : shifts_(*call.shifts), fold_{{Index(call.weight)}}, reader_(call), writer_(call) {}
  POOL_INLINE ~ShiftKernel() {}  // GCC would compile an implicit one for the baseline

  template <int U>
  POOL_INLINE void group(int64_t from, int64_t to, int64_t phase) {
    const Borders<Index, U> borders(shifts_, phase);
    State cells[kOut * U];
    if constexpr (M == Method::Double) {
      State even[U], odd[U];
      fold_shifts(even, from, 0, shifts_.even, borders);
      fold_shifts(odd, from, shifts_.even, shifts_.count, borders);
      each<U>([&](int u) POOL_LAMBDA {
        cells[2 * u] = pick<Interleave<T, 2, 0>>(even[u], odd[u]);
        cells[2 * u + 1] = pick<Interleave<T, 2, 1>>(even[u], odd[u]);
      });
    } else {
      fold_shifts(cells, from, 0, shifts_.count, borders);
    }
    if (__builtin_expect(writer_.has_room(to + kOut * U * kVector), 1)) {
      writer_.write(cells, to);
    } else {
      writer_.template write<true>(cells, to);
    }
  }

  template <int U>
  POOL_INLINE void fold_shifts(State (&cells)[U], int64_t from, int begin, int end,
                               const Borders<Index, U>& borders) {
    fill(cells, fold_.identity());
    for (int j = end - 1; j >= begin; --j) {
      State taps[kIn * U];
      reader_.read(taps, from + shifts_.distance[j]);
      if constexpr (M == Method::Halve) {
        each<U>([&](int u)
                    POOL_LAMBDA { taps[u] = pick<Every<2, 0>>(taps[2 * u], taps[2 * u + 1]); });
      }
      borders.add(cells, fold_, taps, j, shifts_.code[j]);
    }
  }

  const Shifts& shifts_;
  const Fold fold_;
  Reader<Fold, void> reader_;
  Writer<Fold> writer_;
};

}  // namespace torch_pool::POOL_TARGET
