// Moving values together with their labels.
#pragma once

namespace torch_pool::POOL_TARGET {

template <class State, int U>
POOL_INLINE void fill(State (&cells)[U], State with) {
  each<U>([&](int u) POOL_LAMBDA { cells[u] = with; });
}

template <class Mask, class State>
POOL_INLINE State select(Mask keep, State kept, State other) {
  return {keep ? kept.value : other.value, keep ? kept.label : other.label};
}

// `select`, keeping the lanes of `bits` in which `bit` is set. GCC makes two instructions of the
// test.
template <class L>
POOL_INLINE Cell<L> select_by_bit(typename L::Label bits, typename L::Label bit, Cell<L> kept,
                                  Cell<L> other) {
#if POOL_X86 == 64
  if constexpr (std::is_same_v<typename L::Scalar, float>) {
    const __mmask16 keep = _mm512_test_epi32_mask(__m512i(bits), __m512i(bit));
    return {
        _mm512_mask_mov_ps(other.value, keep, kept.value),
        typename L::Label(_mm512_mask_mov_epi32(__m512i(other.label), keep, __m512i(kept.label)))};
  }
#endif
  return select((bits & bit) == 0, other, kept);
}

// `shuffle`, on values and labels alike.
template <class Pick, class L>
POOL_INLINE Cell<L> pick(Cell<L> a, Cell<L> b) {
  return {shuffle<typename L::Scalar, Pick>(a.value, b.value),
          shuffle<typename L::Index, Pick>(a.label, b.label)};
}

// One step of `regroup`: takes the lanes that come from vector Step.
template <class Pick, int Lanes, int Step>
struct Regrouping {
  static constexpr int lane(int i) {
    const int from = Pick::lane(i);
    return Step == 1 ? from % (2 * Lanes) : from / Lanes == Step ? Lanes + from % Lanes : i;
  }
};

// `pick` from Count vectors, of which vector(m) is the m-th.
template <class Pick, int Count, class Vector>
POOL_INLINE auto regroup(Vector vector) {
  if constexpr (Count == 1) {
    return vector(0);
  } else {
    constexpr int kVector = sizeof(vector(0).value) / sizeof(vector(0).value[0]);
    return pick<Regrouping<Pick, kVector, Count - 1>>(regroup<Pick, Count - 1>(vector),
                                                      vector(Count - 1));
  }
}

}  // namespace torch_pool::POOL_TARGET
