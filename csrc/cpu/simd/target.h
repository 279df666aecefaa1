// Switches the compiler to one instruction set. Every kernel header includes this one first.
//
// POOL_X86 chooses it, by the bytes of a vector: 32 is AVX2 and 64 is AVX-512. 0 is the baseline,
// which is SSE2 on x86 and NEON on Arm. POOL_TARGET is then the namespace of its kernels.
//
// Headers that other code shares must be included before the switch. Were their inline functions
// compiled for AVX-512, the linker could hand those copies to code for an older CPU.
#pragma once

#include <algorithm>
#include <cmath>
#include <tuple>
#include <utility>

#include "cpu/simd/buffers.h"

#if POOL_X86 == 64
#define POOL_TARGET cpu::avx512
#define POOL_FEATURES "avx2,f16c,avx512f,avx512bw,avx512dq,avx512vl"
#elif POOL_X86 == 32
#define POOL_TARGET cpu::avx2
#define POOL_FEATURES "avx2,f16c"
#else
#define POOL_TARGET cpu::baseline
#endif

// The tests widen the baseline, to run AVX-512's lane counts on any CPU.
#ifndef POOL_VECTOR_BYTES
#define POOL_VECTOR_BYTES (POOL_X86 ? POOL_X86 : 16)
#endif

#if defined(__aarch64__) && POOL_VECTOR_BYTES == 16
#define POOL_NEON 1
#include <arm_neon.h>
#else
#define POOL_NEON 0
#endif

#if POOL_X86
#include <immintrin.h>

#define POOL_PRAGMA_TEXT(text) _Pragma(#text)
#define POOL_PRAGMA(text) POOL_PRAGMA_TEXT(text)
#if defined(__clang__)  // kernels/compiled.h pops it
POOL_PRAGMA(clang attribute push(__attribute__((target(POOL_FEATURES))), apply_to = function))
#else
POOL_PRAGMA(GCC target(POOL_FEATURES))
#endif
#endif
