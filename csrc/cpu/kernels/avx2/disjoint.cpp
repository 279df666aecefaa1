#define POOL_X86 32
#define POOL_FAMILY "cpu/kernels/disjoint.h"
#include "cpu/kernels/compiled.h"
