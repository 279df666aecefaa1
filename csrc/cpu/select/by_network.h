// Selects in small windows.
//
// Note [Network]
// A network sorts many windows at once, as far as is needed to know the rank that a full window
// has. Taps with no element become the least or the greatest key, so many of each that the others'
// result lands on that rank. For the middle rank:
//
//   taps     - 7 - 3 -      filled    0 7 0 3 max      sorted    0 0 3 7 max
#pragma once

#include "cpu/select/box.h"

namespace torch_pool::cpu {

// The steps of a sort that these ranks depend on.
struct Network {
  std::vector<Exchange> steps;
  int lower_row, upper_row;

  Network(int taps, int lower, int upper) {
    std::vector<std::pair<int, int>> pairs;
    for_each_exchange(taps, [&](int a, int b) { pairs.push_back({a, b}); });
    std::vector<char> needed(taps), moved(taps);
    needed[lower] = needed[upper] = true;
    for (auto pair = pairs.rbegin(); pair != pairs.rend(); ++pair) {
      const auto [a, b] = *pair;
      if (!needed[a] && !needed[b]) continue;
      steps.push_back({uint16_t(a), uint16_t(b), uint16_t(needed[a] * (taps + a)),
                       uint16_t(needed[b] * (taps + b))});
      needed[a] = needed[b] = true;
    }
    std::reverse(steps.begin(), steps.end());
    for (Exchange& step : steps) {
      for (uint16_t* row : {&step.a, &step.b}) *row += std::exchange(moved[*row], true) * taps;
    }
    lower_row = lower + moved[lower] * taps, upper_row = upper + moved[upper] * taps;
  }
};

template <class K>
class ByNetwork : public BoxWorker<K> {
  using Base = BoxWorker<K>;
  using Base::box_, Base::geometry_, Base::results_;

 public:
  ByNetwork(const Staging& staging, int taps)
      : Base(staging),
        rank_(results_.rank_among(taps).lower),
        network_(taps, rank_, min(rank_ + results_.interpolates, taps - 1)) {
    this->fitting_ = staging.machine.tuning.staged / 3 / sizeof(K);
    for (int count = taps; count > 0; --count) {
      const Rank<double> rank = results_.rank_among(count);
      lows_.push_back(rank_ - rank.lower), weights_.push_back(rank.weight);
    }
    lows_.push_back(taps);
  }

 private:
  void select(const View& dest) override {
    int64_t steps[kMaxRank];
    View windows = dest;  // as their first positions in the box
    windows.at = 0;
    for (int d = 0; d < dest.rank; ++d) {
      steps[d] = box_.pitches[d] * geometry_.axes[d].dilation;
      windows.pitches[d] = box_.pitches[d] * geometry_.axes[d].stride;
    }
    taps_.clear(), offsets_.clear();
    for_each_tap(geometry_, steps, [&](int64_t at, int64_t offset) {
      taps_.push_back(at), offsets_.push_back(offset);
    });
    offsets_.push_back(-1);
    // It is quicker to take every position for a window than to gather, unless most are none.
    if (windows.extent() <= (sizeof(K) < 4 ? 16 : 4) * windows.elements())
      return sort(this->keys_, this->presence_, taps_.data(), windows, dest);
    const Cut anywhere[kMaxRank];
    for_each_slice(
        windows, anywhere,
        [&](const View& part) { return part.elements() > int64_t(2 * kRowBytes / sizeof(K)); },
        [&](const View& part) { gather_and_sort(part, dest.sliced(part)); });
  }

  void gather_and_sort(const View& windows, const View& dest) {
    View dense = windows;
    dense.make_dense();
    const int64_t size = dense.size * taps_.size() + kRowBytes;
    K *keys = gathered_.reserve<K>(2 * size), *presence = this->presence_ ? keys + size : nullptr;
    places_.clear();
    for_each_pair(windows, dense, [&](int64_t from, int64_t) { places_.push_back(from); });
    int64_t rows[kMaxNetworkTaps];
    for (size_t tap = 0; tap < taps_.size(); ++tap) {
      rows[tap] = tap * dense.size;
      const auto gather = [&](const K* from, K* to) {
        for (const int64_t place : places_) *to++ = from[place];
      };
      gather(this->keys_ + taps_[tap], keys + rows[tap]);
      if (presence) gather(this->presence_ + taps_[tap], presence + rows[tap]);
    }
    sort(keys, presence, rows, dense, dest);
  }

  void sort(const K* keys, const K* presence, const int64_t* taps, const View& windows,
            const View& dest) {
    const int tap_count = taps_.size();
    const int64_t count = windows.extent(), size = count + kRowBytes;
    K* const lower = selected_.reserve<K>(3 * size);
    K* const upper = results_.interpolates ? lower + size : nullptr;
    K* const missing = upper && presence ? lower + 2 * size : nullptr;
    K* const winners = dest.offsets ? lower + size : nullptr;
    const Exchange* steps = network_.steps.data();
    this->kernels_.network({keys, presence, taps, tap_count, rank_, count, steps,
                            steps + network_.steps.size(), network_.lower_row, network_.upper_row,
                            lows_.data(), this->has_nans_, results_.empty_key(),
                            rows_.reserve((2 * tap_count + 16) * kRowBytes), lower, upper, missing,
                            winners});
    if (upper) {
      return for_each_pair(windows, dest, [&](int64_t from, int64_t to) {
        const int lacking = missing ? missing[from] : 0;
        lacking == tap_count ? results_.put_empty(dest, to)
                             : results_.put(dest, to, lower[from], upper[from], weights_[lacking]);
      });
    }
    for_each_slabs(windows, dest, 0, -1, [&](const Slabs& runs, int64_t length) {
      const KeyCode<K> code = results_.code;
      if (length > 3)
        return void(
            this->kernels_.from_keys({lower, dest.values, runs, length, code.flip, code.infinity}));
      for (int64_t run = 0; run < runs.count; ++run) {
        for (int64_t i = 0; i < length; ++i)
          results_.put(dest, runs.to(run) + i, lower[runs.from(run) + i]);
      }
    });
    if (!winners) return;
    visit_width(dest.format.offset_bytes, [&](auto tag) {
      auto* const offsets = static_cast<typename decltype(tag)::type*>(dest.offsets);
      const int64_t* const of_tap = offsets_.data();
      for_each_pair(windows, dest,
                    [=](int64_t from, int64_t to) { offsets[to] = of_tap[winners[from]]; });
    });
  }

  const int rank_;
  const Network network_;
  std::vector<uint8_t> lows_;  // these two by the number of missing elements
  std::vector<double> weights_;
  std::vector<int64_t> taps_, offsets_, places_;
  Scratch rows_, selected_, gathered_;
};

}  // namespace torch_pool::cpu
