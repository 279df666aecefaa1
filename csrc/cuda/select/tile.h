// What the ways to select in a tile share; see Note [Tiles] in tile/tiling.h.
#pragma once

#include "cuda/select/selector.h"
#include "cuda/tile/plan.h"

namespace torch_pool::cuda {

// S is a Selector.
template <class S>
struct SelectTile {
  static constexpr int kBatch = 4;
  using I = typename S::I;

  S selector;
  Tiling<I> tiling;
  int advances[kTileAxes];  // in the box of sources, from one window to the next

  // Returns false if the tiles would cost more than `limit` instructions. needs(box) gives Needs.
  // A thread may take `together` windows along an axis. Otherwise it calls f(shift, offset) for
  // each tap, with its place after the window's start.
  template <class AnyNeeds, class F>
  bool plan(const Job& job, const PaddedGeometry& geometry, const AnyNeeds& needs, double limit,
            int together, const F& f) {
    const Geometry& given = geometry.given;
    const int last = given.last_pooled();
    const auto is_adaptive = [](const Axis& axis) { return axis.adaptive(); };
    if (last > 3 || std::any_of(given.axes, given.axes + given.rank, is_adaptive)) return false;
    const Group group = {geometry,
                         job.padding,
                         false,
                         1,
                         last,
                         false,
                         given.axes[0].input_size,
                         given.product(&Axis::input_size, last + 1)};
    Planner<I> planner(group, kBatch, together);
    if (!planner.choose(needs) || planner.cost > limit) return false;
    selector = S::of(job, geometry);
    const int tensors[] = {2, 2};
    const auto planned = planner.tiling(selector.views, tensors, [](I pitch) { return pitch; });
    if (!planned) return false;
    tiling = *planned;
    for (int a = kOuter; a < kTileAxes; ++a)
      advances[a] = planner.windows(a).stride * planner.box.size(kSources, a + 1);
    const Axis &depth = planner.windows(kDepth), &height = planner.windows(kHeight),
               &width = planner.windows(kWidth);
    tiling.boxes[kDests].steps[kInput] = advances[kWidth];
    for (int tap = 0; tap < depth.kernel * height.kernel * width.kernel; ++tap) {
      int shift = 0, offset = 0;
      for (int a = kWidth, rest = tap; a > kOuter; rest /= planner.windows(a--).kernel) {
        const int own = rest % planner.windows(a).kernel;
        shift += own * tiling.axes[a].step * planner.box.size(kSources, a + 1);
        offset += own * tiling.axes[a].weight;
      }
      if (!given.footprint || given.footprint[offset]) f(shift, offset);
    }
    return true;
  }

  // Calls put(index, key, exists) for the box of sources, and a little beyond it. Then it lists the
  // results, whose address in kInput says where their window starts in that box.
  template <class Block, class Table, class Put>
  POOL_DEVICE void stage(Block& block, Table table, Put put) const {
    const int index = block.index();
    block.each([=, self = this](int thread) {
      self->tiling.template list<kBatch>(index, kSources, table, thread,
                                         [&](Entry<I>& entry, bool, int) {
                                           add_addresses<2>(entry, self->selector.views, kSources);
                                         });
    });
    block.sync();
    block.each([=, self = this](int thread) {
      self->tiling.template for_each_batch<kBatch>(
          index, kSources, table, thread, [&](const auto& places) {
            self->selector.template read<kBatch>(places, [&](int j, auto key, bool exists) {
              put(places.first + j * places.step, key, exists);
            });
          });
    });
    block.sync();
    block.each([=, self = this](int thread) {
      self->tiling.template list<kBatch>(
          index, kDests, table, thread, [&](Entry<I>& entry, bool is_row, int number) {
            add_addresses<2>(entry, self->selector.views, kDests);
            POOL_LOOP
            for (int a = is_row ? kHeight : kInner; a >= (is_row ? kOuter : kWidth); --a)
              entry.at[kInput] +=
                  peel(number, self->tiling.span(a, kDests).extent) * self->advances[a];
            if (!is_row && self->tiling.boxes[kDests].is_long)
              entry.at[kInput] -= self->width_origin(index) * self->advances[kWidth];
          });
    });
    block.sync();
  }

  POOL_DEVICE I width_origin(int block) const {
    return tiling.axes[kWidth].origin(block, kDests, false);
  }

  // Writes that one of the tile's results. window_at(start) gives what Selector::select needs.
  template <class Table, class F>
  POOL_DEVICE void select(int block, Table table, int index, const F& window_at) const {
    const TilePlaces<I, 1> place = {
        {tiling.locate(kDests, table, width_origin(block), index)}, {}, 0, 0};
    if (place.kind(0) < 0) return;
    auto window = window_at(address_of(place, kInput, 0));
    selector.select(place, window);
  }
};

}  // namespace torch_pool::cuda
