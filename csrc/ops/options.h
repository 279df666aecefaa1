// The options that every operator takes after its tensors.
#pragma once

#include <algorithm>
#include <string>

#include "core/reductions/table.h"
#include "ops/abi.h"

namespace torch_pool {

// The lists from `dims` to `dilation` have an entry for each pooled dimension, and `padding` has
// two: before and after. `dims` are negative and increasing. Stride 0 asks for adaptive windows of
// at most `kernel_size` taps. `order` lists the result's dimensions from the outermost in memory,
// and is empty for a contiguous one. `footprint` is a contiguous tensor of bools, or of 0 and 1 in
// float64. `parameters` are the reduction's own; see Note [Parameters] in core/reduction.h. The
// entries of `q_tensor`, of float32 or float64, follow them. Both tensors are on the CPU. `other`
// is a statistic's second input, and `which` the input whose gradient is wanted. The rest mean what
// they do in torch_pool.functional.
//
// Stored graphs pass these by position, so a new one goes at the end, with a default. Those of
// release 0.3 have `correction`, `q` and `interpolation` in place of `parameters`.
constexpr const char* kOptionsSchema =
    "str reduction, int[] dims, SymInt[] input_size, SymInt[] output_size, SymInt[] kernel_size, "
    "SymInt[] stride, SymInt[] dilation, SymInt[] padding, int[] order, "
    "str padding_mode='ignore', SymInt min_count=0, str ties='first', bool count_include_pad=True, "
    "SymInt? divisor_override=None, float correction=1.0, float q=0.5, "
    "str interpolation='lower', Tensor? footprint=None, Tensor? q_tensor=None, "
    "float[] parameters=[], int which=0, Tensor? other=None";

template <class Enum>
Enum choice(const char* argument, std::string_view name,
            std::initializer_list<std::string_view> names) {
  const auto found = std::find(names.begin(), names.end(), name);
  if (found == names.end()) fail(argument, " cannot be '", std::string(name), "'");
  return Enum(found - names.begin());
}

// A 0 or 1 for each tap of the kernel, in row-major order. Empty if every tap counts.
using Footprint = std::vector<uint8_t>;

struct Options {
  const Reduction* reduction;
  Ints dims, input_size, output_size, kernel_size, stride, dilation, padding, order;
  Padding padding_mode;
  int64_t min_count;
  Ties ties;
  bool count_include_pad;
  std::optional<int64_t> divisor_override;
  Footprint footprint;
  Numbers parameters;
  int64_t which;
  std::optional<Tensor> other;
  bool is_wide_mean;  // release 0.3 had the second result of "var_mean" as a reduction of that name

  // In the schema's order.
  template <class Source>
  void read(Source& source) {
    std::string_view name, mode, rule;
    const auto read_all = [&](auto&... fields) { (source.read(fields), ...); };
    read_all(name, dims, input_size, output_size, kernel_size, stride, dilation, padding, order,
             mode, min_count, rule, count_include_pad, divisor_override);
    source.read_parameters(name, footprint, parameters);
    read_all(which, other);
    is_wide_mean = name == "wide_mean";
    reduction = reduction_named(is_wide_mean ? "mean" : name);
    padding_mode = choice<Padding>(
        "padding_mode", mode, {"ignore", "zeros", "replicate", "reflect", "circular", "symmetric"});
    ties = choice<Ties>("ties", rule, {"first", "all", "split"});
  }
};

// A job with these options, which lacks its tensors and geometry.
inline Job job_with(Op op, const Options& options, bool has_mask) {
  Job job;
  job.op = op;
  job.reduction = options.reduction, job.padding = options.padding_mode, job.ties = options.ties;
  job.min_count = options.min_count, job.parameters = options.parameters, job.which = options.which;
  const Reduction& reduction = *job.reduction;
  check_parameters(reduction, job.parameters);
  require(options.other.has_value() == (reduction.inputs > 1), "other must be ",
          options.other ? "None" : "a tensor", " for reduction '", reduction.name, "'");
  require(0 <= options.which && options.which < reduction.inputs, "which must be below ",
          reduction.inputs, ", got ", options.which);
  require(options.min_count >= 0, "min_count must not be negative, got ", options.min_count);
  require(options.divisor_override != 0, "divisor_override must not be 0");
  // Without a mask, padded zeros change nothing in a sum but the number of its elements.
  const bool skips_zeros =
      job.is_of(Family::Linear) && job.padding == Padding::Zeros && !has_mask && !options.min_count;
  if (skips_zeros) job.padding = Padding::Ignore;
  if (job.reduction->averages) {
    job.divisor = options.divisor_override.value_or(1);
    job.counting = options.divisor_override                   ? Counting::Constant
                   : options.count_include_pad || skips_zeros ? Counting::Padded
                                                              : Counting::Elements;
  }
  return job;
}

}  // namespace torch_pool
