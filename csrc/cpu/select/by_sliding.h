// Selects in large windows that overlap, of any shape.
//
// It sorts a box once, and keeps the window as a set of ranks. Each step changes only the taps on
// the window's two edges. The steps snake through the box, so that the window is never rebuilt.
// Dilated windows that share taps lie on a lattice, and each lattice is a box of its own.
#pragma once

#include "cpu/select/box.h"
#include "cpu/select/sliding_windows.h"
#include "cpu/select/sorted_box.h"

namespace torch_pool::cpu {

template <class K>
class BySliding : public BoxWorker<K> {
  using Base = BoxWorker<K>;
  using Base::box_, Base::geometry_, Base::results_;

 public:
  explicit BySliding(const Staging& staging) : Base(staging) {}

 private:
  // Replacing a tap in a tournament costs as much as scanning that many counts, on Ice Lake.
  static constexpr size_t kScannedPerChange = 48;

  // One dimension of a lattice.
  struct Direction {
    int64_t windows, period;  // on the lattice at hand; between them in the destination
    int64_t size, pitch = 0;  // in the lattice's positions
    int64_t step = 0;         // from one window to the next, in those
    std::vector<int32_t> leaving, entering;  // from the earlier window's first position
    // Of the window at hand:
    int64_t first, index, sign;
  };

  void select(const View& dest) override {
    dest_ = &dest;
    int64_t pitches[kMaxRank];
    bool has_changed = taps_.empty();
    positions_ = 1;
    for (int d = dest.rank - 1; d >= 0; --d) {
      const Axis& axis = geometry_.axes[d];
      Direction& along = directions_[d];
      const int64_t windows = dest.ranges[d].size(), stride = axis.stride / axis.gcd;
      along.period = axis.pooled ? axis.period : windows;
      along.size = (ceil_div(windows, along.period) - 1) * stride + axis.kernel;
      has_changed |= axis.pooled && along.pitch != positions_;
      pitches[d] = along.pitch = positions_, along.step = stride * positions_;
      positions_ *= along.size;
    }
    if (has_changed) find_edges(pitches);
    own_ = own_distance(this->staging_.geometry, pitches);
    for_each_lattice(0, 0, dest.at);
  }

  void find_edges(const int64_t* pitches) {
    taps_.clear(), offset_at_.clear();
    for_each_tap(geometry_, pitches, [&](int64_t at, int64_t offset) {
      taps_.push_back(at), offset_at_.resize(at, -1), offset_at_.push_back(offset);
    });
    const auto is_tap = [&](int64_t at) {
      return uint64_t(at) < offset_at_.size() && offset_at_[at] >= 0;
    };
    order_.clear();
    for (int d = 0; d < geometry_.rank; ++d) {
      Direction& along = directions_[d];
      along.leaving.clear(), along.entering.clear();
      if (!geometry_.axes[d].pooled) continue;
      for (const int32_t tap : taps_) {
        if (!is_tap(tap - along.step)) along.leaving.push_back(tap);
        if (!is_tap(tap + along.step)) along.entering.push_back(tap + along.step);
      }
      order_.push_back(d);
    }
    // The direction with the shortest edge takes the most steps.
    std::reverse(order_.begin(), order_.end());
    std::stable_sort(order_.begin(), order_.end(), [&](int a, int b) {
      return directions_[a].leaving.size() < directions_[b].leaving.size();
    });
  }

  void for_each_lattice(int dim, int64_t box_at, int64_t dest_at) {
    if (dim == geometry_.rank) return run_lattice(box_at, dest_at);
    Direction& along = directions_[dim];
    const Range range = dest_->ranges[dim];
    for (int64_t i = 0; i < min(along.period, range.size()); ++i) {
      along.first = range.begin + i, along.windows = ceil_div(range.size() - i, along.period);
      for_each_lattice(dim + 1, box_at + i * geometry_.axes[dim].stride * box_.pitches[dim],
                       dest_at + i * dest_->pitches[dim]);
    }
  }

