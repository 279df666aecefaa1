#define POOL_X86 32
#define POOL_FAMILY "cpu/kernels/planar.h"
#include "cpu/kernels/compiled.h"
