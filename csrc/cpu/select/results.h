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

// `at` is a position in `dest`.
template <class K>
class Results {
 public:
  explicit Results(const Job& job)
      : code(code_for<K>(job.source.type)),
        interpolates(job.reduction->rank && job.parameters.interpolates()),
        job_(job) {}

  // Neighbouring windows mostly have as many elements.
  POOL_INLINE Rank<double> rank_among(int64_t count) {
    if (count != count_) rank_ = job_.reduction->rank(count_ = count, job_.parameters);
    return rank_;
  }

  bool is_nan(K key) const { return code.infinity && key == code.kNan; }

  // That of a window with no element: NaN, or 0 for integers.
  K empty_key() const { return code.infinity ? code.kNan : code.flip; }

  POOL_INLINE void put(const View& dest, int64_t at, K lower, K upper = 0,
                       double weight = 0) const {
    if (!interpolates) return void(static_cast<K*>(dest.values)[at] = code.bits_of(lower));
    put_number(dest, at, interpolated(number_of(lower), number_of(upper), weight));
  }

  void put_empty(const View& dest, int64_t at) const {
    interpolates ? put_number(dest, at, NAN) : put(dest, at, empty_key());
    put_offset(dest, at, -1);
  }

  static void put_offset(const View& dest, int64_t at, int64_t offset) {
    if (!dest.offsets) return;
    visit_width(dest.format.offset_bytes, [&](auto tag) {
      static_cast<typename decltype(tag)::type*>(dest.offsets)[at] = offset;
    });
  }

  const KeyCode<K> code;
  const bool interpolates;

 private:
  POOL_INLINE double number_of(K key) const {
    const K bits = code.bits_of(key);
    if (!code.infinity) return code.flip ? double(std::make_signed_t<K>(bits)) : double(bits);
    if constexpr (sizeof(K) == 8) return bit_cast<double>(bits);
    if constexpr (sizeof(K) == 4) return bit_cast<float>(bits);
    return job_.type == Type::Float16 ? widen(Half{uint16_t(bits)})
                                      : widen(BFloat16{uint16_t(bits)});
  }

  static POOL_INLINE void put_number(const View& dest, int64_t at, double number) {
    const Type type = dest.format.type;
    if (type == Type::Float64) return void(static_cast<double*>(dest.values)[at] = number);
    if (type == Type::Float32) return void(static_cast<float*>(dest.values)[at] = number);
    static_cast<uint16_t*>(dest.values)[at] = bits_of(number, type);
  }

  const Job& job_;
  int64_t count_ = 0;
  Rank<double> rank_ = {};
};

}  // namespace torch_pool::cpu
