#define POOL_X86 0
#define POOL_FAMILY "cpu/kernels/sliding.h"
#include "cpu/kernels/compiled.h"
