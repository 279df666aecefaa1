// A tensor whose type and strides are known only at run time. Every thread takes the same branch,
// which costs far less than compiling each kernel for each type.
#pragma once

#include <optional>

#include "cuda/threads/divider.h"
#include "cuda/threads/scratch.h"

namespace torch_pool::cuda {

// A position counts the elements as if they were dense, and an address as they lie in memory.
template <class I>
struct View {
  void* data;  // null if the job does without it
  Type type;
  int16_t bytes;
  int16_t rank;  // 0 if it is dense; its dimensions are listed from the innermost
  Divider<I> sizes[kMaxViewRank];
  I steps[kMaxViewRank];

  static View of(const Operand& tensor) {
    View view = {tensor.data, tensor.type, int16_t(bytes_of(tensor.type)), 0, {}, {}};
    for (auto dim = tensor.strides.rbegin(); dim != tensor.strides.rend(); ++view.rank) {
      require(view.rank < kMaxViewRank, "a view may have ", kMaxViewRank, " dimensions");
      Stride merged = *dim++;
      for (; dim != tensor.strides.rend() && dim->step == merged.size * merged.step; ++dim)
        merged.size *= dim->size;
      view.sizes[view.rank] = Divider<I>::by(merged.size), view.steps[view.rank] = I(merged.step);
    }
    return view;
  }

  // Between the addresses of `count` positions that lie `pitch` apart, if that is constant.
  std::optional<I> step_along(int64_t pitch, int64_t count) const {
    if (rank == 0 || count == 1) return count == 1 ? 0 : pitch;
    int d = 0;
    while (d + 1 < rank && pitch >= sizes[d].divisor) pitch /= sizes[d++].divisor;
    return pitch * count <= sizes[d].divisor ? std::optional<I>(pitch * steps[d]) : std::nullopt;
  }

  POOL_DEVICE I address(I position) const {
    if (rank == 0) return position;
    I at = 0;
    POOL_LOOP
    for (int d = 0; d < rank; ++d) at += peel(position, sizes[d]) * steps[d];
    return at;
  }

  // Loads the elements at base + at(0), base + at(1) and so on. They share one branch on the type,
  // so that none waits for another. T must hold them; an unsigned T gets their bits, as
  // does an int64 those of a uint64.
  template <class T, int N, class At>
  POOL_DEVICE void load(I base, const At& at, T (&values)[N]) const {
    const auto as = [&](auto tag, auto& into) {
      using E = typename decltype(tag)::type;
      const E* const first = pinned(static_cast<const E*>(data) + base);
      POOL_UNROLL
      for (int j = 0; j < N; ++j) into[j] = widen(first[at(j)]);
    };
    if constexpr (sizeof(T) == 1) return as(Tag<T>{}, values);
    if constexpr (kIsFloat<T>) {
      if (visit_float<T>([&](auto tag) { as(tag, values); })) return;
    }
    std::make_unsigned_t<Whole<T>> bits[N];
    visit_width<T>([&](auto tag) { as(tag, bits); });
    const auto sign = 0 - std::make_unsigned_t<Whole<T>>(lowest<T>());
    POOL_UNROLL
    for (int j = 0; j < N; ++j) {
      const Whole<T> whole = type == Type::Bool ? bits[j] != 0 : (bits[j] ^ sign) - sign;
      values[j] =
          std::is_unsigned_v<T> || (sizeof(T) == 8 && type == Type::UInt64) ? T(bits[j]) : T(whole);
    }
  }

  // The reverse, for each j that `exists`. Integers saturate, which keeps an empty window's
  // extreme.
  template <class T, int N, class At, class Exists>
  POOL_DEVICE void store(I base, const At& at, const T (&values)[N], const Exists& exists) const {
    const auto as = [&](auto tag) {
      using E = typename decltype(tag)::type;
      E* const first = pinned(static_cast<E*>(data) + base);
      POOL_UNROLL
      for (int j = 0; j < N; ++j) {
        if (exists(j)) first[at(j)] = narrowed<E>(values[j]);
      }
    };
    if constexpr (kIsFloat<T>) {
      if (visit_float<T>(as)) return;
    }
    visit_width<T>(as);
  }

  template <class T>
  POOL_DEVICE T get(I position) const {
    T values[1];
    return load(address(position), [](int) { return 0; }, values), values[0];
  }
  template <class T>
  POOL_DEVICE void set(I position, T value) const {
    const T values[] = {value};
    store(address(position), [](int) { return 0; }, values, [](int) { return true; });
  }

