// What check_kernels.cpp is linked with: cpu_backend.cpp or cuda_backend.cpp.
#pragma once

#include <functional>
#include <string>
#include <vector>

#include "core/reductions/table.h"

namespace torch_pool::testing {

struct Backend {
  std::string name;
  // `variant` varies how the work is cut up. `threads` must not change a single bit.
  std::function<void(const Job&, uint64_t variant, int threads)> run;
  // The names of the routes that it has not yet chosen by itself.
  std::function<std::string()> unreached = [] { return ""; };
  bool is_cpu = false;
  size_t max_view_rank = 64;
};

// With a route's name, they take that route wherever it applies. Throws if there is no such route.
std::vector<Backend> backends(const std::string& route);

}  // namespace torch_pool::testing
