// SSE2 on x86, NEON on Arm: what target.h chooses by default.
#include "cpu/simd/kernel_table.h"
