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

// The backward of sums over windows laid end to end.
class Repeat : public Runner {
 public:
  using Runner::Runner;

  void run(const View& source, const View& dest) override {
    const int dim = step_.last;
    const Axis& axis = problem_.geometry.axes[dim];
    const Range windows = source.ranges[dim], inputs = dest.ranges[dim];
    // A tile may hold only a part of its first and its last window, and inputs after the last.
    const int64_t begin = inputs.begin - axis.start(windows.begin), end = begin + inputs.size();
    const int64_t covered = clamp(windows.size() * axis.kernel, begin, end);
    for_each_slabs(source, dest, dim, dim, [&](const Slabs& rows, int64_t) {
      const auto input = [&](int64_t row, int64_t at) {
        return advance(dest.values, rows.to(row) + at - begin, lane_bytes_);
      };
      const auto fill = [&](int64_t row_count, int64_t at, int64_t count, int64_t length) {
        for (int64_t row = 0; row < row_count; ++row)
          kernels_.repeat(advance(source.values, rows.from(row) + at / axis.kernel, lane_bytes_),
                          input(row, at), count, length, factor_);
      };
      if (begin == 0 && end == windows.size() * axis.kernel &&
          rows.source_pitch == windows.size() && rows.dest_pitch == end) {
        return fill(1, 0, rows.count * windows.size(), axis.kernel);  // the rows join up
      }
      for (int64_t at = begin; at < covered;) {
        const int64_t length = min(axis.kernel - at % axis.kernel, covered - at);
        const int64_t count = length == axis.kernel ? (covered - at) / length : 1;
        fill(rows.count, at, count, length);
        at += count * length;
      }
      for (int64_t row = 0; covered < end && row < rows.count; ++row)
        memset(input(row, covered), 0, (end - covered) * lane_bytes_);
    });
  }

 private:
  const double factor_ = scale().value;
};

// The same for adaptive windows, of which neighbours may share one input.
template <class T>
class RepeatAdaptive : public Runner {
 public:
  using Runner::Runner;

  void run(const View& source, const View& dest) override {
    const int dim = step_.last;
    const Axis& axis = problem_.geometry.axes[dim];
    const Range windows = source.ranges[dim], inputs = dest.ranges[dim];
    const T factor = scale().value;
    for_each_slabs(source, dest, dim, dim, [&](const Slabs& rows, int64_t) {
      for (int64_t i = 0, filled = inputs.begin; i < windows.size(); ++i) {
        const Range own =
            clipped({axis.start(windows.begin + i), axis.stop(windows.begin + i)}, inputs);
        for (int64_t row = 0; row < rows.count; ++row) {
          const T* gradient = static_cast<const T*>(source.values) + rows.from(row) + i;
          T* to = static_cast<T*>(dest.values) + rows.to(row) + (filled - inputs.begin);
          if (own.begin < filled) to[-1] += *gradient * factor;
          kernels_.repeat(gradient, to, 1, own.end - filled, factor);
        }
        filled = own.end;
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
  if (!problem.geometry.axes[step.last].adaptive()) return std::make_unique<Repeat>(problem, step);
  if (problem.lane == Type::Float32) return std::make_unique<RepeatAdaptive<float>>(problem, step);
  return std::make_unique<RepeatAdaptive<double>>(problem, step);
}

}  // namespace torch_pool::cpu
