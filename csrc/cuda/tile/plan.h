// Chooses the size of the tiles, by a rough count of the instructions that they would take.
#pragma once

#include <cmath>
#include <functional>
#include <numeric>

#include "cuda/tile/tiling.h"

namespace torch_pool::cuda {

// What a launch pools: up to three neighbouring dimensions, of which the last is pooled.
struct Group {
  const PaddedGeometry& geometry;
  Padding padding;
  bool backward;
  int first, last;
  bool is_joint;
  int64_t outer, inner;  // elements before and after them
  int banded = 0;        // the dimension that has only these destinations; 0 if none
  Range band = {};
};

// The extents of a tile's boxes.
struct Box {
  int64_t extents[2][kTileAxes];
  int batch;  // elements that a thread stages or stores together

  int64_t size(Side side, int from = kOuter, int to = kTileAxes) const {
    return std::accumulate(extents[side] + from, extents[side] + to, int64_t(1), std::multiplies{});
  }

  // See Tiling::Box.
  bool is_long(Side side) const {
    const int64_t rows = size(side, kOuter, kWidth);
    return 2 * rows < batch || size(side, kWidth) + rows + batch > kEntries;
  }
  int64_t listed(Side side) const { return size(side, is_long(side) ? kInner : kWidth); }
  int64_t batches(Side side) const {
    if (is_long(side)) return 32 * ceil_div(size(side), 32 * batch);
    return ceil_div(size(side, kOuter, kWidth), batch) * size(side, kWidth);
  }
  int64_t rounded_size(Side side) const { return batches(side) * batch; }
};

// What a kernel needs for a tile, apart from loading and storing it.
struct Needs {
  double instructions;
  double memory;  // as a share of what it has
};

// Note [Ring]
// Backward, a tile's destinations include the padding, whose gradients go to the inputs that it
// copies. So that they lie in one tile, the axis is bent into a ring, and the first tile holds the
// seam. With one position of circular padding on each side:
//
//   padded   h | a b c d e f g h | a       tiles   g h a h a b     c d e f
template <class I>
class Planner {
 public:
  // Along an axis, a thread may take `together` destinations; see `taken`.
  Planner(const Group& group, int batch, int together) : group_(group) {
    box.batch = batch;
    for (auto& extents : box.extents) std::fill_n(extents, kTileAxes, 1);
    for (int a = kOuter; a < kTileAxes; ++a) {
      const int d = group.last + a - kWidth;
      const bool is_own = a < kInner && a > kOuter && d >= group.first;
      const int64_t size = a == kOuter ? group.outer : a == kInner ? group.inner : 1;
      axes_[a] = is_own ? group.geometry.axes[d] : PaddedAxis(pass_through_axis(size), {});
      const DirectedAxis axis = {axes_[a].given, group.backward};
      dests_[a] = is_own && d == group.banded ? group.band : Range{0, axis.dests()};
      weights_[a] = is_own ? group.geometry.padded.product(&Axis::offset_range, d + 1) : 0;
      // Few destinations, or long windows that lie apart, would leave too many threads idle.
      const Axis& own = axes_[a].given;
      const bool is_apart = !group.backward && own.stride > 2 && own.kernel > 8;
      const bool is_few = 2 * dests_[a].size() < together * alignment(a);
      taken[a] =
          !own.pooled || own.adaptive() || is_apart || is_few || (group.is_joint && a < kWidth)
              ? 1
              : together;
    }
  }

  // Grows the tile along whichever axis saves the most for its memory. needs(box) gives Needs.
  // Returns false if not even the smallest fits.
  template <class F>
  bool choose(const F& needs) {
    for (int a = kOuter; a < kTileAxes; ++a) {
      const PaddedAxis& axis = axes_[a];
      if (axis.unfolded || axis.repeats ||
          (has_ring(a) && dests_[a].size() < axis.given.input_size))
        return false;
      const bool is_plain =
          axis.padded.plain_offsets() && max(axis.given.span(), axis.given.dilation) < kLargest;
      if (!axis.given.adaptive() && (!is_plain || axis.given.stride > kLargest)) return false;
      if (!set_extent(box, a, has_ring(a) ? seam(a) : 1)) return false;
    }
    double memory = needs(box).memory;
    if (memory > 1) return false;
    cost = cost_of(box, needs(box));
    for (const double growth : {2.0, 1.2, 1.0}) {
      for (bool has_grown = true; std::exchange(has_grown, false);) {
        const Box before = box;
        const double old_cost = cost, old_memory = memory;
        double best = 0;
        for (int a = kInner; a >= kOuter; --a) {
          if (a == kOuter && best > 0 && windows(kHeight).pooled)
            break;  // more planes save no halo
          Box next = before;
          if (!grow(next, a, growth)) continue;
          const Needs own = needs(next);
          if (own.memory > 1) continue;
          const double next_cost = cost_of(next, own);
          const double gain = (old_cost - next_cost) / max(own.memory - old_memory, 1e-3);
          if (gain > best) best = gain, box = next, cost = next_cost, memory = own.memory;
        }
        has_grown = best > 0;
      }
    }
    return blocks_of(box) <= INT32_MAX;
  }

