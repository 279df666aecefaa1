#include "cpu/pass.h"

namespace torch_pool::cpu {
namespace {

constexpr int kMostLanes = 64 * kUnroll;

}  // namespace

void Pass::set_up(const Plan& plan, const PassPlan& pass, Carver& scratch) {
  plan_ = &plan;
  pass_ = &pass;
  const DirectedAxis axis = plan.axis(pass.dim);
  const int64_t lanes = plan.kernels->lanes, lane_bytes = plan.kernels->lane_bytes;
  const int64_t dests = pass.transposed ? pass.block : plan.extents[pass.dim];
  if (is_shifted(pass.method)) {
    return shifts_.set_up(plan, pass.dim, pass.weight, plan.slack, scratch);
  }
  if (pass.method == Method::Repeat) {
    table_.set_up({axis.axis, false}, plan.source_extents[pass.dim], scratch);
  } else {
    table_.set_up(axis, dests, scratch);
  }
  if (pass.method == Method::Sliding) {
    const int64_t vectors =
        2 * clamp(pass.transposed ? pass.inner * pass.rows / lanes : pass.inner / lanes, 1,
                  kUnroll) +
        1;
    suffixes_ = scratch.take(lesser(axis.overlap() + 1, dests) * vectors * lanes * lane_bytes);
  }
  if (pass.transposed) {
    const int64_t column = pass.inner * pass.rows * lane_bytes;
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
    call.shifts = shifts_.of(dests, sources, call.inner);
    return;
  }
  const bool by_source = pass_->method == Method::Repeat;
  call.taps = table_.of(by_source ? sources : dests);
  call.base = by_source ? dests.begin : sources.begin;
  // A step longer than the axis is never taken, and could overflow.
  call.step = lesser(axis.step(), axis.sources());
  call.digit_step = pass_->weight ? greater(axis.digit_step(), -axis.axis.radix) : 0;
  call.period = axis.period();
  call.suffixes = suffixes_;
}

// Each lane takes a row. With too few rows, each takes a piece of a row's interior instead.
void Pass::run_transposed(const PassCall& call, Range dests, Range sources) {
  const DirectedAxis axis = plan_->axis(pass_->dim);
  const int64_t lanes = pass_->rows, dest_row = dests.size() * call.inner;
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
    void* first =
        advance(const_cast<void*>(rows), (range.begin - base) * call.inner, kernels.lane_bytes);
    for (int64_t lane = 0; lane < pass_->rows; lane += kernels.lanes) {
      transpose({first, starts + lane, advance(columns, lane, kernels.lane_bytes),
                 range.size() * call.inner, pass_->rows});
    }
  };
  PassCall turned = call;
  turned.values = columns_in_.values;
  turned.labels = columns_in_.labels;
  turned.out_values = columns_out_.values;
  turned.out_labels = columns_out_.labels;
  turned.outer = 1;
  turned.inner = turned.pitch = call.inner * pass_->rows;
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
