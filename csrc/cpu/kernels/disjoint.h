// Windows that lie end to end along a row, read in the order of memory. A window's rows are folded
// first, as they lie, so only what is left of them is shuffled. A 2x2 sum on four lanes:
//
//   a b c d | e f g h      A B C D | E F G H      A C E G  (even lanes)
//   i j k l | m n o p  ->  (A = a + i)        ->  B D F H  (odd lanes)   ->  AB CD EF GH
#pragma once

#include "cpu/kernels/folds.h"
#include "cpu/simd/shuffles.h"

namespace torch_pool::POOL_TARGET {

// Puts the lanes in order after Count vectors have been unzipped into one within their pieces.
template <class T, int Count>
struct Unscramble {
  static constexpr int kOwn = kPiece<T> / Count, kOfOne = kLanes<T> / Count;
  static constexpr int lane(int i) {
    return i % kOfOne / kOwn * kPiece<T> + i / kOfOne * kOwn + i % kOwn;
  }
};

// Vector number Part of a vector's lanes, each repeated Count times.
template <class T, int Count, int Part>
struct Repeat {
  static constexpr int lane(int i) { return (Part * kLanes<T> + i) / Count; }
};

// Each lane takes the one after it, but for the last.
template <class T>
struct Next {
  static constexpr int lane(int i) { return i + (i + 1 < kLanes<T>); }
};

// Windows have Width taps along a row and lie Stride apart. If Partial, it stays inside a row that
// is shorter than a vector. Windows may overlap in such a row, since a spare lane then holds the
// taps that the last one shares with the next.
template <class R, int Width, int Stride, bool Partial>
class Disjoint {
  using T = typename R::Lane;
  using V = Vec<T>;

 public:
  static void forward(const DisjointParams& params) {
    const DisjointParams p = params;  // a copy, which no store can alias
    const V scale = splat(T(p.scale.value));
    const auto run = [&](auto rows) POOL_LAMBDA {
      for_each_vector(p, [&](const T* input, T* output) POOL_LAMBDA {
        V result = fold_across<Stride>(
            [&](int64_t at) POOL_LAMBDA { return fold_down<decltype(rows)::value>(p, input, at); });
        if constexpr (R::kDivides) result = p.scale.divides ? result / scale : result * scale;
        store_within<T>(output, result, Partial ? p.windows : kLanes<T>);
      });
    };
    if constexpr (!Partial && Stride <= 4) {
      if (p.row_count == 1) return run(Constant<1>{});
      if (p.row_count == Width) return run(Constant<Width>{});
    }
    run(Constant<0>{});
  }

  // Of a sum. Lanes beyond the windows write zeros.
  static void backward(const DisjointParams& params) {
    const DisjointParams p = params;
    const V scale = splat(T(p.scale.value));
    const IntVec<T> exists = lane_numbers<Int<T>>() < Int<T>(min(p.windows, kLanes<T>));
    for_each_vector(p, [&](T* input, const T* output) POOL_LAMBDA {
      const V gradients =
          keep<T>(exists, load_inside<T>(output, 0, Partial ? p.windows : kLanes<T>));
      V parts[Stride];
      spread(gradients * scale, parts, std::make_integer_sequence<int, Stride>{});
      const auto fill = [&](T* row) POOL_LAMBDA {
        each<Stride>([&](int i) POOL_LAMBDA {
          const int64_t room = Partial ? p.length - i * kLanes<T> : kLanes<T>;
          if (room > 0) store_within<T>(row + i * kLanes<T>, parts[i], room);
        });
      };
      fill(input);
      for (int row = 1; row < p.row_count; ++row) fill(input + p.rows[row]);
    });
  }

 private:
  // Calls f(input, output) for each vector of windows. A row's last one overlaps the one before.
  template <class F>
  static POOL_INLINE void for_each_vector(const DisjointParams& p, const F& f) {
    const int64_t last = max(p.windows - kLanes<T>, 0), advance = p.advance;
    uintptr_t ahead = uintptr_t(p.input) + p.ahead;
    const auto step = [&](T* input, T* output) POOL_LAMBDA {
      f(input, output);
      prefetch<(Stride <= 4 ? Stride : 1) * Stride * kVectorBytes>(ahead);
      prefetch(output, kPrefetchBytes);
      ahead += advance;
    };
    for (int64_t plane = 0; plane < p.planes.count; ++plane) {
      T* input = static_cast<T*>(p.input) + plane * p.planes.from;
      T* output = static_cast<T*>(p.output) + plane * p.planes.to;
      const auto for_each_line = [&](const auto& g) POOL_LAMBDA {
        for (int64_t i = p.lines.count; i > 0; --i, input += p.lines.from, output += p.lines.to)
          g();
      };
      if (Partial || last == 0) {
        for_each_line([&]() POOL_LAMBDA { step(input, output); });
        continue;
      }
      for_each_line([&]() POOL_LAMBDA {
        for (int64_t x = 0;; x = min(x + kLanes<T>, last)) {
          step(input + x * Stride, output + x);
          if (x == last) break;
        }
      });
    }
  }

  static POOL_INLINE V join(V a, V b) {
    using A = typename R::A;
    return R::join(A{a, IntVec<T>{}}, A{b, IntVec<T>{}}).value;
  }

  // Joins the pairs of neighbouring lanes.
  static POOL_INLINE V halve(V a, V b) {
    const V even = shuffle<T, Unzip<T, kPiece<T>, 0>>(a, b);
    return Width == 1 ? even : join(even, shuffle<T, Unzip<T, kPiece<T>, 1>>(a, b));
  }

