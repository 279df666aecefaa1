// From the keys that were selected to the destination's elements.
#pragma once

#include "cpu/tiles/tensor_reader.h"

namespace torch_pool::cpu {

// See Note [Keys] in core/reductions/rank.h.
template <class K>
KeyCode<K> code_for(Type type) {
  return {is_unsigned(type) ? K(0) : KeyCode<K>::kSign,
          is_float(type) ? K(bits_of(INFINITY, type)) : K(0)};
}

// Bools are read as bytes of 0 and 1, since a true may be any other byte too.
inline Type selected_type(const Job& job) {
  return job.source.type == Type::Bool ? Type::UInt8 : job.source.type;
}

// `at` is a position in `dest`, which has a field for each result. A result has a side for each of
// its winners: the lower, and if it blends the higher.
template <class K>
class Results {
 public:
  explicit Results(const Job& job)
      : code(code_for<K>(job.source.type)),
        count(job.stacked()),
        sides(1 + job.blends()),
        job_(job),
        ranks_(kCached * count) {}

  // Of each result. Neighbouring windows mostly have about as many elements.
  POOL_INLINE const Rank<double>* ranks_among(int64_t elements) {
    return elements == last_count_ ? last_ranks_ : look_up(elements);
  }

  // The rank of one of a result's winners.
  static int64_t rank_of(Rank<double> rank, int side) {
    return rank.lower + (side && rank.weight > 0);
  }

  bool is_nan(K key) const { return code.infinity && key == code.kNan; }

  // That of a window with no element: NaN, or 0 for integers.
  K empty_key() const { return code.infinity ? code.kNan : code.flip; }

  POOL_INLINE void put(const View& dest, int64_t at, K lower, K upper = 0,
                       double weight = 0) const {
    if (sides == 1) return void(static_cast<K*>(dest.values)[at] = code.bits_of(lower));
    put_number(dest, at, interpolated<double>(number_of(lower), number_of(upper), weight));
  }

  // See Question::OwnRank. With no equal element, the input itself is none, or it is a NaN.
  POOL_INLINE void put_rank(const View& dest, int64_t at, double below, double equal,
                            double elements) const {
    put_number(dest, at,
               equal ? job_.reduction->score(job_.parameters, below, equal, elements) : NAN);
  }

  // For a window with no element, or with that NaN as its winner.
  void put_empty(const View& dest, int64_t at, int64_t offset = -1) const {
    for (int r = 0; r < count; ++r) {
      if (is_float(dest.format.type)) {
        put_number(dest, at + r * dest.field_pitch, NAN);
      } else {
        put(dest, at + r * dest.field_pitch, empty_key());
      }
    }
    for (int w = 0; w < count * sides; ++w) put_offset(dest, at + w * dest.field_pitch, offset);
  }

  static POOL_INLINE void put_offset(const View& dest, int64_t at, int64_t offset) {
    if (!dest.offsets) return;
    visit_width(dest.format.offset_bytes, [&](auto tag) {
      static_cast<typename decltype(tag)::type*>(dest.offsets)[at] = offset;
    });
  }

  static POOL_INLINE void put_number(const View& dest, int64_t at, double number) {
    const Type type = dest.format.type;
    if (type == Type::Float64) return void(static_cast<double*>(dest.values)[at] = number);
    if (type == Type::Float32) return void(static_cast<float*>(dest.values)[at] = number);
    static_cast<uint16_t*>(dest.values)[at] = bits_of(number, type);
  }

  const KeyCode<K> code;
  const int count, sides;

 private:
  static constexpr int kCached = 64;

  const Rank<double>* look_up(int64_t elements) {
    const int slot = (last_count_ = elements) & (kCached - 1);
    Rank<double>* const ranks = last_ranks_ = ranks_.data() + slot * count;
    if (std::exchange(cached_[slot], elements) == elements) return ranks;
    for (int r = 0; r < count; ++r) ranks[r] = job_.reduction->rank(job_.parameters, r, elements);
    return ranks;
  }

  POOL_INLINE double number_of(K key) const {
    const K bits = code.bits_of(key);
    if (!code.infinity) return code.flip ? double(std::make_signed_t<K>(bits)) : double(bits);
    if constexpr (sizeof(K) == 8) return bit_cast<double>(bits);
    if constexpr (sizeof(K) == 4) return bit_cast<float>(bits);
    return job_.type == Type::Float16 ? widen(Half{uint16_t(bits)})
                                      : widen(BFloat16{uint16_t(bits)});
  }

  const Job& job_;
  int64_t cached_[kCached] = {};  // the numbers of elements that `ranks_` are for
  std::vector<Rank<double>> ranks_;
  int64_t last_count_ = 0;
  Rank<double>* last_ranks_ = nullptr;
};

}  // namespace torch_pool::cpu
