// From an operator's tensors to a Job and back: checks, allocation and changes of memory order.
#pragma once

#include <optional>

#include "ops/layout.h"

namespace torch_pool {

// Defaults for what a back end may do its own way.
struct BasicBackend {
  // Whether it heeds a Job's `source_strides` and `widened_from`. If not, torch makes a copy.
  static constexpr bool kReadsViews = false;
  // Called with the memory of each new tensor, before anything is written to it.
  static void will_fill(void*, int64_t /*bytes*/) {}
  // May copy [outer, rows, columns] to [outer, columns, rows]; otherwise torch does.
  static bool transpose(const void*, void*, std::array<int64_t, 3>, int /*element_bytes*/) {
    return false;
  }
};

template <class Backend>
class Call {
 public:
  // `row_major`: the operator has offsets or indices, so the pooled dimensions must lie in order.
  // `integers_become`: the type of the result, if the tensor has an integer type below int64.
  Call(Op op, const Tensor& first, const Ints& windows, const Ints& order, bool row_major,
       std::optional<Type> integers_become = {})
      : dest_side_(is_backward(op) ? Side::Input : Side::Output),
        source_side_(is_backward(op) || op == Op::Indices ? Side::Output : Side::Input),
        layout_(defined(first, first_name(op)), source_side_, windows, order),
        device_(device_of(first)),
        has_source_(first.numel() > 0) {
    choose_order(op, first, row_major);
    job.op = op;
    const Type own = type_of(first, first_name(op));
    job.type = is_float(own) || own == Type::Int64 ? own : integers_become.value_or(own);
    require(supports(op, job.type), first_name(op), " cannot have dtype ", name_of(job.type),
            " here");
    require((op != Op::TiedSum && op != Op::TiedSumBackward) || layout_.pooled_count() == 1,
            "windows must have one dimension here, got ", layout_.pooled_count());
    job.geometry = op == Op::Take || op == Op::Put ? layout_.flat_geometry() : layout_.geometry();
    if (op != Op::Indices) read_source(first, own);
  }

  // The tensor's elements, dense in the order of the job.
  void* read(const Tensor& tensor, const char* argument, Side side, Type type) {
    layout_.check_shape(defined(tensor, argument), side, argument);
    const Type actual = type_of(tensor, argument);
    require(actual == type, argument, " must have dtype ", name_of(type), ", got ",
            name_of(actual));
    require(device_of(tensor) == device_, argument, " must be on the same device as the input");
    if (tensor.numel() == 0) return nullptr;
    void* data = data_of(tensor, argument);
    if (layout_.is_dense(tensor)) return data;
    copies_.push_back(allocate(side, type));
    copy(tensor, copies_.back(), layout_, type);
    return copies_.back().data_ptr();
  }

  Type offset_type() const {
    const int bytes = job.geometry.offset_bytes();
    return bytes == 1   ? Type::UInt8
           : bytes == 2 ? Type::Int16
           : bytes == 4 ? Type::Int32
                        : Type::Int64;
  }

  Tensor allocate(Side side, Type type) const { return fresh(layout_, side, type); }

  Tensor run(Type type) {
    Tensor dest = allocate(dest_side_, type);
    if (dest.numel() > 0 && has_source_) {
      job.dest = dest.data_ptr();
      Backend::run(job, device_);
    } else if (dest.numel() > 0) {
      torch::stable::zero_(dest);
    }
    return in_order(dest, type);
  }

  Tensor run() { return run(job.type); }

  // A result in the order that was asked for.
  Tensor in_order(const Tensor& result, Type type) const {
    if (!asked_) return result;
    Tensor ordered = fresh(*asked_, dest_side_, type);
    if (ordered.numel() > 0) copy(result, ordered, *asked_, type);
    return ordered;
  }

  Job job = {};

 private:
  static const char* first_name(Op op) {
    return is_backward(op) && op != Op::Put ? "grad_output" : "input";
  }

  static const Tensor& defined(const Tensor& tensor, const char* argument) {
    require(tensor.defined(), argument, " must be a tensor, got None");
    return tensor;
  }

  static void* data_of(const Tensor& tensor, const char* argument) {
    require(tensor.const_data_ptr() != nullptr, argument, " has no storage");
    return const_cast<void*>(tensor.const_data_ptr());
  }

  void read_source(const Tensor& tensor, Type own) {
    const char* argument = first_name(job.op);
    if (!has_source_) return;
    job.source = data_of(tensor, argument);
    if (own != job.type && !Backend::kReadsViews) {
      torch::stable::copy_(copies_.emplace_back(allocate(source_side_, job.type)), tensor);
      job.source = copies_.back().data_ptr();
      return;
    }
    if (own != job.type) job.widened_from = own;
    if (layout_.is_dense(tensor)) return;
    // A whole transposition is vectorised, and several times as fast as gathering tiles.
    if (Backend::kReadsViews && is_reduction(job.op) && !layout_.as_transposed(tensor)) {
      job.source_strides = layout_.strides_of(tensor);
    } else {
      job.source = read(tensor, argument, source_side_, own);
    }
  }

  // An input in another order is pooled as it lies if its result is the cheaper to copy.
  void choose_order(Op op, const Tensor& first, bool row_major) {
    const int64_t inputs = layout_.volume(Side::Input), outputs = layout_.volume(Side::Output);
    // Offsets are copied too, which breaks a tie.
    const bool cheaper = row_major ? outputs < inputs : outputs <= inputs;
    const bool pools = is_reduction(op) && !is_backward(op);
    const bool follows = pools && cheaper && has_source_ && !layout_.is_dense(first);
    if (!follows && (!row_major || layout_.has_pooled_sorted())) return;
    asked_.emplace(layout_);
    if (follows) layout_.follow(first);
    if (row_major) layout_.sort_pooled();
    if (layout_.order() == asked_->order()) asked_.reset();
  }

  static void copy(const Tensor& from, Tensor& to, const Layout& layout, Type type) {
    const auto transposed = layout.as_transposed(from);
    if (!transposed || !Backend::transpose(from.const_data_ptr(), to.data_ptr(), transposed->shape,
                                           bytes_of(type))) {
      torch::stable::copy_(to, from);
    }
  }

  Tensor fresh(const Layout& layout, Side side, Type type) const {
    Tensor tensor = empty(layout.sizes(side), layout.strides(side), type, device_);
    Backend::will_fill(tensor.data_ptr(), tensor.numel() * bytes_of(type));
    return tensor;
  }

  const Side dest_side_, source_side_;
  Layout layout_;                // of the job
  std::optional<Layout> asked_;  // of the result, if it differs
  const Device device_;
  const bool has_source_;
  std::vector<Tensor> copies_;
};

}  // namespace torch_pool
