// Geometries that once found a fault. Each is checked with many types, values and tilings.
#pragma once

#include "naive.h"

namespace torch_pool::testing {

// Pooled dimensions are {true, input_size, output_size, kernel, stride, dilation, before, after}.
inline std::vector<std::vector<Dimension>> regressions() {
  return {
      {pass_through(8), {true, 48, 47, 42, 1, 1, 20, 20}},
      {pass_through(13),
       {true, 1, 3, 3, 3, 1, 5, 3},
       {true, 1, 1, 3, 2, 1, 1, 1},
       {true, 3, 1, 7, 7, 1, 3, 3},
       pass_through(2),
       {true, 2, 1, 2, 1, 1, 0, 0}},
      {pass_through(1), {true, 502, 502, 3, 1, 1, 1, 1}, pass_through(3)},
      {pass_through(1), {true, 7, 3, 5, 1, 1, 0, 0}},
      {pass_through(9),
       {true, 9, 7, 3, 2, 1, 1, 5},
       {true, 2, 1, 17, 1, 1, 2, 2},
       pass_through(2),
       {true, 2, 1, 1, 4, 1, 0, 0},
       pass_through(2)},
      {pass_through(1), {true, 636, 103, 2, 2, 1, 0, 4}},
      {pass_through(52), {true, 3, 1, 2, 2, 1, 0, 0}, {true, 6, 3, 3, 0, 1, 0, 0}},
      {pass_through(6), {true, 33, 17, 1, 2, 1, 0, 0}, {true, 7, 4, 1, 2, 1, 0, 0}},
      {pass_through(3), {true, 2, 4, 9, 1000, 1, 2000, 2000}},
      {pass_through(6), {true, 371, 5, 4, 100, 1, 30, 2}},
      {pass_through(6), {true, 500, 8, 2, 64, 1, 1, 1}},
      {pass_through(2), {true, 150, 51, 34, 1, 3, 0, 0}},
      // On CUDA, the short dimension leaves no room for a buffer.
      {pass_through(1), {true, 300, 261, 40, 1, 1, 0, 0}, {true, 1, 1, 3, 1, 1, 1, 1}},
      {pass_through(1), {true, 2, 1, 2, 1, 1, 0, 0}, {true, 330, 70, 270, 1, 1, 5, 4}},
      {pass_through(1), {true, 330, 70, 270, 1, 1, 5, 4}, {true, 2, 1, 2, 1, 1, 0, 0}},
  };
}

}  // namespace torch_pool::testing
