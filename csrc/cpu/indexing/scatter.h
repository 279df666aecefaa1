// Max backward by one store for each window, at a cost that does not depend on the window's size.
#pragma once

#include "cpu/plan/stage.h"

namespace torch_pool::cpu {

Condition scatter_applies;
SetUp set_up_scatter;
MakeStage make_scatter;

// The other routes compare each offset with those of an input's taps, which must be plain bytes.
bool offsets_can_be_compared(const Problem& problem);

}  // namespace torch_pool::cpu
