// Cuts a fold into launches. Tiles take as many dimensions at once as pay, and a step takes one
// that no tile can. Forward goes from the innermost dimension outwards, and backward returns.
#pragma once

#include "cuda/fold/step.h"
#include "cuda/fold/tile.h"

namespace torch_pool::cuda {

// Whether an average divides by counted elements, because the geometry does not tell how many.
inline bool divides_by_counts(const Job& job) {
  return job.counting != Counting::Constant && (job.mask || job.geometry.footprint);
}

template <class L, class T = typename L::Lane, class I = typename L::Int>
Call<L> call_of(const Job& job, const PaddedGeometry& geometry) {
  Call<L> call = {};
  call.views = Views<I>::of(job), call.other = View<I>::of(job.other);
  call.band.width = Divider<I>::by(1);
  for (size_t i = 0; i < job.further.size(); ++i) call.further[i] = job.further[i].data;
  call.kept = job.kept.data, call.kept_type = job.kept_type();
  call.windows = job.geometry.product(&Axis::output_size);
  call.which = job.which, call.min_count = T(job.min_count);
  call.zero = !job.source, call.by_counts = divides_by_counts(job);
  call.divisor = job.counting == Counting::Constant ? job.divisor : 1;
  if (job.counting != Counting::Constant && !call.by_counts) {
    const std::optional<double> common = common_divisor(job, geometry.given);
    if (common && *common < 0x1p53) {
      call.divisor = *common;
    } else {
      call.counting = job.padding == Padding::Ignore ? job.counting : Counting::Padded;
    }
  }
  call.is_least = picks_of(job) == Picks::Least, call.is_jvp = job.op == Op::Jvp;
  call.splits = job.ties == Ties::Split && job.op != Op::Switches;
  call.has_short_ties = job.is_of(Family::Extreme) && job.input && floats_hold(job.input.type);
  call.has_zeros = job.padding == Padding::Zeros, call.taps = geometry.padded.taps();
  return call;
}

// E is one of the structs in ends.h.
template <class E, class Device>
class Folder {
  using L = typename E::Lanes;
  using R = typename E::R;
  using I = typename L::Int;
  using Packed = typename E::Cell::Packed;
  static constexpr bool kBackward = E::kBackward;

 public:
  Folder(const Job& job, const PaddedGeometry& geometry, const Call<L>& call, Device& device)
      : job_(job), geometry_(geometry), whole_(Walk<I>::of(geometry)), device_(device) {
    step_.call = call;
    for (int d = 1, count = 0; d < geometry.given.rank; ++d) {
      if (geometry.given.axes[d].pooled) dims_[count++] = d;
    }
  }

  void run() {
    const int64_t outer = geometry_.given.axes[0].input_size;
    bool is_joint = R::kFollowsOffsets ? job_.has_any_winners() : bool(geometry_.given.footprint);
    reset(outer);
    if (tile(0, walk_.rank - 1, true, is_joint)) return;
    const Scratch::Scope scope(device_);
    if (!R::kFollowsOffsets) whole_.footprint = uploaded_footprint(geometry_.given, device_);
    // See Note [Bands] in call.h. A quarter of the room is left for a pyramid.
    const double room = 0.75 * device_.room() / sizeof(Packed);
    int line = kBackward ? 0 : walk_.rank - 1;
    is_joint |= cells_by_axis() > room * directed(line).dests() && !geometry_.weighted;
    if (is_joint) line = joint_line(room);
    const double fitting = room / max(is_joint ? joint_cells(line) : cells_by_axis(), 1e-9);
    const int64_t planes = ceil_div(outer, ceil_div(outer, int64_t(clamp(fitting, 1, outer))));
    const int64_t dests = directed(line).dests();
    const int64_t width =
        ceil_div(dests, ceil_div(dests, int64_t(clamp(fitting * dests, 1, dests))));
    for (int64_t plane = 0; plane < outer; plane += planes) {
      call_.first[kBackward] = plane * geometry_.given.product(&Axis::input_size, 1);
      call_.first[!kBackward] = plane * geometry_.given.product(&Axis::output_size, 1);
      for (int64_t start = 0; start < dests; start += width) {
        const Scratch::Scope buffers(device_);
        reset(min(outer - plane, planes)), set_band(line, {start, min(start + width, dests)});
        is_joint ? run_jointly(line) : run_by_axis(width == dests);
      }
    }
  }

  // Writes the destination of a job with one pooled dimension, from cells that lie as
  // [outer, window, split, inner].
  void finish_from(void* cells, int64_t splits) {
    reset(geometry_.given.axes[0].input_size);
    call_.cells[kDests] = cells, sizes_[1] = directed(0).dests();
    join_splits(0, splits, true);
  }

 private:
  DirectedAxis directed(int d) const { return {geometry_.given.axes[dims_[d]], kBackward}; }

  void reset(int64_t planes) {
    for (int d = 0; d < geometry_.given.rank; ++d)
      sizes_[d] = d ? DirectedAxis{geometry_.given.axes[d], kBackward}.sources() : planes;
    walk_ = whole_, call_.cells[kDests] = nullptr;
  }

