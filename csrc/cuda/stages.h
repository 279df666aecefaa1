// Cuts a reduction into launches: small windows in one, large ones a dimension at a time, and long
// ones among several threads whose results a further launch joins.
#pragma once

#include "core/job.h"
#include "cuda/reduce.h"

namespace torch_pool::cuda {

constexpr int64_t kMaxDirectTaps = 32;
constexpr int64_t kMinSharedTaps = 32;
constexpr int64_t kTapsPerPart = 8;
constexpr int64_t kBusyThreads = 1 << 17;  // enough to fill a large GPU

template <class I, class Device>
class Stages {
 public:
  Stages(const Job& job, Device& device)
      : job_(job),
        device_(device),
        geometry_(job.geometry.simplified()),
        backward_(is_backward(job.op)) {}

  void run() {
    const std::optional<double> common = common_divisor(job_, geometry_);
    divisor_ = {common ? Counting::Constant : job_.counting, common.value_or(1),
                Shape<I>::of(geometry_)};
    current_ = {const_cast<void*>(job_.source), job_.type, backward_ ? job_.offsets : nullptr,
                offset_bytes()};
    if (backward_ && !common) {  // a launch without windows, which only divides
      launch(new_stage(1), geometry_.product(&Axis::output_size), false, true);
    }
    int64_t outer = 1;
    for (int d = 0; d < geometry_.rank;) {
      const int end = geometry_.axes[d].pooled ? direct_end(d) : d + 1;
      if (geometry_.axes[d].pooled) reduce(outer, d, end);
      for (; d < end; ++d) outer *= dests(d);
    }
  }

 private:
  int64_t dests(int d) const {
    return backward_ ? geometry_.axes[d].input_size : geometry_.axes[d].output_size;
  }
  int offset_bytes() const { return job_.offsets ? geometry_.offset_bytes() : 0; }

  // How many taps a destination has along dimension d.
  int64_t taps(int d) const {
    const Axis& axis = geometry_.axes[d];
    return backward_ ? ceil_div(axis.offset_range * axis.output_size, axis.input_size)
                     : axis.offset_range;
  }

  int direct_end(int begin) const {
    int end = begin + 1;
    for (int64_t together = taps(begin); end < geometry_.rank && end - begin < kDirectAxes; ++end) {
      if (!geometry_.axes[end].pooled || taps(end) > kMaxDirectTaps / max(together, 1)) break;
      together *= taps(end);
    }
    return end;
  }

  Stage<I> new_stage(int64_t inner) const {
    Stage<I> stage = {};
    for (auto& axis : stage.axes) axis = pass_through_axis(1).cast<I>();
    stage.inner = I(inner);
    stage.parts = 1;
    stage.minimum = job_.minimum;
    stage.divisor.constant = 1;
    return stage;
  }

  // Threads share a long window where they would otherwise be few, or read far apart.
  int64_t parts_for(const Axis& axis, int64_t windows, int64_t inner) const {
    const int64_t length = min(axis.kernel, axis.input_size);
    const bool overlaps = axis.output_size > 2 && !axis.adaptive() && axis.kernel > 2 * axis.stride;
    if (backward_ || axis.dilation > 1 || length < kMinSharedTaps || overlaps) return 1;
    const bool idle = windows < kBusyThreads || inner < kTapsPerPart;
    return idle ? max(length / kTapsPerPart, kTapsPerPart) : 1;
  }

  void reduce(int64_t outer, int begin, int end) {
    const int64_t inner =
        geometry_.product(backward_ ? &Axis::output_size : &Axis::input_size, end);
    const bool last =
        end == geometry_.rank || (end == geometry_.rank - 1 && !geometry_.axes[end].pooled);
    Stage<I> stage = new_stage(inner);
    int64_t windows = outer * inner;
    for (int d = begin; d < end; ++d) {
      const int slot = kDirectAxes - (end - d);
      stage.axes[slot] = geometry_.axes[d].template cast<I>();
      stage.weights[slot] = I(job_.offsets ? geometry_.product(&Axis::offset_range, d + 1) : 0);
      windows = checked_product(windows, dests(d), "a partial result's size");
    }
    int64_t parts = end - begin == 1 ? parts_for(geometry_.axes[begin], windows, inner) : 1;
    while (parts > 1) {
      stage.parts = I(parts);
      launch(stage, windows * parts, false, false);
      stage = new_stage(inner);
      stage.axes[kDirectAxes - 1] = global_axis(parts).cast<I>();
      parts = parts_for(global_axis(parts), windows, inner);
    }
    launch(stage, windows, last, last && (!backward_ || divisor_.counting == Counting::Constant));
  }

  void launch(Stage<I> stage, int64_t count, bool last, bool divides) {
    stage.source = current_;
    if (last) {
      stage.dest = {job_.dest, job_.type, backward_ ? nullptr : job_.offsets, offset_bytes()};
      stage.taps = I(job_.offsets ? geometry_.taps() : 0);
    } else {
      const bool narrow = is_float(job_.type) && job_.type != Type::Float64;
      const Type type = narrow ? Type::Float32 : is_float(job_.type) ? Type::Float64 : Type::Int64;
      stage.dest = {device_.allocate(count, bytes_of(type)), type,
                    job_.offsets ? device_.allocate(count, sizeof(I)) : nullptr, sizeof(I)};
    }
    if (divides) stage.divisor = divisor_;
    current_ = stage.dest;
    switch (stage.source.type) {
      case Type::Float64: return launch_for<double>(stage, count);
      case Type::Float32: return launch_for<float>(stage, count);
      case Type::Float16: return launch_for<Half>(stage, count);
      case Type::BFloat16: return launch_for<BFloat16>(stage, count);
      default: return launch_for<AnyInteger>(stage, count);
    }
  }

  template <class E>
  void launch_for(const Stage<I>& stage, int64_t count) {
    visit_reduction<E, I>(reduction_of(job_), stage.source.offsets, [&](auto tag) {
      using R = typename decltype(tag)::type;
      if constexpr (R::kAdds) {
        if (backward_) return device_.launch(Reduce<R, E, true>{stage}, count);
      }
      if constexpr (R::kReduction != Reduction::MaxBackward) {
        device_.launch(Reduce<R, E, false>{stage}, count);
      }
    });
  }

  const Job& job_;
  Device& device_;
  const Geometry geometry_;
  const bool backward_;
  Divisor<I> divisor_;
  Buffer current_;
};

}  // namespace torch_pool::cuda
