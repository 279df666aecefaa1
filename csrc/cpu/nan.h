// Note [NaN]
// The kernels take plain maxima, which are right for every window without a NaN, and report whether
// they met one. Such a tile is pooled a second time, on markers that are zero for a number and rise
// with the position for a NaN. A positive result means NaN, and its winner is the last of them.
#pragma once

#include "core/job.h"
#include "cpu/box.h"

namespace torch_pool::cpu {

// A marker, in a lane, for each of the job's sources in `box`.
void mark_nans(const Job& job, const Box& box, int lane_bytes, void* markers);

// Corrects a run of the job's results, given the pooled markers and their labels, if any.
void write_nans(const Job& job, Range run, int lane_bytes, const void* markers, const void* labels);

}  // namespace torch_pool::cpu
