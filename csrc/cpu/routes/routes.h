// The parts of each route, which are in the file that has its name. routes.cpp has the table.
#pragma once

#include "cpu/plan/route.h"

namespace torch_pool::cpu {

Condition disjoint_applies, planar_applies, channels_last_applies, along_applies, blocks_applies,
    shuffled_applies;
SetUp set_up_scatter, set_up_disjoint, set_up_planar, set_up_channels_last, set_up_along,
    set_up_shuffled, set_up_transposed, set_up_long, set_up_general, set_up_footprint,
    set_up_separable;
MakeRunner make_scatter, make_disjoint, make_planar, make_channels_last, make_along, make_blocks,
    make_shuffled, make_transposed, make_sliding, make_long, make_general, make_footprint;

}  // namespace torch_pool::cpu
