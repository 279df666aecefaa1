// One operator call on raw buffers: all that a back end is told.
#pragma once

#include <array>
#include <optional>
#include <vector>

#include "core/elements.h"
#include "core/padding.h"

namespace torch_pool {

enum class Op {
  // The reductions.
  Extreme,      // the maximum or minimum; also writes `offsets`, if given
  MaxBackward,  // Extreme's gradient, by the `offsets` that it wrote; the transpose of Gather
  Sum,          // over the divisor
  SumBackward,
  // Extreme's derivatives at `input` under a tie rule, which need no offsets.
  ExtremeJvp,  // not for Ties::First, where it is a Gather
  ExtremeVjp,
  Switches,  // as bools, where the Vjp of ones is not zero; it has no source
  // Only a back end that stages tiles has the statistics.
  Variance,  // or its root; also writes `moments`, if given
  VarianceBackward,
  Median,  // the lower one; also writes `offsets`, if given
  // Indexing.
  Gather,           // each window's input at `offsets`
  Indices,          // `offsets` as int64 positions among the pooled dimensions
  TiedSum,          // one pooled dimension: the sum of the inputs whose key equals their output's
  TiedSumBackward,  // its transpose
  Take,             // one pooled dimension: the inputs at `indices`
  Put,              // unpooling, the reverse of Take; of duplicate indices the last stays
};

inline bool is_reduction(Op op) { return op < Op::Gather; }

// Whether it reads the shape of the pooling's output, and writes that of its input.
inline bool is_backward(Op op) {
  return op == Op::SumBackward || op == Op::MaxBackward || op == Op::ExtremeVjp ||
         op == Op::Switches || op == Op::VarianceBackward || op == Op::TiedSumBackward ||
         op == Op::Put;
}

// Whether the back ends have a kernel for this element type.
inline bool supports(Op op, Type type) {
  switch (op) {
    case Op::Sum: return is_float(type) || type == Type::Int64;
    case Op::SumBackward:
    case Op::MaxBackward:
    case Op::Variance:
    case Op::VarianceBackward:
    case Op::ExtremeJvp:
    case Op::ExtremeVjp: return is_float(type);
    case Op::TiedSum:
    case Op::TiedSumBackward:
      return type == Type::Float64 || type == Type::Float32 || type == Type::Int64;
    default: return true;
  }
}

// One dimension of a view: its size, and how many elements lie between neighbours along it.
struct Stride {
  int64_t size, step;
};

// A view's dimensions, from the outermost of the job, but for those of size 1. None if it is dense.
using Strides = std::vector<Stride>;

// A further tensor.
struct Operand {
  const void* data = nullptr;
  Strides strides = {};
};

// Which of a window's equal extremes get its gradient.
enum class Ties { First, All, Split };

// A window has a variance if it has `min_count` elements, and more than `correction`.
struct Freedom {
  double correction = 0, min_count = 0;
  bool takes_root = false;
};

constexpr int kKeptMoments = 3;  // see Note [Variance] in cpu/statistics/variance.h

// No buffer is empty.
struct Job {
  Op op;
  Type type;
  Geometry geometry;
  const void* source = nullptr;
  void* dest = nullptr;
  void* offsets = nullptr;
  const int64_t* indices = nullptr;
  const void* input_keys = nullptr;
  const void* output_keys = nullptr;
  bool minimum = false;
  Counting counting = Counting::Constant;
  int64_t divisor = 1;  // under Counting::Constant

  // The rest is only for a back end that says it stages tiles and, but for `padding`, only for
  // reductions. Such a back end also divides sums of int64, toward zero.
  Padding padding = Padding::Ignore;
  Strides source_strides = {}, dest_strides = {}, offset_strides = {};
  std::optional<Type> widened_from = {};  // the source's integer type, if a Sum has another
  Operand mask = {};  // bools; with one, all counting but Constant is of the elements
  Operand input = {};
  Ties ties = Ties::First;
  bool as_indices = false;  // Extreme writes what Indices would make of its offsets, in their place
  bool of_medians = false;  // MaxBackward's offsets are no extremes', and may be any
  bool adds = false;        // Put adds up the floats of duplicate indices, in order
  Freedom freedom = {};
  std::array<Operand, kKeptMoments> moments = {};  // shaped like the output, in float32 or float64

