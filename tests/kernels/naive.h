// Pooling by definition, on a list of each window's inputs. It uses none of the kernels' geometry.
#pragma once

#include <cmath>
#include <map>
#include <vector>

#include "core/job.h"

namespace torch_pool::testing {

// One dimension as it is passed to an operator.
struct Dimension {
  bool pooled;
  int64_t input_size, output_size, kernel, stride, dilation, before, after;
};

inline Dimension pass_through(int64_t size) { return {false, size, size, 1, 1, 1, 0, 0}; }

constexpr int64_t kZero = -1;  // the position of a padded zero

// Its elements, in row-major order. Neighbours in the padding that are alike are listed once.
struct Window {
  std::vector<int64_t> inputs;   // flat positions
  std::vector<int64_t> indices;  // the same, among the pooled dimensions
  std::vector<double> repeats;
  double padded_taps = 1;

  void add(int64_t input, int64_t index, double count) {
    inputs.push_back(input), indices.push_back(index), repeats.push_back(count);
  }
};

inline Window window_along(const Dimension& dim, int64_t i, Padding padding) {
  Window window;
  const int64_t size = dim.input_size;
  if (dim.stride == 0) {
    for (int64_t p = i * size / dim.output_size; p * dim.output_size < (i + 1) * size; ++p)
      window.add(p, p, 1);
    window.padded_taps = window.inputs.size();
    return window;
  }
  const int64_t start = i * dim.stride - dim.before;
  const int64_t last = min(start + (dim.kernel - 1) * dim.dilation, size + dim.after - 1);
  const auto taps_up_to = [&](int64_t p) {
    return min(p, last) < start ? 0 : (min(p, last) - start) / dim.dilation + 1;
  };
  const auto add_side = [&](int64_t input, int64_t count) {
    if (count && padding == Padding::Zeros) window.add(kZero, kZero, count);
    if (count && padding == Padding::Replicate) window.add(input, input, count);
  };
  add_side(0, taps_up_to(-1));
  const bool is_periodic = padding >= Padding::Reflect;
  const int64_t edge = padding == Padding::Symmetric || size == 1;
  for (int64_t tap = is_periodic ? 0 : taps_up_to(-1);
       tap < taps_up_to(is_periodic ? last : size - 1); ++tap) {
    int64_t p = (start + tap * dim.dilation) %
                (padding == Padding::Circular ? size : 2 * (size - 1 + edge));
    if (padding == Padding::Circular) p = (p + size) % size;
    while (p < 0 || p >= size) p = p < 0 ? -p - edge : 2 * (size - 1) - p + edge;
    window.add(p, p, 1);
  }
  add_side(size - 1, taps_up_to(last) - taps_up_to(size - 1));
  window.padded_taps = taps_up_to(last);
  return window;
}

inline std::vector<Window> list_windows(const std::vector<Dimension>& dims, Padding padding) {
  std::vector<Window> windows = {{{0}, {0}, {1}}};
  for (const Dimension& dim : dims) {
    std::vector<Window> along, grown;
    for (int64_t i = 0; i < dim.output_size; ++i) along.push_back(window_along(dim, i, padding));
    grown.reserve(windows.size() * along.size());
    for (const Window& outer : windows) {
      for (const Window& own : along) {
        Window& both = grown.emplace_back();
        both.padded_taps = outer.padded_taps * own.padded_taps;
        both.inputs.reserve(outer.inputs.size() * own.inputs.size());
        both.indices.reserve(both.inputs.capacity());
        both.repeats.reserve(both.inputs.capacity());
        for (size_t t = 0; t < outer.inputs.size(); ++t) {
          for (size_t u = 0; u < own.inputs.size(); ++u) {
            const int64_t p = own.inputs[u];
            const bool is_zero = p == kZero || outer.inputs[t] == kZero;
            const int64_t index =
                dim.pooled ? outer.indices[t] * dim.input_size + p : outer.indices[t];
            both.add(is_zero ? kZero : outer.inputs[t] * dim.input_size + p,
                     is_zero ? kZero : index, outer.repeats[t] * own.repeats[u]);
          }
        }
      }
    }
    windows = std::move(grown);
  }
  return windows;
}

using Values = std::vector<double>;

// Drops the elements where the mask is 0.
inline void apply_mask(std::vector<Window>& windows, const Values& mask) {
  for (Window& window : windows) {
    Window kept;
    for (size_t t = 0; t < window.inputs.size(); ++t) {
      if (window.inputs[t] == kZero || mask[window.inputs[t]])
        kept.add(window.inputs[t], window.indices[t], window.repeats[t]);
    }
    window = std::move(kept);
  }
}

inline double value_at(const Values& input, int64_t position) {
  return position == kZero ? 0 : input[position];
}

// The winner's number among the window's inputs, or -1.
inline int64_t winner(const Window& window, const Values& input, bool minimum) {
  int64_t best = -1;
  double extreme = 0;
  for (size_t t = 0; t < window.inputs.size(); ++t) {
    const double value = value_at(input, window.inputs[t]);
    if (best < 0 || std::isnan(value) || (minimum ? value < extreme : value > extreme))
      best = t, extreme = value;
  }
  return best;
}

// The same for the element that has `rank` below it.
inline int64_t of_rank(const Window& window, const Values& input, double rank) {
  const int64_t greatest = winner(window, input, false);
  if (greatest < 0 || std::isnan(value_at(input, window.inputs[greatest]))) return greatest;
  std::map<double, double> counts;
  for (size_t t = 0; t < window.inputs.size(); ++t)
    counts[value_at(input, window.inputs[t])] += window.repeats[t];
  auto found = counts.begin();
  for (double seen = found->second; seen <= rank; seen += found->second) ++found;
  int64_t first = 0;
  while (value_at(input, window.inputs[first]) != found->first) ++first;
  return first;
}

inline double mode_of(const Window& window, const Values& input) {
  if (const int64_t tap = winner(window, input, false);
      tap >= 0 && std::isnan(value_at(input, window.inputs[tap])))
    return NAN;
  std::map<double, double> counts;
  for (size_t t = 0; t < window.inputs.size(); ++t)
    counts[value_at(input, window.inputs[t])] += window.repeats[t];
  std::pair<double, double> best = {0, 0};
  for (const auto& entry : counts) {
    if (entry.second > best.second) best = entry;
  }
  return best.first;
}

// The same windows with only the taps where the footprint is true: the union of one-tap windows.
inline std::vector<Window> list_windows(const std::vector<Dimension>& dims, Padding padding,
                                        const std::vector<uint8_t>& footprint) {
  std::vector<Window> windows;
  for (size_t tap = 0; tap < footprint.size(); ++tap) {
    if (!footprint[tap]) continue;
    std::vector<Dimension> single = dims;
    for (size_t d = dims.size(), rest = tap; d-- > 0; rest /= dims[d].kernel)
      single[d].kernel = 1, single[d].before -= rest % dims[d].kernel * dims[d].dilation;
    const std::vector<Window> parts = list_windows(single, padding);
    windows.resize(parts.size(), {{}, {}, {}, 0});
    for (size_t w = 0; w < parts.size(); ++w) {
      windows[w].padded_taps += parts[w].padded_taps;
      if (!parts[w].inputs.empty()) windows[w].add(parts[w].inputs[0], parts[w].indices[0], 1);
    }
  }
  return windows;
}

// The sum of term(position) over the window's elements.
template <class Term>
double sum_over(const Window& window, const Term& term) {
  double total = 0;
  for (size_t t = 0; t < window.inputs.size(); ++t)
    total += window.repeats[t] * term(window.inputs[t]);
  return total;
}

inline double count_of(const Window& window) {
  return sum_over(window, [](int64_t) { return 1; });
}

// Of two inputs: the means, and the sums of the products of deviations from those.
struct Moments {
  double count, means[2], products[2][2];

