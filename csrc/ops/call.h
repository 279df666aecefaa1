// From an operator's tensors to a Job and back: checks, allocation and changes of memory order.
#pragma once

#include <optional>

#include "ops/layout.h"

namespace torch_pool {

// Defaults for what a back end may do its own way.
struct BasicBackend {
  // Whether it takes the last part of a Job. If not, torch copies views and converts integers, and
  // the other options are refused.
  static constexpr bool kStages = false;
  // Called with the memory of each new tensor, before anything is written to it.
  static void will_fill(void*, int64_t /*bytes*/) {}
};

template <class Backend>
class Call {
 public:
  // `row_major`: the operator has offsets or indices, so the pooled dimensions must lie in order.
  // `integers_become`: the type of the result, if the tensor has an integer type below int64.
  Call(Op op, const Tensor& first, const Ints& windows, const Ints& order, bool row_major,
       std::optional<Type> integers_become = {})
      : dest_side_(is_backward(op) ? Side::Input : Side::Output),
        source_side_(has_source(op) == is_backward(op) ? Side::Output : Side::Input),
        layout_(defined(first, first_name(op)), source_side_, windows, order),
        device_(device_of(first)),
        takes_views_(Backend::kStages && is_reduction(op)),
        has_elements_(first.numel() > 0) {
    choose_order(op, first, row_major);
    job.op = op;
    const Type own = type_of(first, first_name(op));
    job.type = is_float(own) || own == Type::Int64 ? own : integers_become.value_or(own);
    require(supports(op, job.type), first_name(op), " cannot have dtype ", name_of(job.type),
            " here");
    const bool is_tied = op == Op::TiedSum || op == Op::TiedSumBackward;
    const bool is_flat = op == Op::Take || op == Op::Put;
    require(!is_tied || layout_.pooled_count() == 1, "windows must have one dimension here, got ",
            layout_.pooled_count());
    job.padding = layout_.padding();
    require(job.padding == Padding::Ignore || (Backend::kStages && !is_tied && !is_flat),
            "windows cannot have a padding mode here");
    job.geometry = is_flat ? layout_.flat_geometry() : layout_.geometry();
    if (has_source(op)) read_source(first, own);
  }

  // The tensor's elements: as they lie if the job takes views, and else dense in its order.
  Operand read(const Tensor& tensor, const char* argument, Side side, Type type,
               bool broadcasts = false) {
    layout_.check_shape(defined(tensor, argument), side, argument, broadcasts);
    const Type actual = type_of(tensor, argument);
    require(actual == type, argument, " must have dtype ", name_of(type), ", got ",
            name_of(actual));
    require(device_of(tensor) == device_, argument, " must be on the same device as the input");
    return tensor.numel() == 0 ? Operand{} : operand(tensor, argument, side, type);
  }

  void read_mask(const std::optional<Tensor>& mask) {
    if (mask) job.mask = read(*mask, "mask", Side::Input, Type::Bool, true);
  }

  void use_offsets(Operand offsets) {
    job.offsets = const_cast<void*>(offsets.data);
    job.offset_strides = std::move(offsets.strides);
  }

  Type offset_type() const {
    const int bytes = job.offset_bytes();
    return bytes == 1   ? Type::UInt8
           : bytes == 2 ? Type::Int16
           : bytes == 4 ? Type::Int32
                        : Type::Int64;
  }

  // Memory for a result, where the job can write it.
  Tensor allocate(Type type) const {
    return fresh(asked_ && takes_views_ ? *asked_ : layout_, dest_side_, type);
  }

  // The same with a further dimension, the last, that lies outermost.
  Tensor allocate(Type type, int64_t fields) const {
    Ints sizes = layout_.sizes(dest_side_), strides = layout_.strides(dest_side_);
    sizes.push_back(fields), strides.push_back(layout_.volume(dest_side_));
    return fresh(sizes, strides, type);
  }

  Operand written(const Tensor& result) const {
    return {result.data_ptr(), asked_ ? layout_.strides_of(result, dest_side_) : Strides{}};
  }

  Tensor run(Type type) {
    Tensor dest = allocate(type);
    if (dest.numel() > 0 && has_elements_ && job.geometry.product(&Axis::output_size) > 0) {
      job.dest = dest.data_ptr();
      job.dest_strides = written(dest).strides;
      Backend::run(job, device_);
    } else if (dest.numel() > 0) {
      torch::stable::zero_(dest);
    }
    return in_order(dest, type);
  }

  Tensor run() { return run(job.type); }

  // A result in the order that was asked for.
  Tensor in_order(const Tensor& result, Type type) const {
    if (!asked_ || takes_views_) return result;
    Tensor ordered = fresh(*asked_, dest_side_, type);
    if (ordered.numel() > 0) torch::stable::copy_(ordered, result);
    return ordered;
  }

  Job job = {};

 private:
  static bool has_source(Op op) { return op != Op::Indices && op != Op::Switches; }

  static const char* first_name(Op op) {
    if (op == Op::ExtremeJvp) return "tangent";
    return is_backward(op) && has_source(op) && op != Op::Put ? "grad_output" : "input";
  }

  static const Tensor& defined(const Tensor& tensor, const char* argument) {
    require(tensor.defined(), argument, " must be a tensor, got None");
    return tensor;
  }

  Operand operand(const Tensor& tensor, const char* argument, Side side, Type type,
                  bool converts = false) {
    require(tensor.const_data_ptr() != nullptr, argument, " has no storage");
    if (takes_views_) return {tensor.const_data_ptr(), layout_.strides_of(tensor, side)};
    if (!converts && layout_.is_dense(tensor)) return {tensor.const_data_ptr()};
    torch::stable::copy_(copies_.emplace_back(fresh(layout_, side, type)), tensor);
    return {copies_.back().data_ptr()};
  }

  void read_source(const Tensor& tensor, Type own) {
    if (!has_elements_) return;
    Operand source = operand(tensor, first_name(job.op), source_side_, job.type, own != job.type);
    job.source = source.data;
    job.source_strides = std::move(source.strides);
    if (own != job.type && takes_views_) job.widened_from = own;
  }

  // An input in another order is pooled as it lies if its result is the cheaper to copy.
  void choose_order(Op op, const Tensor& first, bool row_major) {
    const int64_t inputs = layout_.volume(Side::Input), outputs = layout_.volume(Side::Output);
    // Offsets are copied too, which breaks a tie.
    const bool cheaper = row_major ? outputs < inputs : outputs <= inputs;
    const bool pools =
        is_reduction(op) && !is_backward(op) && op != Op::Variance;  // its moments are dense
    const bool follows = pools && cheaper && has_elements_ && !layout_.is_dense(first);
    if (!follows && (!row_major || layout_.has_pooled_sorted())) return;
    asked_.emplace(layout_);
    if (follows) layout_.follow(first);
    if (row_major) layout_.sort_pooled();
    if (layout_.order() == asked_->order()) asked_.reset();
  }

  Tensor fresh(const Layout& layout, Side side, Type type) const {
    return fresh(layout.sizes(side), layout.strides(side), type);
  }

  Tensor fresh(const Ints& sizes, const Ints& strides, Type type) const {
    Tensor tensor = empty(sizes, strides, type, device_);
    Backend::will_fill(tensor.data_ptr(), tensor.numel() * bytes_of(type));
    return tensor;
  }

  const Side dest_side_, source_side_;
  Layout layout_;                // of the job
  std::optional<Layout> asked_;  // of the result, if it differs
  const Device device_;
  const bool takes_views_, has_elements_;
  std::vector<Tensor> copies_;
};

}  // namespace torch_pool