  // Returns nothing if some view is not evenly spaced along a long row. whole(pitch) is a pitch of
  // the destinations in their tensors; see Note [Bands] in fold/call.h.
  template <class Whole>
  std::optional<Tiling<I>> tiling(const Views<I>& views, const int (&tensors)[2],
                                  const Whole& whole) const {
    Tiling<I> tiling = {};
    int64_t pitches[2] = {1, 1}, blocks = 1;
    for (int a = kInner; a >= kOuter; --a) {
      TileAxis<I>& axis = tiling.axes[a] = lay_out(a);
      axis.later_tiles = Divider<int>::by(blocks), blocks *= axis.tiles.divisor;
      for (const Side side : {kSources, kDests})
        axis.spans[side].pitch = pitches[side], pitches[side] *= axis.spans[side].size;
    }
    for (const Side side : {kSources, kDests}) {
      auto& own = tiling.boxes[side] = {int(box.size(side)),
                                        int(box.size(side, kOuter, kWidth)),
                                        int(box.batches(side)),
                                        SmallDivider::by(box.size(side, kWidth)),
                                        box.is_long(side),
                                        int(box.listed(side)),
                                        {}};
      const Span<I>& width = tiling.axes[kWidth].spans[side];
      own.steps[kPositions] = side == kDests ? whole(width.pitch) : width.pitch;
      for (int t = 0; own.is_long && t < tensors[side]; ++t) {
        const auto step = views.get(side, t).step_along(own.steps[kPositions], width.size);
        if (!step) return std::nullopt;
        own.steps[t] = *step;
      }
    }
    tiling.backward = group_.backward, tiling.blocks = blocks;
    return tiling;
  }

  const Axis& windows(int a) const { return axes_[a].given; }
  bool has_ring(int a) const {
    return group_.backward && !axes_[a].is_input && group_.padding != Padding::Zeros;
  }

  // The input's side of an axis, as forward sees it.
  Ruler<I> padded_ruler(int a) const {
    const Axis& axis = windows(a);
    const I n = axis.input_size;
    Ruler<I> ruler = {n, I(-axis.before), I(n + axis.after), 0, kAbsent, kAbsent};
    const auto set = [&](I slope, I below, I above) {
      ruler.slope = slope, ruler.below = below, ruler.above = above;
    };
    const Padding mode = axes_[a].is_input ? Padding::Ignore : group_.padding;
    if (mode == Padding::Zeros) set(0, kPaddedZero, kPaddedZero);
    if (mode == Padding::Reflect) set(-1, 0, 2 * n - 2);
    if (mode == Padding::Symmetric) set(-1, -1, 2 * n - 1);
    if (mode == Padding::Circular) set(1, n, -n);
    if (mode == Padding::Replicate || (mode == Padding::Reflect && n == 1)) set(0, 0, n - 1);
    return ruler;
  }

  // How many sources all tiles stage, over the elements of the larger side.
  double overlap() const {
    double sides[2] = {1, 1};
    for (int a = kOuter; a < kTileAxes; ++a) {
      const DirectedAxis axis = {windows(a), group_.backward};
      sides[kSources] *= double(axis.sources()) * dests_[a].size() / axis.dests();
      sides[kDests] *= dests_[a].size();
    }
    return blocks_of(box) * box.size(kSources) / max(sides[kSources], sides[kDests]);
  }

  int taken[kTileAxes];
  Box box = {};
  double cost = 0;

 private:
  static constexpr int64_t kLargest = 1 << 13;  // no box has more elements

  // Backward, every tile starts where a window does.
  int64_t alignment(int a) const { return group_.backward ? max(windows(a).stride, 1) : 1; }
  int64_t aligned_down(int a, int64_t input) const {
    return input - (input + windows(a).before) % alignment(a);
  }

  // The destinations that the tiles cover.
  Range covered(int a) const {
    const Axis& axis = windows(a);
    if (!has_ring(a)) return {aligned_down(a, dests_[a].begin), dests_[a].end};
    const int64_t length = axis.stop(axis.output_size - 1) + axis.before;
    return {-axis.before,
            round_up(max(length, axis.before + axis.input_size), alignment(a)) - axis.before};
  }

