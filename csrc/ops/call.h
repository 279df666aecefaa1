// From an operator's tensors to a Job and back: checks, allocation and changes of memory order.
#pragma once

#include "ops/layout.h"

namespace torch_pool {

// Defaults for what a back end may do its own way. It must also have run(const Job&, Device).
struct BasicBackend {
  // Its reductions take views of up to so many dimensions. torch copies the others.
  static constexpr int kMaxViewRank = 64;
  // Called with the memory of each new tensor, before anything is written to it.
  static void will_fill(void*, int64_t /*bytes*/) {}
};

// What a job has beside its source and destination.
enum class Numbering {
  None,
  Offsets,      // or indices. Both are row-major, so the pooled dimensions must lie in order
  OnlyIndexes,  // the same, for a job that moves single elements
};

template <class Backend>
class Call {
 public:
  // `first` is the source, if the job has one, and gives the shape and the device.
  Call(Job&& options_of_job, const Tensor& first, const char* name, const Options& options,
       Numbering numbering)
      : job(std::move(options_of_job)),
        dest_side_(is_backward(job.op) ? Side::Input : Side::Output),
        first_side_(has_source() == is_backward(job.op) ? Side::Output : Side::Input),
        layout_(defined(first, name), first_side_, options),
        device_(device_of(first)),
        takes_views_(first.dim() <= Backend::kMaxViewRank && numbering != Numbering::OnlyIndexes),
        has_elements_(first.numel() > 0) {
    choose_order(first, numbering != Numbering::None || !options.footprint.empty());
    const Type own = own_type_ = type_of(first, name);
    job.type = job.op == Op::Pool ? job.result_type(own) : own;
    const bool needs_floats = job.op == Op::Backward ||
                              (job.op == Op::Jvp && numbering != Numbering::OnlyIndexes) ||
                              (job.op == Op::Pool && job.min_count);
    require(is_float(job.type) || !needs_floats, name, " cannot have dtype ", name_of(own),
            " here");
    job.geometry = job.op >= Op::Unpool ? layout_.flat_geometry() : layout_.geometry();
    if (has_source() && has_elements_) job.source = operand(first, name, first_side_, own);
  }

  // The tensor's elements: as they lie if the job takes views, and else dense in its order.
  Operand read(const Tensor& tensor, const char* argument, Side side, Type type,
               bool broadcasts = false) {
    layout_.check_shape(defined(tensor, argument), side, argument, broadcasts);
    check_kind(tensor, argument, type);
    return tensor.numel() == 0 ? Operand{} : operand(tensor, argument, side, type);
  }

  void read_mask(const std::optional<Tensor>& mask) {
    if (mask) job.mask = read(*mask, "mask", Side::Input, Type::Bool, true);
    // If no window is cut short, the footprint's taps are a constant divisor.
    const Geometry& geometry = job.geometry;
    if (!mask && geometry.footprint && job.counting != Counting::Constant && has_whole_windows())
      job.counting = Counting::Constant, job.divisor = geometry.footprint_taps();
  }

  void read_other(const std::optional<Tensor>& other) {
    if (other) job.other = read(*other, "other", Side::Input, own_type_);
  }

  void read_offsets(const Tensor& offsets, const char* argument) {
    job.offsets = read(offsets, argument, Side::Output, offset_type());
  }

  Type offset_type() const { return integer_of(job.offset_bytes()); }

  // Memory for the job to write its offsets or indices to.
  Tensor allocate_offsets(Type type) {
    Tensor offsets = allocate(type, job.winners());
    job.offsets = written(offsets, type);
    return offsets;
  }

  // The same for a statistic's results after the first. They lie in the job's order.
  std::vector<Tensor> allocate_further() {
    std::vector<Tensor> results;
    for (int i = 1; i < job.reduction->results; ++i) {
      results.push_back(fresh(layout_, Side::Output, job.type));
      job.further.push_back({results.back().data_ptr(), job.type});
    }
    return results;
  }

  // What a statistic keeps is shaped like the output, with a last dimension that lies outermost.
  // It is new, or a copy of `given` if that lies otherwise.
  Tensor use_kept(const std::optional<Tensor>& given = {}) {
    const int fields = job.reduction->kept;
    const Type type = job.kept_type();
    Ints sizes = layout_.sizes(Side::Output), strides = layout_.strides(Side::Output);
    sizes.push_back(fields), strides.push_back(layout_.volume(Side::Output));
    if (given) {
      check_kind(defined(*given, "kept"), "kept", type);
      require(sizes.equals(given->sizes()), "kept must have the output's shape, and then ", fields);
      require(given->numel() == 0 || given->const_data_ptr(), "kept has no storage");
    }
    const bool is_ready = given && strides.equals(given->strides());
    Tensor& kept = copies_.emplace_back(is_ready ? *given : fresh(sizes, strides, type));
    if (given && !is_ready && kept.numel() > 0) torch::stable::copy_(kept, *given);
    job.kept = {kept.data_ptr(), type};
    return kept;
  }

