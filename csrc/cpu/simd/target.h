// Switches the compiler to one instruction set. Every kernel header includes this one first.
//
// avx2.cpp and avx512.cpp describe theirs with POOL_TARGET (a namespace), POOL_VECTOR_BYTES,
// POOL_X86 (the same number, where intrinsics may be used) and POOL_FEATURES.
//
// Headers that other code shares must be included before the switch. Were their inline functions
// compiled for AVX-512, the linker could hand those copies to code for an older CPU.
#pragma once

#include <algorithm>
#include <cmath>
#include <utility>

#include "cpu/simd/buffers.h"

#ifndef POOL_TARGET
#define POOL_TARGET cpu::baseline
#define POOL_X86 0
#endif

// The tests widen the baseline, to run AVX-512's lane counts on any CPU.
#ifndef POOL_VECTOR_BYTES
#define POOL_VECTOR_BYTES 16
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
