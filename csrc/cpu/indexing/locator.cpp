// The arithmetic is unsigned because the terms of far padding may wrap, though their sum does not.
#include "cpu/indexing/locator.h"

namespace torch_pool::cpu {
namespace {

constexpr int64_t kMaxJoined = 1 << 16;  // a Term takes numbers below this

int last_varying(const Geometry& geometry, int d) {
  while (d > 0 && geometry.axes[d].output_size == 1) --d;
  return d;
}

}  // namespace

Locator::Locator(const Geometry& geometry, bool pooled_only, Isa isa)
    : geometry_(geometry),
      taps_(geometry.taps()),
      last_(last_varying(geometry, geometry.rank - 1)) {
  // In a window 3 wide, on rows of 10, offset 7 lies 2 rows and 1 column on: 2 * 10 + 1 = 21. The
  // kernel gets that without a remainder, as 7 * 1 + 7 / 3 * (10 - 3): the first term counts every
  // tap as a column, and the second turns each three of those into a row.
  uint64_t unit = 1, overrun = 0;
  for (int d = geometry.rank - 1; d >= 0; --d) {
    const Axis& axis = geometry.axes[d];
    const bool counts = !pooled_only || axis.pooled;
    weights_[d] = counts ? inputs_ : 0;
    inputs_ *= counts ? axis.input_size : 1;
    if (!axis.pooled) continue;
    const uint64_t jump = axis.dilation * weights_[d];
    params_.of_offset[params_.terms++] = {
        1.0f / unit, uint32_t(jump - std::exchange(overrun, jump * axis.offset_range))};
    unit *= axis.offset_range;
  }
  params_.offset_bytes = geometry.offset_bytes();
  params_.taps = taps_;
  params_.inputs = inputs_;
  const Axis& last = geometry.axes[last_];
  if (params_.offset_bytes > 2 || inputs_ > INT32_MAX || !last.plain_offsets()) return;
  kernel_ = kernels(isa, Type::Float32).locate;
  const uint64_t step = last.stride * weights_[last_];
  params_.of_window[0] = {1, uint32_t(step)};
  if (last_ == 0 || last.output_size > kMaxJoined) return;
  above_ = last_varying(geometry, last_ - 1);
  if (!geometry.axes[above_].plain_offsets()) return;
  const uint64_t row_step = geometry.axes[above_].stride * weights_[above_];
  params_.of_window[1] = {1.0f / last.output_size, uint32_t(row_step - step * last.output_size)};
  max_rows_ = kMaxJoined / last.output_size;
}

void Locator::list(const void* offsets, int64_t first, int64_t count, int64_t* positions) const {
  const Axis* axes = geometry_.axes;
  int64_t coordinates[kMaxRank];
  for (int64_t d = geometry_.rank - 1, rest = first; d >= 0; rest /= axes[d--].output_size) {
    coordinates[d] = rest % axes[d].output_size;
  }
  uint64_t terms[kMaxRank], row = 0;
  const auto term = [&](int d) { return axes[d].origin(coordinates[d]) * weights_[d]; };
  for (int d = 0; d < geometry_.rank; ++d) row += terms[d] = d == last_ ? 0 : term(d);
  for (int64_t done = 0;;) {
    const int64_t begin = coordinates[last_];
    const int64_t rows = min(max_rows_, axes[above_].output_size - coordinates[above_]);
    const Range along = {begin, min(begin + count - done, rows * axes[last_].output_size)};
    const void* own = advance(offsets, done, params_.offset_bytes);
    if (kernel_) {
      kernel_(params_, own, along, row + axes[last_].origin(0) * weights_[last_], positions + done);
    } else {
      list_slowly(own, along, row, positions + done);
    }
    if ((done += along.size()) == count) return;
    coordinates[above_] += rows - 1;
    coordinates[last_] = 0;
    for (int d = last_ - 1; d >= 0; --d) {
      if (++coordinates[d] == axes[d].output_size) coordinates[d] = 0;
      row -= terms[d];
      row += terms[d] = term(d);
      if (coordinates[d]) break;
    }
  }
}

void Locator::list_slowly(const void* offsets, Range along, uint64_t row,
                          int64_t* positions) const {
  visit_width(params_.offset_bytes, [&](auto tag) {
    const auto* next = static_cast<const typename decltype(tag)::type*>(offsets);
    for (int64_t i = along.begin; i < along.end; ++i, ++next) {
      uint64_t position = row + geometry_.axes[last_].origin(i) * weights_[last_], rest = *next;
      for (int d = geometry_.rank - 1; d > 1; --d) {
        const Axis& axis = geometry_.axes[d];
        if (!axis.pooled) continue;
        position += rest % axis.offset_range * axis.dilation * weights_[d];
        rest /= axis.offset_range;
      }
      position += rest * geometry_.axes[1].dilation * weights_[1];
      *positions++ = *next < taps_ && position < inputs_ ? int64_t(position) : -1;
    }
  });
}

}  // namespace torch_pool::cpu
