#include <algorithm>

#include "cpu/routes/common_window.h"

namespace torch_pool::cpu {
namespace {

constexpr int64_t kStripsOfLongRow = 16;

// The fewest output rows for which a walk down a strip is worth its set-up, and its halo.
int64_t min_steps(int64_t kernel, int64_t stride) { return max(4 * (kernel - stride), 8); }

// Whether the middle tap of every window, or the one before the middle, lies inside the input. At
// longer strides all taps must.
bool fits(const Axis& axis) {
  const int64_t middle = (axis.kernel - 1) / 2, last = axis.start(axis.output_size - 1);
  if (axis.stride > 2) return axis.before == 0 && last + axis.kernel <= axis.input_size;
  return axis.before <= middle && last + middle < axis.input_size;
}

CommonWindow window_of(const Problem& problem, const Step& step) {
  CommonWindow window = window_at(problem.geometry, step.last);
  window.square = step.first < step.last;
  window.padded = step.takes_padding;
  return window;
}

PlanarKernel kernel_for(const Problem& problem, const Step& step, Fold fold, Type type,
                        bool odd_phase = false) {
  return problem.kernels->planar(window_of(problem, step), fold, type, problem.backward, odd_phase);
}

// The step with the height too, if a kernel takes both dimensions.
Step widest(const Problem& problem, const Step& step) {
  Step both = step;
  const bool square =
      window_at(problem.geometry, step.last).square && fits(problem.geometry.axes[--both.first]);
  return square && kernel_for(problem, both, problem.fold, problem.lane) ? both : step;
}

// One side of a kernel call.
struct Side {
  Planes planes;
  int64_t rows, columns;

  bool is_dense() const {
    return planes.row_pitch == columns && planes.plane_pitch == rows * columns;
  }
};

class Planar : public Runner {
 public:
  Planar(const Problem& problem, const Step& step)
      : Runner(problem, step),
        phases_{kernel_for(problem, step, problem.fold, step.reads.type, false),
                kernel_for(problem, step, problem.fold, step.reads.type, true)},
        square_(step.first < step.last),
        element_bytes_(bytes_of(step.reads.type)),
        offset_bytes_(max(step.reads.offset_bytes, step.writes.offset_bytes)),
        kernel_size_(problem.geometry.axes[step.last].kernel),
        stride_(problem.geometry.axes[step.last].stride),
        strip_(problem.kernels->lanes * (problem.backward ? stride_ : 1)) {
    const bool uneven = step.divisor.uneven();
    params_.whole_height = uneven ? (square_ ? kernel_size_ : 1) : step.divisor.constant;
    params_.whole_width = uneven ? kernel_size_ : 1;
    params_.pads_with_zeros = problem.padding == Padding::Zeros;
  }

  void run(const View& source, const View& dest) override {
    params_.width = describe(step_.last, source, dest);
    params_.height =
        square_ ? describe(step_.first, source, dest) : PlanarAxis{1, 1, 0, false, false};
    for_each_slabs(source, dest, step_.first, step_.last, [&](const Slabs& slabs, int64_t) {
      // In one dimension, each row is a plane.
      const auto side = [&](const View& view, int64_t at, int64_t plane_pitch) {
        const int64_t columns = view.ranges[step_.last].size();
        const int64_t rows = square_ ? view.ranges[step_.first].size() : 1;
        const Planes all = {view.values, view.offsets,
                            square_ ? view.pitches[step_.first] : columns,
                            slabs.count > 1 ? plane_pitch : rows * columns};
        return Side{moved(all, at), rows, columns};
      };
      const Side from = side(source, slabs.source_at, slabs.source_pitch);
      const Side to = side(dest, slabs.dest_at, slabs.dest_pitch);
      const Range safe = safe_planes(from, to, slabs, source);
      run_padded(from, to, {0, safe.begin});
      run_planes(from, to, safe);
      run_padded(from, to, {safe.end, slabs.count});
    });
  }

 private:
  PlanarAxis describe(int dim, const View& source, const View& dest) const {
    const Axis& axis = problem_.geometry.axes[dim];
    const Range inputs = (problem_.backward ? dest : source).ranges[dim];
    const Range outputs = (problem_.backward ? source : dest).ranges[dim];
    const Counting counting = step_.divisor.counting;
    const int64_t start = axis.start(outputs.begin), stop = axis.stop(outputs.end - 1);
    const auto stand_in_at = [&](bool after) {  // a tile that has no use for it may lack it
      return clamp(stand_in(axis, problem_.padding, after), inputs.begin, inputs.end - 1) -
             inputs.begin;
    };
    return {inputs.size(),
            outputs.size(),
            inputs.begin - start,
            counting == Counting::Elements && start < 0,
            step_.divisor.uneven() &&
                stop > axis.input_size + (counting == Counting::Padded ? axis.after : 0),
            {stand_in_at(false), stand_in_at(true)}};
  }

