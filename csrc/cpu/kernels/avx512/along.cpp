#define POOL_X86 64
#define POOL_FAMILY "cpu/kernels/along.h"
#include "cpu/kernels/compiled.h"
