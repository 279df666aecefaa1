// Fills the lanes where there are too few channels: transposes a group of rows, or of whole small
// planes, so that they become channels; pools them by a nested plan; and transposes back.
//
//   a0 a1 a2 a3       a0 b0
//   b0 b1 b2 b3  ->   a1 b1  ->  a01 b01  ->  a01 a23
//                     a2 b2      a23 b23      b01 b23
//                     a3 b3
#include "cpu/plan/pipeline.h"
#include "cpu/routes/routes.h"

namespace torch_pool::cpu {
namespace {

constexpr int64_t kSmallPlane = 32 * 32;
constexpr int64_t kLargestPlane = 60 * 60;  // elements; larger ones have rows that fill the lanes
constexpr int64_t kHalosPerBlock = 8;

class Transposed : public Runner {
 public:
  Transposed(const Problem& problem, const Step& step)
      : Runner(problem, step),
        axis_(problem.axis(step.first)),
        group_(transposed_group(problem.kernels->lanes)),
        pipeline_(*step.nested) {
    const Problem& nested = step.nested->problem;
    columns_in_.format = nested.source;
    columns_out_.format = nested.dest;
    columns_in_.rank = columns_out_.rank = nested.geometry.rank;
    for (int d = 0; d < nested.geometry.rank; ++d) {
      columns_in_.ranges[d] = {0, nested.axis(d).sources()};
      columns_out_.ranges[d] = {0, nested.axis(d).dests()};
    }
    const int64_t elements = nested.geometry.larger_side();
    // How many groups of whole rows fit a buffer; below 1, the part of one that does.
    const double fitting = double(problem.machine->tuning.buffer) / lane_bytes_ / elements;
    block_ = max(int64_t(fitting * axis_.dests()), max(kHalosPerBlock * axis_.overlap(), 1));
    rows_per_lane_ = max(int64_t(fitting / 2), 1);
  }

  void run(const View& source, const View& dest) override {
    const Range dests = dest.ranges[step_.first];
    for_each_slabs(source, dest, step_.first, dest.rank - 1, [&](const Slabs& rows, int64_t) {
      // Short rows that lie end to end go several to a lane.
      const bool adjacent = dests.size() == axis_.dests() &&
                            rows.dest_pitch == dests.size() * dest.pitches[step_.first] &&
                            rows.source_pitch == axis_.sources() * source.pitches[step_.first];
      for (int64_t row = 0, per_lane; row < rows.count; row += per_lane * group_) {
        per_lane = adjacent ? clamp((rows.count - row) / group_, 1, rows_per_lane_) : 1;
        columns_in_.ranges[0] = columns_out_.ranges[0] = {0, per_lane};
        const Slabs group = {min(group_, rows.count - row), rows.from(row), rows.to(row),
                             per_lane * rows.source_pitch, per_lane * rows.dest_pitch};
        const Range pieces = 2 * group.count <= group_ ? run_in_pieces(source, dest, group)
                                                       : Range{dests.end, dests.end};
        run_group(source, dest, group, {dests.begin, pieces.begin});
        run_group(source, dest, group, {pieces.end, dests.end});
      }
    });
  }

 private:
  // With few rows, each lane takes a piece of one row's interior instead. Returns the
  // destinations that it filled.
  Range run_in_pieces(const View& source, const View& dest, const Slabs& rows) {
    const int dim = step_.first;
    const Range interior = clipped(axis_.interior(), dest.ranges[dim]);
    const int64_t stride = max(axis_.axis.stride, 1), unit = problem_.backward ? stride : 1;
    const int64_t piece = interior.size() / group_ / unit * unit;
    // Even pieces that are mostly halo are quicker than one row in every lane.
    if (piece < max(axis_.overlap() / 8, 1)) return {dest.ranges[dim].end, dest.ranges[dim].end};
    const int64_t source_piece = problem_.backward ? piece / stride : piece * stride;
    for (int64_t row = 0; row < rows.count; ++row) {
      run_group(source, dest,
                {group_, rows.from(row), rows.to(row), source_piece * source.pitches[dim],
                 piece * dest.pitches[dim]},
                {interior.begin, interior.begin + piece});
    }
    return {interior.begin, interior.begin + group_ * piece};
  }

  void run_group(const View& source, const View& dest, const Slabs& rows, Range dests) {
    if (dests.size() == 0) return;
    const int64_t block = ceil_div(dests.size(), max(dests.size() / block_, 1));
    for (int64_t begin = dests.begin; begin < dests.end; begin += block) {
      columns_out_.ranges[1] = {begin, min(begin + block, dests.end)};
      columns_in_.ranges[1] = axis_.reach(columns_out_.ranges[1]);
      buffer_in_.hold(columns_in_);
      buffer_out_.hold(columns_out_);
      transpose(true, source, rows.source_at, rows.source_pitch, rows.count, columns_in_);
      pipeline_.run(columns_in_, columns_out_);
      transpose(false, dest, rows.dest_at, rows.dest_pitch, rows.count, columns_out_);
    }
  }