  // In those of the geometry's dimensions, after the launches so far.
  int64_t elements(int from, int to) const {
    int64_t count = 1;
    for (int d = from; d < to; ++d) count = checked_product(count, sizes_[d], "a partial result");
    return count;
  }

  // The cells that the buffers of one plane hold, if it is folded a dimension at a time.
  double cells_by_axis() const {
    double size = elements(1, geometry_.given.rank), cells = 0;
    for (int turn = 0; turn + 1 < walk_.rank; ++turn) {
      const DirectedAxis axis = directed(kBackward ? turn : walk_.rank - 1 - turn);
      cells += size *= double(axis.dests()) / axis.sources();
    }
    return cells;
  }

  // The same if it is folded jointly; see run_jointly.
  double joint_cells(int line) const {
    double size = geometry_.given.product(&Axis::input_size, 1), cells = 0;
    for (int d = walk_.rank - 1; kBackward && d >= 0; --d) {
      if (d != line && walk_.dims[d].is_padded)
        cells += size *= double(walk_.dims[d].axis.input_size) / directed(d).dests();
    }
    return cells;
  }

  // The dimension with the most taps, among those whose bands have room. Or else the longest.
  int joint_line(double room) const {
    const auto merit = [&](int d) {
      const double dests = directed(d).dests();
      return joint_cells(d) <= room * dests ? directed(d).max_taps() : -1 / dests;
    };
    int line = 0;
    for (int d = 1; d < walk_.rank; ++d) line = merit(d) >= merit(line) ? d : line;
    return line;
  }

  void set_band(int line, Range band) {
    band_ = band, banded_ = dims_[line];
    int64_t after = 1;
    for (int d = banded_ + 1; d < geometry_.given.rank; ++d)
      after *= DirectedAxis{geometry_.given.axes[d], kBackward}.dests();
    call_.band = {Divider<I>::by(band.size() * after),
                  I((directed(line).dests() - band.size()) * after), I(band.begin * after)};
  }

  void run_by_axis(bool is_whole) {
    for (int left = walk_.rank, count; left > 0; left -= count) {
      const auto from = [&] { return kBackward ? walk_.rank - left : left - count; };
      for (count = min(left, 3); count > 0; --count) {
        const bool was_tried = count == walk_.rank && is_whole;
        if (!was_tried && tile(from(), from() + count - 1, count == left, false)) break;
      }
      if (count == 0) count = 1, reduce(from(), from(), from(), left == 1);
    }
  }

  // Backward, the step ends at the padded input, except along its line. Windows of one tap then
  // gather each input's copies.
  void run_jointly(int line) {
    int last_padded = -1;
    for (int d = 0; kBackward && d < walk_.rank; ++d) {
      Dimension<I>& dim = walk_.dims[d];
      if (d == line || !std::exchange(dim.is_padded, false)) continue;
      last_padded = d, dim.inputs = Divider<I>::by(dim.axis.input_size);
    }
    reduce(0, line, walk_.rank - 1, last_padded < 0);
    walk_.footprint = nullptr;
    for (int d = 0; d <= last_padded; ++d) {
      Dimension<I>& dim = walk_.dims[d];
      if (d == line || dim.padding.is_input) continue;
      dim.is_padded = true, dim.axis = pass_through_axis(sizes_[dims_[d]]).template cast<I>();
      dim.outputs = std::exchange(dim.inputs, Divider<I>::by(dim.padding.given.input_size));
      reduce(d, d, d, d == last_padded);
    }
  }

  template <class Body>
  void launch(const char* route, const Body& body, int64_t blocks) {
    if constexpr (std::is_same_v<typename L::Lane, double>) {
      device_.launch_if(call_.alarms, route, body, blocks);
    } else {
      device_.launch(route, body, blocks);
    }
  }

  // The last launch's buffer becomes the source of the next.
  void pass_on(int last, int64_t cells) {
    call_.cells[kSources] = call_.cells[kDests], call_.folded = last + 1;
    call_.cells[kDests] = cells ? device_.allocate(cells, sizeof(Packed)) : nullptr;
  }

  // Returns false, having done nothing, if other launches would be quicker.
  bool tile(int first, int last, bool finishes, bool is_joint) {
    const int from = dims_[first], to = dims_[last];
    if (to - from > 2) return false;
    const Group group = {
        geometry_, job_.padding, kBackward,         from,
        to,        is_joint,     elements(0, from), elements(to + 1, geometry_.given.rank),
        banded_,   band_};
    const auto dests_of = [&](int d) {
      return dims_[d] == banded_ ? band_.size() : directed(d).dests();
    };
    double dests = elements(0, geometry_.given.rank), taps = 1;
    for (int d = first; d <= last; ++d)
      dests *= double(dests_of(d)) / sizes_[dims_[d]], taps *= directed(d).max_taps();
    // A step would read every tap, or a few nodes of a pyramid.
    if (!is_joint && !R::kFollowsOffsets) taps = min(taps, 32 + 8 * directed(last).fresh_taps());
    Call<L> call = call_;
    call.cells[kSources] = call_.cells[kDests], call.folded = last + 1;
    const bool has_choice = first < last && !is_joint;
    std::optional<TileFold<E>> body = TileFold<E>::of(
        call, walk_, group, finishes, has_choice ? 1.5 * (last - first + 1) : INFINITY,
        has_choice ? INFINITY : (dests + kBusyThreads) * (200 + 70 * taps));
    if (!body) return false;
    for (int d = first; d <= last; ++d) sizes_[dims_[d]] = dests_of(d);
    pass_on(last, finishes ? 0 : elements(0, geometry_.given.rank));
    body->call.cells[kDests] = call_.cells[kDests];
    return launch(is_joint ? "joint tiles" : "tiles", *body, body->tiling.blocks), true;
  }