  Tensor run(Type type) {
    const int stacked = job.op == Op::Pool ? job.stacked() : 1;
    Tensor dest = allocate(type, stacked);
    if (dest.numel() > 0 && has_elements_ && job.geometry.product(&Axis::output_size) > 0) {
      job.dest = written(dest, type), job.pitch = dest.numel() / stacked;
      // Sums that wrap have the same bits with a sign.
      if (job.is_of(Family::Linear) && type == Type::UInt64)
        job.type = job.source.type = job.dest.type = Type::Int64;
      Backend::run(job, device_);
    } else if (dest.numel() > 0) {
      torch::stable::zero_(dest);
    }
    return in_order(std::move(dest), type, stacked);
  }

  Tensor run() { return run(job.type); }

  // A result in the order that was asked for.
  Tensor in_order(Tensor result, Type type, int stacked) const {
    return takes_views_ ? result : reordered(std::move(result), type, stacked);
  }

  // The same for one that lies in the job's order, whether or not that takes views.
  Tensor reordered(Tensor result, Type type, int stacked = 1) const {
    if (!asked_) return result;
    Tensor ordered = fresh(*asked_, dest_side_, type, stacked);
    if (ordered.numel() > 0) torch::stable::copy_(ordered, result);
    return ordered;
  }

  Job job;

 private:
  bool has_source() const { return job.op != Op::Indices && job.op != Op::Switches; }

  bool has_whole_windows() const {
    const bool padded = job.counting == Counting::Padded || job.padding != Padding::Ignore;
    return std::all_of(job.geometry.axes, job.geometry.axes + job.geometry.rank,
                       [=](const Axis& axis) { return axis.has_whole_windows(padded); });
  }

  static const Tensor& defined(const Tensor& tensor, const char* argument) {
    require(tensor.defined(), argument, " must be a tensor, got None");
    return tensor;
  }

  void check_kind(const Tensor& tensor, const char* argument, Type type) const {
    const Type actual = type_of(tensor, argument);
    require(actual == type, argument, " must have dtype ", name_of(type), ", got ",
            name_of(actual));
    require(device_of(tensor) == device_, argument, " must be on the same device as the input");
  }

  Operand operand(const Tensor& tensor, const char* argument, Side side, Type type) {
    void* const data = const_cast<void*>(tensor.const_data_ptr());
    require(data != nullptr, argument, " has no storage");
    if (takes_views_) return {data, type, layout_.strides_of(tensor, side)};
    if (layout_.is_dense(tensor, side)) return {data, type};
    torch::stable::copy_(copies_.emplace_back(fresh(layout_, side, type)), tensor);
    return {copies_.back().data_ptr(), type};
  }

  Tensor allocate(Type type, int stacked) const {
    return fresh(asked_ && takes_views_ ? *asked_ : layout_, dest_side_, type, stacked);
  }

  Operand written(const Tensor& result, Type type) const {
    return {result.data_ptr(), type, asked_ ? layout_.strides_of(result, dest_side_) : Strides{}};
  }

  // An input in another order is pooled as it lies if its result is the cheaper to copy.
  void choose_order(const Tensor& first, bool row_major) {
    const int64_t inputs = layout_.volume(Side::Input), outputs = layout_.volume(Side::Output);
    // Offsets are copied too, which breaks a tie.
    const bool cheaper = row_major ? outputs < inputs : outputs <= inputs;
    const bool may_follow = job.op == Op::Pool && !job.is_of(Family::Statistic);  // `kept` is dense
    const bool follows =
        may_follow && cheaper && has_elements_ && !layout_.is_dense(first, first_side_);
    if (!follows && (!row_major || layout_.has_pooled_sorted())) return;
    asked_.emplace(layout_);
    if (follows) layout_.follow(first);
    if (row_major) layout_.sort_pooled();
    if (layout_.order().equals(asked_->order())) asked_.reset();
  }

  Tensor fresh(const Layout& layout, Side side, Type type, int stacked = 1) const {
    if (stacked == 1) return fresh(layout.sizes(side), layout.strides(side), type);
    Ints sizes = layout.sizes(side), strides = layout.strides(side);
    sizes.push_back(stacked), strides.push_back(layout.volume(side));
    checked_product(layout.volume(side), stacked, "the number of elements");
    return fresh(sizes, strides, type);
  }

  Tensor fresh(const Ints& sizes, const Ints& strides, Type type) const {
    Tensor tensor = empty(sizes, strides, type, device_);
    Backend::will_fill(tensor.data_ptr(), tensor.numel() * bytes_of(type));
    return tensor;
  }

  const Side dest_side_, first_side_;
  Layout layout_;                // of the job
  std::optional<Layout> asked_;  // of the result, if it differs
  const Device device_;
  Type own_type_;  // of the first tensor
  const bool takes_views_, has_elements_;
  std::vector<Tensor> copies_;
};

}  // namespace torch_pool
