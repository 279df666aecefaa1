// Which windows the fused kernels take.
#pragma once

#include "cpu/plan.h"

namespace torch_pool::cpu {

constexpr int64_t kMargin = 512;  // how far a chunk's lanes may lie outside a line

// The fused kernel that takes these windows faster than separate passes would, if any.
Fusing choose_fusing(const Plan& plan);

// The farthest that lanes move to bring a tap of the last dimension into place.
int64_t shifts_of(const Axis& axis, bool backward);

// How many elements the taps of Flat may lie from their destination.
int64_t flat_reach(const Geometry& geometry);

}  // namespace torch_pool::cpu
