// How a pass reads its taps and writes its results.
#pragma once

namespace torch_pool::POOL_TARGET {

template <int Bytes>
POOL_INLINE void prefetch(const void* now, uint64_t distance) {
  each<(Bytes + 63) / 64>([&](int line) POOL_LAMBDA {
    __builtin_prefetch(reinterpret_cast<const char*>(uintptr_t(now) + distance + 64 * line));
  });
}

template <class Fold>
constexpr bool kRoutes = Fold::kReadsLabels && !Fold::kCompares;

// Reads a tile if Element is void. Otherwise reads a tensor, converting on the way.
template <class Fold, class Element>
class Reader {
  static constexpr bool kTensor = !std::is_void_v<Element>;
  using T = typename Fold::Scalar;
  using Index = typename Fold::Index;
  using State = typename Fold::State;
  using StoredValue = std::conditional_t<kTensor, Element, T>;
  using StoredLabel = std::conditional_t<kTensor, uint8_t, Index>;

 public:
  POOL_INLINE explicit Reader(const Buffers& call)
      : values_(static_cast<const StoredValue*>(call.values)),
        labels_(static_cast<const StoredLabel*>(call.labels)),
        readable_(call.readable),
        ahead_(call.read_ahead),
        flip_(splat(Index(call.flip_in))) {}

  // U vectors from `at` on. If Checked, they may lie partly outside the buffer.
  template <bool Checked = false, int U>
  POOL_INLINE void read_again(State (&taps)[U], int64_t at) {
    each<U>([&](int u) POOL_LAMBDA {
      const int64_t from = at + u * kLanes<T>;
      taps[u] = {Checked ? load_inside<T>(values_, from, readable_) : load<T>(values_ + from),
                 Vec<Index>{}};
      if constexpr (Fold::kReadsLabels) {
        taps[u].label =
            Checked ? load_inside<Index>(labels_, from, readable_) : load<Index>(labels_ + from);
      }
      if constexpr (kTensor && Fold::kCompares) taps[u].value = flip_bits<T>(taps[u].value, flip_);
    });
  }

  // The same for elements that this tile may not have seen yet.
  template <bool Checked = false, int U>
  POOL_INLINE void read(State (&taps)[U], int64_t at) {
    read_again<Checked>(taps, at);
    watch(taps);
  }

  template <int U>
  POOL_INLINE void watch(const State (&taps)[U]) {
    if constexpr (kWatchesNan) {
      Vec<T> total = taps[0].value;
      each<U - 1>([&](int u) POOL_LAMBDA { total += taps[u + 1].value; });
      everything_ += total;
    }
  }

  template <int U>
  POOL_INLINE void fetch(int64_t at) const {
    prefetch<U * kLanes<T> * sizeof(StoredValue)>(values_, at * sizeof(StoredValue));
  }

  // Asks for the memory that the same taps will read a little later.
  template <int U>
  POOL_INLINE void fetch_ahead(int64_t at) const {
    prefetch<U * kLanes<T> * sizeof(StoredValue)>(values_ + at, ahead_ * sizeof(StoredValue));
    if constexpr (Fold::kReadsLabels) prefetch<1>(labels_ + at, ahead_ * sizeof(StoredLabel));
  }

  POOL_INLINE bool saw_nan() const { return kWatchesNan && has_nan<T>(everything_); }

 private:
  static constexpr bool kWatchesNan = kTensor && Fold::kCompares && std::is_floating_point_v<T>;

  const StoredValue* values_;
  const StoredLabel* labels_;
  int64_t readable_, ahead_;
  Vec<Index> flip_;
  Vec<T> everything_ = {};  // a NaN stays in a sum
};

// Writes a tile if Element is void. Otherwise writes a tensor and its one-byte offsets.
template <class Fold, class Element = void>
class Writer {
  static constexpr bool kTensor = !std::is_void_v<Element>;
  using T = typename Fold::Scalar;
  using Index = typename Fold::Index;
  using State = typename Fold::State;
  using StoredValue = std::conditional_t<kTensor, Element, T>;
  using StoredLabel = std::conditional_t<kTensor, uint8_t, Index>;
  static constexpr bool kScales = !Fold::kCompares && !Fold::kReadsLabels && kIsFloat<T>;

 public:
  POOL_INLINE explicit Writer(const Buffers& call)
      : values_(static_cast<StoredValue*>(call.out_values)),
        labels_(static_cast<StoredLabel*>(call.out_labels)),
        writable_(call.writable),
        ahead_(call.write_ahead * sizeof(StoredValue)),
        flip_(splat(Index(call.flip_out))),
        prefetch_(kTensor ? Prefetch{} : *call.prefetch),
        prefetch_home_(call.prefetch) {
    if constexpr (kScales) {
      // Only a power of two has an exact reciprocal.
      divides_ = bit_cast<uint64_t>(call.divisor) << 12 != 0;
      scale_ = splat(T(divides_ ? call.divisor : 1 / call.divisor));
    }
  }

  POOL_INLINE ~Writer() {
    if constexpr (!kTensor) *prefetch_home_ = prefetch_;
  }

  POOL_INLINE Vec<T> finish(Vec<T> value) const {
    if constexpr (Fold::kCompares) return flip_bits<T>(value, flip_);
    if constexpr (kScales) return divides_ ? value / scale_ : value * scale_;
    return value;
  }

  // U vectors from `at` on. If Checked, the buffer may end among them; nor do they pass `end`.
  template <bool Checked = false, int U>
  POOL_INLINE void write(const State (&cells)[U], int64_t at, int64_t end = INT64_MAX) {
    each<U>([&](int u) POOL_LAMBDA {
      const int64_t to = at + u * kLanes<T>;
      const int64_t room = lesser(writable_, end) - to;
      put<Checked, T>(values_ + to, finish(cells[u].value), room);
      if constexpr (Fold::kWritesLabels) {
        auto label = cells[u].label;
        if constexpr (kTensor) label = label < UINT8_MAX ? label : splat<Index>(UINT8_MAX);
        put<Checked, Index>(labels_ + to, label, room);
      }
    });
    if constexpr (kTensor) {
      prefetch<U * kLanes<T> * sizeof(StoredValue)>(values_ + at, ahead_);
    } else {
      fetch_ahead<(2 * U * kVectorBytes + 63) / 64>();
    }
  }

  POOL_INLINE int64_t misalignment(int64_t at) const {
    return uintptr_t(values_ + at) / sizeof(StoredValue) % kLanes<T>;
  }

  POOL_INLINE bool has_room(int64_t end) const { return end <= writable_; }

 private:
  template <bool Checked, class Lane, class Stored>
  static POOL_INLINE void put(Stored* to, Vec<Lane> vector, [[maybe_unused]] int64_t room) {
    if constexpr (Checked) {
      store_within<Lane>(to, vector, room);
    } else {
      store<Lane>(to, vector);
    }
  }

  template <int Lines>
  POOL_INLINE void fetch_ahead() {
    if (prefetch_.next >= prefetch_.end) return;
    each<Lines>([&](int line)
                    POOL_LAMBDA { __builtin_prefetch(prefetch_.next + 64 * line, 0, 2); });
    prefetch_.next += 64 * Lines;
  }

  StoredValue* values_;
  StoredLabel* labels_;
  int64_t writable_, ahead_;
  Vec<Index> flip_;
  Vec<T> scale_ = {};
  bool divides_ = false;
  Prefetch prefetch_;
  Prefetch* prefetch_home_;
};

}  // namespace torch_pool::POOL_TARGET
