#define POOL_X86 0
#define POOL_FAMILY "cpu/kernels/along.h"
#include "cpu/kernels/compiled.h"
