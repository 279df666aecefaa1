// The operators for any back end. `Backend` derives from BasicBackend and has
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
    add<extreme>(library, "extreme");
    add<extreme_offsets>(library, "extreme_offsets");
    add<sum<Op::Sum>>(library, "sum");
    add<sum<Op::Spread>>(library, "spread");
    add<by_offsets<Op::Gather>>(library, "gather");
    add<by_offsets<Op::Scatter>>(library, "scatter");
    add<indices>(library, "indices");
    add<tied<Op::TiedSum>>(library, "tied_sum");
    add<tied<Op::TiedSpread>>(library, "tied_spread");
    add<by_indices<Op::Take>>(library, "take");
    add<by_indices<Op::Put>>(library, "put");
  }

 private:
  template <auto Function, class Library>
  static void add(Library& library, const std::string& name) {
    library.impl(name.c_str(), boxed<Function>);
    library.impl((name + ".packed").c_str(), boxed<Function, PackedStack>);
  }
};

}  // namespace torch_pool
