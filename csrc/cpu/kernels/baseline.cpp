// SSE2 on x86, NEON on Arm.
#define POOL_TARGET cpu::baseline
// The tests widen it, to run AVX-512's lane counts on any CPU.
#ifndef POOL_BASELINE_BYTES
#define POOL_BASELINE_BYTES 16
#endif
#define POOL_VECTOR_BYTES POOL_BASELINE_BYTES
#define POOL_X86 0
#include "cpu/kernels/all.h"
