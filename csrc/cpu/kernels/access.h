// Accumulators to and from buffers.
#pragma once

#include "cpu/kernels/folds.h"
#include "cpu/simd/memory.h"

namespace torch_pool::POOL_TARGET {

// Count vectors side by side. If Partial, they may reach beyond the buffer.
template <class R, class E, bool Partial, int Count>
POOL_INLINE void read(typename R::A (&vectors)[Count], const Source& source, int64_t at) {
  using T = typename R::Lane;
  const auto get = [&](auto lane, const auto* buffer, int u) POOL_LAMBDA {
    if constexpr (Partial)
      return load_inside<decltype(lane)>(buffer, at + u * kLanes<T>, source.size);
    return load<decltype(lane)>(buffer + at + u * kLanes<T>);
  };
  const auto get_offsets = [&](const auto* offsets) POOL_LAMBDA {
    each<Count>([&](int u) POOL_LAMBDA { vectors[u].offset = get(Int<T>{}, offsets, u); });
  };
  each<Count>([&](int u) POOL_LAMBDA {
    vectors[u].offset = IntVec<T>{};
    each<R::kFields>([&](int f) POOL_LAMBDA {
      const E* field = static_cast<const E*>(source.values) + f * source.field_pitch;
      vectors[u][f] = f < R::kFieldsRead ? get(T{}, field, u) : Vec<T>{};
    });
  });
  if constexpr (R::kReadsOffsets) {
    !R::kKeyed&& source.offset_bytes == 1 ? get_offsets(static_cast<const uint8_t*>(source.offsets))
                                          : get_offsets(static_cast<const Int<T>*>(source.offsets));
  }
}

// Offsets as elements E, in which all ones marks a window with no element.
template <class T, class E>
POOL_INLINE IntVec<T> saturated(IntVec<T> offsets) {
  using Unsigned = std::make_unsigned_t<Int<T>>;
  if constexpr (sizeof(E) < sizeof(T)) {
    const auto all_ones = splat(Unsigned(std::make_unsigned_t<E>(-1)));
    return IntVec<T>(extreme_of<Unsigned, true>(UnsignedVec<T>(offsets), all_ones));
  } else {
    return offsets | (UnsignedVec<T>(offsets) >= Unsigned(Add<Vector<T>, false>::kNoOffset));
  }
}

// Divides sums by a constant, and stores them.
template <class R>
class Writer {
  using T = typename R::Lane;
  using A = typename R::A;

 public:
  POOL_INLINE Writer(const Dest& dest, Scale scale)
      : dest_(dest), scale_(splat(T(scale.value))), divides_(scale.divides) {}

  // Count vectors side by side, of each no more than `room` lanes.
  template <int Count>
  POOL_INLINE void write(const A (&results)[Count], int64_t at, int64_t room) const {
    const auto put = [&](auto lane, auto* to, const auto& part_of) POOL_LAMBDA {
      each<Count>([&](int u) POOL_LAMBDA {
        store_within<decltype(lane)>(to + at + u * kLanes<T>, part_of(results[u]), room);
      });
    };
    const auto scaled = [&](A a) POOL_LAMBDA { return R::kDivides ? a.value * scale_ : a.value; };
    const auto divided = [&](A a) POOL_LAMBDA { return a.value / scale_; };
    T* values = static_cast<T*>(dest_.values);
    R::kDivides&& divides_ ? put(T{}, values, divided) : put(T{}, values, scaled);
    each<R::kFields, 1>([&](int f) POOL_LAMBDA {
      put(T{}, values + f * dest_.field_pitch, [&](A a) POOL_LAMBDA { return a[f]; });
    });
    if constexpr (Count == 4) prefetch<Count * kVectorBytes>(values + at, kPrefetchBytes / 4);
    if constexpr (R::kWritesOffsets) {
      const auto as_bytes = [&](A a) POOL_LAMBDA { return saturated<T, uint8_t>(a.offset); };
      const auto as_lanes = [&](A a) POOL_LAMBDA { return a.offset; };
      !R::kKeyed&& dest_.offset_bytes == 1
          ? put(Int<T>{}, static_cast<uint8_t*>(dest_.offsets), as_bytes)
          : put(Int<T>{}, static_cast<Int<T>*>(dest_.offsets), as_lanes);
    }
  }

