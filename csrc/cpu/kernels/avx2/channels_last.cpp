#define POOL_X86 32
#define POOL_FAMILY "cpu/kernels/channels_last.h"
#include "cpu/kernels/compiled.h"
