// The arithmetic is unsigned because the terms of far padding may wrap, though their sum does not.
#include "cpu/indexing/locator.h"

namespace torch_pool::cpu {
namespace {

constexpr int64_t kMostJoined = 1 << 16;  // windows that Digit can tell apart

int last_varying(const Geometry& geometry, int d) {
  while (d > 0 && geometry.axes[d].count == 1) --d;
  return d;
}

}  // namespace

Locator::Locator(const Geometry& geometry, bool pooled_only, Isa isa)
    : geometry_(geometry),
      taps_(geometry.taps()),
      last_(last_varying(geometry, geometry.rank - 1)) {
  // The kernel finds quotients, not digits. For a 3-wide window on rows of 10, offset 7 lies 2 rows
  // and 1 column on: 7 * 1 + 7 / 3 * (10 - 3) = 21. So each jump takes back what the last one
  // overran.
  uint64_t unit = 1, overrun = 0;
  for (int d = geometry.rank - 1; d >= 0; --d) {
    const Axis& axis = geometry.axes[d];
    const bool counts = !pooled_only || axis.pooled;
    weights_[d] = counts ? inputs_ : 0;
    inputs_ *= counts ? axis.size : 1;
    if (!axis.pooled) continue;
    const uint64_t jump = axis.dilation * weights_[d];
    digits_.of_offset[digits_.count++] = {
        1.0f / unit, uint32_t(jump - std::exchange(overrun, jump * axis.radix))};
    unit *= axis.radix;
  }
  digits_.bytes = geometry.offset_bytes();
  digits_.taps = taps_;
  digits_.inputs = inputs_;
  const Axis& last = geometry.axes[last_];
  if (digits_.bytes > 2 || inputs_ > INT32_MAX || !last.plain_digits()) return;
  kernel_ = kernels(isa, Type::Float32).locate;
  const uint64_t step = last.stride * weights_[last_];
  digits_.of_window[0] = {1, uint32_t(step)};
  if (last_ == 0 || last.count > kMostJoined) return;
  above_ = last_varying(geometry, last_ - 1);
  if (!geometry.axes[above_].plain_digits()) return;
  const uint64_t row_step = geometry.axes[above_].stride * weights_[above_];
  digits_.of_window[1] = {1.0f / last.count, uint32_t(row_step - step * last.count)};
  most_rows_ = kMostJoined / last.count;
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
    const int64_t rows = lesser(most_rows_, axes[above_].count - coordinates[above_]);
    const Range along = {begin, lesser(begin + count - done, rows * axes[last_].count)};
    const void* own = advance(offsets, first + done, digits_.bytes);
    if (kernel_) {
      kernel_(digits_, own, along, row + axes[last_].origin(0) * weights_[last_], positions + done);
    } else {
      list_slowly(own, along, row, positions + done);
    }
    if ((done += along.size()) == count) return;
    coordinates[above_] += rows - 1;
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
      *positions++ = *next < taps_ && position < inputs_ ? int64_t(position) : -1;
    }
  });
}

}  // namespace torch_pool::cpu
