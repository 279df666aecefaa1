// What the ways to select share: a box of keys, in which every tap of some windows has a place.
#pragma once

#include "cpu/select/results.h"

namespace torch_pool::cpu {

// Calls f(distance from the window's first position, offset) for each tap, in row-major order.
// `steps` are the distances between neighbouring taps along each dimension.
template <class F>
void for_each_tap(const Geometry& geometry, const int64_t* steps, const F& f) {
  int64_t taps[kMaxRank] = {}, weights[kMaxRank], distance = 0, offset = 0;
  for (int d = 0; d < geometry.rank; ++d) weights[d] = geometry.product(&Axis::offset_range, d + 1);
  for (int d = 0; d >= 0;) {
    if (!geometry.footprint || geometry.footprint[offset]) f(distance, offset);
    for (d = geometry.rank - 1; d >= 0 && taps[d] + 1 == geometry.axes[d].kernel; taps[d--] = 0)
      distance -= taps[d] * steps[d], offset -= taps[d] * weights[d];
    if (d >= 0) ++taps[d], distance += steps[d], offset += weights[d];
  }
}

// From a window's first position to that of the input which it ranks; see Question::OwnRank.
inline int64_t own_distance(const PaddedGeometry& geometry, const int64_t* steps) {
  int64_t distance = 0;
  for (int d = 0; d < geometry.given.rank; ++d)
    distance += geometry.given.axes[d].before / geometry.given.axes[d].dilation * steps[d];
  return distance;
}

// It cuts each tile into slices of windows, and reads their box. That has room for ignored padding
// too, so a tap lies at a fixed distance from its window's first.
template <class K>
class BoxWorker : public Worker {
 public:
  explicit BoxWorker(const Staging& staging)
      : staging_(staging),
        geometry_(staging.geometry.padded),
        kernels_(kernels(staging.machine.isa, Type::Float32).select(sizeof(K))),
        results_(staging.job),
        input_(staging, &Axis::input_size, staging.job.source, selected_type(staging.job)) {
    if (staging.job.mask || staging.geometry.unfolded)
      ones_.emplace(staging, &Axis::input_size, ones_of(integer_of(sizeof(K))),
                    integer_of(sizeof(K)));
  }

  void run(const View& tile, const View& dest) override {
    Cut cuts[kMaxRank];  // not the tiles' own: runs of far-flung windows would make huge boxes
    for (int d = 0; d < tile.rank; ++d) cuts[d].min_extent = staging_.plan.cuts[d].min_extent;
    for_each_slice(
        tile, cuts, [&](const View& slice) { return box_of(slice).elements() > fitting_; },
        [&](const View& slice) { read(box_of(slice)), select(dest.sliced(slice)); });
  }

 protected:
  // Fills the windows of the box at hand.
  virtual void select(const View& dest) = 0;

  const Staging& staging_;
  const Geometry& geometry_;
  const SelectKernels kernels_;
  Results<K> results_;
  int64_t fitting_ = 0;  // a larger box is cut, as far as the staging's cuts allow
  // Of the box at hand. Keys where there is no element are no NaNs, and both arrays have room for
  // a further kRowBytes.
  View box_;
  const K *keys_, *presence_;  // the latter is 0 where there is no element; null if there always is
  bool has_nans_;

 private:
  View box_of(const View& windows) const {
    View box = windows;
    for (int d = 0; d < box.rank; ++d) {
      const Axis& axis = geometry_.axes[d];
      box.ranges[d] = {axis.start(windows.ranges[d].begin), axis.stop(windows.ranges[d].end - 1)};
    }
    return box;
  }

  void read(const View& box) {
    box_ = box, box_.offsets = nullptr;
    box_.make_dense();
    View tile = input_.whole();
    for (int d = 0; d < box.rank; ++d) tile.slice(d, clipped(box.ranges[d], tile.ranges[d]));
    const bool has_padding = tile.elements() < box_.size;
    const auto part_in = [&](Scratch& memory, Type type) {
      box_.format = {type, 0}, box_.values = memory.reserve<K>(box_.size + kRowBytes);
      memset(advance(box_.values, has_padding ? 0 : box_.size, sizeof(K)), 0,
             ((has_padding ? box_.size : 0) * sizeof(K)) + kRowBytes);
      return tile.elements() ? box_.sliced(tile) : box_;
    };
    presence_ = nullptr;
    if (ones_ || has_padding) {
      const View part = part_in(presence_memory_, integer_of(sizeof(K)));
      presence_ = static_cast<const K*>(part.values);
      if (tile.elements()) ones_ ? ones_->read_into(tile, part) : fill_bytes(part, 1);
    }
    const View part = part_in(keys_memory_, selected_type(staging_.job));
    keys_ = static_cast<const K*>(part.values), has_nans_ = false;
    if (!tile.elements()) return;
    const KeyCode<K> code = results_.code;
    const bool is_in_place = input_.lies_in_place(tile);
    if (!is_in_place) input_.read_into(tile, part);
    if (!is_in_place && !code.flip) return;  // such elements are their own keys
    const View& elements = is_in_place ? input_.read(tile) : part;
    for_each_slabs(elements, part, 0, -1, [&](const Slabs& runs, int64_t length) {
      has_nans_ |= kernels_.to_keys({elements.values, part.values, runs, length, &code});
    });
  }

  TensorReader input_;
  std::optional<TensorReader> ones_;
  Scratch keys_memory_, presence_memory_;
};

}  // namespace torch_pool::cpu
