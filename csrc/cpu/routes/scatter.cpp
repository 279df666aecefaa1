// Max backward by one store for each window, at a cost that does not depend on the window's size.
// A tile is a band of inputs. It visits every window that can reach it, and skips other winners.
// With windows of 3 at stride 2, the offsets 2 0 1 send their gradients to the inputs 2 2 5.
#include "cpu/routes/routes.h"

#include <algorithm>

#include "cpu/indexing/locator.h"

namespace torch_pool::cpu {
namespace {

constexpr int64_t kInputsPerWindow = 64;  // of a tile, if it must decode windows that others do too

// Sums in T. Halves whose windows do not overlap are only copied, which adding their bits does.
template <class T>
class Scatter : public Runner {
  // Neighbouring windows often share a winner, and each would wait for the other's store. So
  // several distant parts of a batch take turns.
  static constexpr int kParts = 8;

 public:
  Scatter(const Problem& problem, const Step& step)
      : Runner(problem, step), locator_(problem.geometry, false, problem.isa) {}

  void run(const View& source, const View& dest) override {
    const Range slabs = dest.ranges[0];
    if (slabs.size() > 1 && dest.ranges[1].size() < problem_.axis(1).dests()) {
      for (int64_t i = slabs.begin; i < slabs.end; ++i)
        run(source.sliced(0, {i, i + 1}), dest.sliced(0, {i, i + 1}));
      return;
    }
    const Range inputs = run_of(dest, &Axis::input_size);
    const Range outputs = run_of(source, &Axis::output_size);
    const int64_t origin = source.at - outputs.begin;  // of the whole tensor, in the view's memory
    T* sums = static_cast<T*>(dest.values) + dest.at;
    std::fill_n(sums, inputs.size(), 0);
    const auto scatter = [&](int64_t first, const int64_t* positions, int64_t count) {
      const T* gradients = gradients_at(source, origin + first, count);
      T unwanted[kParts] = {};  // a branch on the winner's place cannot be predicted
      const auto add = [=, &unwanted](int64_t i, int part) {
        const uint64_t at = positions[i] - inputs.begin;
        *(at < uint64_t(inputs.size()) ? sums + at : unwanted + part) += gradients[i];
      };
      const int64_t length = count / kParts;
      for (int64_t i = 0; i < length; ++i) {
        POOL_UNROLL
        for (int part = 0; part < kParts; ++part) add(part * length + i, part);
      }
      for (int64_t i = kParts * length; i < count; ++i) add(i, 0);
    };
    locator_.for_each_batch(advance(source.offsets, source.at, source.format.offset_bytes), outputs,
                            scatter);
  }

 private:
  const T* gradients_at(const View& source, int64_t at, int64_t count) {
    if (source.format.type == step_.writes.type) return static_cast<const T*>(source.values) + at;
    T* lanes = widened_.reserve<T>(count);
    kernels_.convert(source.format.type,
                     true)({source.values, lanes, {1, at, 0, 0, 0}, count, nullptr});
    return lanes;
  }

  // The positions in the tensor of whole slabs, or of whole rows of one.
  Range run_of(const View& view, int64_t Axis::* side) const {
    const int64_t row = problem_.geometry.product(side, 2), rows = problem_.geometry.axes[1].*side;
    return {(view.ranges[0].begin * rows + view.ranges[1].begin) * row,
            ((view.ranges[0].end - 1) * rows + view.ranges[1].end) * row};
  }

  const Locator locator_;
  Scratch widened_;
};

}  // namespace

void set_up_scatter(const Problem& problem, Step& step, Cut* cuts) {
  step.first = 1;
  step.reads = problem.source;
  const Axis* axes = problem.geometry.axes;
  const bool is_disjoint = std::all_of(axes, axes + problem.geometry.rank, [](const Axis& axis) {
    return axis.span() <= axis.stride || axis.output_size == 1;
  });
  if (is_disjoint && problem.dest.type == problem.source.type) step.writes = problem.dest;
  // Each tile that a window reaches decodes its offset again, so tiles follow the windows' rows.
  const Axis& rows = problem.geometry.axes[1];
  const int64_t slabs = axes[0].input_size, halo = problem.axis(1).overlap();
  const int64_t share = slabs * rows.input_size / 16;  // of one among many threads
  const int64_t rows_together =
      max(kInputsPerWindow * problem.geometry.product(&Axis::output_size, 2) /
              problem.geometry.product(&Axis::input_size, 2),
          1);
  cuts[1].min_extent =
      is_disjoint ? min(min(rows.span(), rows_together), rows.input_size / (slabs == 1 ? 2 : 1))
                  : clamp(share, 3 * halo / 2, max(4 * halo, rows_together));
  cuts[1].min_extent = max(cuts[1].min_extent, 1);
  if (!rows.adaptive() && rows.stride <= cuts[1].min_extent) {
    cuts[1].multiple = rows.stride;
    cuts[1].shift = rows.before % rows.stride;
  }
  for (int d = 2; d < problem.geometry.rank; ++d) cuts[d].min_extent = Cut::kNever;
}

std::unique_ptr<Runner> make_scatter(const Problem& problem, const Step& step) {
  if (step.writes.type == Type::Float64) return std::make_unique<Scatter<double>>(problem, step);
  if (step.writes.type == Type::Float32) return std::make_unique<Scatter<float>>(problem, step);
  return std::make_unique<Scatter<uint16_t>>(problem, step);
}

}  // namespace torch_pool::cpu