  Moments(const Window& window, const Values (&inputs)[2]) : count(count_of(window)) {
    for (const int i : {0, 1})
      means[i] =
          sum_over(window, [&](int64_t at) { return value_at(inputs[i], at); }) / max(count, 1);
    for (const int i : {0, 1}) {
      for (const int j : {0, 1}) {
        products[i][j] = sum_over(window, [&](int64_t at) {
          return (value_at(inputs[i], at) - means[i]) * (value_at(inputs[j], at) - means[j]);
        });
      }
    }
  }
};

inline bool are_tied(double a, double b) { return a == b || (std::isnan(a) && std::isnan(b)); }

// The share of the window's gradient that each of its inputs gets.
inline Values shares_of(const Window& window, const Values& input, bool minimum, Ties ties) {
  Values shares(window.inputs.size());
  const int64_t best = winner(window, input, minimum);
  double total = 0;
  for (size_t t = 0; t < shares.size(); ++t) {
    const bool tied =
        are_tied(value_at(input, window.inputs[t]), value_at(input, window.inputs[best]));
    total += shares[t] = ties == Ties::First ? int64_t(t) == best : tied * window.repeats[t];
  }
  for (double& share : shares) share /= ties == Ties::Split ? total : 1;
  return shares;
}

inline double divisor_of(const Window& window, const Job& job) {
  if (job.counting == Counting::Constant) return job.divisor;
  if (job.counting == Counting::Padded && !job.mask.data) return max(window.padded_taps, 1);
  return max(count_of(window), 1);
}

}  // namespace torch_pool::testing
