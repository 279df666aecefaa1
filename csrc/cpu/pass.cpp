#include "cpu/pass.h"

#include <algorithm>

namespace torch_pool::cpu {
namespace {

constexpr int kMostLanes = 64;
constexpr int64_t kLongestTabled = 4096;  // longer axes are tabled a tile at a time

}  // namespace

void Pass::set_up(const Plan& plan, const PassPlan& pass, Carver& scratch) {
  plan_ = &plan;
  pass_ = &pass;
  const DirectedAxis axis = plan.axis(pass.dim);
  const int64_t lanes = plan.kernels->lanes, lane_bytes = plan.kernels->lane_bytes;
  const int64_t dests = pass.transposed ? pass.block : plan.extents[pass.dim];
  if (is_shifted(pass.method)) {
    valid_ = scratch.take((2 * plan.slack + 2 * kUnroll * lanes) * lane_bytes);
    shifts_key_[0] = -1;
    return;
  }
  const bool by_source = pass.method == Method::Repeat;
  const int64_t all = by_source ? axis.sources() : axis.dests();
  const int64_t one_call = by_source ? plan.source_extents[pass.dim] : dests;
  tables_all_ = all <= kLongestTabled;
  taps_ = reinterpret_cast<Taps*>(scratch.take((tables_all_ ? all : one_call) * sizeof(Taps)));
  tabled_ = {0, 0};
  if (pass.method == Method::Sliding) {
    const int64_t vectors =
        2 * clamp(pass.transposed ? pass.inner : pass.inner / lanes, 1, kUnroll) + 1;
    suffixes_ = scratch.take(lesser(axis.overlap() + 1, dests) * vectors * lanes * lane_bytes);
  }
  if (pass.transposed) {
    const int64_t column = pass.inner * lanes * lane_bytes;
    const int64_t in = axis.longest_reach(dests) * column, out = dests * column;
    columns_in_ = {scratch.take(in), scratch.take(pass.fold == Fold::ArgMaxNext ? in : 0)};
    columns_out_ = {scratch.take(out), scratch.take(pass.weight ? out : 0)};
  }
}

bool Pass::run(PassKernel kernel, PassCall& call, Range dests, Range sources) {
  if (call.inner == 0) return false;
  if (pass_->transposed) return run_transposed(call, dests, sources), false;
  describe(call, dests, sources);
  return kernel(call);
}

void Pass::describe(PassCall& call, Range dests, Range sources) {
  const DirectedAxis axis = plan_->axis(pass_->dim);
  call.sources = sources.size();
  call.dests = dests.size();
  call.weight = pass_->weight;
  if (is_shifted(pass_->method)) {
    prepare_shifts(dests, sources, call.inner);
    call.shifts = &shifts_;
    return;
  }
  const bool by_source = pass_->method == Method::Repeat;
  call.taps = taps_of(by_source ? sources : dests);
  call.base = by_source ? dests.begin : sources.begin;
  // A step longer than the axis is never taken, and could overflow.
  call.step = lesser(axis.step(), axis.sources());
  call.digit_step = pass_->weight ? greater(axis.digit_step(), -axis.axis.radix) : 0;
  call.period = axis.period();
  call.suffixes = suffixes_;
}

const Taps* Pass::taps_of(Range range) {
  if (range.size() == 0) return taps_;
  if (range.begin < tabled_.begin || range.end > tabled_.end) {
    const DirectedAxis axis{plan_->geometry.axes[pass_->dim],
                            plan_->backward && pass_->method != Method::Repeat};
    tabled_ = tables_all_ ? Range{0, axis.dests()} : range;
    for (int64_t i = tabled_.begin; i < tabled_.end; ++i) taps_[i - tabled_.begin] = axis.taps(i);
  }
  return taps_ + (range.begin - tabled_.begin);
}

void Pass::prepare_shifts(Range dests, Range sources, int64_t inner) {
  const Axis& axis = plan_->geometry.axes[pass_->dim];
  const Method method = pass_->method;
  // Where tap 0 of the first destination lies; for Double, in half steps.
  const int64_t lead = plan_->backward ? dests.begin + axis.before - sources.begin * axis.stride
                                       : axis.start(dests.begin) - sources.begin;
  const int64_t key[] = {inner, lead, dests.size(), sources.size()};
  if (std::equal(key, key + 4, shifts_key_)) return;
  std::copy(key, key + 4, shifts_key_);

  const int64_t phases = method == Method::Double ? 2 : 1;
  shifts_.count = 0;
  for (int64_t phase = 0; phase < phases; ++phase) {
    shifts_.even = shifts_.count;
    for (int64_t j = 0; j < axis.kernel; ++j) {
      const int64_t place = lead + phase + (plan_->backward ? -j : j) * axis.dilation;
      if (place % phases != 0) continue;
      shifts_.distance[shifts_.count] = place / phases * inner;
      shifts_.code[shifts_.count++] = j * pass_->weight;
    }
  }
  shifts_.period = ceil_div(dests.size(), phases) * inner;
  visit_width(plan_->kernels->lane_bytes, [&](auto tag) {
    fill_valid<typename decltype(tag)::type>(method == Method::Halve ? 2 : 1,
                                             sources.size() * inner);
  });
}

template <class Bits>
void Pass::fill_valid(int64_t stride, int64_t source_row) {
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

// Each lane takes a row. With too few rows, each takes a piece of a row's interior instead.
void Pass::run_transposed(const PassCall& call, Range dests, Range sources) {
  const DirectedAxis axis = plan_->axis(pass_->dim);
  const int64_t lanes = plan_->kernels->lanes, dest_row = dests.size() * call.inner;
  int64_t source_starts[kMostLanes], dest_starts[kMostLanes];
  const auto run_on = [&](Range range) {
    run_lanes(call, range, dests.begin, sources.begin, source_starts, dest_starts);
  };
  for (int64_t row = 0; row < call.outer; row += lanes) {
    const int64_t rows = lesser(lanes, call.outer - row);
    Range pieces = {dests.end, dests.end};
    if (2 * rows <= lanes && !axis.axis.adaptive()) {
      const Range interior = axis.interior();
      const int64_t begin = greater(interior.begin, dests.begin);
      const int64_t unit = plan_->backward ? axis.axis.stride : 1;
      const int64_t piece = (lesser(interior.end, dests.end) - begin) / lanes / unit * unit;
      const int64_t source_piece =
          plan_->backward ? piece / unit : greater(piece, 0) * axis.axis.stride;
      if (piece > 0) pieces = {begin, begin + lanes * piece};
      for (int64_t r = row; piece > 0 && r < row + rows; ++r) {
        for (int64_t lane = 0; lane < lanes; ++lane) {
          source_starts[lane] = r * call.slab + lane * source_piece * call.inner;
          dest_starts[lane] = r * dest_row + lane * piece * call.inner;
        }
        run_on({begin, begin + piece});
      }
    }
    for (int64_t lane = 0; lane < lanes; ++lane) {  // spare lanes repeat the last row
      source_starts[lane] = (row + lesser(lane, rows - 1)) * call.slab;
      dest_starts[lane] = (row + lesser(lane, rows - 1)) * dest_row;
    }
    run_on({dests.begin, pieces.begin});
    run_on({pieces.end, dests.end});
  }
}

void Pass::run_lanes(const PassCall& call, Range dests, int64_t dest_base, int64_t source_base,
                     const int64_t* source_starts, const int64_t* dest_starts) {
  const KernelSet& kernels = *plan_->kernels;
  const auto move = [&](auto transpose, const void* rows, const int64_t* starts, char* columns,
                        Range range, int64_t base) {
    if (!rows || range.size() == 0) return;
    transpose(
        {advance(const_cast<void*>(rows), (range.begin - base) * call.inner, kernels.lane_bytes),
         starts, columns, range.size() * call.inner});
  };
  PassCall turned = call;
  turned.values = columns_in_.values;
  turned.labels = columns_in_.labels;
  turned.out_values = columns_out_.values;
  turned.out_labels = columns_out_.labels;
  turned.outer = 1;
  turned.inner = turned.pitch = call.inner * kernels.lanes;
  for (int64_t begin = dests.begin; begin < dests.end; begin += pass_->block) {
    const Range block = {begin, lesser(begin + pass_->block, dests.end)};
    const Range sources = plan_->axis(pass_->dim).reach(block);
    move(kernels.to_columns, call.values, source_starts, columns_in_.values, sources, source_base);
    move(kernels.to_columns, call.labels, source_starts, columns_in_.labels, sources, source_base);
    describe(turned, block, sources);
    pass_->kernel(turned);
    move(kernels.to_rows, call.out_values, dest_starts, columns_out_.values, block, dest_base);
    move(kernels.to_rows, call.out_labels, dest_starts, columns_out_.labels, block, dest_base);
  }
}

}  // namespace torch_pool::cpu
