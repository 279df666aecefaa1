#include "cpu/routes/routes.h"

namespace torch_pool::cpu {
namespace {

class Along : public Runner {
 public:
  using Runner::Runner;

  // A call of the kernel takes windows of one length at even distances.
  void run(const View& source, const View& dest) override {
    const int dim = step_.last;
    const Axis& axis = problem_.geometry.axes[dim];
    const AlongKernel kernel = kernels_.along(problem_.fold, false, step_.reads.type);
    const Range dests = dest.ranges[dim], interior = clipped(problem_.axis(dim).interior(), dests);
    for_each_slabs(source, dest, dim, dim, [&](const Slabs& rows, int64_t) {
      const auto from = [&](int64_t row, int64_t i, int64_t count, int64_t source_pitch,
                            int64_t dest_pitch) {
        const Taps taps = axis.window(i);
        const Slabs windows = {count, rows.from(row) + taps.first - source.ranges[dim].begin,
                               rows.to(row) + i - dests.begin, source_pitch, dest_pitch};
        kernel({source.source(), dest.dest(), windows, taps.count, taps.offset, 0, scale()});
      };
      if (interior == dests && rows.source_pitch == dests.size() * axis.stride &&
          rows.dest_pitch == dests.size()) {
        return from(0, dests.begin, rows.count * dests.size(), axis.stride, 1);  // the rows join up
      }
      for (int64_t i = dests.begin; i < dests.end; ++i) {
        if (i == interior.begin && interior.size() > min(rows.count, 3)) {
          for (int64_t row = 0; row < rows.count; ++row)
            from(row, i, interior.size(), axis.stride, 1);
          i = interior.end - 1;
        } else {
          from(0, i, rows.count, rows.source_pitch, rows.dest_pitch);
        }
      }
    });
  }
};

// The backward of sums over windows laid end to end. Adaptive neighbours may share one input.
class Repeat : public Runner {
 public:
  using Runner::Runner;

  void run(const View& source, const View& dest) override {
    const int dim = step_.last;
    const Axis& axis = problem_.geometry.axes[dim];
    const Range windows = source.ranges[dim], inputs = dest.ranges[dim];
    const double factor = scale().value;
    const auto fill = [&](int64_t from, int64_t to, int64_t count, int64_t length) {
      kernels_.repeat(advance(source.values, from, lane_bytes_),
                      advance(dest.values, to, lane_bytes_), count, length, factor);
    };
    const auto add = [&](int64_t from, int64_t to, auto lane) {
      using T = decltype(lane);
      static_cast<T*>(dest.values)[to] += static_cast<const T*>(source.values)[from] * T(factor);
    };
    const bool is_whole =
        !axis.adaptive() && inputs == Range{axis.start(windows.begin), axis.start(windows.end)};
    for_each_slabs(source, dest, dim, dim, [&](const Slabs& rows, int64_t) {
      if (is_whole && rows.source_pitch == windows.size() && rows.dest_pitch == inputs.size())
        return fill(rows.from(0), rows.to(0), rows.count * windows.size(), axis.kernel);
      // A tile may hold only a part of its first and its last window, and inputs after the last.
      int64_t filled = inputs.begin;
      for (int64_t i = windows.begin, count; i < windows.end; i += count) {
        const Range own = clipped({axis.start(i), axis.stop(i)}, inputs);
        const bool repeats = !axis.adaptive() && own.size() == axis.kernel;
        count = repeats ? min((inputs.end - filled) / axis.kernel, windows.end - i) : 1;
        for (int64_t row = 0; row < rows.count; ++row) {
          const int64_t from = rows.from(row) + i - windows.begin;
          const int64_t to = rows.to(row) + filled - inputs.begin;
          if (own.begin < filled) lane_bytes_ == 4 ? add(from, to - 1, 0.f) : add(from, to - 1, 0.);
          fill(from, to, count, own.end - filled);
        }
        filled += count * (own.end - filled);
      }
      for (int64_t row = 0; filled < inputs.end && row < rows.count; ++row) {
        memset(advance(dest.values, rows.to(row) + filled - inputs.begin, lane_bytes_), 0,
               (inputs.end - filled) * lane_bytes_);
      }
    });
  }
};

}  // namespace

bool along_applies(const Problem& problem, const Step& step) {
  const Axis& axis = problem.geometry.axes[step.last];
  if (step.last < problem.geometry.rank - 1 || axis.dilation > 1) return false;
  if (problem.traits.has_keys() || problem.dest.fields > 1) return false;
  if (!problem.backward) return !has_empty_windows(axis);
  return problem.traits.is_linear() &&
         (axis.adaptive() ? is_float(problem.lane) : axis.kernel == axis.stride);
}

void set_up_along(const Problem& problem, Step& step, Cut* cuts) {
  // Otherwise it passes over the slabs once for each window.
  step.takes_any_count = problem.geometry.axes[step.last].output_size == 1;
  if (problem.backward) return;
  step.takes_any_type = problem.kernels->along(problem.fold, false, problem.source.type);
  step.takes_mask = problem.kernels->along(kFold<MaskedMean>, false, problem.source.type);
  if (problem.axis(step.last).dests() < 4) cuts[step.last - 1].multiple = 4;  // windows at a time
}

std::unique_ptr<Runner> make_along(const Problem& problem, const Step& step) {
  if (!problem.backward) return std::make_unique<Along>(problem, step);
  return std::make_unique<Repeat>(problem, step);
}

}  // namespace torch_pool::cpu
