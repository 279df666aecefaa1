// The operators and their schemas, for any back end. `Backend` derives from BasicBackend and has
// run(const Job&, Device).
#pragma once

#include <string>
#include <tuple>

#include "ops/boxing.h"
#include "ops/call.h"

namespace torch_pool {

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
    const Tensor offsets = call.allocate(Side::Output, call.offset_type());
    call.job.minimum = minimum;
    call.job.offsets = offsets.data_ptr();
    const Tensor values = call.run();
    return {values, call.in_order(offsets, call.offset_type())};
  }

  template <Op Which>
  static Tensor sum(const Tensor& input, const Ints& windows, const Ints& order, int64_t counting,
                    int64_t divisor) {
    const auto integers_become = Which == Op::Sum ? std::optional(Type::Float32) : std::nullopt;
    Call<Backend> call(Which, input, windows, order, false, integers_become);
    require(0 <= counting && counting <= 2, "counting must be 0, 1 or 2, got ", counting);
    require(divisor != 0, "divisor must not be 0");
    require(is_float(call.job.type) || (counting == 0 && divisor == 1),
            "int64 cannot be averaged here");
    call.job.counting = Counting(counting);
    call.job.divisor = divisor;
    return call.run();
  }

  static Tensor integer_sum(const Tensor& input, const Ints& windows, const Ints& order) {
    Call<Backend> call(Op::Sum, input, windows, order, false, Type::Int64);
    require(call.job.type == Type::Int64, "input must have integers, got ", name_of(call.job.type));
    return call.run();
  }

  template <Op Which>
  static Tensor by_offsets(const Tensor& input, const Tensor& offsets, const Ints& windows,
                           const Ints& order) {
    Call<Backend> call(Which, input, windows, order, true);
    call.job.offsets = call.read(offsets, "offsets", Side::Output, call.offset_type());
    return call.run();
  }

  static Tensor indices(const Tensor& offsets, const Ints& windows, const Ints& order) {
    Call<Backend> call(Op::Indices, offsets, windows, order, true);
    call.job.offsets = call.read(offsets, "offsets", Side::Output, call.offset_type());
    return call.run(Type::Int64);
  }

  template <Op Which>
  static Tensor tied(const Tensor& input, const Tensor& input_keys, const Tensor& output_keys,
                     const Ints& windows, const Ints& order) {
    Call<Backend> call(Which, input, windows, order, false);
    call.job.input_keys = call.read(input_keys, "input_keys", Side::Input, call.job.type);
    call.job.output_keys = call.read(output_keys, "output_keys", Side::Output, call.job.type);
    return call.run();
  }

  template <Op Which>
  static Tensor by_indices(const Tensor& input, const Tensor& indices, const Ints& windows,
                           const Ints& order) {
    Call<Backend> call(Which, input, windows, order, true);
    call.job.indices =
        static_cast<const int64_t*>(call.read(indices, "indices", Side::Output, Type::Int64));
    return call.run();
  }

  // Declares the schemas, which one library must do for all.
  template <class Library>
  static void define(Library& library) {
    for (const Row& row : table()) {
      const std::string ints = ", SymInt[] windows, int[] order" + row.options;
      library.def((row.name + "(" + row.tensors + ints + ") -> " + row.result).c_str());
      library.def((row.name + ".packed(" + row.tensors + ", str packed) -> " + row.result).c_str());
    }
  }

  template <class Library>
  static void implement(Library& library) {
    for (const Row& row : table()) {
      library.impl(row.name.c_str(), row.kernels.boxed);
      library.impl((row.name + ".packed").c_str(), row.kernels.packed);
    }
  }

 private:
  struct Row {
    std::string name;
    BoxedKernels kernels;
    std::string tensors, options = "", result = "Tensor";
  };

  // See Op in core/job.h, Note [Arguments] in layout.h and Note [Packed] in boxing.h.
  static std::vector<Row> table() {
    const std::string keys = ", Tensor input_keys, Tensor output_keys";
    const std::string divisor = ", int counting, SymInt divisor";
    return {
        {"extreme", kBoxed<extreme>, "Tensor input", ", bool minimum"},
        {"extreme_offsets", kBoxed<extreme_offsets>, "Tensor input", ", bool minimum",
         "(Tensor, Tensor)"},
        {"max_backward", kBoxed<by_offsets<Op::MaxBackward>>, "Tensor grad_output, Tensor offsets"},
        {"sum", kBoxed<sum<Op::Sum>>, "Tensor input", divisor},
        {"sum_backward", kBoxed<sum<Op::SumBackward>>, "Tensor grad_output", divisor},
        {"integer_sum", kBoxed<integer_sum>, "Tensor input"},
        {"gather", kBoxed<by_offsets<Op::Gather>>, "Tensor input, Tensor offsets"},
        {"indices", kBoxed<indices>, "Tensor offsets"},
        {"tied_sum", kBoxed<tied<Op::TiedSum>>, "Tensor input" + keys},
        {"tied_sum_backward", kBoxed<tied<Op::TiedSumBackward>>, "Tensor grad_output" + keys},
        {"take", kBoxed<by_indices<Op::Take>>, "Tensor input, Tensor indices"},
        {"put", kBoxed<by_indices<Op::Put>>, "Tensor input, Tensor indices"},
    };
  }
};

}  // namespace torch_pool
