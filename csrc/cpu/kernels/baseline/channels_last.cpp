#define POOL_X86 0
#define POOL_FAMILY "cpu/kernels/channels_last.h"
#include "cpu/kernels/compiled.h"