  // Launches a step; see Walk for the first three.
  void reduce(int first, int line, int last, bool finishes, bool may_split = true) {
    for (int d = first; d <= last && may_split; ++d)
      sizes_[dims_[d]] = (kBackward ? walk_.dims[d].inputs : walk_.dims[d].outputs).divisor;
    step_.first_dest = 0;
    if (dims_[line] == banded_ && may_split)
      sizes_[banded_] = band_.size(), step_.first_dest = band_.begin;
    const int64_t dests = elements(0, geometry_.given.rank),
                  inner = elements(dims_[line] + 1, geometry_.given.rank);
    walk_.choose(first, line, last, inner, kBackward);
    step_.along = Divider<I>::by(sizes_[dims_[line]]), step_.nodes = nullptr;

    const Axis own = walk_.dims[line].axis.template cast<int64_t>();
    const DirectedAxis axis = {own, kBackward};
    const int64_t taps = axis.max_taps();
    const bool overlaps = taps > 8 * axis.fresh_taps() && axis.dests() > 8 * axis.period();
    const bool has_pyramid = taps > 32 && overlaps && !walk_.footprint && !R::kFollowsOffsets;
    int64_t splits = 1;
    step_.batch = {I(dests), 0};
    if (taps > 32 && !has_pyramid) {
      step_.batch = Batch<I>::sharing(dests, taps, inner);
      const int64_t threads = dests << step_.batch.shift, each = taps >> step_.batch.shift;
      if (may_split && !kBackward) splits = clamp(kBusyThreads / threads, 1, max(each / 8, 1));
      step_.batch.dests *= splits;
    }
    step_.splits = Divider<I>::by(splits);
    pass_on(last, finishes && splits == 1 ? 0 : dests * splits);
    if (splits > 1)
      return launch("shared", step_, step_.batch.blocks()), join_splits(line, splits, finishes);
    const Scratch::Scope scope(device_);
    if (has_pyramid) build_pyramid(axis, dests / sizes_[dims_[line]]);
    launch(step_.batch.shift ? "shared" : "steps", step_, step_.batch.blocks());
  }

  // The cells already have their whole offsets.
  void join_splits(int d, int64_t splits, bool finishes) {
    Dimension<I>& dim = walk_.dims[d];
    const int64_t windows = sizes_[dims_[d]];
    dim.axis = pooled_axis(windows * splits, windows, splits, splits, 1, 0, 0).template cast<I>();
    dim.inputs = Divider<I>::by(windows * splits), dim.is_padded = false, dim.weight = 0;
    walk_.footprint = nullptr;
    reduce(d, d, d, finishes, false);
  }

  // See Note [Pyramid] in step.h. It leaves out the smallest sizes, if they have no room.
  void build_pyramid(const DirectedAxis& axis, int64_t lines) {
    Step<E> builder = step_;
    Pyramid<I>& pyramid = builder.pyramid;
    pyramid.length = ceil_div(axis.sources(), axis.step()), pyramid.lines = lines * axis.step();
    pyramid.lowest = pyramid.kGrowth;
    while (4.0 / 3 * (pyramid.length >> pyramid.lowest) * pyramid.lines * sizeof(Packed) >
           device_.room())
      pyramid.lowest += pyramid.kGrowth;
    if (pyramid.nodes(pyramid.lowest) == 0) return;
    int64_t nodes = 0, blocks = 0;
    for (int size = pyramid.lowest; size == pyramid.lowest || axis.max_taps() >> size > 2;
         size += pyramid.kGrowth) {
      pyramid.highest = size;
      nodes += pyramid.nodes(size), blocks += builder.batch_of_nodes(size).blocks();
    }
    step_.pyramid = pyramid,
    step_.nodes = static_cast<Packed*>(device_.allocate(nodes, sizeof(Packed)));
    builder.call.cells[kDests] = step_.nodes, builder.builds = true;
    launch("pyramid", builder, blocks);
  }

  const Job& job_;
  const PaddedGeometry& geometry_;
  Walk<I> whole_;  // before any launch has changed it
  Device& device_;
  Step<E> step_ = {};
  Call<L>& call_ = step_.call;
  Walk<I>& walk_ = step_.walk;
  int dims_[kMaxPooled];     // of the geometry, for each pooled one
  int64_t sizes_[kMaxRank];  // after the launches so far
  int banded_ = 0;           // a dimension of the geometry, or 0
  Range band_ = {};
};

}  // namespace torch_pool::cuda
