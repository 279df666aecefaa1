// The operators for any back end: checks, allocation, and a Job. `Backend` derives from
// BasicBackend and has run(const Job&, Device).
#pragma once

#include <optional>
#include <tuple>

#include "ops/layout.h"

namespace torch_pool {

struct BasicBackend {
  // Told of each fresh tensor.
  static void will_fill(void*, int64_t /*bytes*/) {}
  // May copy [outer, rows, columns] to [outer, columns, rows]; otherwise torch does.
  static bool transpose(const void*, void*, std::array<int64_t, 3>, int /*element_bytes*/) {
    return false;
  }
};

template <class Backend>
class Call {
 public:
  Call(Op op, const Tensor& first, const Ints& windows, const Ints& order, bool row_major)
      : dest_side_(writes_cells(op) ? Side::Cells : Side::Windows),
        source_side_(writes_cells(op) || op == Op::Indices ? Side::Windows : Side::Cells),
        layout_(defined(first, "input"), source_side_, windows, order),
        dest_strides_(layout_.strides(dest_side_)),
        reordered_(row_major && layout_.sort_pooled()),
        device_(device_of(first)),
        has_source_(first.numel() > 0) {
    layout_.strides(source_side_);  // sizes beside a zero may overflow
    job.op = op;
    job.type = type_of(first, "input");
    require(supports(op, job.type), "input cannot have dtype ", name_of(job.type), " here");
    require((op != Op::TiedSum && op != Op::TiedSpread) || layout_.pooled_count() == 1,
            "windows must have one dimension here, got ", layout_.pooled_count());
    job.geometry = op == Op::Take || op == Op::Put ? layout_.flat_geometry() : layout_.geometry();
    if (op != Op::Indices) job.source = read(first, "input", source_side_, job.type);
  }

  // The tensor's elements, dense in the order of the job.
  void* read(const Tensor& tensor, const char* argument, Side side, Type type) {
    layout_.check_shape(defined(tensor, argument), side, argument);
    const Type actual = type_of(tensor, argument);
    require(actual == type, argument, " must have dtype ", name_of(type), ", got ",
            name_of(actual));
    require(device_of(tensor) == device_, argument, " must be on the same device as the input");
    if (tensor.numel() == 0) return nullptr;
    require(tensor.const_data_ptr() != nullptr, argument, " has no storage");
    if (layout_.is_dense(tensor)) return const_cast<void*>(tensor.const_data_ptr());
    copies_.push_back(allocate(side, type));
    void* copy = copies_.back().data_ptr();
    const auto shape = layout_.as_transposed(tensor);
    if (!shape || !Backend::transpose(tensor.const_data_ptr(), copy, *shape, bytes_of(type))) {
      torch::stable::copy_(copies_.back(), tensor);
    }
    return copy;
  }

  Type offset_type() const {
    const int bytes = job.geometry.offset_bytes();
    return bytes == 1   ? Type::UInt8
           : bytes == 2 ? Type::Int16
           : bytes == 4 ? Type::Int32
                        : Type::Int64;
  }

  Tensor allocate(Side side, Type type) const { return fresh(side, layout_.strides(side), type); }

  Tensor run(Type type) {
    Tensor dest = reordered_ ? allocate(dest_side_, type) : fresh(dest_side_, dest_strides_, type);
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
    if (!reordered_) return result;
    Tensor ordered = fresh(dest_side_, dest_strides_, type);
    return torch::stable::copy_(ordered, result);
  }

  Job job = {};

 private:
  static const Tensor& defined(const Tensor& tensor, const char* argument) {
    require(tensor.defined(), argument, " must be a tensor, got None");
    return tensor;
  }

  Tensor fresh(Side side, const Ints& strides, Type type) const {
    Tensor tensor = empty(layout_.sizes(side), strides, type, device_);
    Backend::will_fill(tensor.data_ptr(), tensor.numel() * bytes_of(type));
    return tensor;
  }

