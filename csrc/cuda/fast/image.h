// The shape in which the fast kernels for common windows see a job.
#pragma once

#include <optional>

#include "core/job.h"

namespace torch_pool::cuda {

constexpr int kImageAxes = 3;

// The bytes between neighbours along each dimension of [outer, depth, rows, columns, inner].
struct Steps {
  unsigned outer, axes[kImageAxes], inner;
};

// A job in that shape. The last `pooled` of its axes are pooled, and the others pass through.
struct Image {
  int64_t outer;
  Axis axes[kImageAxes];
  int64_t inner;
  int pooled;
  Steps source, dest, offsets;
  Counting counting;
  std::optional<double> divisor;
};

}  // namespace torch_pool::cuda