  // Offsets count the taps of the padded input.
  int offset_bytes() const {
    return padding == Padding::Ignore ? geometry.offset_bytes()
                                      : PaddedGeometry(geometry, padding).padded.offset_bytes();
  }
};

inline Type type_of_moments(const Job& job) {
  return job.type == Type::Float64 ? job.type : Type::Float32;
}

// How a kernel folds its taps. Sum serves its own backward too, over the windows of each input.
enum class Reduction {
  Sum,
  Max,
  Min,
  ArgMax,
  ArgMin,
  MaxBackward,
  Tied,
  Mean,
  Variance,
  VarianceOfValues,  // its first step, where each tap is one element
  VarianceBackward
};
constexpr const char* kReductionNames[] = {
    "sum",         "max",         "min",      "max with offsets", "min with offsets", "max",
    "sum of ties", "masked mean", "variance", "variance",         "variance"};

// Whether it picks one of its taps, and so never rounds.
constexpr bool compares(Reduction reduction) {
  return reduction == Reduction::Max || reduction == Reduction::Min ||
         reduction == Reduction::ArgMax || reduction == Reduction::ArgMin;
}

// How many lanes its accumulator has, beside any offset.
constexpr int fields_of(Reduction reduction) {
  if (reduction == Reduction::Variance || reduction == Reduction::VarianceOfValues) return 4;
  return reduction == Reduction::VarianceBackward ? 3 : 1;
}

// For a job whose operator is a reduction, but no median.
inline Reduction reduction_of(const Job& job) {
  if (job.op == Op::Sum || job.op == Op::SumBackward) return Reduction::Sum;
  if (job.op == Op::Variance) return Reduction::Variance;
  if (job.op == Op::VarianceBackward) return Reduction::VarianceBackward;
  if (job.op != Op::Extreme)
    return job.ties == Ties::First ? Reduction::MaxBackward : Reduction::Tied;
  if (job.offsets) return job.minimum ? Reduction::ArgMin : Reduction::ArgMax;
  return job.minimum ? Reduction::Min : Reduction::Max;
}

// The result of a window with no element.
template <class T>
constexpr T identity_of(Reduction reduction) {
  if (reduction == Reduction::Max || reduction == Reduction::ArgMax) return kLowest<T>;
  return reduction == Reduction::Min || reduction == Reduction::ArgMin ? kHighest<T> : T(0);
}

// No window has more elements.
inline double most_elements(const Job& job) {
  if (job.padding == Padding::Ignore) return TapCounts(job.geometry, false).together;
  double taps = 1;
  for (int d = 0; d < job.geometry.rank; ++d) taps *= job.geometry.axes[d].kernel;
  return taps;
}

// The divisor, if all windows have the same.
inline std::optional<double> common_divisor(const Job& job, const Geometry& geometry) {
  if (job.counting == Counting::Constant) return double(job.divisor);
  const bool padded = job.counting == Counting::Padded || job.padding != Padding::Ignore;
  double divisor = 1;
  for (int d = 0; d < geometry.rank; ++d) {
    const Axis& axis = geometry.axes[d];
    const bool whole =
        !axis.adaptive() && (padded || axis.before == 0) &&
        axis.stop(axis.output_size - 1) <= axis.input_size + (padded ? axis.after : 0);
    // Adaptive windows are all alike if each overlaps the next, as 63 over 64 inputs do.
    const bool alike = axis.adaptive() && axis.input_size % axis.output_size == 1;
    if (!whole && !alike && axis.output_size > 1) return std::nullopt;
    divisor *= axis.divisor(0, padded ? Counting::Padded : job.counting);
  }
  return divisor;
}

}  // namespace torch_pool
