#define POOL_X86 64
#define POOL_FAMILY "cpu/kernels/general.h"
#include "cpu/kernels/compiled.h"
