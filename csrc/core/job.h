// One operator call on raw buffers: all that a back end is told.
#pragma once

#include <optional>
#include <vector>

#include "core/padding.h"
#include "core/reduction.h"

namespace torch_pool {

enum class Op {
  Pool,      // also writes `offsets` or `kept`, if they are given
  Backward,  // the gradient, from `offsets`, or from the input and the mask and `kept`
  Jvp,       // the transpose of Backward
  Switches,  // as bools, where the Backward of ones is not zero; it has no source
  Indices,   // `offsets` as int64 positions among the pooled dimensions; it has no source
  // These see the pooled dimensions as one, and have int64 indices as their `offsets`.
  Unpool,  // of duplicate indices the last stays, but a sum adds them up in order
  UnpoolBackward,
};

// Whether it writes the shape of the pooling's input.
inline bool is_backward(Op op) {
  return op == Op::Backward || op == Op::Switches || op == Op::Unpool;
}

// One dimension of a view: its size, and how many elements lie between neighbours along it.
struct Stride {
  int64_t size, step;
};

// A view's dimensions, from the outermost of the job, but for those of size 1. None if it is dense.
using Strides = std::vector<Stride>;

// A tensor of a job. It has no data if the job does without it.
struct Operand {
  void* data = nullptr;
  Type type = Type::Bool;
  Strides strides = {};

  explicit operator bool() const { return data; }
};

// Which of a window's equal extremes get its gradient.
enum class Ties { First, All, Split };

// No buffer is empty.
struct Job {
  Op op = Op::Pool;
  const Reduction* reduction = nullptr;
  Type type = Type::Float32;  // of the result, or for a derivative of the input
  Geometry geometry;

  Padding padding = Padding::Ignore;
  Ties ties = Ties::First;
  Counting counting = Counting::Constant;  // under a mask, any but Constant is of the elements
  int64_t divisor = 1;                     // under Counting::Constant
  int64_t min_count = 0;    // a window with fewer elements gives NaN, no winner and no gradient
  Numbers parameters;       // see Note [Parameters] in core/reduction.h
  int which = 0;            // the input whose gradient it is
  bool as_indices = false;  // Pool writes what Indices would make of its offsets, in their place

  Operand source, dest;
  Operand input, mask;  // shaped like the pooling's input
  Operand other;        // the same: a statistic's second input
  Operand offsets;      // shaped like its output
  int64_t pitch = 0;    // from one of the results in `dest` to the next, and so for the offsets
  // A statistic's results after the first, and what it keeps, field after field. These are dense.
  std::vector<Operand> further;
  Operand kept;

  bool is_of(Family family) const { return reduction->family == family; }

  bool asks(Question question) const { return reduction->asks == question; }
  bool blends() const { return reduction->blends && reduction->blends(parameters); }

  // How many results `dest` has for each window, and how many winners `offsets` has. A result that
  // blends has two, the lower and the higher.
  int stacked() const {
    return reduction->stacks ? parameters.size() + 1 - reduction->parameter_count : 1;
  }
  int winners() const { return stacked() * (1 + blends()); }

  Operand kept_field(int number) const {
    const int64_t windows = geometry.product(&Axis::output_size);
    return {advance(kept.data, number * windows, bytes_of(kept.type)), kept.type};
  }

  // Whether it moves single elements, where other jobs reduce windows.
  bool only_indexes() const { return op >= Op::Indices || (op == Op::Jvp && offsets); }

  // Whether it is a derivative that must first pool the input, to find the winners or their ties.
  bool finds_winners() const { return op != Op::Pool && is_of(Family::Extreme) && !offsets; }

  // Offsets count the taps of the padded input.
  int offset_bytes() const {
    return padding == Padding::Ignore ? geometry.offset_bytes()
                                      : PaddedGeometry(geometry, padding).padded.offset_bytes();
  }

  Type kept_type() const { return type == Type::Float64 ? type : Type::Float32; }

  // No window has more elements.
  double most_elements() const {
    if (padding == Padding::Ignore) return TapCounts(geometry, false).together;
    double taps = 1;
    for (int d = 0; d < geometry.rank; ++d) taps *= geometry.axes[d].kernel;
    return taps;
  }

  // The type of Pool's result, for an input of type `own`.
  Type result_type(Type own) const {
    if (is_float(own)) return own;
    if (is_of(Family::Statistic)) return Type::Float32;
    if (asks(Question::OwnRank)) return Type::Float64;
    if (is_of(Family::Linear) && own == Type::UInt64)
      return reduction->averages ? Type::Float64 : own;
    if (is_of(Family::Linear))
      return reduction->averages && own != Type::Int64 ? Type::Float32 : Type::Int64;
    return !blends() ? own : bytes_of(own) < 4 ? Type::Float32 : Type::Float64;
  }

  // Whether its winners may lie anywhere in their windows, unlike those of a plain extreme.
  bool has_any_winners() const { return is_of(Family::Rank) || geometry.footprint; }

  // Whether sums are divided by something other than 1.
  bool divides() const { return counting != Counting::Constant || divisor != 1; }
};

// The divisor, if all windows of this geometry have the same.
inline std::optional<double> common_divisor(const Job& job, const Geometry& geometry) {
  if (job.counting == Counting::Constant) return double(job.divisor);
  const bool padded = job.counting == Counting::Padded || job.padding != Padding::Ignore;
  double divisor = 1;
  for (int d = 0; d < geometry.rank; ++d) {
    const Axis& axis = geometry.axes[d];
    if (!axis.has_whole_windows(padded) && axis.output_size > 1) return std::nullopt;
    divisor *= axis.divisor(0, padded ? Counting::Padded : job.counting);
  }
  return divisor;
}

}  // namespace torch_pool
