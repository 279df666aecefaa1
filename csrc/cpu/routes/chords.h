// A footprint as runs of taps along its last dimension, and the rows that have any.
#pragma once

#include <algorithm>
#include <vector>

#include "core/directed_axis.h"

namespace torch_pool::cpu {

// Taps that lie `period` apart have one phase. A chord is a run of those: at period 2, the row
// 1 1 1 0 1 has the chord [0, 3) in phase 0, and [0, 1) in phase 1.
struct Chord {
  int64_t phase;
  int64_t row;  // its place among the rows that have a tap
  Range taps;
};

struct Chords {
  struct Phase {
    int64_t first_tap;
    Range chords;  // in `all`
  };

  std::vector<Chord> all;     // by their phases, and then by their rows
  std::vector<Phase> phases;  // those that have a tap
  std::vector<int64_t> rows;  // the numbers of those that have a tap, over all dimensions before
  // For each of those dimensions, and each part of the footprint that is indexed up to it: how many
  // of that axis's steps lead to a part that has a tap, or past the end.
  std::vector<int32_t> skips[kMaxRank];
  std::vector<int32_t> place_of_row;  // in `rows`

  Chords(const Geometry& geometry, int last, int64_t period, bool backward) {
    const int64_t width = geometry.axes[last].kernel;
    std::vector<bool> has_tap(geometry.taps() / width);
    place_of_row.resize(has_tap.size());
    for (size_t row = 0; row < has_tap.size(); ++row) {
      place_of_row[row] = rows.size();
      has_tap[row] = add_row(geometry.footprint + row * width, width, period);
      if (has_tap[row]) rows.push_back(row);
    }
    std::stable_sort(all.begin(), all.end(), [](auto& a, auto& b) { return a.phase < b.phase; });
    for (int64_t i = 0; i < int64_t(all.size()); ++i) {
      if (i == 0 || all[i].phase != all[i - 1].phase) phases.push_back({all[i].phase, {i, i}});
      ++phases.back().chords.end;
    }
    for (int d = last - 1; d >= 0; --d)
      has_tap = find_skips({geometry.axes[d], backward}, has_tap, skips[d]);
  }

 private:
  // Returns whether it has a tap.
  bool add_row(const uint8_t* flags, int64_t width, int64_t period) {
    const size_t earlier = all.size();
    for (int64_t tap = 0; const void* next = memchr(flags + tap, 1, width - tap); ++tap) {
      tap = static_cast<const uint8_t*>(next) - flags;
      if (tap >= period && flags[tap - period]) continue;
      Range taps = {tap / period, tap / period};
      for (int64_t at = tap; at < width && flags[at]; at += period) ++taps.end;
      all.push_back({tap % period, int64_t(rows.size()), taps});
    }
    return all.size() > earlier;
  }

  // Returns which parts have a tap, without this dimension.
  static std::vector<bool> find_skips(DirectedAxis axis, const std::vector<bool>& has_tap,
                                      std::vector<int32_t>& skips) {
    const int64_t kernel = axis.axis.kernel, step = axis.offset_step();
    std::vector<bool> outer(has_tap.size() / kernel);
    skips.resize(has_tap.size());
    for (size_t part = 0; part < outer.size(); ++part) {
      for (int64_t i = 0; i < kernel; ++i) {
        const int64_t tap = step < 0 ? i : kernel - 1 - i, at = part * kernel + tap;
        const bool is_last = tap + step < 0 || tap + step >= kernel;
        skips[at] = has_tap[at] ? 0 : 1 + (is_last ? 0 : skips[at + step]);
        if (has_tap[at]) outer[part] = true;
      }
    }
    return outer;
  }
};

}  // namespace torch_pool::cpu
