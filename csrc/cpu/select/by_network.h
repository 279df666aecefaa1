// Selects in small windows.
//
// Note [Network]
// A network sorts many windows at once, as far as is needed to know the ranks that are wanted. Taps
// with no element become the greatest key, so the others keep their ranks:
//
//   taps     - 7 - 3 5      filled    max 7 max 3 5      sorted    3 5 7 max max
//
// The mode is then the longest run. An input's own rank needs no sorting, only counting.
#pragma once

#include "cpu/select/box.h"

namespace torch_pool::cpu {

// For each window, measured with AVX2, which has no minimum of 64 bits.
inline double cycles_per_exchange(int key_bytes) {
  return key_bytes / (key_bytes < 8 ? 14.0 : 7.0);
}

// The steps of a sort that the ranks which are `needed` depend on. They leave rank i in row
// `taps` + i.
inline std::vector<Exchange> network_for(std::vector<char> needed) {
  const int taps = needed.size();
  std::vector<std::pair<int, int>> pairs;
  for_each_exchange(taps, [&](int a, int b) { pairs.push_back({a, b}); });
  std::vector<Exchange> steps;
  for (auto pair = pairs.rbegin(); pair != pairs.rend(); ++pair) {
    const auto [a, b] = *pair;
    if (!needed[a] && !needed[b]) continue;
    steps.push_back({uint16_t(a), uint16_t(b), uint16_t(needed[a] * (taps + a)),
                     uint16_t(needed[b] * (taps + b))});
    needed[a] = needed[b] = true;
  }
  std::reverse(steps.begin(), steps.end());
  std::vector<char> moved(taps);
  for (Exchange& step : steps) {
    for (uint16_t* row : {&step.a, &step.b}) *row += std::exchange(moved[*row], true) * taps;
  }
  return steps;
}

template <class K>
class ByNetwork : public BoxWorker<K> {
  using Base = BoxWorker<K>;
  using Base::box_, Base::geometry_, Base::has_nans_, Base::kernels_, Base::results_;

 public:
  ByNetwork(const Staging& staging, int taps)
      : Base(staging),
        asks_(staging.job.reduction->asks),
        wanted_(asks_ == Question::OwnRank ? 2 : results_.count * results_.sides),
        ranks_((taps + 1) * wanted_),
        weights_((taps + 1) * results_.count, NAN) {
    this->fitting_ = staging.machine.tuning.staged / 3 / sizeof(K);
    std::vector<char> needed(taps, asks_ == Question::MostFrequent);
    for (int missing = 0; missing < taps; ++missing) {
      for (int i = 0; asks_ == Question::AtRanks && i < wanted_; ++i) {
        const Rank<double> rank = results_.ranks_among(taps - missing)[i / results_.sides];
        needed[ranks_[missing * wanted_ + i] = results_.rank_of(rank, i % results_.sides)] = true;
        weights_[i / results_.sides * (taps + 1) + missing] = rank.weight;
      }
      if (missing == 0) networks_[0] = network_for(needed);
    }
    networks_[1] = network_for(needed);
  }

 private:
  bool wants_middle() const { return 2 * ranks_[0] + 1u == taps_.size(); }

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
    own_ = own_distance(this->staging_.geometry, steps);
    if (dest.offsets) offsets_.resize(UINT8_MAX + 1, -1);
    // It may be quicker to take every position for a window than to gather their taps.
    const bool is_middle = taps_.size() < 50 && wants_middle();  // see middles.h
    const double sorting =
        (networks_[0].size() + taps_.size()) * cycles_per_exchange(sizeof(K)) / (is_middle ? 2 : 1);
    const double positions = double(windows.extent()) / windows.elements();
    const bool gathers = asks_ != Question::OwnRank && (positions - 1) * sorting > taps_.size();
    // What is gathered and what is found should stay in the cache.
    const int64_t bytes = sizeof(K) * (gathers ? taps_.size() + wanted_ : wanted_);
    const int64_t most =
        max(this->staging_.machine.tuning.buffer * (is_middle && !gathers ? 3 : 1) / bytes,
            kRowBytes / sizeof(K) * (gathers ? 4 : 16));
    const Cut anywhere[kMaxRank];
    for_each_slice(
        windows, anywhere,
        [&](const View& part) { return (gathers ? part.elements() : part.extent()) > most; },
        [&](View part) {
          if (gathers) return gather_and_sort(part, dest.sliced(part));
          const int64_t at = std::exchange(part.at, 0);
          sort(this->keys_ + at, this->presence_ ? this->presence_ + at : nullptr, taps_.data(),
               part, dest.sliced(part));
        });
  }

  void gather_and_sort(const View& windows, const View& dest) {
    View dense = windows;
    dense.make_dense();
    const int64_t pitch =
        round_up(dense.size, 64 / sizeof(K)) | 64 / sizeof(K);  // an odd number of lines
    const int64_t size = pitch * taps_.size() + kRowBytes;
    K *keys = gathered_.reserve<K>(2 * size), *presence = this->presence_ ? keys + size : nullptr;
    int64_t rows[kMaxNetworkTaps];
    for (size_t tap = 0; tap < taps_.size(); ++tap) rows[tap] = tap * pitch;
    for_each_slabs(windows, dense, 0, -1, [&](const Slabs& runs, int64_t length) {
      for (size_t tap = 0; tap < taps_.size(); ++tap) {
        gather(this->keys_ + taps_[tap], keys + rows[tap], runs, length);
        if (presence) gather(this->presence_ + taps_[tap], presence + rows[tap], runs, length);
      }
    });
    sort(keys, presence, rows, dense, dest);
  }

