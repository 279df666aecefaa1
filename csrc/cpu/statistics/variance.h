// Variances, and their gradient.
//
// Note [Variance]
// Parts of a window are merged by their counts, means and squared deviations (Chan, Golub and
// LeVeque, 1979), so nothing large is subtracted. A float near 10,000 would round a mean to 0.001,
// so a mean is one of the elements, its anchor, plus a small rest.
//
// Forward keeps each window's anchor, rest and slope. An input's gradient is then the sum over its
// windows of gradient * slope * (input - mean). That is a straight line in the input, and lines are
// merged as well.
#pragma once

#include "cpu/staging/tensor_reader.h"

namespace torch_pool::cpu {

std::unique_ptr<Worker> make_variance(const Staging& staging);

// The source of the reduction VarianceBackward, and its last step.
class LineReader : public Reader {
 public:
  explicit LineReader(const Staging& staging);

  const View& read(const View& windows) override;

  // Puts the lines' values at the inputs in the first field. There must be room for a fourth.
  void evaluate(const View& tile, const View& lines);

 private:
  const Staging& staging_;
  std::vector<std::unique_ptr<TensorReader>> fields_;
  TensorReader input_;
  View view_;
  Buffer buffer_;
};

}  // namespace torch_pool::cpu