  // The fold of the windows' rows, `at` elements along them. Rows is their number, or 0 for any.
  template <int Rows>
  static POOL_INLINE V fold_down(const DisjointParams& p, const T* input, int64_t at) {
    const auto get = [&](int row) POOL_LAMBDA {
      const T* from = input + (row ? p.rows[row] : 0);
      if constexpr (Partial) return at < p.length ? load_inside<T>(from, at, p.length) : V{};
      return load<T>(from + at);
    };
    V total = get(0);
    if constexpr (Rows == 0) {
      for (int row = 1; row < p.row_count; ++row) total = join(total, get(row));
    }
    each<Rows, 1>([&](int row) POOL_LAMBDA { total = join(total, get(row)); });
    return total;
  }

  // The folds of each Count neighbours, in the Count vectors that get(first element) gives.
  template <int Count, class Get>
  static POOL_INLINE V fold_across(const Get& get, int64_t first = 0) {
    if constexpr (Count == 1) {
      return get(first);
    } else if constexpr (Count == 3) {
      const V a = get(0), b = get(kLanes<T>), c = get(2 * kLanes<T>);
      const V first_two = join(every_third<0>(a, b, c), every_third<1>(a, b, c));
      const V own = join(first_two, every_third<2>(a, b, c));
      return Width == 3 ? own : join(own, shuffle<T, Next<T>>(first_two, first_two));
    } else if constexpr (Width == 3) {
      const V a = get(0), b = get(kLanes<T>);
      const V even = shuffle<T, Unzip<T, kLanes<T>, 0>>(a, b),
              odd = shuffle<T, Unzip<T, kLanes<T>, 1>>(a, b);
      return join(join(even, odd), shuffle<T, Next<T>>(even, even));
    } else {
      constexpr int kParts = Count < kPiece<T> ? Count : kPiece<T>, kRest = Count / kParts;
      const auto part = [&](int i) POOL_LAMBDA {
        return fold_across<kRest>(get, first + i * kRest * kLanes<T>);
      };
      V all = halve(part(0), part(1));
      if constexpr (kParts == 4) all = halve(all, halve(part(2), part(3)));
      // Pairs of lanes move together, which AVX2 does more cheaply than single ones.
      using Moved = std::conditional_t<(kParts < kPiece<T>), double, T>;
      return V(shuffle<Moved, Unscramble<Moved, kParts>>(Vec<Moved>(all), Vec<Moved>(all)));
    }
  }

  // Elements 0, 3, 6 and so on of three vectors lie in different lanes, so blends gather them.
  template <int Tap>
  struct Third {
    static constexpr int element(int lane) {
      for (; lane % 3 != Tap; lane += kLanes<T>) continue;
      return lane;
    }
    template <int Vector>
    struct Blend {
      static constexpr int lane(int i) {
        return i + (element(i) / kLanes<T> == Vector) * kLanes<T>;
      }
    };
    static constexpr int lane(int i) { return (3 * i + Tap) % kLanes<T>; }
  };

  template <int Tap>
  static POOL_INLINE V every_third(V a, V b, V c) {
    using P = Third<Tap>;
    const V all = shuffle<T, typename P::template Blend<2>>(
        shuffle<T, typename P::template Blend<1>>(a, b), c);
    return shuffle<T, P>(all, all);
  }

  template <int... Part>
  static POOL_INLINE void spread(V values, V (&parts)[Stride],
                                 std::integer_sequence<int, Part...>) {
    ((parts[Part] = shuffle<T, Repeat<T, Stride, Part>>(values, values)), ...);
    if constexpr (Width < Stride) {
      const IntVec<T> is_tap = lane_numbers<Int<T>>() % Stride < Width;
      ((parts[Part] = keep<T>(is_tap, parts[Part])), ...);
    }
  }
};

template <class T>
DisjointKernel find_disjoint(Fold fold, int64_t width, int64_t stride, bool backward,
                             bool partial) {
  return visit_fold<DisjointKernel, T>(fold, false, [=](auto tag) {
    using R = typename decltype(tag)::type;
    DisjointKernel found = nullptr;
    const auto offer = [&](auto taps, auto step) {
      using Whole = Disjoint<R, taps, step, false>;
      using Part = Disjoint<R, taps, step, true>;
      if (width != taps || stride != step) return;
      found = partial ? Part::forward : Whole::forward;
      if constexpr (R::kIsLinear && taps <= step)
        found = !backward ? found : partial ? Part::backward : Whole::backward;
    };
    if constexpr (kIsFloat<T> && R::kBeside == Beside::Nothing && R::kFields == 1) {
      offer(Constant<2>{}, Constant<2>{}), offer(Constant<3>{}, Constant<3>{});
      offer(Constant<4>{}, Constant<4>{});
      if constexpr (sizeof(T) == 4)
        offer(Constant<3>{}, Constant<2>{}), offer(Constant<5>{}, Constant<3>{});
      if constexpr (R::kIsLinear && sizeof(T) == 4) {
        offer(Constant<1>{}, Constant<2>{}), offer(Constant<8>{}, Constant<8>{});
        offer(Constant<16>{}, Constant<16>{});
      }
    }
    return found;
  });
}

void add_disjoint(Kernels& table, Type lane) {
  visit_lane(lane, [&](auto zero) { table.disjoint = find_disjoint<decltype(zero)>; });
}

}  // namespace torch_pool::POOL_TARGET