  // The inputs that the padding may copy lie this near to an end.
  int64_t margin(int a) const { return max(windows(a).before, windows(a).after) + 1; }
  int64_t cut(int a) const { return aligned_down(a, max(windows(a).input_size - margin(a), 0)); }
  int64_t seam(int a) const { return covered(a).end - cut(a) + windows(a).before + margin(a); }

  int64_t tiles_along(const Box& own, int a) const {
    return ceil_div(covered(a).size(), own.extents[kDests][a]);
  }

  double blocks_of(const Box& own) const {
    double blocks = 1;
    for (int a = kOuter; a < kTileAxes; ++a) blocks *= tiles_along(own, a);
    return blocks;
  }

  bool set_extent(Box& own, int a, int64_t dests) const {
    const Axis& axis = windows(a);
    own.extents[kDests][a] = dests =
        round_up(min(dests, covered(a).size()), alignment(a) * taken[a]);
    const int64_t sources =
        axis.adaptive()   ? DirectedAxis{axis, group_.backward}.longest_reach(dests)
        : group_.backward ? (axis.span() - 1) / axis.stride + dests / axis.stride
                          : (dests - 1) * axis.stride + axis.span();
    own.extents[kSources][a] = sources;
    for (const Side side : {kSources, kDests}) {
      double size = 1;
      for (int b = kOuter; b < kTileAxes; ++b) size *= own.extents[side][b];
      if (size > kLargest) return false;
      if (own.listed(side) + own.size(side, kOuter, kWidth) + own.batch > kEntries) return false;
    }
    return true;
  }

  // To at least one tile less, with all of about one size. Columns come in whole sectors.
  bool grow(Box& own, int a, double growth) const {
    const int64_t tiles = tiles_along(own, a), extent = own.extents[kDests][a];
    if (tiles == 1) return false;
    const int64_t fewer =
        ceil_div(covered(a).size(), int64_t(extent * max(growth, 1.03)) + (growth < 2));
    const int64_t dests = ceil_div(covered(a).size(), min(fewer, tiles - 1));
    return set_extent(own, a, a == kInner ? 2 * extent : max(dests, extent + 1));
  }

  // Measured in a simulated V100. A short run of memory wastes the rest of its sectors.
  double cost_of(const Box& own, Needs needs) const {
    double each = 100 * kBlockThreads + needs.instructions;
    for (const Side side : {kSources, kDests}) {
      int a = kInner;
      while (a > kOuter && tiles_along(own, a) == 1) --a;
      each += own.rounded_size(side) * (20 + 25 * own.is_long(side) + 100.0 / own.size(side, a));
    }
    const double blocks = blocks_of(own);
    return each * (blocks + kBusyBlocks / 2);
  }

  TileAxis<I> lay_out(int a) const {
    const Axis& axis = windows(a);
    const DirectedAxis directed = {axis, group_.backward};
    const int64_t dests = box.extents[kDests][a], sources = box.extents[kSources][a];
    const int64_t first = dests_[a].begin, tiles = tiles_along(box, a), stride = axis.stride;
    const auto plain = [](I size) { return Ruler<I>{size, 0, size, 0, kAbsent, kAbsent}; };
    Span<I> from = {group_.backward ? plain(directed.sources()) : padded_ruler(a), 0, 0, {}};
    Span<I> to = {plain(dests_[a].size()), 0, 0, {}};
    Axis own = axis;
    int64_t lead = first;
    from.start = first, from.advance = to.advance = dests;
    if (!axis.adaptive() && !group_.backward) {
      from.start = axis.start(first), from.advance = dests * stride;
    } else if (!axis.adaptive()) {
      const int64_t earlier = (axis.span() - 1) / stride, length = covered(a).size();
      int64_t start = covered(a).begin;
      if (has_ring(a)) {
        to.end = tiles > 1 ? cut(a) : covered(a).end, start = to.end - length;
        to.slope = from.slope = 1, to.above = from.above = 0;
        to.below = length, from.below = tiles > 1 ? length / stride : 0;
      }
      to.start = start - first, lead = earlier * stride;
      from.start = (start + axis.before) / stride - earlier, from.advance = dests / stride;
      own.before = 0, own.output_size = sources;
    }
    from.extent = SmallDivider::by(sources), to.extent = SmallDivider::by(dests);
    return {{from, to},
            Divider<int>::by(tiles),
            {},
            own.template cast<I>(),
            I(lead),
            SmallDivider::by(max(stride, 1)),
            int(group_.backward ? axis.period : axis.dilation),
            int(group_.backward ? -stride / axis.gcd : 1),
            I(weights_[a])};
  }

  const Group& group_;
  PaddedAxis axes_[kTileAxes];
  Range dests_[kTileAxes];
  int64_t weights_[kTileAxes];
};

}  // namespace torch_pool::cuda
