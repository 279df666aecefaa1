#define POOL_X86 0
#define POOL_FAMILY "cpu/kernels/general.h"
#include "cpu/kernels/compiled.h"