 private:
  const Dest dest_;
  const Vec<T> scale_;
  const bool divides_;
};

// Kernel<R, E>::run for the fold and the source's elements, or null. Elements have the type of
// the lanes; but to save a pass that widens them, sums and maxima also read halves, and maxima in
// int64 lanes read int32.
template <class Result, template <class, class> class Kernel, class T>
Result find_reader(Fold fold, bool chained, Type type) {
  if constexpr (std::is_same_v<T, float> && POOL_X86) {
    const auto of_halves = [=](auto tag) -> Result {
      using E = typename decltype(tag)::type;
      using L = Vector<T>;
      if (fold == kFold<Add>) return Kernel<Add<L, false>, E>::run;
      if (fold == kFold<Maximum::Forward>) return Kernel<Maximum::Forward<L, false>, E>::run;
      if (fold != kFold<Maximum::WithOffsets> || chained) return nullptr;
      return Kernel<Maximum::WithOffsets<L, false>, E>::run;
    };
    if (type == Type::Float16) return of_halves(Tag<Half>{});
    if (type == Type::BFloat16) return of_halves(Tag<BFloat16>{});
  }
  if constexpr (kIsLong<T> && POOL_X86) {
    if (fold == kFold<Maximum::Forward> && type == Type::Int32)
      return Kernel<Maximum::Forward<Vector<T>, false>, int32_t>::run;
  }
  if (!visit(type, [](auto tag) { return std::is_same_v<typename decltype(tag)::type, T>; }))
    return nullptr;
  return visit_fold<Result, T>(fold, chained, [](auto tag) -> Result {
    using Found = Kernel<typename decltype(tag)::type, T>;
    if constexpr (Found::kExists) return Found::run;
    return nullptr;
  });
}

// How many vectors a kernel has in hand, and whether they may be cut short.
template <int Count, bool Partial>
struct Group {
  static constexpr int kCount = Count;
  static constexpr bool kPartial = Partial;
};

// Calls f(Group) for the one that covers a run of `length` elements with the least work.
template <class R, bool Crowded, class F, class T = typename R::Lane>
POOL_INLINE void visit_group(int64_t length, const F& f) {
  // Four would not fit the registers if Crowded, and rare types are not worth compiling.
  [[maybe_unused]] constexpr int kMax = Crowded || (sizeof(T) == 8 && !R::kDivides) ? 2 : 4;
  [[maybe_unused]] const uint64_t pairs = ceil_div<uint64_t>(length, 2 * kLanes<T>);
  if (length < 2 * kLanes<T>) return f(Group<1, true>{});
  if constexpr (R::kFields > 5) {  // one state already fills the registers
    f(Group<1, false>{});
  } else {
    length < 4 * kLanes<T> || pairs == 3 ? f(Group<2, false>{}) : f(Group<kMax, false>{});
  }
}

// Calls f(first element, lanes to store) for each group of a run. The last group overlaps the one
// before, so that it ends with the run.
template <class T, class G, class F>
POOL_INLINE void for_each_group(int64_t length, const F& f) {
  constexpr int kWidth = G::kCount * kLanes<T>;
  if constexpr (G::kPartial) {
    for (int64_t at = 0; at < length; at += kWidth) f(at, length - at);
  } else {
    for (int64_t at = 0, last = length - kWidth;; at = min(at + kWidth, last)) {
      f(at, kLanes<T>);
      if (at == last) return;
    }
  }
}

}  // namespace torch_pool::POOL_TARGET
