// The operators that move single elements and need no plan. See Op in core/job.h.
#pragma once

#include "core/job.h"
#include "cpu/machine/machine.h"

namespace torch_pool::cpu {

using Operator = void(const Job&, const Machine&);

Operator gather, indices;  // gather.cpp; they skip an offset that leads outside the tensor
Operator unpool,
    unpool_backward;  // unpool.cpp; they skip index -1, and throw on others out of range

}  // namespace torch_pool::cpu
