// The reductions, on one element at a time.
//
// A reduction folds the taps of a window into a Cell:
//   identity()            the cell of an empty window
//   first(tap, code)      the cell of one tap; `code` is its digit times the digit's weight
//   add(cell, tap, code)  folds in a tap that lies before all those in `cell`
//   merge(a, b)           joins two cells, in any order
#pragma once

#include "core/elements.h"

namespace torch_pool::cuda {

// `Lanes` names Scalar and Index, Value, Label and Unsigned, and kOrdersNan.
template <class Lanes>
struct Cell {
  typename Lanes::Value value;
  typename Lanes::Label label;
};

template <class LanesType, bool ReadsLabels, bool WritesLabels, bool Compares>
struct Reduction {
  using Lanes = LanesType;
  using Scalar = typename Lanes::Scalar;
  using Index = typename Lanes::Index;
  using Value = typename Lanes::Value;
  using Label = typename Lanes::Label;
  using State = Cell<Lanes>;
  static constexpr bool kReadsLabels = ReadsLabels;
  static constexpr bool kWritesLabels = WritesLabels;
  static constexpr bool kCompares = Compares;

  Index weight;  // of this dimension's digit
};

template <class Lanes>
struct Sum : Reduction<Lanes, false, false, false> {
  using State = Cell<Lanes>;
  using Value = typename Lanes::Value;
  using Label = typename Lanes::Label;

  POOL_INLINE State identity() const { return {Value{}, Label{}}; }
  POOL_INLINE State first(State tap, Label) const { return tap; }
  POOL_INLINE State add(State cell, State tap, Label) const { return merge(cell, tap); }
  POOL_INLINE State merge(State a, State b) const {
    if constexpr (std::is_integral_v<typename Lanes::Scalar>) {  // wraps
      using Unsigned = typename Lanes::Unsigned;
      return {Value(Unsigned(a.value) + Unsigned(b.value)), Label{}};
    } else {
      return {a.value + b.value, Label{}};
    }
  }
};

template <class Lanes>
struct Max : Reduction<Lanes, false, false, true> {
  using State = Cell<Lanes>;
  using Value = typename Lanes::Value;
  using Label = typename Lanes::Label;

  POOL_INLINE State identity() const {
    return {Value(kLowest<typename Lanes::Scalar> - Value{}), Label{}};
  }
  POOL_INLINE State first(State tap, Label) const { return tap; }
  POOL_INLINE State add(State cell, State tap, Label) const { return merge(cell, tap); }
  POOL_INLINE State merge(State a, State b) const {
    if constexpr (Lanes::kOrdersNan) {
      if (b.value != b.value) return b;
    }
    return {Lanes::max(b.value, a.value), Label{}};
  }
};

// The maximum and its offset. Equal values go to the lower offset, so dimensions can be reduced in
// any order. `Continues` says that the taps carry the digits of earlier passes.
template <class Lanes, bool Continues>
struct ArgMax : Reduction<Lanes, Continues, true, true> {
  using State = Cell<Lanes>;
  using Label = typename Lanes::Label;
  using Index = typename Lanes::Index;
  // Above every offset, with room for digits to be added.
  static constexpr Index kNone = Index(1) << (8 * sizeof(Index) - 2);

  // Wraps, because lanes that will be masked hold anything.
  static POOL_INLINE Label plus(Label a, Label b) {
    using Unsigned = typename Lanes::Unsigned;
    return Label(Unsigned(a) + Unsigned(b));
  }

  POOL_INLINE State identity() const { return {Max<Lanes>{}.identity().value, kNone - Label{}}; }
  POOL_INLINE State first(State tap, Label code) const {
    return {tap.value, Continues ? plus(tap.label, code) : code};
  }
  POOL_INLINE State add(State cell, State tap, Label code) const {
    if constexpr (Continues || Lanes::kOrdersNan) {
      return merge(cell, first(tap, code));
    } else {
      return {Lanes::max(tap.value, cell.value), tap.value >= cell.value ? code : cell.label};
    }
  }
  POOL_INLINE State merge(State a, State b) const {
    if constexpr (Lanes::kOrdersNan) {  // the last NaN wins
      if (b.value != b.value) return a.value != a.value && a.label > b.label ? a : b;
    }
    const Label lower = b.label < a.label ? b.label : a.label;
    const Label kept = b.value == a.value ? lower : a.label;
    return {Lanes::max(b.value, a.value), b.value > a.value ? b.label : kept};
  }
};

// ArgMax's transpose along one dimension: a cell takes the gradients of the windows whose leading
// digit names it. Windows that agree in that digit's cell agree in all later digits too, so one
// label serves them all in the next pass.
template <class Lanes, bool Continues>
struct Route : Reduction<Lanes, true, Continues, false> {
  using State = Cell<Lanes>;
  using Label = typename Lanes::Label;
  using Unsigned = typename Lanes::Unsigned;

  POOL_INLINE State identity() const { return {typename Lanes::Value{}, Label{} - 1}; }
  POOL_INLINE State first(State tap, Label code) const { return add(identity(), tap, code); }
  POOL_INLINE State add(State cell, State tap, Label code) const {
    if constexpr (Continues) {
      const Unsigned rest = Unsigned(tap.label) - Unsigned(code);
      const auto chosen = rest < Unsigned(this->weight - Label{});
      return {chosen ? cell.value + tap.value : cell.value, chosen ? Label(rest) : cell.label};
    } else {
      return {tap.label == code ? cell.value + tap.value : cell.value, Label{}};
    }
  }
};

}  // namespace torch_pool::cuda
