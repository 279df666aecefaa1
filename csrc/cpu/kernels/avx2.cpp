#if defined(__x86_64__)
#define POOL_TARGET cpu::avx2
#define POOL_VECTOR_BYTES 32
#define POOL_X86 32
#define POOL_FEATURES "avx2,f16c"
#include "cpu/kernels/compiled.h"
#endif
