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
  using Mask = std::optional<Tensor>;
  using Pair = std::tuple<Tensor, Tensor>;

  static Tensor extreme(const Tensor& input, const Mask& mask, const Ints& windows,
                        const Ints& order, bool minimum) {
    Call<Backend> call(Op::Extreme, input, windows, order, false);
    call.read_mask(mask);
    call.job.minimum = minimum;
    return call.run();
  }

  template <bool AsIndices, Op Which = Op::Extreme>
  static Pair winners(const Tensor& input, const Mask& mask, const Ints& windows, const Ints& order,
                      bool minimum) {
    Call<Backend> call(Which, input, windows, order, true);
    call.read_mask(mask);
    const Type type = AsIndices ? Type::Int64 : call.offset_type();
    const Tensor offsets = call.allocate(type);
    call.use_offsets(call.written(offsets));
    call.job.minimum = minimum;
    call.job.as_indices = AsIndices;
    const Tensor values = call.run();
    return {values, call.in_order(offsets, type)};
  }

  // The tie rule changes only its derivatives.
  static Tensor tied_extreme(const Tensor& input, const Mask& mask, const Ints& windows,
                             const Ints& order, bool minimum, int64_t ties) {
    rule(ties, Ties::All);
    return extreme(input, mask, windows, order, minimum);
  }

  template <Op Which>
  static Tensor derivative(const Tensor& first, const Tensor& input, const Mask& mask,
                           const Ints& windows, const Ints& order, bool minimum, int64_t ties) {
    const Ties chosen = rule(ties, Which == Op::ExtremeJvp ? Ties::All : Ties::First);
    Call<Backend> call(Which, first, windows, order, chosen == Ties::First);
    call.job.input = call.read(input, "input", Side::Input, call.job.type);
    call.read_mask(mask);
    call.job.minimum = minimum;
    call.job.ties = chosen;
    return call.run(Which == Op::Switches ? Type::Bool : call.job.type);
  }

  static Tensor switches(const Tensor& input, const Mask& mask, const Ints& windows,
                         const Ints& order, int64_t ties) {
    return derivative<Op::Switches>(input, input, mask, windows, order, false, ties);
  }

  template <Op Which>
  static Tensor sum(const Tensor& input, const Mask& mask, const Ints& windows, const Ints& order,
                    int64_t counting, int64_t divisor) {
    const auto integers_become = Which == Op::Sum ? std::optional(Type::Float32) : std::nullopt;
    Call<Backend> call(Which, input, windows, order, false, integers_become);
    require(0 <= counting && counting <= 2, "counting must be 0, 1 or 2, got ", counting);
    require(divisor != 0, "divisor must not be 0");
    require(Backend::kStages || is_float(call.job.type) || (counting == 0 && divisor == 1),
            "int64 cannot be averaged here");
    call.read_mask(mask);
    call.job.counting = Counting(counting);
    call.job.divisor = divisor;
    return call.run();
  }

  static Tensor integer_sum(const Tensor& input, const Mask& mask, const Ints& windows,
                            const Ints& order) {
    Call<Backend> call(Op::Sum, input, windows, order, false, Type::Int64);
    require(call.job.type == Type::Int64, "input must have integers, got ", name_of(call.job.type));
    call.read_mask(mask);
    return call.run();
  }

  // `correction` is in units of 2^-32.
  template <class Result>
  static Result variance(const Tensor& input, const Mask& mask, const Ints& windows,
                         const Ints& order, int64_t correction, int64_t min_count,
                         bool takes_root) {
    Call<Backend> call(Op::Variance, input, windows, order, false);
    call.read_mask(mask);
    call.job.freedom = {correction * 0x1p-32, double(min_count), takes_root};
    if constexpr (std::is_same_v<Result, Pair>) {
      const Type type = type_of_moments(call.job);
      const Tensor moments = call.allocate(type, kKeptMoments);
      for (int i = 0; i < kKeptMoments; ++i)
        call.job.moments[i] = {
            advance(moments.data_ptr(), moments.numel() / kKeptMoments * i, bytes_of(type))};
      return {call.run(), moments};
    } else {
      return call.run();
    }
  }

  static Tensor variance_backward(const Tensor& grad_output, const Tensor& input, const Mask& mask,
                                  const Tensor& anchors, const Tensor& rests, const Tensor& slopes,
                                  const Ints& windows, const Ints& order) {
    Call<Backend> call(Op::VarianceBackward, grad_output, windows, order, false);
    call.job.input = call.read(input, "input", Side::Input, call.job.type);
    call.read_mask(mask);
    Operand* next = call.job.moments.data();
    for (const Tensor* moment : {&anchors, &rests, &slopes})
      *next++ = call.read(*moment, "a moment", Side::Output, type_of_moments(call.job));
    return call.run();
  }

  static Tensor median(const Tensor& input, const Mask& mask, const Ints& windows,
                       const Ints& order) {
    Call<Backend> call(Op::Median, input, windows, order, false);
    call.read_mask(mask);
    return call.run();
  }

  static Pair median_offsets(const Tensor& input, const Mask& mask, const Ints& windows,
                             const Ints& order) {
    return winners<false, Op::Median>(input, mask, windows, order, false);
  }

  template <Op Which, bool OfMedians = false>
  static Tensor by_offsets(const Tensor& input, const Tensor& offsets, const Ints& windows,
                           const Ints& order) {
    Call<Backend> call(Which, input, windows, order, true);
    call.job.of_medians = OfMedians;
    call.use_offsets(call.read(offsets, "offsets", Side::Output, call.offset_type()));
    return call.run();
  }

  static Tensor indices(const Tensor& offsets, const Ints& windows, const Ints& order) {
    Call<Backend> call(Op::Indices, offsets, windows, order, true);
    call.use_offsets(call.read(offsets, "offsets", Side::Output, call.offset_type()));
    return call.run(Type::Int64);
  }

  template <Op Which>
  static Tensor tied(const Tensor& input, const Tensor& input_keys, const Tensor& output_keys,
                     const Ints& windows, const Ints& order) {
    Call<Backend> call(Which, input, windows, order, false);
    call.job.input_keys = call.read(input_keys, "input_keys", Side::Input, call.job.type).data;
    call.job.output_keys = call.read(output_keys, "output_keys", Side::Output, call.job.type).data;
    return call.run();
  }

  template <Op Which, bool Adds = false>
  static Tensor by_indices(const Tensor& input, const Tensor& indices, const Ints& windows,
                           const Ints& order) {
    Call<Backend> call(Which, input, windows, order, true);
    require(!Adds || (is_float(call.job.type) && bytes_of(call.job.type) > 2),
            "input must have dtype float32 or float64, got ", name_of(call.job.type));
    call.job.adds = Adds;
    call.job.indices =
        static_cast<const int64_t*>(call.read(indices, "indices", Side::Output, Type::Int64).data);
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

  static Ties rule(int64_t ties, Ties least) {
    require(int(least) <= ties && ties <= int(Ties::Split), "ties must be from ", int(least),
            " to 2, got ", ties);
    return Ties(ties);
  }

  // Function, without its second argument.
  template <auto Function>
  struct Unmasked;

  template <class Result, class... Rest, Result (*Function)(const Tensor&, const Mask&, Rest...)>
  struct Unmasked<Function> {
    static Result call(const Tensor& input, Rest... rest) { return Function(input, {}, rest...); }
  };

  // See Op in core/job.h, Note [Arguments] in layout.h and Note [Packed] in boxing.h.
  static std::vector<Row> table() {
    const std::string keys = ", Tensor input_keys, Tensor output_keys";
    const std::string minimum = ", bool minimum", ties = ", int ties";
    const std::string divisor = ", int counting, SymInt divisor", pair = "(Tensor, Tensor)";
    std::vector<Row> rows = {
        {"max_backward", kernels_of<by_offsets<Op::MaxBackward>>(),
         "Tensor grad_output, Tensor offsets"},
        {"gather", kernels_of<by_offsets<Op::Gather>>(), "Tensor input, Tensor offsets"},
        {"indices", kernels_of<indices>(), "Tensor offsets"},
        {"tied_sum", kernels_of<tied<Op::TiedSum>>(), "Tensor input" + keys},
        {"tied_sum_backward", kernels_of<tied<Op::TiedSumBackward>>(), "Tensor grad_output" + keys},
        {"take", kernels_of<by_indices<Op::Take>>(), "Tensor input, Tensor indices"},
        {"put", kernels_of<by_indices<Op::Put>>(), "Tensor input, Tensor indices"},
    };
    add_maskable<extreme>(rows, {"extreme", {}, "Tensor input", minimum});
    add_maskable<winners<false>>(rows, {"extreme_offsets", {}, "Tensor input", minimum, pair});
    add_maskable<sum<Op::Sum>>(rows, {"sum", {}, "Tensor input", divisor});
    add_maskable<sum<Op::SumBackward>>(rows, {"sum_backward", {}, "Tensor grad_output", divisor});
    add_maskable<integer_sum>(rows, {"integer_sum", {}, "Tensor input"});
    if constexpr (Backend::kStages) {
      const std::string input = "Tensor input, Tensor? mask";
      const std::string freedom = ", SymInt correction, SymInt min_count, bool takes_root";
      rows.insert(
          rows.end(),
          {
              {"extreme_indices", kernels_of<winners<true>>(), input, minimum, pair},
              {"add_at", kernels_of<by_indices<Op::Put, true>>(), "Tensor input, Tensor indices"},
              {"tied_extreme", kernels_of<tied_extreme>(), input, minimum + ties},
              {"extreme_jvp", kernels_of<derivative<Op::ExtremeJvp>>(), "Tensor tangent, " + input,
               minimum + ties},
              {"extreme_vjp", kernels_of<derivative<Op::ExtremeVjp>>(),
               "Tensor grad_output, " + input, minimum + ties},
              {"switches", kernels_of<switches>(), input, ties},
              {"variance", kernels_of<variance<Tensor>>(), input, freedom},
              {"variance_moments", kernels_of<variance<Pair>>(), input, freedom, pair},
              {"variance_backward", kernels_of<variance_backward>(),
               "Tensor grad_output, " + input + ", Tensor anchors, Tensor rests, Tensor slopes"},
              {"median", kernels_of<median>(), input},
              {"median_offsets", kernels_of<median_offsets>(), input, "", pair},
              {"median_gather", kernels_of<by_offsets<Op::Gather>>(),
               "Tensor input, Tensor offsets"},
              {"median_backward", kernels_of<by_offsets<Op::MaxBackward, true>>(),
               "Tensor grad_output, Tensor offsets"},
          });
    }
    return rows;
  }

  // The operator without a mask and, if the back end takes one, as "masked_" with it.
  template <auto Function>
  static void add_maskable(std::vector<Row>& rows, Row row) {
    row.kernels = kernels_of<Unmasked<Function>::call>();
    rows.push_back(row);
    if constexpr (Backend::kStages) {
      rows.push_back({"masked_" + row.name, kernels_of<Function>(), row.tensors + ", Tensor? mask",
                      row.options, row.result});
    }
  }
};

}  // namespace torch_pool