  // Copies between `columns` and the same part of `count` rows. Unused lanes repeat the last row.
  void transpose(bool into_lanes, const View& rows, int64_t at, int64_t pitch, int64_t count,
                 const View& columns) const {
    const int64_t length = columns.size / group_, lanes = kernels_.lanes;
    if (length == 0) return;
    at += (columns.ranges[1].begin - rows.ranges[step_.first].begin) * rows.pitches[step_.first];
    int64_t starts[transposed_group(64)];
    for (int64_t i = 0; i < group_; ++i) starts[i] = at + min(i, count - 1) * pitch;
    const auto move = [&](void* in_rows, int row_bytes, void* in_columns) {
      const TransposeKernel kernel = kernels_.transpose(into_lanes, row_bytes);
      for (int64_t lane = 0; lane < group_; lane += into_lanes ? lanes : group_) {
        void* own_columns = advance(in_columns, lane, lane_bytes_);
        // Whole rows are followed by the next group's.
        const uintptr_t ahead =
            length == pitch ? uintptr_t(in_rows) + (at + (group_ + lane) * pitch) * row_bytes : 0;
        kernel({in_rows, starts + lane, own_columns, length, group_, ahead});
      }
    };
    for (int f = 0; f < rows.format.fields; ++f)
      move(advance(rows.values, f * rows.field_pitch, lane_bytes_), lane_bytes_,
           advance(columns.values, f * columns.field_pitch, lane_bytes_));
    if (rows.format.offset_bytes) move(rows.offsets, rows.format.offset_bytes, columns.offsets);
  }

  const DirectedAxis axis_;  // the outermost of the step's
  const int64_t group_;
  int64_t block_, rows_per_lane_;  // a block is that many destinations along that axis
  Pipeline pipeline_;
  View columns_in_, columns_out_;
  Buffer buffer_in_, buffer_out_;
};

}  // namespace

void set_up_transposed(const Problem& problem, Step& step, Cut* cuts) {
  const Geometry& geometry = problem.geometry;
  const int64_t group = transposed_group(problem.kernels->lanes);
  while (geometry.axes[step.first - 1].pooled) {
    const int64_t length = geometry.larger_side(step.first - 1);
    // The planes must half fill a group, and large ones must leave groups for several threads.
    const int64_t fewest = group / 2 * ceil_div(length, kSmallPlane);
    if (length > kLargestPlane || geometry.larger_side() < fewest * length) break;
    // Rows that fill the lanes are better pooled first, if that leaves much less to transpose.
    const Axis &above = geometry.axes[step.first - 1], &own = geometry.axes[step.first];
    if (!problem.has_offsets() && own.input_size >= group &&
        2 * above.input_size > 5 * above.output_size)
      break;
    --step.first;
  }
  for (int d = step.first + 1; d < geometry.rank; ++d) cuts[d].min_extent = Cut::kNever;
  for (int64_t d = step.first - 1, rows = group; d >= 0 && rows > 1; --d) {
    cuts[d].multiple = rows;
    rows = ceil_div(rows, problem.axis(d).dests());
  }

  // A single row fills the lanes with its pieces, and each of those has a halo.
  if (step.first == 1 && geometry.axes[0].input_size == 1)
    cuts[1].min_extent = max(cuts[1].min_extent, group / 2 * problem.axis(1).overlap());

  step.takes_any_divisor = problem.divides_by_taps();
  const auto plan = std::make_shared<Plan>();
  Problem& nested = plan->problem = problem;
  nested.geometry = {};
  for (int d = step.first; d <= step.last; ++d)
    nested.geometry.axes[nested.geometry.rank++] = geometry.axes[d];
  nested.geometry.axes[nested.geometry.rank++] = pass_through_axis(group * step.inner);
  nested.source = {problem.lane, step.reads.offset_bytes ? bytes_of(problem.lane) : 0,
                   step.reads.fields};
  nested.dest = {problem.lane, step.writes.offset_bytes ? bytes_of(problem.lane) : 0,
                 step.writes.fields};
  nested.nested = true;
  nested.chained = step.chained;
  nested.weight = problem.weight_of(step.last);
  step.nested = plan;
}

std::unique_ptr<Runner> make_transposed(const Problem& problem, const Step& step) {
  return std::make_unique<Transposed>(problem, step);
}

}  // namespace torch_pool::cpu
