// Selects in windows of any size, one at a time.
//
// A window's keys are sorted out by their leading bytes, until those that may be the result fit a
// buffer. So scratch does not grow with the window: a huge one is only read several times.
#include <algorithm>

#include "cpu/select/workers.h"

namespace torch_pool::cpu {
namespace {

template <class T>
class ByDigits : public Worker {
  using Key = std::conditional_t<sizeof(T) == 4, uint32_t, uint64_t>;
  static constexpr Key kSign = Key(1) << (8 * sizeof(Key) - 1), kNan = -1;

 public:
  explicit ByDigits(const Staging& staging)
      : staging_(staging),
        geometry_(staging.plan.problem.geometry),
        fitting_(staging.machine.tuning.staged / sizeof(double)),
        reader_(staging) {}

  void run(const View& tile, const View& dest) override {
    for_each_slice(
        tile, anywhere_, [&](const View& slice) { return reach_of(slice).elements() > fitting_; },
        [&](const View& slice) { run_slice(slice, dest.sliced(slice)); });
  }

 private:
  View reach_of(const View& windows) const {
    View reach = reader_.whole();
    for (int d = 0; d < reach.rank; ++d)
      reach.slice(d, geometry_.axes[d].inputs_near(windows.ranges[d]));
    return reach;
  }

  void read(const View& tile) {
    buffer_.hold(keys_ = tile);
    if (tile.elements() == 0) return;
    reader_.read_into(tile, keys_);
    weights_ = reader_.weights_of(tile);
  }

  void run_slice(const View& windows, const View& dest) {
    reach_ = reach_of(windows);
    is_held_ = reach_.elements() <= fitting_;
    if (is_held_) read(reach_);
    View results = dest;
    results.format = reach_.format;
    results_.hold(results);
    T* next = static_cast<T*>(results.values);
    run_windows(dest, 0, dest.at, next);
    convert_values(staging_.plan.problem.isa, reach_.format.type, results, dest);
  }

  void run_windows(const View& dest, int dim, int64_t at, T*& value) {
    if (dim == dest.rank) {
      const std::optional<Key> key = selected();
      *value++ = key                           ? value_of(*key)
                 : is_float(staging_.job.type) ? std::numeric_limits<T>::quiet_NaN()
                                               : 0;
      if (!dest.offsets) return;
      uint64_t winner = -1;
      for_each_element([&](Key own, double, uint64_t offset) {
        if (own == key && (winner == uint64_t(-1) || is_nan(own))) winner = offset;
      });
      const int bytes = dest.format.offset_bytes;
      return void(memcpy(advance(dest.offsets, at, bytes), &winner, bytes));
    }
    for (int64_t i = dest.ranges[dim].begin; i < dest.ranges[dim].end;
         ++i, at += dest.pitches[dim]) {
      taps_[dim] = geometry_.axes[dim].window(i);
      run_windows(dest, dim + 1, at, value);
    }
  }

  static bool is_nan(Key key) { return kIsFloat<T> && key == kNan; }
  static T value_of(Key key) {
    return bit_cast<T>(kIsFloat<T> && key < kSign ? Key(~key) : Key(key ^ kSign));
  }

  std::optional<Key> selected() {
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
        has_nan |= is_nan(key), total += weight;
        candidates[min(count++, fitting_)] = key;
        if (counts) histogram[key >> shift & 255] += weight;
      });
      if (has_nan) return kNan;
      if (count == 0) return std::nullopt;
      if (rank < 0) rank = staging_.job.reduction->rank(int64_t(min(total, 0x1p62)));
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
      } else if (!weights_ || weights_[own] > 0) {
        f(static_cast<const Key*>(keys_.values)[own], weights_ ? weights_[own] : 1, own_offset);
      }
    }
  }

  const Staging& staging_;
  const Geometry& geometry_;
  const int64_t fitting_;  // keys
  const Cut anywhere_[kMaxRank];
  KeyReader reader_;
  Buffer buffer_, results_;
  Scratch candidates_;
  // Of the slice at hand:
  View reach_, keys_;
  const double* weights_ = nullptr;
  bool is_held_;  // `keys_` is all of its reach
  Taps taps_[kMaxRank];
};

}  // namespace

std::unique_ptr<Worker> make_by_digits(const Staging& staging) {
  const Type lane = staging.plan.problem.lane;
  if (lane == Type::Float32) return std::make_unique<ByDigits<float>>(staging);
  if (lane == Type::Float64) return std::make_unique<ByDigits<double>>(staging);
  return std::make_unique<ByDigits<int64_t>>(staging);
}

}  // namespace torch_pool::cpu
