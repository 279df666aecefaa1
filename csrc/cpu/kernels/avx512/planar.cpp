#define POOL_X86 64
#define POOL_FAMILY "cpu/kernels/planar.h"
#include "cpu/kernels/compiled.h"