  const Side dest_side_, source_side_;
  Layout layout_;
  const Ints dest_strides_;
  const bool reordered_;
  const Device device_;
  const bool has_source_;
  std::vector<Tensor> copies_;
};

template <class Backend>
struct Operators {
  static Tensor extreme(const Tensor& input, const Ints& windows, const Ints& order, bool minimum) {
    Call<Backend> call(Op::Extreme, input, windows, order, false);
    call.job.minimum = minimum;
    return call.run();
  }

  static std::tuple<Tensor, Tensor> extreme_offsets(const Tensor& input, const Ints& windows,
                                                    const Ints& order, bool minimum) {
    Call<Backend> call(Op::Extreme, input, windows, order, true);
    const Tensor offsets = call.allocate(Side::Windows, call.offset_type());
    call.job.minimum = minimum;
    call.job.offsets = offsets.data_ptr();
    const Tensor values = call.run();
    return {values, call.in_order(offsets, call.offset_type())};
  }

  template <Op Which>
  static Tensor sum(const Tensor& input, const Ints& windows, const Ints& order, int64_t counting,
                    int64_t divisor) {
    Call<Backend> call(Which, input, windows, order, false);
    require(0 <= counting && counting <= 2, "counting must be 0, 1 or 2, got ", counting);
    require(divisor != 0, "divisor must not be 0");
    require(is_float(call.job.type) || (counting == 0 && divisor == 1),
            "int64 cannot be averaged here");
    call.job.counting = Counting(counting);
    call.job.divisor = divisor;
    return call.run();
  }

  template <Op Which>
  static Tensor by_offsets(const Tensor& input, const Tensor& offsets, const Ints& windows,
                           const Ints& order) {
    Call<Backend> call(Which, input, windows, order, true);
    call.job.offsets = call.read(offsets, "offsets", Side::Windows, call.offset_type());
    return call.run();
  }

  static Tensor indices(const Tensor& offsets, const Ints& windows, const Ints& order) {
    Call<Backend> call(Op::Indices, offsets, windows, order, true);
    call.job.offsets = call.read(offsets, "offsets", Side::Windows, call.offset_type());
    return call.run(Type::Int64);
  }

  template <Op Which>
  static Tensor tied(const Tensor& input, const Tensor& cell_keys, const Tensor& window_keys,
                     const Ints& windows, const Ints& order) {
    Call<Backend> call(Which, input, windows, order, false);
    call.job.cell_keys = call.read(cell_keys, "cell_keys", Side::Cells, call.job.type);
    call.job.window_keys = call.read(window_keys, "window_keys", Side::Windows, call.job.type);
    return call.run();
  }

  template <Op Which>
  static Tensor by_indices(const Tensor& input, const Tensor& indices, const Ints& windows,
                           const Ints& order) {
    Call<Backend> call(Which, input, windows, order, true);
    call.job.indices =
        static_cast<const int64_t*>(call.read(indices, "indices", Side::Windows, Type::Int64));
    return call.run();
  }

  template <class Library>
  static void implement(Library& library) {
    library.impl("extreme", boxed<extreme>);
    library.impl("extreme.fixed", boxed<extreme>);
    library.impl("sum.fixed", boxed<sum<Op::Sum>>);
    library.impl("extreme_offsets", boxed<extreme_offsets>);
    library.impl("sum", boxed<sum<Op::Sum>>);
    library.impl("spread", boxed<sum<Op::Spread>>);
    library.impl("gather", boxed<by_offsets<Op::Gather>>);
    library.impl("scatter", boxed<by_offsets<Op::Scatter>>);
    library.impl("indices", boxed<indices>);
    library.impl("tied_sum", boxed<tied<Op::TiedSum>>);
    library.impl("tied_spread", boxed<tied<Op::TiedSpread>>);
    library.impl("take", boxed<by_indices<Op::Take>>);
    library.impl("put", boxed<by_indices<Op::Put>>);
  }
};

}  // namespace torch_pool
