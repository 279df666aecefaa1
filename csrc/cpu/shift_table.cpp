#include "cpu/shift_table.h"

#include <algorithm>

namespace torch_pool::cpu {

void ShiftTable::set_up(const Plan& plan, int dim, int64_t weight, int64_t reach, Carver& scratch) {
  plan_ = &plan;
  dim_ = dim;
  weight_ = weight;
  valid_ = scratch.take(2 * (reach + kUnroll * plan.kernels->lanes) * plan.kernels->lane_bytes);
  key_[0] = -1;
}

const Shifts* ShiftTable::of(Range dests, Range sources, int64_t inner) {
  const Axis& axis = plan_->geometry.axes[dim_];
  // Where tap 0 of the first destination lies; backward at stride 2, in half steps.
  const int64_t lead = plan_->backward ? dests.begin + axis.before - sources.begin * axis.stride
                                       : axis.start(dests.begin) - sources.begin;
  const int64_t key[] = {inner, lead, dests.size(), sources.size()};
  if (std::equal(key, key + 4, key_)) return &shifts_;
  std::copy(key, key + 4, key_);

  const int64_t phases = plan_->backward ? axis.stride : 1;
  shifts_.count = 0;
  for (int64_t phase = 0; phase < phases; ++phase) {
    shifts_.even = shifts_.count;
    for (int64_t j = 0; j < axis.kernel; ++j) {
      const int64_t place = lead + phase + (plan_->backward ? -j : j) * axis.dilation;
      if (place % phases != 0) continue;
      shifts_.distance[shifts_.count] = place / phases * inner;
      shifts_.code[shifts_.count++] = j * weight_;
    }
  }
  shifts_.period = ceil_div(dests.size(), phases) * inner;
  visit_width(plan_->kernels->lane_bytes, [&](auto tag) {
    fill_valid<typename decltype(tag)::type>(plan_->backward ? 1 : axis.stride,
                                             sources.size() * inner);
  });
  return &shifts_;
}

template <class Bits>
void ShiftTable::fill_valid(int64_t stride, int64_t source_row) {
  Shifts& shifts = shifts_;
  Range inside[Shifts::kMost];
  shifts.head = shifts.tail = shifts.short_at_head = shifts.short_at_tail = 0;
  for (int j = 0; j < shifts.count; ++j) {
    const auto first_at = [&](int64_t source) {
      return lesser(ceil_div(greater(source - shifts.distance[j], 0), stride), shifts.period);
    };
    inside[j] = {first_at(0), first_at(source_row)};
    shifts.head = greater(shifts.head, inside[j].begin);
    shifts.tail = greater(shifts.tail, shifts.period - inside[j].end);
    shifts.short_at_head |= uint32_t(inside[j].begin > 0) << j;
    shifts.short_at_tail |= uint32_t(inside[j].end < shifts.period) << j;
  }
  const int64_t group = kUnroll * plan_->kernels->lanes;
  shifts.skipped = greater(shifts.period - shifts.head - shifts.tail - group, 0);
  const int64_t length = shifts.period - shifts.skipped;
  Bits* valid = reinterpret_cast<Bits*>(valid_);
  std::fill_n(valid, length, Bits(~Bits(0)));
  for (int j = 0; j < shifts.count; ++j) {
    const Bits others = Bits(~(Bits(1) << j));
    for (int64_t i = 0; i < inside[j].begin; ++i) valid[i] &= others;
    for (int64_t i = inside[j].end - shifts.skipped; i < length; ++i) valid[i] &= others;
  }
  for (int64_t i = 0; i < group; ++i) valid[length + i] = valid[i];
  shifts.valid = valid;
}

}  // namespace torch_pool::cpu
