// Pooling by definition, on a list of each window's inputs. It uses none of the kernels' geometry.
#pragma once

#include <cmath>
#include <vector>

#include "core/job.h"

namespace torch_pool::testing {

// One dimension as it is passed to an operator.
struct Dimension {
  bool pooled;
  int64_t input_size, output_size, kernel, stride, dilation, before, after;
};

inline Dimension pass_through(int64_t size) { return {false, size, size, 1, 1, 1, 0, 0}; }

struct Window {
  std::vector<int64_t> inputs;   // flat positions, in row-major order
  std::vector<int64_t> indices;  // the same, among the pooled dimensions
  double padded_taps = 1;
};

inline Window window_along(const Dimension& dim, int64_t i) {
  Window window;
  if (dim.stride == 0) {
    for (int64_t p = i * dim.input_size / dim.output_size;
         p * dim.output_size < (i + 1) * dim.input_size; ++p) {
      window.inputs.push_back(p);
    }
    window.padded_taps = window.inputs.size();
    return window;
  }
  const int64_t start = i * dim.stride - dim.before;
  const int64_t last = start + (dim.kernel - 1) * dim.dilation;
  for (int64_t p = max(start, 0); p < dim.input_size && p <= last; ++p) {
    if ((p - start) % dim.dilation == 0) window.inputs.push_back(p);
  }
  window.padded_taps = (min(last, dim.input_size + dim.after - 1) - start) / dim.dilation + 1;
  return window;
}

inline std::vector<Window> list_windows(const std::vector<Dimension>& dims) {
  std::vector<Window> windows = {{{0}, {0}}};
  for (const Dimension& dim : dims) {
    std::vector<Window> along, grown;
    for (int64_t i = 0; i < dim.output_size; ++i) along.push_back(window_along(dim, i));
    grown.reserve(windows.size() * along.size());
    for (const Window& outer : windows) {
      for (const Window& own : along) {
        Window& both = grown.emplace_back();
        both.padded_taps = outer.padded_taps * own.padded_taps;
        both.inputs.reserve(outer.inputs.size() * own.inputs.size());
        both.indices.reserve(both.inputs.capacity());
        for (size_t t = 0; t < outer.inputs.size(); ++t) {
          for (const int64_t p : own.inputs) {
            both.inputs.push_back(outer.inputs[t] * dim.input_size + p);
            both.indices.push_back(dim.pooled ? outer.indices[t] * dim.input_size + p
                                              : outer.indices[t]);
          }
        }
      }
    }
    windows = std::move(grown);
  }
  return windows;
}

using Values = std::vector<double>;

// The winner's number among the window's inputs, or -1.
inline int64_t winner(const Window& window, const Values& input, bool minimum) {
  int64_t best = -1;
  for (size_t t = 0; t < window.inputs.size(); ++t) {
    const double value = input[window.inputs[t]];
    if (best < 0 || std::isnan(value) ||
        (minimum ? value < input[window.inputs[best]] : value > input[window.inputs[best]])) {
      best = t;
    }
  }
  return best;
}

inline double divisor_of(const Window& window, const Job& job) {
  if (job.counting == Counting::Constant) return job.divisor;
  return job.counting == Counting::Padded ? window.padded_taps : max(window.inputs.size(), 1);
}

}  // namespace torch_pool::testing
