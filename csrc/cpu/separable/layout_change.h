// Changes between the default layout and channels-last, several times faster than torch's copy.
#pragma once

#include "cpu/machine.h"

namespace torch_pool::cpu {

// [outer, rows, columns] to [outer, columns, rows].
struct Matrices {
  int64_t outer, rows, columns;
};

// Returns false, having done nothing, if no kernel fits.
bool transpose(const void* source, void* dest, Matrices shape, int element_bytes,
               const Machine& machine);

}  // namespace torch_pool::cpu
