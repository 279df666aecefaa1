// A network that finds the key of one rank: Batcher's merge exchange, without the steps that the
// rank does not depend on.
#pragma once

#include <algorithm>
#include <vector>

#include "cpu/kernels/network_params.h"

namespace torch_pool::cpu {

// It leaves rows 0 to taps - 1 as they are, and works in the next as many. So row 0 is free to say
// that a result is not needed.
struct Network {
  std::vector<Exchange> steps;
  int result_row;

  Network(int taps, int rank) : result_row(rank + (taps > 1 ? taps : 0)) {
    std::vector<std::pair<int, int>> pairs;
    int top = 1;
    while (2 * top < taps) top *= 2;
    for (int bit = top; bit > 0; bit /= 2) {
      for (int distance = bit, wanted = 0, limit = top;;
           distance = limit - bit, wanted = bit, limit /= 2) {
        for (int i = 0; i + distance < taps; ++i) {
          if ((i & bit) == wanted) pairs.push_back({i, i + distance});
        }
        if (limit == bit) break;
      }
    }
    std::vector<char> needed(taps), moved(taps);
    needed[rank] = true;
    for (auto pair = pairs.rbegin(); pair != pairs.rend(); ++pair) {
      const auto [a, b] = *pair;
      if (!needed[a] && !needed[b]) continue;
      steps.push_back({uint16_t(a), uint16_t(b), uint16_t(needed[a] * (taps + a)),
                       uint16_t(needed[b] * (taps + b))});
      needed[a] = needed[b] = true;
    }
    std::reverse(steps.begin(), steps.end());
    for (Exchange& step : steps) {
      for (uint16_t* row : {&step.a, &step.b}) *row += std::exchange(moved[*row], true) * taps;
    }
  }
};

}  // namespace torch_pool::cpu
