// The kernels, for the instruction set that the includer describes with POOL_TARGET (a namespace),
// POOL_VECTOR_BYTES, POOL_X86 and, on x86, POOL_FEATURES.
//
// Shared headers come before the target pragma. Were their inline functions compiled for AVX-512
// here, the linker could hand those copies to code that runs on an older CPU.
#pragma once

#include <algorithm>
#include <initializer_list>
#include <utility>

#include "cpu/kernel_set.h"

#if POOL_X86
#include <immintrin.h>

#define POOL_PRAGMA_TEXT(text) _Pragma(#text)
#define POOL_PRAGMA(text) POOL_PRAGMA_TEXT(text)
#if defined(__clang__)
POOL_PRAGMA(clang attribute push(__attribute__((target(POOL_FEATURES))), apply_to = function))
#else
POOL_PRAGMA(GCC target(POOL_FEATURES))
#endif
#endif

#include "core/reductions.h"
#include "cpu/kernels/simd.h"

#include "cpu/kernels/access.h"
#include "cpu/kernels/cells.h"
#include "cpu/kernels/folds.h"

#include "cpu/kernels/along.h"
#include "cpu/kernels/locate.h"
#include "cpu/kernels/rows.h"
#include "cpu/kernels/shifts.h"
#include "cpu/kernels/transfers.h"

#include "cpu/kernels/fused/taps.h"

#include "cpu/kernels/fused/flat.h"
#include "cpu/kernels/fused/lines.h"
#include "cpu/kernels/fused/pixels.h"
#include "cpu/kernels/fused/sweep.h"

#include "cpu/kernels/table.h"

#if POOL_X86 && defined(__clang__)
#pragma clang attribute pop
#endif
