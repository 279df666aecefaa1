// Collects the kernels of one instruction set.
#pragma once

#include "cpu/kernels/table.h"
// After the table, because they switch the instruction set; see simd/target.h.
#include "cpu/kernels/along.h"
#include "cpu/kernels/channels_last.h"
#include "cpu/kernels/convert.h"
#include "cpu/kernels/copy.h"
#include "cpu/kernels/disjoint.h"
#include "cpu/kernels/general.h"
#include "cpu/kernels/histogram.h"
#include "cpu/kernels/keys.h"
#include "cpu/kernels/locate.h"
#include "cpu/kernels/magnitude.h"
#include "cpu/kernels/network.h"
#include "cpu/kernels/planar.h"
#include "cpu/kernels/rows.h"
#include "cpu/kernels/sliding.h"
#include "cpu/kernels/statistic.h"
#include "cpu/kernels/transpose.h"

namespace torch_pool::POOL_TARGET {

template <class T>
constexpr Kernels kKernels = {kLanes<T>,
                              find_disjoint<T>,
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
                              find_phase<T>,
                              has_unsafe,
                              find_rows<T>,
                              find_select,
                              by_histograms};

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