  // Lists the lattice's elements. Returns how many there are so far.
  uint32_t gather(size_t next, int64_t from, int64_t to, uint32_t count) {
    int dim = next;
    while (!geometry_.axes[dim].pooled) ++dim;
    const Axis& axis = geometry_.axes[dim];
    const Direction& along = directions_[dim];
    const int64_t size = (along.windows - 1) * (along.step / along.pitch) + axis.kernel;
    const int64_t step = axis.dilation * box_.pitches[dim];
    if (dim < *std::max_element(order_.begin(), order_.end())) {
      for (int64_t i = 0; i < size; ++i)
        count = gather(dim + 1, from + i * step, to + i * along.pitch, count);
      return count;
    }
    const K *source = this->keys_, *presence = this->presence_;
    K* keys = sorted_.keys.data();
    uint64_t* items = sorted_.items.data();
    for (const int64_t end = to + size; to < end; ++to, from += step) {
      keys[to] = source[from], items[count] = to;
      count += !presence || presence[from];
    }
    return count;
  }

  void run_lattice(int64_t box_at, int64_t dest_at) {
    sorted_.start(positions_);
    sorted_.sort(gather(1, box_at, 0, 0));
    const Question asks = this->staging_.job.reduction->asks;
    if (asks == Question::OwnRank) return by_totals(dest_at);
    if (asks == Question::MostFrequent) return by_frequency(dest_at);
    if (results_.sides > 1) list_numbers();
    if (results_.count == 1) return by_rank<1>(0, dest_at);
    for (int first = 0; first < results_.count; first += 8) by_rank<8>(first, dest_at);
  }

  void list_numbers() {
    const Slabs one = {1, 0, 0, 0, 0};
    const KeyCode<K> code = results_.code;
    numbers_.resize(sorted_.size), distinct_.resize(sorted_.size);
    if (sorted_.size == 0) return;
    this->kernels_.from_keys({sorted_.by_rank(), distinct_.data(), one, sorted_.size, &code});
    to_doubles_({distinct_.data(), numbers_.data(), one, sorted_.size, nullptr});
  }

  // For up to that many results, from the `first` on.
  template <int Cursors>
  void by_rank(int first, int64_t dest_at) {
    const int64_t start = first * dest_->field_pitch;
    const auto blend = [=, numbers = numbers_.data()](auto* values) {
      return [=](int64_t at, uint32_t lower, uint32_t upper, double weight) POOL_LAMBDA {
        const double low = numbers[lower], high = numbers[upper];
        values[start + at] = min(low + weight * (high - low), high);
      };
    };
    // Most results are floats between finite numbers, which need no care.
    const bool is_tame = !numbers_.empty() && std::isfinite(numbers_.back() - numbers_[0]);
    if (is_tame && dest_->format.type == Type::Float32)
      return by_rank<Cursors>(first, dest_at, blend(static_cast<float*>(dest_->values)));
    if (is_tame && dest_->format.type == Type::Float64)
      return by_rank<Cursors>(first, dest_at, blend(static_cast<double*>(dest_->values)));
    by_rank<Cursors>(
        first, dest_at, [&](int64_t at, uint32_t lower, uint32_t upper, double weight) POOL_LAMBDA {
          results_.put(*dest_, start + at, sorted_.key_of(lower), sorted_.key_of(upper), weight);
        });
  }

