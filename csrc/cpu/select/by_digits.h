// Selects in windows of any size, one at a time.
//
// A window's keys are sorted out by their leading bytes, until those that may be a result fit a
// buffer. So scratch does not grow with the window: a huge one is only read several times. Each
// reading serves all results, and threads share it.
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
    if (!staging.job.asks(Question::OwnRank)) return;
    own_.emplace(staging, &Axis::output_size, staging.job.source, selected_type(staging.job));
    if (staging.job.mask)
      own_mask_.emplace(staging, &Axis::output_size, staging.job.mask, Type::UInt8);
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
        .to_keys({keys_.values, keys_.values, {1, 0, 0, 0, 0}, keys_.size, &results_.code});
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
    const auto read_own = [&](TensorReader& reader, Buffer& buffer) {
      View own = windows;
      own.format = reader.whole().format, buffer.hold(own);
      return reader.read_into(windows, own), own.values;
    };
    if (own_) own_bits_ = static_cast<const Key*>(read_own(*own_, own_buffer_));
    if (own_mask_) own_flags_ = static_cast<const uint8_t*>(read_own(*own_mask_, own_mask_buffer_));
    run_windows(dest, 0, dest.at);
  }

  void run_windows(const View& dest, int dim, int64_t at) {
    if (dim == dest.rank) {
      if (staging_.job.asks(Question::AtRanks)) return by_rank(dest, at);
      return own_ ? by_counting(dest, at) : by_frequency(dest, at);
    }
    for (int64_t i = dest.ranges[dim].begin; i < dest.ranges[dim].end;
         ++i, at += dest.pitches[dim]) {
      taps_[dim] = geometry_.axes[dim].window(i);
      run_windows(dest, dim + 1, at);
    }
  }

  void by_rank(const View& dest, int64_t at) {
    const Rank<double>* const ranks = search();
    const auto wanted = [&](int result, int side) -> Wanted& {
      return *std::lower_bound(found_.wanted.begin(), found_.wanted.end(),
                               Wanted{results_.rank_of(ranks[result], side)});
    };
    if (dest.offsets) find_offsets();
    if (!ranks) return results_.put_empty(dest, at, found_.last_nan);
    for (int r = 0; r < results_.count; ++r) {
      results_.put(dest, at + r * dest.field_pitch, wanted(r, 0).key, wanted(r, 1).key,
                   ranks[r].weight);
      for (int side = 0; side < results_.sides; ++side)
        results_.put_offset(dest, at + (r * results_.sides + side) * dest.field_pitch,
                            wanted(r, side).offset);
    }
  }

  void find_offsets() {
    found_.last_nan = -1;
    const auto read = [](ByDigits& reader, Found& part) {
      reader.for_each_element([&](Key key, double, uint64_t offset) {
        if (reader.results_.is_nan(key)) part.last_nan = offset;
        for (Wanted& own : part.wanted) {
          if (own.key == key && own.offset < 0) own.offset = offset;
        }
      });
    };
    gather(found_, read, [](Found& all, const Found& part) {
      all.last_nan = max(all.last_nan, part.last_nan);
      for (size_t i = 0; i < all.wanted.size(); ++i) {
        int64_t &first = all.wanted[i].offset, other = part.wanted[i].offset;
        first = min(first, other) < 0 ? max(first, other) : min(first, other);
      }
    });
  }

  void by_frequency(const View& dest, int64_t at) {
    using Counts = std::map<Key, double>;
    Counts counts;
    const auto read = [](ByDigits& reader, Counts& part) {
      reader.for_each_element([&](Key key, double weight, uint64_t) { part[key] += weight; });
    };
    gather(counts, read, [](Counts& all, const Counts& part) {
      for (const auto& [key, count] : part) all[key] += count;
    });
    if (counts.empty() || results_.is_nan(counts.rbegin()->first))
      return results_.put_empty(dest, at);
    const auto is_rarer = [](const auto& a, const auto& b) { return a.second < b.second; };
    results_.put(dest, at, std::max_element(counts.begin(), counts.end(), is_rarer)->first);
  }

  void by_counting(const View& dest, int64_t at) {
    const Key own = results_.code.key_of(*own_bits_++);
    bool exists = !own_flags_ || *own_flags_++;
    double below = 0, equal = 0, total = 0;
    for_each_element([&](Key key, double weight, uint64_t) {
      below += key < own ? weight : 0, equal += key == own ? weight : 0, total += weight;
      exists &= !results_.is_nan(key);
    });
    results_.put_rank(dest, at, below, exists ? equal : 0, total);
  }

  // One of the ranks that the results need. Its key is found from the leading bytes on.
  struct Wanted {
    int64_t rank, offset = -1;
    Key key = 0;

    bool operator<(const Wanted& other) const { return rank < other.rank; }
    bool operator==(const Wanted& other) const { return rank == other.rank; }
  };

  // The keys that start like those of some neighbours among the wanted ranks.
  struct Group {
    Key prefix;
    int64_t below;  // elements
    size_t first, end;
    int64_t count = 0;  // keys, each of which may stand for many elements
    double total = 0;
  };

  struct Found {
    std::vector<Wanted> wanted;  // by rank
    int64_t last_nan = -1;
  };

  // What one reading learns. Each group has 256 counts, if any, and `room` candidates and a spare.
  struct Tally {
    std::vector<Group> groups;
    std::vector<double> histograms;
    std::vector<Key> candidates;
    int64_t room = 0;
    bool has_nan = false;

    Key* candidates_of(size_t group) { return candidates.data() + group * (room + 1); }
  };

  // Fills `found_.wanted`, and returns the results' ranks; or null if there is a NaN or no element.
  const Rank<double>* search() {
    const Rank<double>* ranks = nullptr;
    std::vector<Group>& groups = tally_.groups;
    found_.wanted.clear(), groups.assign(1, {0, 0, 0, 0});
    // Few keys are quicker to sort out by comparing, but then each must stand for one element.
    const bool counts = !is_held_ || staging_.geometry.weighted;
    const size_t most = (counts ? fitting_ : reach_.elements()) + 2 * results_.count;
    if (tally_.candidates.size() < most) tally_.candidates.resize(most);
    Key known = 0;
    for (int shift = 8 * sizeof(Key) - 8; shift >= 0 && !groups.empty(); shift -= 8) {
      tally_.room = (most - 2 * results_.count) / groups.size(), tally_.has_nan = false;
      tally_.histograms.assign(counts ? 256 * groups.size() : 0, 0);
      gather(
          tally_, [=](ByDigits& reader, Tally& part) { reader.sort_by_digit(part, known, shift); },
          join);
      if (tally_.has_nan || groups[0].count == 0) return nullptr;
      if (!ranks) ranks = list_wanted(groups[0]);
      next_groups_.clear();
      for (size_t g = 0; g < groups.size(); ++g) {
        const Group& group = groups[g];
        Key* const own = tally_.candidates_of(g);
        if (group.count <= tally_.room && group.total == group.count) {
          sort_out(own, own + group.count, group.below, group.first, group.end);
        } else {
          split(group, &tally_.histograms[256 * g], shift);
        }
      }
      groups.swap(next_groups_), known |= Key(255) << shift;
    }
    return ranks;
  }

  void sort_by_digit(Tally& tally, Key known, int shift) {
    Group* const groups = tally.groups.data();
    Key* const candidates = tally.candidates.data();
    double* const histograms = tally.histograms.empty() ? nullptr : tally.histograms.data();
    const int64_t last = tally.groups.size() - 1, room = tally.room;
    bool has_nan = false;
    for_each_element([=, &has_nan, &results = results_](Key key, double weight, uint64_t) {
      int64_t g = 0;
      for (int64_t other = last; other > 0; --other) g += key >= groups[other].prefix;
      Group& group = groups[g];
      if ((key & known) != group.prefix) return;
      has_nan |= results.is_nan(key), group.total += weight;
      candidates[g * (room + 1) + min(group.count++, room)] = key;
      if (histograms) histograms[256 * g + (key >> shift & 255)] += weight;
    });
    tally.has_nan = has_nan;
  }

  static void join(Tally& all, Tally& part) {
    all.has_nan |= part.has_nan;
    for (size_t i = 0; i < all.histograms.size(); ++i) all.histograms[i] += part.histograms[i];
    for (size_t g = 0; g < all.groups.size(); ++g) {
      Group &group = all.groups[g], &more = part.groups[g];
      if (group.count + more.count <= all.room)
        std::copy_n(part.candidates_of(g), more.count, all.candidates_of(g) + group.count);
      group.count += more.count, group.total += more.total;
    }
  }

  // Calls read(ByDigits&, State&), which goes through the elements of its reader's window. Of a
  // huge window each thread reads a part into a copy of the state, and join(State&, State&) adds
  // it.
  template <class State, class Read, class Join>
  void gather(State& state, const Read& read, const Join& join) {
    const Machine& machine = staging_.machine;
    if (is_held_ || !staging_.plan.is_one_tile) return read(*this, state);
    constexpr int64_t kParts = 256;
    int dim = 0;
    for (int d = 1; d < reach_.rank; ++d) {
      if (reach_.ranges[dim].size() < min(reach_.ranges[d].size(), kParts)) dim = d;
    }
    const Range range = reach_.ranges[dim];
    const auto start = [&](int64_t part) { return range.begin + range.size() * part / kParts; };
    std::vector<std::optional<State>> parts(kParts);
    machine.threads.run(kParts, kParts * fitting_ / reach_.elements(), [&](Range own) {
      if (start(own.begin) == start(own.end)) return;
      ByDigits reader(staging_);
      std::copy_n(taps_, reach_.rank, reader.taps_);
      reader.reach_ = reach_.sliced(dim, {start(own.begin), start(own.end)});
      read(reader, parts[own.begin].emplace(state));
    });
    for (std::optional<State>& part : parts) {
      if (part) join(state, *part);
    }
  }

  const Rank<double>* list_wanted(Group& all) {
    const Rank<double>* const ranks = results_.ranks_among(int64_t(min(all.total, 0x1p62)));
    for (int i = 0; i < 2 * results_.count; ++i)
      found_.wanted.push_back({results_.rank_of(ranks[i / 2], i % 2)});
    std::sort(found_.wanted.begin(), found_.wanted.end());
    found_.wanted.erase(std::unique(found_.wanted.begin(), found_.wanted.end()),
                        found_.wanted.end());
    return all.end = found_.wanted.size(), ranks;
  }

  // The first of these keys has the rank `below`, once they are sorted.
  void sort_out(Key* keys, Key* stop, int64_t below, size_t first, size_t end) {
    if (first == end) return;
    const size_t middle = (first + end - 1) / 2;
    Key* const nth = keys + (found_.wanted[middle].rank - below);
    if (nth == keys || nth + 1 == stop) {
      std::iter_swap(nth,
                     nth == keys ? std::min_element(keys, stop) : std::max_element(keys, stop));
    } else {
      std::nth_element(keys, nth, stop);
    }
    found_.wanted[middle].key = *nth;
    sort_out(keys, nth, below, first, middle);
    sort_out(nth + 1, stop, found_.wanted[middle].rank + 1, middle + 1, end);
  }

  void split(const Group& group, const double* histogram, int shift) {
    int64_t below = group.below;
    for (size_t i = group.first, digit = 0; i < group.end; ++i) {
      for (; digit < 255 && below + histogram[digit] <= found_.wanted[i].rank; ++digit)
        below += histogram[digit];
      const Key prefix = found_.wanted[i].key = group.prefix | Key(digit) << shift;
      if (i == group.first || prefix != next_groups_.back().prefix)
        next_groups_.push_back({prefix, below, i, i});
      ++next_groups_.back().end;
    }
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
  std::optional<TensorReader> ones_, own_, own_mask_;  // the last two for Question::OwnRank
  Buffer buffer_, weights_buffer_, own_buffer_, own_mask_buffer_;
  Found found_;
  Tally tally_;
  std::vector<Group> next_groups_;
  // Of the slice at hand:
  View reach_, keys_;
  const double* weights_ = nullptr;
  const Key* own_bits_;  // these two are of the next window
  const uint8_t* own_flags_ = nullptr;
  bool is_held_ = false;  // `keys_` is all of its reach
  Taps taps_[kMaxRank];
};

}  // namespace torch_pool::cpu
