#if defined(__x86_64__)
#define POOL_TARGET cpu::avx512
#define POOL_VECTOR_BYTES 64
#define POOL_X86 64
#define POOL_FEATURES "avx2,f16c,avx512f,avx512bw,avx512dq,avx512vl"
#include "cpu/kernels/compiled.h"
#endif