  template <int Cursors, class Put>
  void by_rank(int first, int64_t dest_at, const Put& put) {
    words_.assign(sorted_.size / 64 + 1, 0);
    const uint32_t none = sorted_.size;
    const bool has_nans = none && results_.is_nan(sorted_.key_of(none - 1));
    const uint32_t first_nan = has_nans ? sorted_.first_like(none - 1) : none;
    const int count = Cursors == 1 ? 1 : min(results_.count - first, Cursors);
    const View& dest = *dest_;
    const int64_t pitch = dest.field_pitch;
    const bool has_offsets = dest.offsets;
    slide(RankSet<Cursors>{words_.data(), none}, dest_at,
          [&, none, has_nans, first_nan, count, pitch, has_offsets, put](
              RankSet<Cursors>& window, int64_t corner, int64_t at) POOL_LAMBDA {
            if (window.size == 0) return results_.put_empty(dest, at);
            if (const uint32_t nan = has_nans ? window.last_from(first_nan) : none; nan != none)
              return results_.put_empty(dest, at, offset_of(nan, corner));
            const Rank<double>* const ranks = results_.ranks_among(window.size) + first;
            uint32_t winners[Cursors][2];
            for (int r = 0; r < count; ++r) winners[r][0] = window.member(r, ranks[r].lower);
            for (int r = 0; r < count; ++r) {
              const uint32_t lower = winners[r][0];
              winners[r][1] = ranks[r].weight > 0 ? window.first_from(lower + 1) : lower;
              put(at + r * pitch, lower, winners[r][1], ranks[r].weight);
            }
            for (int r = 0; has_offsets && r < count; ++r) {
              for (int side = 0, sides = results_.sides; side < sides; ++side) {
                const uint32_t own = side ? winners[r][1] : winners[r][0],
                               like = sorted_.first_like(own);
                results_.put_offset(dest, at + ((first + r) * sides + side) * pitch,
                                    offset_of(like == own ? own : window.first_from(like), corner));
              }
            }
          });
  }

  POOL_INLINE int64_t offset_of(uint32_t rank, int64_t corner) const {
    return offset_at_[sorted_.position_of(rank) - corner] - (has_plain_offsets_ ? 0 : skipped());
  }

  // Offsets that are not plain start at the first tap inside the input; see Note [Offsets].
  int64_t skipped() const {
    int64_t offset = 0;
    for (int d = 1; d < geometry_.rank; ++d) {
      const Axis& axis = geometry_.axes[d];
      offset *= axis.offset_range;
      if (axis.plain_offsets()) continue;
      const int64_t window = directions_[d].first + directions_[d].index * directions_[d].period;
      offset += ceil_div(max(-axis.start(window), 0), axis.dilation);
    }
    return offset;
  }

  // Gives equal keys one number, in place of their ranks. A NaN's is the last.
  void number_keys() {
    distinct_.resize(sorted_.size + 1);
    uint32_t number = -1;
    for (uint32_t rank = 0; rank < sorted_.size; ++rank) {
      const K key = sorted_.key_of(rank);
      number += rank == 0 || key != sorted_.key_of(rank - 1);
      distinct_[number] = key, sorted_.ranks[sorted_.position_of(rank)] = number;
    }
    distinct_.resize(uint32_t(number + 1));
    has_nan_ = sorted_.size && results_.is_nan(distinct_.back());
  }

  void by_totals(int64_t dest_at) {
    number_keys();
    Totals totals = {{}, 0, sorted_.size};
    counts_.assign(totals.none + totals.none / 8 + Totals::kGroup * (Totals::kMaxLevels + 1), 0);
    for (uint32_t last = totals.none, at = 0; last || !totals.depth; last >>= Totals::kShift)
      totals.levels[totals.depth++] = counts_.data() + at, at += round_up(last + 1, Totals::kGroup);
    const int32_t *const counts = counts_.data(), *const nans =
                                                      counts + distinct_.size() - has_nan_;
    const bool has_nan = has_nan_;
    slide(totals, dest_at, [&](Totals& window, int64_t corner, int64_t at) POOL_LAMBDA {
      const uint32_t own = sorted_.ranks[corner + own_];
      const bool exists = own != window.none && !(has_nan && *nans);
      results_.put_rank(*dest_, at, window.below(own), exists ? counts[own] : 0, window.size);
    });
  }

  void by_frequency(int64_t dest_at) {
    number_keys();
    const size_t candidates = min(distinct_.size(), taps_.size());
    if (candidates > kScannedPerChange * directions_[order_[0]].leaving.size())
      return by_tournament(dest_at);
    by_scanning(dest_at);
  }

  void by_tournament(int64_t dest_at) {
    ratings_.assign(2 * distinct_.size(), 0);
    slide(Tournament{ratings_.data(), uint32_t(distinct_.size()), sorted_.size}, dest_at,
          [&](Tournament& window, int64_t, int64_t at) POOL_LAMBDA {
            if (window.size == 0 || (has_nan_ && ratings_.back() >> 32))
              return results_.put_empty(*dest_, at);
            results_.put(*dest_, at, distinct_[window.best()]);
          });
  }

