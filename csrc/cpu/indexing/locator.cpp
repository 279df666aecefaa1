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

Locator::Locator(const Geometry& given, bool pooled_only, Isa isa, Padding padding)
    : geometry_(given), last_(last_varying(given, given.rank - 1)) {
  for (int d = 0; padding != Padding::Ignore && d < given.rank; ++d)
    geometry_.axes[d].offset_range =
        padded_.emplace_back(given.axes[d], padding).padded.offset_range;
  const Geometry& geometry = geometry_;
  taps_ = geometry.taps();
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
  list_unpadded(offsets, first, count, positions);
  if (!padded_.empty()) list_borders(offsets, first, count, positions);
}

void Locator::list_unpadded(const void* offsets, int64_t first, int64_t count,
                            int64_t* positions) const {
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

// Lists again the windows that meet the padding, a row of the innermost dimension at a time.
void Locator::list_borders(const void* offsets, int64_t first, int64_t count,
                           int64_t* positions) const {
  const int last = geometry_.rank - 1;
  const Axis* axes = geometry_.axes;
  int64_t coordinates[kMaxRank];
  Range interiors[kMaxRank];
  for (int64_t d = last, rest = first; d >= 0; rest /= axes[d--].output_size) {
    coordinates[d] = rest % axes[d].output_size;
    interiors[d] = padded_[d].is_input ? Range{0, axes[d].output_size}
                                       : DirectedAxis{axes[d], false}.interior();
  }
  for (int64_t done = 0; done < count;) {
    const Range row = {coordinates[last],
                       min(coordinates[last] + count - done, axes[last].output_size)};
    Range interior = clipped(interiors[last], row);
    for (int d = 0; d < last; ++d) {
      if (coordinates[d] < interiors[d].begin || coordinates[d] >= interiors[d].end)
        interior.end = interior.begin;
    }
    for (const Range border : {Range{row.begin, interior.begin}, Range{interior.end, row.end}}) {
      for (coordinates[last] = border.begin; coordinates[last] < border.end; ++coordinates[last]) {
        const int64_t at = done + coordinates[last] - row.begin;
        const uint64_t offset = visit_width(params_.offset_bytes, [&](auto tag) -> uint64_t {
          return static_cast<const typename decltype(tag)::type*>(offsets)[at];
        });
        positions[at] = offset < taps_ ? padded_position(coordinates, offset) : -1;
      }
    }
    done += row.size();
    coordinates[last] = 0;
    for (int d = last - 1; d >= 0 && ++coordinates[d] == axes[d].output_size; --d)
      coordinates[d] = 0;
  }
}

int64_t Locator::padded_position(const int64_t* coordinates, uint64_t offset) const {
  int64_t position = 0;
  for (int d = geometry_.rank - 1; d >= 0; --d) {
    const Axis& axis = padded_[d].padded;
    int64_t at = coordinates[d];
    if (axis.pooled) {
      at = padded_[d].input_at(at, offset % axis.offset_range);
      offset /= axis.offset_range;
      if (at < 0) return -1;
    }
    position += at * weights_[d];
  }
  return position;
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
