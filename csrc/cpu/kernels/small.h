// The small kernels as one family, and the table of all families.
#pragma once

#include "cpu/kernels/blend.h"
#include "cpu/kernels/convert.h"
#include "cpu/kernels/copy.h"
#include "cpu/kernels/histogram.h"
#include "cpu/kernels/keys.h"
#include "cpu/kernels/locate.h"
#include "cpu/kernels/magnitude.h"
#include "cpu/kernels/network.h"
#include "cpu/kernels/statistic.h"
#include "cpu/kernels/transpose.h"

namespace torch_pool::POOL_TARGET {

static Kernels table_for(Type lane) {
  Kernels table = {};
  table.locate = locate, table.copy = find_copy, table.mark_empty = find_mark_empty;
  table.magnitude = find_magnitude, table.has_unsafe = has_unsafe;
  table.select = find_select, table.blend = find_blend, table.histograms = by_histograms;
  visit_lane(lane, [&](auto zero) {
    using T = decltype(zero);
    table.lanes = kLanes<T>;
    table.convert = find_convert<T>, table.convert_offsets = find_convert_offsets<T>;
    table.transpose = find_transpose<Int<T>>, table.add = add<T>;
    table.key = find_key<T>, table.phase = find_phase<T>;
  });
  for (AddFamily* add_family : {add_along, add_channels_last, add_disjoint, add_general, add_planar,
                                add_rows, add_shuffled, add_sliding})
    add_family(table, lane);
  return table;
}

const Kernels& kernels(Type lane) {
  constexpr Type kLaneTypes[] = {Type::Float32, Type::UInt8, Type::UInt16, Type::Float64,
                                 Type::Int64};
  static const Kernels tables[] = {table_for(kLaneTypes[0]), table_for(kLaneTypes[1]),
                                   table_for(kLaneTypes[2]), table_for(kLaneTypes[3]),
                                   table_for(kLaneTypes[4])};
  return tables[std::find(kLaneTypes, kLaneTypes + 4, lane) - kLaneTypes];
}

}  // namespace torch_pool::POOL_TARGET
