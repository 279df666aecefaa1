// The ways to select, and the keys that they sort out.
#pragma once

#include "cpu/tiles/tensor_reader.h"

namespace torch_pool::cpu {

bool fits_a_network(const Staging& staging);
std::unique_ptr<Worker> make_by_network(const Staging& staging);
std::unique_ptr<Worker> make_by_digits(const Staging& staging);  // for any window

// Tiles of the padded input as keys; see Note [Ties] in core/reductions/extreme.h.
class KeyReader {
 public:
  explicit KeyReader(const Staging& staging)
      : lane_(staging.plan.problem.lane),
        input_(staging, &Axis::input_size, staging.job.source, lane_, Filler::Unmasked),
        key_(staging.plan.problem.kernels->key(KeyOp::ForMaximum)) {
    const bool are_all_alike = !staging.job.mask && !staging.geometry.unfolded;
    if (!are_all_alike)
      ones_.emplace(staging, &Axis::input_size, ones_of(Type::Float64), Type::Float64);
  }

  const View& whole() const { return input_.whole(); }

  void read_into(const View& tile, const View& keys) {
    const View& input = input_.read(tile);
    for_each_slabs(input, keys, 0, -1, [&](const Slabs& slabs, int64_t length) {
      key_({input.values, keys.values, slabs, length});
    });
  }

  // For how many elements each position stands, as dense doubles. Null if all stand for one.
  const double* weights_of(const View& tile) {
    if (!ones_) return nullptr;
    View weights = tile;
    weights.format = {Type::Float64, 0};
    buffer_.hold(weights);
    ones_->read_into(tile, weights);
    return static_cast<const double*>(weights.values);
  }

 private:
  const Type lane_;
  TensorReader input_;
  std::optional<TensorReader> ones_;
  const KeyKernel key_;
  Buffer buffer_;
};

}  // namespace torch_pool::cpu