  // Writes a float to a dense tensor of the same type.
  template <class T>
  POOL_DEVICE void set_in(void* dense, I position, T value) const {
    visit_float<T>([&](auto tag) {
      using E = typename decltype(tag)::type;
      static_cast<E*>(dense)[position] = narrow<E>(value);
    });
  }

 private:
  template <class T>
  using Whole = std::conditional_t<sizeof(T) == 4, int, int64_t>;

  template <class T>
  POOL_DEVICE Whole<T> lowest() const {
    const bool is_signed = bytes == 8 || !is_unsigned(type);
    return is_signed ? kLowest<Whole<T>> >> 8 * (sizeof(T) - min(size_t(bytes), sizeof(T))) : 0;
  }

  template <class E, class T>
  POOL_DEVICE E narrowed(T value) const {
    if constexpr (kIsFloat<E>) {
      return narrow<E>(value);
    } else if constexpr (std::is_unsigned_v<T>) {
      return E(value);
    } else {
      const Whole<T> low = lowest<T>(), high = type == Type::Bool ? 1 : low ? ~low : E(-1);
      return E(Whole<T>(clamp(value, T(low), T(high))));
    }
  }

  // Calls f(Tag<E>) and returns true, if the elements are floats E that T holds.
  template <class T, class F>
  POOL_DEVICE bool visit_float(const F& f) const {
    if (type == Type::Float32) return f(Tag<float>{}), true;
    if (type == Type::BFloat16) return f(Tag<BFloat16>{}), true;
    if (type == Type::Float16) return f(Tag<Half>{}), true;
    if constexpr (sizeof(T) == 8) {
      if (type == Type::Float64) return f(Tag<double>{}), true;
    }
    return false;
  }

  template <class T, class F>
  POOL_DEVICE void visit_width(const F& f) const {
    if (bytes == 1) return f(Tag<uint8_t>{});
    if (bytes == 2 || std::is_same_v<T, float>) return f(Tag<uint16_t>{});
    if (bytes == 4 || sizeof(T) == 4) return f(Tag<uint32_t>{});
    f(Tag<uint64_t>{});
  }
};

// What a kernel reads at its sources, and reads and writes at its destinations.
enum Side { kSources, kDests };
enum Tensor { kValues, kBeside, kInput, kPositions };  // the last stands for any dense buffer

// A job's tensors. Beside the input lies the mask, and beside the windows their offsets.
template <class I>
struct Views {
  View<I> values[2], beside[2], input;

  static Views of(const Job& job) {
    const auto view = View<I>::of;
    const bool backward = is_backward(job.op);
    return {{view(job.source), view(job.dest)},
            {view(backward ? job.offsets : job.mask), view(backward ? job.mask : job.offsets)},
            view(job.input)};
  }

  POOL_INLINE const View<I>& get(Side side, int tensor) const {
    return tensor == kValues ? values[side] : tensor == kBeside ? beside[side] : input;
  }

  // Places are a few elements of one side, with:
  //   kind(j)                       from 0 up for an element; otherwise kPaddedZero, or less
  //   base(tensor) + row(tensor, j)   its address, which may be read even if there is no element
  template <class Places, class T, int N>
  POOL_DEVICE void load(Side side, int tensor, const Places& places, T (&numbers)[N]) const {
    get(side, tensor)
        .load(places.base(tensor), [&](int j) { return places.row(tensor, j); }, numbers);
  }

  template <class Places, class T, int N, class Exists>
  POOL_DEVICE void store(int tensor, const Places& places, const T (&numbers)[N],
                         const Exists& exists, I shift = 0) const {
    get(kDests, tensor)
        .store(
            places.base(tensor) + shift, [&](int j) { return places.row(tensor, j); }, numbers,
            exists);
  }
};

// One element of a side, as Places.
template <class I>
struct Position {
  const Views<I>& views;
  Side side;
  I at;

  POOL_DEVICE I kind(int) const { return at; }
  POOL_DEVICE I row(int, int) const { return 0; }
  POOL_DEVICE I base(int tensor) const {
    return tensor == kPositions ? max(at, 0) : views.get(side, tensor).address(max(at, 0));
  }
};

template <class Places>
POOL_DEVICE auto address_of(const Places& places, int tensor, int j) {
  return places.base(tensor) + places.row(tensor, j);
}

// Whether no view of the job reaches further than that many elements.
inline bool views_are_within(const Job& job, int64_t limit) {
  for (const Operand* tensor :
       {&job.source, &job.dest, &job.input, &job.other, &job.mask, &job.offsets}) {
    double extent = 1;
    for (const Stride dim : tensor->strides) extent += double(dim.size - 1) * dim.step;
    if (extent > limit) return false;
  }
  return true;
}

}  // namespace torch_pool::cuda