  // The kernel reads beyond the ends of a row, and writes whole strips. These are the planes for
  // which that stays inside the buffers and spoils no result.
  Range safe_planes(const Side& from, const Side& to, const Slabs& slabs,
                    const View& source) const {
    const int64_t before = problem_.backward ? kernel_size_ - 1 : params_.width.lead;
    const int64_t end = (from.rows - 1) * from.planes.row_pitch + from.columns +
                        stride_ * kernels_.lanes + kernel_size_ - 1;
    Range safe = from.rows ? source.slabs_inside(slabs, {-before, end}) : Range{0, 0};
    if (to.columns < strip_) {  // what runs over is overwritten, if it belongs to a later row
      const int64_t overrun = ceil_div(strip_ - to.columns, to.rows * to.columns);
      safe.end = min(safe.end, to.is_dense() ? slabs.count - overrun : 0);
    }
    return clipped(safe, {0, slabs.count});
  }

  // Runs the other planes on copies that have room around them.
  void run_padded(const Side& from, const Side& to, Range planes) {
    if (planes.size() == 0) return;
    const auto padded = [&](const Side& side, Scratch& memory) {
      const int64_t plane = side.rows * side.columns,
                    size = planes.size() * plane + 2 * kPlanarMargin;
      uint8_t* values = memory.reserve<uint8_t>(size * (element_bytes_ + offset_bytes_));
      uint8_t* offsets = side.planes.offsets ? values + size * element_bytes_ : nullptr;
      return Side{moved({values, offsets, side.columns, plane}, kPlanarMargin), side.rows,
                  side.columns};
    };
    const Side source = padded(from, source_copy_), dest = padded(to, dest_copy_);
    copy(from, planes.begin, source, 0, planes.size());
    run_planes(source, dest, {0, planes.size()});
    copy(dest, 0, to, planes.begin, planes.size());
  }

  void copy(const Side& from, int64_t from_plane, const Side& to, int64_t to_plane,
            int64_t planes) const {
    const bool dense = from.is_dense() && to.is_dense();
    const int64_t rows = planes * from.rows, length = (dense ? rows : 1) * from.columns;
    for (int64_t row = 0; row < (dense ? 1 : rows) && length > 0; ++row) {
      const auto at = [&](const Planes& side, int64_t first) {
        return moved(
            side, (first + row / from.rows) * side.plane_pitch + row % from.rows * side.row_pitch);
      };
      const Planes a = at(from.planes, from_plane), b = at(to.planes, to_plane);
      memcpy(b.values, a.values, length * element_bytes_);
      if (a.offsets) memcpy(b.offsets, a.offsets, length * offset_bytes_);
    }
  }

  // A block at a time, which stays in L1 while all strips cross it.
  void run_planes(const Side& from, const Side& to, Range planes) const {
    if (planes.size() == 0) return;
    PlanarParams p = params_;
    const PlanarAxis height = p.height;
    // Backward at the longer strides, strips cover only the inputs that lie under windows.
    const bool has_rest = problem_.backward && stride_ > 2 && to.columns > strip_;
    const int64_t columns =
        has_rest ? clamp(from.columns * stride_, strip_, to.columns) : to.columns;
    const int64_t strips = ceil_div(columns, strip_),
                  block = problem_.machine->tuning.block * min(stride_, 2);
    const int64_t plane_bytes = max(height.inputs * p.width.inputs * element_bytes_, 1);
    const int64_t together = max(block / plane_bytes, square_ ? 1 : 4);
    const int64_t walks = height.outputs / min_steps(kernel_size_, stride_);
    const int64_t blocks = max(min(plane_bytes / block, walks), 1);
    const int64_t rows = round_up(ceil_div(to.rows, blocks), stride_);
    // A block's first strip needs all its rows, so they must have arrived by then.
    const int64_t ahead =
        2 * clamp(together * plane_bytes / blocks, kPrefetchBytes, kFarPrefetchBytes);
    p.advance = ceil_div(plane_bytes, strips * max(height.outputs, 1));
    for (int64_t plane = planes.begin; plane < planes.end; plane += together) {
      p.planes = min(together, planes.end - plane);
      for (int64_t row = 0; row < to.rows; row += rows) {
        const int64_t source_row =
            blocks == 1 ? 0 : crop(height, {row, min(row + rows, to.rows)}, p.height);
        p.source = moved(from.planes,
                         plane * from.planes.plane_pitch + source_row * from.planes.row_pitch);
        p.dest = moved(to.planes, plane * to.planes.plane_pitch + row * to.planes.row_pitch);
        p.ahead = uintptr_t((problem_.backward ? p.dest : p.source).values) + ahead;
        square_ ? run_strips(p, 0, strips, columns) : run_rows(p, strips, columns);
        for (int64_t i = 0; columns < to.columns && i < p.planes * p.height.inputs; ++i) {
          const int64_t at =
              i / p.height.inputs * p.dest.plane_pitch + i % p.height.inputs * p.dest.row_pitch;
          memset(moved(p.dest, at + columns).values, 0, (to.columns - columns) * element_bytes_);
        }
      }
    }
  }

