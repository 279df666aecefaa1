// Selects in windows of any size, one at a time.
//
// A window's keys are sorted out by their leading bytes, until those that may be the result fit a
// buffer. So scratch does not grow with the window: a huge one is only read several times.
#pragma once

#include <algorithm>
#include <map>

#include "cpu/select/results.h"

namespace torch_pool::cpu {

template <class Key>
class ByDigits : public Worker {
 public:
  explicit ByDigits(const Staging& staging)
      : staging_(staging),
        geometry_(staging.geometry.padded),
        fitting_(staging.machine.tuning.staged / sizeof(double)),
        results_(staging.job),
        input_(staging, &Axis::input_size, staging.job.source, selected_type(staging.job),
               Filler::Unmasked) {
    if (staging.job.mask || staging.geometry.unfolded)
      ones_.emplace(staging, &Axis::input_size, ones_of(Type::Float64), Type::Float64);
  }

  void run(const View& tile, const View& dest) override {
    for_each_slice(
        tile, anywhere_, [&](const View& slice) { return reach_of(slice).elements() > fitting_; },
        [&](const View& slice) { run_slice(slice, dest.sliced(slice)); });
  }

 private:
  View reach_of(const View& windows) const {
    View reach = input_.whole();
    for (int d = 0; d < reach.rank; ++d)
      reach.slice(d, geometry_.axes[d].inputs_near(windows.ranges[d]));
    return reach;
  }

  void read(const View& tile) {
    buffer_.hold(keys_ = tile);
    if (tile.elements() == 0) return;
    input_.read_into(tile, keys_);
    kernels(staging_.machine.isa, Type::Float32)
        .select(sizeof(Key))
        .to_keys({keys_.values,
                  keys_.values,
                  {1, 0, 0, 0, 0},
                  keys_.size,
                  results_.code.flip,
                  results_.code.infinity});
    if (!ones_) return;
    View weights = tile;
    weights.format = {Type::Float64, 0};
    weights_buffer_.hold(weights);
    ones_->read_into(tile, weights);
    weights_ = static_cast<const double*>(weights.values);
  }

  void run_slice(const View& windows, const View& dest) {
    reach_ = reach_of(windows);
    is_held_ = reach_.elements() <= fitting_;
    if (is_held_) read(reach_);
    run_windows(dest, 0, dest.at);
  }

  void run_windows(const View& dest, int dim, int64_t at) {
    if (dim == dest.rank)
      return staging_.job.reduction->rank ? by_rank(dest, at) : by_frequency(dest, at);
    for (int64_t i = dest.ranges[dim].begin; i < dest.ranges[dim].end;
         ++i, at += dest.pitches[dim]) {
      taps_[dim] = geometry_.axes[dim].window(i);
      run_windows(dest, dim + 1, at);
    }
  }

  void by_rank(const View& dest, int64_t at) {
    Rank<double> rank = {};
    const std::optional<Key> key = selected(rank, 0);
    if (!key) return results_.put_empty(dest, at);
    const bool is_nan = results_.is_nan(*key);
    results_.put(dest, at, *key, rank.weight > 0 ? *selected(rank, 1) : 0, rank.weight);
    if (!dest.offsets) return;
    int64_t winner = -1;
    for_each_element([&](Key own, double, uint64_t offset) {
      if (own == key && (winner < 0 || is_nan)) winner = offset;
    });
    results_.put_offset(dest, at, winner);
  }

  void by_frequency(const View& dest, int64_t at) {
    std::map<Key, double> counts;
    for_each_element([&](Key key, double weight, uint64_t) { counts[key] += weight; });
    const auto is_rarer = [](const auto& a, const auto& b) { return a.second < b.second; };
    const auto best = std::max_element(counts.begin(), counts.end(), is_rarer);
    counts.empty() ? results_.put_empty(dest, at) : results_.put(dest, at, best->first);
  }

