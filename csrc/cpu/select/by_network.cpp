// Selects in small windows.
//
// Note [Network]
// Elements become keys, in a box that also has room for the ignored padding, so that every tap lies
// at a fixed distance from its window's first. A network then sorts many windows at once, as far as
// is needed to know the rank that a full window has. Taps with no element become the least or the
// greatest key, so many of each that the others' result lands on that rank. For a median:
//
//   taps     - 7 - 3 -      filled    0 7 0 3 max      sorted    0 0 3 7 max
#include "cpu/select/workers.h"

#include "cpu/select/network.h"

namespace torch_pool::cpu {
namespace {

constexpr int64_t kMaxNetworkTaps = 255;  // whose offsets are bytes

class ByNetwork : public Worker {
 public:
  explicit ByNetwork(const Staging& staging)
      : problem_(staging.plan.problem),
        geometry_(problem_.geometry),
        lane_bytes_(bytes_of(problem_.lane)),
        of_integers_(!is_float(staging.job.type)),
        network_(geometry_.taps(), staging.job.reduction->rank(geometry_.taps())),
        reader_(staging) {
    const auto rank = staging.job.reduction->rank;
    const int64_t taps = geometry_.taps();
    for (int64_t count = taps; count > 0; --count) lows_.push_back(rank(taps) - rank(count));
    lows_.push_back(taps);
  }

  void run(const View& tile, const View& dest) override {
    const int64_t fitting = problem_.machine->tuning.staged / 4 / lane_bytes_;
    const Cut anywhere[kMaxRank];
    for_each_slice(
        tile, anywhere,
        [&](const View& slice) {
          return slice.elements() > kRowBytes && box_of(slice).elements() > fitting;
        },
        [&](const View& slice) { run_slice(slice, dest.sliced(slice)); });
  }

 private:
  View box_of(const View& windows) const {
    View box = windows;
    box.format = {problem_.lane, 0};
    for (int d = 0; d < box.rank; ++d) {
      const Axis& axis = geometry_.axes[d];
      box.ranges[d] = {axis.start(windows.ranges[d].begin), axis.stop(windows.ranges[d].end - 1)};
    }
    return box;
  }

  // Returns whether some position has no element.
  bool read_keys(const View& box) {
    View tile = reader_.whole();
    for (int d = 0; d < box.rank; ++d) tile.slice(d, clipped(box.ranges[d], tile.ranges[d]));
    const bool has_padding = tile.elements() < box.size;
    if (has_padding) memset(box.values, 0, box.size * lane_bytes_);
    if (tile.elements() == 0) return true;
    const View keys = box.sliced(tile);
    reader_.read_into(tile, keys);
    const double* weights = reader_.weights_of(tile);
    if (!weights) return has_padding;
    visit_width(lane_bytes_, [&](auto tag) {
      using Key = typename decltype(tag)::type;
      for_each_slabs(keys, keys, 0, -1, [&](const Slabs& runs, int64_t length) {
        for (int64_t run = 0; run < runs.count; ++run) {
          Key* key = static_cast<Key*>(keys.values) + runs.to(run);
          for (int64_t i = 0; i < length; ++i) key[i] &= -Key(*weights++ > 0);
        }
      });
    });
    return true;
  }

  void run_slice(const View& windows, const View& dest) {
    View box = box_of(windows);
    keys_.hold(box);
    const bool may_lack_elements = read_keys(box);
    View origins = windows, results = dest;
    origins.at = 0;
    taps_.assign(1, 0);
    for (int d = box.rank - 1; d >= 0; --d) {
      const Axis& axis = geometry_.axes[d];
      origins.pitches[d] = box.pitches[d] * axis.stride;
      const size_t inner = taps_.size();
      for (size_t i = 0; i < inner * (axis.kernel - 1); ++i)
        taps_.push_back(taps_[i] + box.pitches[d] * axis.dilation);
    }
    results.format.type = problem_.lane;
    results_.hold(results);
    void* rows = rows_.reserve(2 * taps_.size() * kRowBytes);
    const Exchange* steps = network_.steps.data();
    for_each_slabs(origins, results, 0, -1, [&](const Slabs& slabs, int64_t length) {
      problem_.kernels->network(
          {box.values, taps_.data(), int(taps_.size()), steps, steps + network_.steps.size(),
           network_.result_row, may_lack_elements ? lows_.data() : nullptr, rows, slabs, length,
           results.values, static_cast<uint8_t*>(results.offsets), of_integers_});
    });
    convert_values(problem_.isa, problem_.lane, results, dest);
    for_each_slabs(results, dest, 0, -1, [&](const Slabs& runs, int64_t length) {
      for (int64_t run = 0; dest.offsets && run < runs.count; ++run)
        memcpy(advance(dest.offsets, runs.to(run), 1), advance(results.offsets, runs.from(run), 1),
               length);
    });
  }

  const Problem& problem_;
  const Geometry& geometry_;
  const int lane_bytes_;
  const bool of_integers_;
  const Network network_;
  KeyReader reader_;
  std::vector<uint8_t> lows_;
  std::vector<int64_t> taps_;
  Buffer keys_, results_;
  Scratch rows_;
};

}  // namespace

// int64 has no key to spare for a tap with no element.
bool fits_a_network(const Staging& staging) {
  const Geometry& geometry = staging.plan.problem.geometry;
  bool is_small = staging.job.type != Type::Int64 && !staging.geometry.weighted &&
                  geometry.taps() <= kMaxNetworkTaps;
  double box = 1;  // for each window
  for (int d = 0; d < geometry.rank; ++d) {
    const Axis& axis = geometry.axes[d];
    is_small &= axis.plain_offsets() && axis.offset_range == axis.kernel;
    box *= max(axis.span(), axis.output_size > 1 ? axis.stride : 1);
  }
  return is_small && box <= 4 * kMaxNetworkTaps;
}

std::unique_ptr<Worker> make_by_network(const Staging& staging) {
  return std::make_unique<ByNetwork>(staging);
}

}  // namespace torch_pool::cpu