  // The runs lie end to end in `to`.
  static void gather(const K* from, K* to, const Slabs& runs, int64_t length) {
    const int64_t count = runs.count, step = runs.source_pitch;
    from += runs.source_at, to += runs.dest_at;
    for (int64_t run = 0; length * sizeof(K) >= 32 && run < count; ++run)
      memcpy(to + run * length, from + run * step, length * sizeof(K));
    for (int64_t i = 0; length * sizeof(K) < 32 && i < length; ++i) {
      _Pragma("GCC unroll 4") for (int64_t run = 0; run < count; ++run) to[run * length + i] =
          from[run * step + i];
    }
  }

  void sort(const K* keys, const K* presence, const int64_t* taps, const View& windows,
            const View& dest) {
    const int tap_count = taps_.size();
    const int64_t count = windows.extent(), pitch = round_up(count, kRowBytes) + kRowBytes / 4;
    K* const answers = answers_.reserve<K>(wanted_ * pitch);
    uint8_t* const bytes = bytes_.reserve<uint8_t>((1 + wanted_) * pitch);
    uint8_t *const missing = presence ? bytes : nullptr, *const winners =
                                                             dest.offsets ? bytes + pitch : nullptr;
    const Exchanges steps[] = {{networks_[0].data(), networks_[0].data() + networks_[0].size()},
                               {networks_[1].data(), networks_[1].data() + networks_[1].size()}};
    if (missing) memset(missing + count, 0, kRowBytes / 4);  // which a last vector reads
    void* const rows = rows_.reserve((2 * tap_count + 16) * kRowBytes);
    const NetworkParams params = {
        asks_, keys,  presence, taps,          tap_count, count,
        own_,  steps, wanted_,  ranks_.data(), has_nans_, results_.empty_key(),
        rows,  pitch, answers,  winners,       missing};
    if (put_middles(params, windows, dest)) return;
    kernels_.network(params);
    if (asks_ == Question::OwnRank) {
      return for_each_pair(windows, dest, [&](int64_t from, int64_t to) {
        results_.put_rank(dest, to, int(answers[from]), int(answers[pitch + from]),
                          tap_count - (missing ? missing[from] : 0));
      });
    }
    for (int r = 0; r < results_.count; ++r) {
      K* const lower = answers + r * results_.sides * pitch;
      if (results_.sides == 1) put_elements(lower, windows, dest.field(r));
      if (results_.sides == 2)
        put_blends(lower, pitch, missing, &weights_[r * (tap_count + 1)], windows, dest.field(r));
    }
    for (int i = 0; winners && i < wanted_; ++i)
      put_offsets(winners + i * pitch, windows, dest.of_offsets(i));
  }

  // Returns whether a kernel has found all the results and put them in their places at once.
  bool put_middles(const NetworkParams& p, const View& windows, const View& dest) const {
    if (wanted_ != 1 || !wants_middle() || p.presence || p.has_nans || p.winners) return false;
    bool are_put = true;
    for_each_slabs(windows, dest, 0, -1, [&](const Slabs& runs, int64_t length) {
      are_put =
          are_put && kernels_.put_middles(p, {p.keys, dest.values, runs, length, &results_.code});
    });
    return are_put;
  }

  void put_elements(const K* keys, const View& windows, const View& dest) const {
    for_each_slabs(windows, dest, 0, -1, [&](const Slabs& runs, int64_t length) {
      if (length > 3)
        return void(kernels_.from_keys({keys, dest.values, runs, length, &results_.code}));
      for (int64_t run = 0; run < runs.count; ++run) {
        for (int64_t i = 0; i < length; ++i)
          results_.put(dest, runs.to(run) + i, keys[runs.from(run) + i]);
      }
    });
  }

  void put_blends(K* lower, int64_t pitch, const uint8_t* missing, const double* weights,
                  const View& windows, const View& dest) const {
    kernels_.from_keys({lower, lower, {2, 0, 0, pitch, pitch}, windows.extent(), &results_.code});
    for_each_slabs(windows, dest, 0, -1, [&](const Slabs& runs, int64_t length) {
      blend_({lower, lower + pitch, missing, weights, dest.values, runs, length});
    });
  }

  void put_offsets(const uint8_t* winners, const View& windows, const View& dest) const {
    const int bytes = bytes_of(dest.format.type);
    const int64_t* const of_tap = offsets_.data();
    const bool are_alike = bytes == 1 && of_tap[taps_.size() - 1] + 1 == int64_t(taps_.size());
    visit_width(bytes, [&](auto tag) {
      auto* const offsets = static_cast<typename decltype(tag)::type*>(dest.values);
      for_each_run(windows, dest, [&](int64_t from, int64_t to, int64_t length) {
        if (are_alike && length > 8) return void(memcpy(offsets + to, winners + from, length));
        for (int64_t i = 0; i < length; ++i) offsets[to + i] = of_tap[winners[from + i]];
      });
    });
  }

  const Question asks_;
  const int wanted_;
  const BlendKernel blend_ =
      kernels(this->staging_.machine.isa, Type::Float32).blend(selected_type(this->staging_.job));
  std::vector<uint8_t> ranks_;   // [missing elements, winner]
  std::vector<double> weights_;  // [result, missing elements]
  std::vector<Exchange> networks_[2];
  std::vector<int64_t> taps_, offsets_;
  int64_t own_;
  Scratch rows_, answers_, bytes_, gathered_;
};

}  // namespace torch_pool::cpu
