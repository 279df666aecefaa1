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
// float64. `q_tensor` is one float32 or float64, in place of `q`. Both are on the CPU. The rest
// mean what they do in torch_pool.functional.
constexpr const char* kOptionsSchema =
    "str reduction, int[] dims, SymInt[] input_size, SymInt[] output_size, SymInt[] kernel_size, "
    "SymInt[] stride, SymInt[] dilation, SymInt[] padding, int[] order, "
    "str padding_mode='ignore', SymInt min_count=0, str ties='first', bool count_include_pad=True, "
    "SymInt? divisor_override=None, float correction=1.0, float q=0.5, "
    "str interpolation='lower', Tensor? footprint=None, Tensor? q_tensor=None";

template <class Enum>
Enum choice(const char* argument, std::string_view name,
            std::initializer_list<std::string_view> names) {
  const auto found = std::find(names.begin(), names.end(), name);
  if (found == names.end()) fail(argument, " cannot be '", std::string(name), "'");
  return Enum(found - names.begin());
}

// A 0 or 1 for each tap of the kernel, in row-major order. Empty if every tap counts.
using Footprint = std::vector<uint8_t>;

// The value of a tensor that holds one float of that many bytes, or none if that is 0.
struct Number {
  int64_t bytes = 0;
  double value = 0;
};

struct Options {
  const Reduction* reduction;
  Ints dims, input_size, output_size, kernel_size, stride, dilation, padding, order;
  Padding padding_mode;
  int64_t min_count;
  Ties ties;
  bool count_include_pad;
  std::optional<int64_t> divisor_override;
  double correction, q;
  Interpolation interpolation;
  Footprint footprint;
  Number q_tensor;

  // In the schema's order.
  template <class Source>
  void read(Source& source) {
    std::string_view name, mode, rule, between;
    const auto read_all = [&](auto&... fields) { (source.read(fields), ...); };
    read_all(name, dims, input_size, output_size, kernel_size, stride, dilation, padding, order,
             mode, min_count, rule, count_include_pad, divisor_override, correction, q, between,
             footprint, q_tensor);
    if (q_tensor.bytes) q = q_tensor.value;
    reduction = reduction_named(name);
    padding_mode = choice<Padding>(
        "padding_mode", mode, {"ignore", "zeros", "replicate", "reflect", "circular", "symmetric"});
    ties = choice<Ties>("ties", rule, {"first", "all", "split"});
    interpolation = choice<Interpolation>("interpolation", between,
                                          {"linear", "lower", "higher", "midpoint", "nearest"});
  }
};

// A job with these options, which lacks its tensors and geometry.
inline Job job_with(Op op, const Options& options, bool has_mask) {
  Job job;
  job.op = op;
  job.reduction = options.reduction, job.padding = options.padding_mode, job.ties = options.ties;
  job.parameters = {options.min_count, options.correction, options.q, options.interpolation,
                    options.q_tensor.bytes == 4};
  require(0 <= options.q && options.q <= 1, "q must be from 0 to 1, got ", options.q);
  require(options.min_count >= 0, "min_count must not be negative, got ", options.min_count);
  require(options.correction >= 0, "correction must not be negative, got ", options.correction);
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
