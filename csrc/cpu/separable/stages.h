// The routes for long windows and idle lanes, and the step that only converts.
#pragma once

#include "cpu/plan/stage.h"

namespace torch_pool::cpu {

Condition along_applies, transposed_applies, sliding_applies, long_applies;
SetUp set_up_along, set_up_transposed, set_up_long;
MakeStage make_along, make_transposed, make_sliding, make_long, make_conversion;

// For the along kernel, which reads up to four windows at once, this many bytes apart.
inline int64_t prefetch_distance(int64_t pitch) { return greater(4 * pitch, kPrefetchBytes); }

// Whether each window is one run of memory.
inline bool taps_are_adjacent(const Problem& problem, const Step& step) {
  return step.last == problem.geometry.rank - 1 && problem.geometry.axes[step.last].dilation == 1;
}

}  // namespace torch_pool::cpu