  void by_scanning(int64_t dest_at) {
    const uint32_t none = sorted_.size;
    counts_.assign(none + 1, 0);
    uint32_t best = 0;
    slide(Tally{counts_.data(), none}, dest_at,
          [&](Tally& window, int64_t corner, int64_t at) POOL_LAMBDA {
            const int32_t* counts = window.counts;
            if (window.size == 0 || (has_nan_ && counts[distinct_.size() - 1]))
              return results_.put_empty(*dest_, at);
            if (2 * counts[best] <= window.size) {  // a majority stays the most frequent
              uint64_t rating = 0;
              const auto rate = [&](uint32_t number) {
                rating = max(rating, Tournament::rating(counts[number], number));
              };
              for (uint32_t number = 0;
                   distinct_.size() <= taps_.size() && number < distinct_.size(); ++number)
                rate(number);
              for (size_t tap = 0; distinct_.size() > taps_.size() && tap < taps_.size(); ++tap) {
                if (const uint32_t number = sorted_.ranks[corner + taps_[tap]]; number != none)
                  rate(number);
              }
              best = ~uint32_t(rating);
            }
            results_.put(*dest_, at, distinct_[best]);
          });
  }

  // Calls visit(window, its first position, its place in the destination) for every window.
  template <class Window, class Visit>
  void slide(Window window, int64_t at, const Visit& visit) {
    this->presence_ ? slide<true>(window, at, visit) : slide<false>(window, at, visit);
  }

  template <bool MayLack, class Window, class Visit>
  void slide(Window window, int64_t at, const Visit& visit) {
    const uint32_t* const ranks = sorted_.ranks.data();
    for (const int32_t tap : taps_) window.template change<true>(ranks[tap], 1);
    for (const int d : order_) directions_[d].index = 0, directions_[d].sign = 1;
    // Takes up to that many steps, and visits the window after each.
    int64_t corner = 0;
    const auto go = [&](int dim, int64_t steps) POOL_LAMBDA {
      Direction& along = directions_[dim];
      const int64_t sign = along.sign, step = sign * along.step, count = along.leaving.size();
      const int64_t dest_step = sign * along.period * dest_->pitches[dim];
      const int32_t* const gone = (sign > 0 ? along.leaving : along.entering).data();
      const int32_t* const come = (sign > 0 ? along.entering : along.leaving).data();
      for (; steps > 0; --steps) {
        const uint32_t* const earlier = ranks + min(corner, corner + step);
        for (int64_t i = 0; i < count; ++i) {
          window.template change<MayLack>(earlier[gone[i]], -1);
          window.template change<MayLack>(earlier[come[i]], 1);
        }
        along.index += sign;
        visit(window, corner += step, at += dest_step);
      }
    };
    visit(window, corner, at);
    for (size_t turn = 0; turn < order_.size();) {
      Direction& along = directions_[order_[turn]];
      const int64_t left = along.sign > 0 ? along.windows - 1 - along.index : along.index;
      go(order_[turn], turn ? min(left, 1) : left);
      if (turn == 0 || left == 0) along.sign *= -1;
      turn = turn && left ? 0 : turn + 1;
    }
  }

  const View* dest_;
  Direction directions_[kMaxRank];
  std::vector<int> order_;  // of the pooled dimensions, from the one that steps most often
  int64_t positions_, own_;
  const bool has_plain_offsets_ = geometry_.has_plain_offsets();
  bool has_nan_;                           // among the distinct keys
  std::vector<int32_t> taps_, offset_at_;  // the latter by distance; -1 where there is no tap
  SortedBox<K> sorted_;
  std::vector<uint64_t> words_;
  const RunKernel to_doubles_ = kernels(this->staging_.machine.isa, Type::Float64)
                                    .convert(selected_type(this->staging_.job), true);
  std::vector<double> numbers_;  // by rank, if results blend
  std::vector<K> distinct_;
  std::vector<int32_t> counts_;
  std::vector<uint64_t> ratings_;
};

}  // namespace torch_pool::cpu
