#define POOL_X86 32
#define POOL_FAMILY "cpu/kernels/small.h"
#include "cpu/kernels/compiled.h"