  // Finds the window's rank, and the key that lies `further` above it.
  std::optional<Key> selected(Rank<double>& place, int further) {
    Key known = 0, prefix = 0;  // the bits of the result that are known, and their values
    int64_t below = 0, rank = -1;
    for (int shift = 8 * sizeof(Key) - 8; shift >= 0; shift -= 8) {
      // Few keys are quicker to sort out by comparing, but then each must stand for one element.
      const bool counts = !is_held_ || staging_.geometry.weighted;
      double histogram[256], total = 0;
      std::fill_n(histogram, counts ? 256 : 0, 0);
      Key* const candidates = candidates_.reserve<Key>(fitting_ + 1);
      int64_t count = 0;
      bool has_nan = false;
      for_each_element([&](Key key, double weight, uint64_t) {
        if ((key & known) != prefix) return;
        has_nan |= results_.is_nan(key), total += weight;
        candidates[min(count++, fitting_)] = key;
        if (counts) histogram[key >> shift & 255] += weight;
      });
      if (has_nan) return results_.code.kNan;
      if (count == 0) return std::nullopt;
      if (rank < 0)
        rank = (place = results_.rank_among(int64_t(min(total, 0x1p62)))).lower + further;
      if (count <= fitting_ && total == count) {
        std::nth_element(candidates, candidates + rank - below, candidates + count);
        return candidates[rank - below];
      }
      int digit = 0;
      for (; digit < 255 && below + histogram[digit] <= rank; ++digit) below += histogram[digit];
      known |= Key(255) << shift, prefix |= Key(digit) << shift;
    }
    return prefix;
  }

  // Calls f(key, weight, offset) for the elements of the window at hand, in row-major order.
  template <class F>
  void for_each_element(const F& f) {
    if (is_held_) return for_each_from(0, 0, 0, f);
    for_each_part(reach_, 0, f);
  }

  // Halves a window's box, at the outermost dimension that can be, until it fits.
  template <class F>
  void for_each_part(View box, int dim, const F& f) {
    for (int d = 0; d < box.rank; ++d) {
      const Range taps = taps_within(d, box.ranges[d]);
      if (taps.size() <= 0) return;
      box.slice(d, {position_of(d, taps.begin), position_of(d, taps.end - 1) + 1});
    }
    if (box.elements() <= fitting_) return read(box), for_each_from(0, 0, 0, f);
    while (box.ranges[dim].size() == 1) ++dim;
    const Range range = box.ranges[dim];
    const int64_t middle = range.begin + range.size() / 2;
    for_each_part(box.sliced(dim, {range.begin, middle}), dim, f);
    for_each_part(box.sliced(dim, {middle, range.end}), dim, f);
  }

  int64_t position_of(int dim, int64_t tap) const {
    return taps_[dim].first + tap * geometry_.axes[dim].dilation;
  }

  Range taps_within(int dim, Range positions) const {
    const auto up_to = [&](int64_t position) {
      return min(ceil_div(max(position - taps_[dim].first, 0), geometry_.axes[dim].dilation),
                 taps_[dim].count);
    };
    return {up_to(positions.begin), up_to(positions.end)};
  }

  template <class F>
  void for_each_from(int dim, int64_t at, uint64_t offset, const F& f) const {
    const Range taps = is_held_ ? Range{0, taps_[dim].count} : taps_within(dim, keys_.ranges[dim]);
    const bool is_last = dim + 1 == keys_.rank;
    for (int64_t tap = taps.begin; tap < taps.end; ++tap) {
      const int64_t own =
          at + (position_of(dim, tap) - keys_.ranges[dim].begin) * keys_.pitches[dim];
      const uint64_t own_offset =
          offset * geometry_.axes[dim].offset_range + taps_[dim].offset + tap;
      if (!is_last) {
        for_each_from(dim + 1, own, own_offset, f);
      } else if ((!weights_ || weights_[own] > 0) &&
                 (!geometry_.footprint || geometry_.footprint[own_offset])) {
        f(static_cast<const Key*>(keys_.values)[own], weights_ ? weights_[own] : 1, own_offset);
      }
    }
  }

  const Staging& staging_;
  const Geometry& geometry_;
  const int64_t fitting_;  // keys
  const Cut anywhere_[kMaxRank];
  Results<Key> results_;
  TensorReader input_;
  std::optional<TensorReader> ones_;
  Buffer buffer_, weights_buffer_;
  Scratch candidates_;
  // Of the slice at hand:
  View reach_, keys_;
  const double* weights_ = nullptr;
  bool is_held_;  // `keys_` is all of its reach
  Taps taps_[kMaxRank];
};

}  // namespace torch_pool::cpu
