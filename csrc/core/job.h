// One operator call on raw, dense buffers: all that a back end is told.
#pragma once

#include <optional>

#include "core/elements.h"
#include "core/geometry.h"

namespace torch_pool {

// "Cells" are shaped like the pooling's input and "windows" like its result.
enum class Op {
  Extreme,     // cells to windows; also writes `offsets`, if given
  Sum,         // cells to windows, over the divisor
  Spread,      // the transpose of Sum
  Gather,      // cells to windows, by `offsets`
  Scatter,     // the transpose of Gather, for offsets that Extreme wrote
  Indices,     // `offsets` to int64 positions among the pooled dimensions
  TiedSum,     // one pooled dimension: the sum of the cells whose key equals their window's
  TiedSpread,  // the transpose of TiedSum
  Take,        // one pooled dimension: cells to windows, by `indices`
  Put,         // one pooled dimension: windows to cells, by `indices`; the last duplicate stays
};

inline bool writes_cells(Op op) {
  return op == Op::Spread || op == Op::Scatter || op == Op::TiedSpread || op == Op::Put;
}

// Whether the back ends have a kernel for this element type.
inline bool supports(Op op, Type type) {
  switch (op) {
    case Op::Sum:
    case Op::Spread: return is_float(type) || type == Type::Int64;
    case Op::Scatter: return is_float(type);
    case Op::TiedSum:
    case Op::TiedSpread:
      return type == Type::Float64 || type == Type::Float32 || type == Type::Int64;
    default: return true;
  }
}

// No buffer is empty.
struct Job {
  Op op;
  Type type;
  Geometry geometry;
  const void* source = nullptr;
  void* dest = nullptr;
  void* offsets = nullptr;
  const int64_t* indices = nullptr;
  const void* cell_keys = nullptr;
  const void* window_keys = nullptr;
  bool minimum = false;
  Counting counting = Counting::Constant;
  int64_t divisor = 1;  // under Counting::Constant
};

// The divisor, if all windows have the same.
inline std::optional<double> common_divisor(const Job& job) {
  if (job.counting == Counting::Constant) return double(job.divisor);
  const bool padded = job.counting == Counting::Padded;
  double divisor = 1;
  for (int d = 0; d < job.geometry.rank; ++d) {
    const Axis& axis = job.geometry.axes[d];
    const bool whole = !axis.adaptive() && (padded || axis.before == 0) &&
                       axis.stop(axis.count - 1) <= axis.size + (padded ? axis.after : 0);
    if (!whole && axis.count > 1) return std::nullopt;
    divisor *= axis.divisor(0, job.counting);
  }
  return divisor;
}

}  // namespace torch_pool
