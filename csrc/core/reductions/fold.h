// What all folds share. A fold is a template over lanes and `Chained`, with:
//   identity()               the state of a window with no element
//   tap(source, offset, w)   the state of one tap. `offset` is the tap's part of an offset, and w
//                            its dimension's weight; see Note [Offsets] in core/axis.h
//   join(earlier, later)     two states as one
// It is chained if its taps are the results of a fold along other dimensions.
//
// The CPU's kernels include this folder after they have switched the instruction set. So, but for
// table.h, it must have only constants and templates: a plain function would be compiled for that
// instruction set, and the linker could hand it to code for an older CPU.
#pragma once

#include "core/reduction.h"
#include "core/reductions/lanes.h"

namespace torch_pool {

// `value` is the first field, and `offset` whatever is beside the fields.
template <class L, int Fields = 1>
struct State {
  typename L::Value value;
  typename L::Int offset;
  typename L::Value rest[Fields - 1];

  POOL_INLINE typename L::Value& operator[](int field) { return field ? rest[field - 1] : value; }
};

template <class L>
struct State<L, 1> {
  typename L::Value value;
  typename L::Int offset;

  POOL_INLINE typename L::Value& operator[](int) { return value; }
};

template <class L, bool Chained, Beside Carries, Picks Chooses = Picks::None, int Fields = 1,
          int Inputs = 1>
struct FoldOn {
  using Lanes = L;
  using Lane = typename L::Lane;
  using Value = typename L::Value;
  using Int = typename L::Int;
  using IntLane = typename L::IntLane;
  using A = State<L, Fields>;

  static constexpr Beside kBeside = Carries;
  static constexpr Picks kPicks = Chooses;
  static constexpr int kFields = Fields, kFieldsRead = Chained ? Fields : Inputs;
  static constexpr bool kFindsOffsets = Carries == Beside::FoundOffset;
  static constexpr bool kFollowsOffsets = Carries == Beside::GivenOffset;
  static constexpr bool kKeyed = Carries == Beside::Key, kCounts = Carries == Beside::Count;
  static constexpr bool kNumbersTaps = !kKeyed && !kCounts;
  static constexpr bool kReadsOffsets = kFindsOffsets ? Chained : Carries != Beside::Nothing;
  static constexpr bool kWritesOffsets = kFindsOffsets || kKeyed || (kFollowsOffsets && Chained);
  static constexpr bool kCompares = Chooses != Picks::None, kAdds = !kCompares && Fields == 1;
  static constexpr bool kIsLinear = kAdds && Carries == Beside::Nothing;
  static constexpr bool kDivides = kIsLinear && kIsFloat<Lane>;
  static constexpr bool kHasChainedForm = kFindsOffsets || kFollowsOffsets || Fields > 1;

  // A fold may replace these.
  static constexpr bool kExists = kIsFloat<Lane>;  // for these lanes
  static constexpr bool kJoinsThree = false;       // it has a quicker `join` for three
  static constexpr bool kTakesElements = false;    // it has `of_elements`, for a few taps at once

  // The offset of a window with no element: above all others, with room for more to be added.
  static constexpr IntLane kNoOffset = IntLane(1) << (8 * sizeof(IntLane) - 2);
  static constexpr Lane kIdentity = FoldTraits{"", Carries, Chooses, Fields}.identity<Lane>();

  static POOL_INLINE A identity() {
    A state = {};
    state.value = L::splat(kIdentity), state.offset = L::splat_int(kNumbersTaps ? kNoOffset : 0);
    return state;
  }

  static POOL_INLINE A tap(A source, Int, IntLane) { return source; }
};

// Three states as one, in their order.
template <class R, class A>
POOL_INLINE A join(A a, A b, A c) {
  if constexpr (R::kJoinsThree) {
    return R::join(a, b, c);
  } else {
    return R::join(R::join(a, b), c);
  }
}

// `join` for states whose taps interleave, so that only their offsets tell which is the earlier.
template <class R, class A>
POOL_INLINE A join_unordered(A a, A b) {
  if constexpr (R::kFindsOffsets) {
    using L = typename R::Lanes;
    const typename L::Mask swap = b.offset < a.offset;
    return R::join({L::select(swap, b.value, a.value), L::select_int(swap, b.offset, a.offset)},
                   {L::select(swap, a.value, b.value), L::select_int(swap, a.offset, b.offset)});
  } else {
    return R::join(a, b);
  }
}

}  // namespace torch_pool
