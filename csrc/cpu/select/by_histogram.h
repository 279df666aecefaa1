// Selects among bytes under large rectangles at stride 1. kernels/histogram.h has the method.
#pragma once

#include "cpu/select/box.h"

namespace torch_pool::cpu {

class ByHistogram : public BoxWorker<uint8_t> {
 public:
  explicit ByHistogram(const Staging& staging) : BoxWorker(staging), ranks_(results_.count) {
    const int64_t taps = geometry_.product(&Axis::kernel);
    for (int64_t count = 1; count <= taps; ++count) {
      for (int r = 0; r < results_.count; ++r)
        ranks_.push_back(results_.ranks_among(count)[r].lower);
    }
  }

  static bool applies(const Job& job, const Geometry& geometry) {
    const auto is_dense = [&](int d) {
      const Axis& axis = geometry.axes[d];
      return d < geometry.rank && axis.pooled && axis.stride == 1 && axis.dilation == 1;
    };
    const bool is_plain = job.asks(Question::AtRanks) && !job.blends() && !job.offsets;
    return bytes_of(job.type) == 1 && is_plain && !geometry.footprint && is_dense(1) &&
           is_dense(2) &&
           (geometry.rank == 3 || (geometry.rank == 4 && !geometry.axes[3].pooled)) &&
           geometry.axes[1].kernel * geometry.axes[2].kernel <= UINT16_MAX;
  }

 private:
  void select(const View& dest) override {
    const HistogramKernel kernel = kernels(staging_.machine.isa, Type::Float32).histograms;
    void* scratch = histograms_.reserve(box_.ranges[2].size() * kHistogramBytes);
    const int64_t channels = dest.rank > 3 ? dest.ranges[3].size() : 1;
    for (int64_t plane = 0; plane < dest.ranges[0].size() * channels; ++plane) {
      const int64_t at = plane / channels * box_.pitches[0] + plane % channels;
      const int64_t to = dest.at + plane / channels * dest.pitches[0] + plane % channels;
      kernel({keys_ + at, presence_ ? presence_ + at : nullptr, box_.pitches[1], box_.pitches[2],
              geometry_.axes[1].kernel, geometry_.axes[2].kernel, dest.ranges[1].size(),
              dest.ranges[2].size(), ranks_.data(), results_.count, scratch,
              static_cast<uint8_t*>(dest.values) + to, dest.pitches[1], dest.pitches[2],
              dest.field_pitch, results_.code.flip});
    }
  }

  std::vector<uint16_t> ranks_;
  Scratch histograms_;
};

}  // namespace torch_pool::cpu
