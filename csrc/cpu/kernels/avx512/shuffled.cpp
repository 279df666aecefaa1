#define POOL_X86 64
#define POOL_FAMILY "cpu/kernels/shuffled.h"
#include "cpu/kernels/compiled.h"
