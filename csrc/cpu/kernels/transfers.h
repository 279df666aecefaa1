// Moving elements without reducing them: between tensors and tiles, and between rows and columns.
#pragma once

namespace torch_pool::POOL_TARGET {

// Whether tensors of E are ever computed in lanes of T.
template <class T, class E>
constexpr bool kHolds = kIsFloat<T> == kIsFloat<E> && sizeof(E) <= sizeof(T);

// to[i] = change(from[i], i), a vector of T at a time.
template <class T, class From, class To, class Change>
POOL_INLINE void transfer(const Transfer& run, Change change) {
  const From* from = static_cast<const From*>(run.from);
  To* to = static_cast<To*>(run.to);
  const int64_t length = run.length;
  int64_t i = 0;
  _Pragma("GCC unroll 2") for (; i + kLanes<T> <= length; i += kLanes<T>) {
    store<T>(to + i, change(load<T>(from + i), i));
  }
  if (i < length) store_within<T>(to + i, change(load_inside<T>(from, i, length), i), length - i);
}

template <class T, class From, class To>
void transfer_divided(const Transfer& run) {
  const T* divisors = static_cast<const T*>(run.divisors);
  transfer<T, From, To>(run,
                        [&](Vec<T> value, int64_t i) { return value / load<T>(divisors + i); });
}

template <class T, class E>
bool read_as(const Transfer& run) {
  if constexpr (kIsFloat<T>) {
    if (run.divisors) return transfer_divided<T, E, T>(run), false;
  }
  const auto flip = splat(IndexOf<T>(run.flip));
  Vec<T> everything = {};
  transfer<T, E, T>(run, [&](Vec<T> value, int64_t) {
    if constexpr (kIsFloat<T>) everything += value;
    return flip_bits<T>(value, flip);
  });
  return has_nan<T>(everything);
}

template <class T, class E>
void write_as(const Transfer& run) {
  if constexpr (kIsFloat<T>) {
    if (run.divisors) return transfer_divided<T, T, E>(run);
  }
  transfer<T, T, E>(run, [=](Vec<T> value, int64_t) {
    if constexpr (!kIsFloat<T> && sizeof(E) < sizeof(T)) {
      value = value < T(kLowest<E>) ? splat(T(kLowest<E>)) : value;
      value = value > T(kHighest<E>) ? splat(T(kHighest<E>)) : value;
    }
    return value;
  });
}

template <class T>
bool read(Type type, const Transfer& run) {
  return visit(type, [&](auto tag) {
    using E = typename decltype(tag)::type;
    if constexpr (kHolds<T, E>) return read_as<T, E>(run);
    return false;
  });
}

template <class T>
void write(Type type, const Transfer& run) {
  visit(type, [&](auto tag) {
    using E = typename decltype(tag)::type;
    if constexpr (kHolds<T, E>) write_as<T, E>(run);
  });
}

template <class Index>
void read_offsets(const Transfer& run) {
  transfer<Index, uint8_t, Index>(run, [=](Vec<Index> label, int64_t) { return label; });
}

template <class Index, class Offset>
void write_offsets_as(Index taps, const Transfer& run) {
  transfer<Index, Index, Offset>(run, [taps](Vec<Index> label, int64_t) {
    return label < taps ? label : splat(Index(kHighest<Offset>));
  });
}

template <class Index>
void write_offsets(int bytes, int64_t taps, const Transfer& run) {
  visit_width(bytes, [&](auto tag) {
    using Offset = typename decltype(tag)::type;
    if constexpr (sizeof(Offset) <= sizeof(Index))
      write_offsets_as<Index, Offset>(Index(taps), run);
  });
}

// Transposes the square that each 16-byte piece of these vectors forms.
template <class T, int Side>
POOL_INLINE void transpose_pieces(Vec<T> (&vectors)[Side]) {
  POOL_UNROLL
  for (int round = 1; round < Side; round *= 2) {
    Vec<T> zipped[Side];
    each<Side / 2>([&](int i) POOL_LAMBDA {
      zipped[2 * i] = shuffle<T, Zip<T, Side, 0>>(vectors[i], vectors[i + Side / 2]);
      zipped[2 * i + 1] = shuffle<T, Zip<T, Side, 1>>(vectors[i], vectors[i + Side / 2]);
    });
    each<Side>([&](int i) POOL_LAMBDA { vectors[i] = zipped[i]; });
  }
}

template <class T, bool ToColumns>
void transpose(const Transposition& block) {
  constexpr int kSide = 16 / sizeof(T);
  T* rows = static_cast<T*>(block.rows);
  T* columns = static_cast<T*>(block.columns);
  const int64_t* starts = block.starts;
  const int64_t length = block.length, pitch = block.pitch;
  if (length < kSide) {
    for (int64_t c = 0; c < length; ++c) {
      for (int lane = 0; lane < kLanes<T>; ++lane) {
        T *in_row = rows + starts[lane] + c, *in_column = columns + c * pitch + lane;
        memcpy(ToColumns ? in_column : in_row, ToColumns ? in_row : in_column, sizeof(T));
      }
    }
    return;
  }
  if (!ToColumns && length >= kLanes<T>) {  // loading pieces is cheaper than storing them
    int64_t pieces[kLanes<T> / kSide];
    for (int i = 0; i < kLanes<T> / kSide; ++i) pieces[i] = i * kSide * pitch;
    for (int lane = 0; lane < kLanes<T>; lane += kSide) {
      for (int64_t next = 0; next < length; next += kLanes<T>) {
        const int64_t c = lesser(next, length - kLanes<T>);
        Vec<T> vectors[kSide];
        each<kSide>([&](int i) POOL_LAMBDA {
          vectors[i] = load_pieces(columns + (c + i) * pitch + lane, pieces, 1);
        });
        transpose_pieces<T>(vectors);
        each<kSide>([&](int i) POOL_LAMBDA {
          store<T>(rows + starts[lane + i] + c, vectors[i]);
          prefetch<1>(rows + starts[lane + i] + c, kPrefetchDistance);
        });
      }
    }
    return;
  }
  for (int64_t next = 0; next < length; next += kSide) {
    const int64_t c = lesser(next, length - kSide);
    Vec<T> vectors[kSide];
    each<kSide>([&](int i) POOL_LAMBDA {
      vectors[i] =
          ToColumns ? load_pieces(rows + c, starts + i, kSide) : load<T>(columns + (c + i) * pitch);
    });
    transpose_pieces<T>(vectors);
    each<kSide>([&](int i) POOL_LAMBDA {
      if constexpr (ToColumns) {
        store<T>(columns + (c + i) * pitch, vectors[i]);
      } else {
        store_pieces(rows + c, starts + i, kSide, vectors[i]);
      }
    });
  }
}

}  // namespace torch_pool::POOL_TARGET