  // Makes `part` the windows of these destination rows, and returns their first source row.
  int64_t crop(const PlanarAxis& all, Range dests, PlanarAxis& part) const {
    Axis axis = problem_.geometry.axes[step_.first];
    axis.input_size = all.inputs, axis.output_size = all.outputs, axis.before = all.lead;
    const Range sources = DirectedAxis{axis, problem_.backward}.reach(dests);
    const Range inputs = problem_.backward ? dests : sources,
                outputs = problem_.backward ? sources : dests;
    part = {inputs.size(),
            outputs.size(),
            inputs.begin - axis.start(outputs.begin),
            all.first_is_short && outputs.begin == 0,
            all.last_is_short && outputs.end == all.outputs,
            {all.stand_ins[0] - sources.begin, all.stand_ins[1] - sources.begin}};
    return sources.begin;
  }

  // In one dimension a strip walks down the rows, but along a long row, to read it in order.
  void run_rows(PlanarParams along, int64_t strips, int64_t columns) const {
    PlanarParams down = along;
    down.height = {along.planes, along.planes, 0, false, false};
    down.planes = 1;
    down.source.row_pitch = along.source.plane_pitch;
    down.dest.row_pitch = along.dest.plane_pitch;
    // Strips 1 to end - 1 meet no border, so they have the same masks and can be one strip's rows.
    const int64_t end =
        min(strips - 2, (along.width.outputs - along.width.lead - 1) / kernels_.lanes);
    if (end < kStripsOfLongRow) return run_strips(down, 0, strips, columns);
    along.height = {end - 1, end - 1, 0, false, false};
    along.source.row_pitch = kernels_.lanes * (problem_.backward ? 1 : stride_);
    along.dest.row_pitch = strip_;
    run_strips(down, 0, 1, columns);
    run_strips(along, 1, 2, columns);
    run_strips(down, end, strips, columns);
  }

  // The last strip of a row overlaps the one before, so that it ends with the row.
  void run_strips(PlanarParams& p, int64_t begin, int64_t end, int64_t columns) const {
    p.last_column = max(columns - strip_, 0);
    const auto run = [&](int64_t column, int64_t strips) {
      if (strips == 0) return;
      p.column = column;
      p.strips = strips;
      phases_[(column + p.width.lead) & 1](p);
      p.ahead += strips * p.planes * p.height.outputs * p.advance;
    };
    const bool changes_phase = p.last_column % 2 && phases_[0] != phases_[1];
    const int64_t together = end - (changes_phase && end * strip_ > columns);
    run(min(begin * strip_, p.last_column), together - begin);
    run(p.last_column, end - together);
  }

  Planes moved(Planes planes, int64_t elements) const {
    planes.values = advance(planes.values, elements, element_bytes_);
    planes.offsets = advance(planes.offsets, elements, offset_bytes_);
    return planes;
  }

  const PlanarKernel phases_[2];  // for an even and an odd phase
  const bool square_;
  const int element_bytes_, offset_bytes_;
  const int64_t kernel_size_, stride_;
  const int64_t strip_;  // in destination columns
  PlanarParams params_ = {};
  Scratch source_copy_, dest_copy_;
};

}  // namespace

bool planar_applies(const Problem& problem, const Step& step) {
  return step.last == problem.geometry.rank - 1 &&
         kernel_for(problem, widest(problem, step), problem.fold, problem.lane) &&
         fits(problem.geometry.axes[step.last]);
}

void set_up_planar(const Problem& problem, Step& step, Cut* cuts) {
  step = widest(problem, step);
  step.takes_any_count = true;
  ask_for_direct_formats(
      problem, step, [&](Fold fold, Type type) { return kernel_for(problem, step, fold, type); });
  const Axis& width = problem.geometry.axes[step.last];
  for (int d = step.first; d <= step.last; ++d) cuts[d].multiple = width.stride;
  if (step.first < step.last)
    cuts[step.first].min_extent = 2 * min_steps(width.kernel, width.stride);

  // Circular padding comes from the opposite border, so tiles must be whole planes.
  const bool wraps = problem.padding == Padding::Circular;
  const bool is_small = problem.geometry.larger_side(step.first) <= problem.machine->tuning.largest;
  step.takes_padding = has_thin_padding(problem, step) && (!wraps || is_small);
  step.takes_padding &= kernel_for(problem, step, problem.fold, step.reads.type) != nullptr;
  for (int d = step.first; wraps && d <= step.last; ++d) cuts[d].min_extent = Cut::kNever;
}

std::unique_ptr<Runner> make_planar(const Problem& problem, const Step& step) {
  return std::make_unique<Planar>(problem, step);
}

}  // namespace torch_pool::cpu
