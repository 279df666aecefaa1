// The arithmetic is unsigned because the terms of far padding may wrap, though their sum does not.
#include "cpu/locator.h"

namespace torch_pool::cpu {

Locator::Locator(const Geometry& geometry, bool pooled_only, Isa isa)
    : geometry_(geometry), taps_(geometry.taps()), last_(geometry.rank - 1) {
  while (last_ > 0 && geometry.axes[last_].count == 1) --last_;
  uint64_t unit = 1, lap = 0;  // of this digit in an offset; of the next one round its radix
  for (int d = geometry.rank - 1; d >= 0; --d) {
    const Axis& axis = geometry.axes[d];
    const bool counts = !pooled_only || axis.pooled;
    weights_[d] = counts ? cells_ : 0;
    cells_ *= counts ? axis.size : 1;
    if (!axis.pooled) continue;
    const uint64_t jump = axis.dilation * weights_[d];
    digits_.reciprocals[digits_.count] = 1.0f / unit;
    digits_.jumps[digits_.count++] = jump - std::exchange(lap, jump * axis.radix);
    unit *= axis.radix;
  }
  digits_.bytes = geometry.offset_bytes();
  digits_.taps = taps_;
  digits_.cells = cells_;
  digits_.step = geometry.axes[last_].stride * weights_[last_];
  if (digits_.bytes <= 2 && cells_ <= INT32_MAX && geometry.axes[last_].plain_digits()) {
    kernel_ = kernel_set(isa, Lane::Float32).locate;
  }
}

void Locator::list(const void* offsets, int64_t first, int64_t count, int64_t* positions) const {
  const Axis* axes = geometry_.axes;
  int64_t coordinates[kMaxRank];
  for (int64_t d = geometry_.rank - 1, rest = first; d >= 0; rest /= axes[d--].count) {
    coordinates[d] = rest % axes[d].count;
  }
  uint64_t terms[kMaxRank], row = 0;
  const auto term = [&](int d) { return axes[d].origin(coordinates[d]) * weights_[d]; };
  for (int d = 0; d < geometry_.rank; ++d) row += terms[d] = d == last_ ? 0 : term(d);
  for (int64_t done = 0;;) {
    const int64_t begin = coordinates[last_];
    const int64_t length = lesser(count - done, axes[last_].count - begin);
    const void* own = advance(offsets, first + done, digits_.bytes);
    if (kernel_) {
      kernel_(digits_, own, length, row + term(last_), positions + done);
    } else {
      list_slowly(own, {begin, begin + length}, row, positions + done);
    }
    if ((done += length) == count) return;
    coordinates[last_] = 0;
    for (int d = last_ - 1; d >= 0; --d) {
      if (++coordinates[d] == axes[d].count) coordinates[d] = 0;
      row -= terms[d];
      row += terms[d] = term(d);
      if (coordinates[d]) break;
    }
  }
}

void Locator::list_slowly(const void* offsets, Range along, uint64_t row,
                          int64_t* positions) const {
  visit_width(digits_.bytes, [&](auto tag) {
    const auto* next = static_cast<const typename decltype(tag)::type*>(offsets);
    for (int64_t i = along.begin; i < along.end; ++i, ++next) {
      uint64_t position = row + geometry_.axes[last_].origin(i) * weights_[last_], rest = *next;
      for (int d = geometry_.rank - 1; d > 1; --d) {
        const Axis& axis = geometry_.axes[d];
        if (!axis.pooled) continue;
        position += rest % axis.radix * axis.dilation * weights_[d];
        rest /= axis.radix;
      }
      position += rest * geometry_.axes[1].dilation * weights_[1];
      *positions++ = *next < taps_ && position < cells_ ? int64_t(position) : -1;
    }
  });
}

}  // namespace torch_pool::cpu
