// Collects the kernels of one instruction set.
#pragma once

#include "cpu/direct/channels_last_kernel.h"
#include "cpu/direct/general_kernel.h"
#include "cpu/direct/planar_kernel.h"
#include "cpu/indexing/locate_kernel.h"
#include "cpu/separable/along_kernel.h"
#include "cpu/separable/convert_kernel.h"
#include "cpu/separable/sliding_kernel.h"
#include "cpu/separable/transpose_kernel.h"
#include "cpu/staging/copy_kernel.h"
#include "cpu/staging/key_kernel.h"
#include "cpu/staging/magnitude_kernel.h"
#include "cpu/statistics/median_kernel.h"
#include "cpu/statistics/moment_kernel.h"

namespace torch_pool::POOL_TARGET {

template <class T>
constexpr Kernels kKernels = {kLanes<T>,
                              FindCommon<PlanarKernels, PlanarKernel, bool, bool>::find,
                              FindCommon<ChannelsLastKernels, ChannelsLastKernel, bool>::find,
                              find_reader<GeneralKernel, General, T>,
                              find_sliding<T>,
                              find_reader<AlongKernel, Along, T>,
                              repeat<T>,
                              find_convert<T>,
                              find_convert_offsets<T>,
                              find_transpose<Int<T>>,
                              locate,
                              find_copy,
                              find_mark_empty,
                              find_magnitude,
                              add<T>,
                              find_key<T>,
                              find_moments<T>,
                              has_unsafe,
                              find_median<T>()};

const Kernels& kernels(Type lane) {
  if (lane == Type::Float32) return kKernels<float>;
  if (lane == Type::UInt8) return kKernels<uint8_t>;
#if POOL_X86 == 64  // rare types are not worth compiling a third time
  return avx2::kernels(lane);
#else
  return lane == Type::Float64 ? kKernels<double> : kKernels<int64_t>;
#endif
}

}  // namespace torch_pool::POOL_TARGET

#if POOL_X86 && defined(__clang__)
#pragma clang attribute pop
#endif
