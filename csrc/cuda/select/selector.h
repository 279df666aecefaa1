// What the ways to select share: the keys, and a window's result from its sorted elements.
#pragma once

#include "core/reductions/table.h"
#include "cuda/threads/walk.h"

namespace torch_pool::cuda {

// R is a reduction of the family Rank. Elements become keys as wide as the lanes L; see Note [Keys]
// in core/reductions/rank.h.
template <class R, class L>
struct Selector {
  using T = typename L::Lane;
  using I = typename L::Int;
  using Key = typename L::Unsigned;
  // Wide lanes also serve padding whose elements no integer could count.
  using Count = std::conditional_t<sizeof(I) == 4, int, double>;

  // The key at some rank, and the rank after the last element that has it.
  struct Found {
    Key key;
    Count end;
  };

  Walk<I> walk;
  View<I> source, dest, mask, offsets;
  Parameters parameters;
  bool interpolates;
  KeyCode<Key> code;

  template <class Device>
  static Selector of(const Job& job, const PaddedGeometry& geometry, Device& device) {
    const auto view = View<I>::of;
    const Key infinity = is_float(job.source.type) ? bit_cast<Key>(kHighest<T>) : 0;
    Selector selector = {Walk<I>::of(geometry),
                         view(job.source),
                         view(job.dest),
                         view(job.mask),
                         view(job.offsets),
                         job.parameters,
                         job.reduction->rank && job.parameters.interpolates(),
                         {KeyCode<Key>::kSign, infinity}};
    selector.walk.footprint = uploaded_footprint(geometry.given, device);
    return selector;
  }

  POOL_DEVICE bool has_element(I at) const { return at == kPaddedZero || !mask.hides(at); }
  POOL_DEVICE bool is_nan(Key key) const { return code.infinity && key == KeyCode<Key>::kNan; }

  POOL_DEVICE Key key_at(I at) const {
    if (at == kPaddedZero) return code.key_of(Key(0));
    return code.key_of(code.infinity ? bit_cast<Key>(source.template get<T>(at))
                                     : Key(source.template get<int64_t>(at)));
  }

  // A window has count(), may_have_nan(), nth(rank), and offset_of(found, is_last) for the first or
  // the last element that has the key just found.
  template <class Window>
  POOL_DEVICE void select(Window& window, I at) const {
    const Count count = window.count();
    if (count == 0 || count < parameters.min_count) {
      dest.type <= Type::BFloat16 ? dest.set(at, T(NAN)) : dest.set(at, int64_t(0));
      if (offsets.data) offsets.set_bits(at, ~uint64_t(0));
    } else if constexpr (std::is_null_pointer_v<decltype(R::kRank)>) {
      put(at, most_frequent(window, count));
    } else {
      const Rank rank = R::rank(int64_t(min(double(count), 0x1p62)), parameters);
      Found found = {};
      if (window.may_have_nan()) found = window.nth(count - 1);
      if (!is_nan(found.key)) found = window.nth(Count(rank.lower));
      if (offsets.data) offsets.set_bits(at, window.offset_of(found, is_nan(found.key)));
      if (!interpolates) return put(at, found.key);
      const bool differs = rank.weight > 0 && found.end <= rank.lower + 1 && !is_nan(found.key);
      const Key upper = differs ? window.nth(found.end).key : found.key;
      dest.set(at, interpolated(number_of(found.key), number_of(upper), rank.weight));
    }
  }

 private:
  template <class Window>
  static POOL_DEVICE Key most_frequent(Window& window, Count count) {
    Key best = 0;
    POOL_LOOP
    for (Count rank = 0, most = 0; count - rank > most;) {
      const Found found = window.nth(rank);
      if (found.end <= rank) break;  // the counts have rounded
      if (found.end - rank > most) best = found.key, most = found.end - rank;
      rank = found.end;
    }
    return best;
  }

  POOL_DEVICE double number_of(Key key) const {
    return code.infinity ? double(bit_cast<T>(code.bits_of(key))) : double(I(code.bits_of(key)));
  }

  POOL_DEVICE void put(I at, Key key) const {
    code.infinity ? dest.set(at, bit_cast<T>(code.bits_of(key)))
                  : dest.set(at, int64_t(I(code.bits_of(key))));
  }
};

}  // namespace torch_pool::cuda
