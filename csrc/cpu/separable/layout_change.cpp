#include "cpu/run.h"

namespace torch_pool::cpu {

bool transpose(const void* source, void* dest, Matrices shape, int element_bytes,
               const Machine& machine) {
  const Type narrow = element_bytes == 4 ? Type::Float32 : Type::UInt8;
  const Type lane = element_bytes == 8 ? Type::Float64 : narrow;
  const Kernels& kernels = cpu::kernels(machine.isa, lane);
  if (bytes_of(lane) != element_bytes || shape.rows < kernels.lanes) return false;
  const TransposeKernel to_columns = kernels.transpose(true, element_bytes);
  // A task is a block that stays in cache. The last of a matrix takes the rows left over.
  constexpr int64_t kColumns = 128;
  const int64_t lanes = kernels.lanes, rows = 4 * lanes;
  const int64_t down = max(shape.rows / rows, 1), across = ceil_div(shape.columns, kColumns);
  const int64_t grain =
      machine.tuning.per_thread / (rows * min(shape.columns, kColumns) * element_bytes);
  machine.threads.run(shape.outer * across * down, grain, [&](Range tasks) {
    int64_t starts[64];
    for (int64_t i = 0; i < lanes; ++i) starts[i] = i * shape.columns;
    for (int64_t task = tasks.begin; task < tasks.end; ++task) {
      const int64_t matrix = task / down / across * shape.rows * shape.columns;
      const int64_t column = task / down % across * kColumns, begin = task % down * rows;
      const int64_t end = task % down == down - 1 ? shape.rows : begin + rows;
      for (int64_t next = begin; next < end; next += lanes) {
        const int64_t row = min(next, end - lanes);
        // More rows are written at once than the hardware follows.
        for (int64_t c = column; c < min(column + kColumns, shape.columns); ++c) {
          const int64_t ahead = min(row + rows, shape.rows - 1);
          __builtin_prefetch(advance(dest, matrix + c * shape.rows + ahead, element_bytes));
        }
        to_columns({advance(const_cast<void*>(source), matrix + row * shape.columns + column,
                            element_bytes),
                    starts, advance(dest, matrix + column * shape.rows + row, element_bytes),
                    min(kColumns, shape.columns - column), shape.rows, uintptr_t(starts)});
      }
    }
  });
  return true;
}

}  // namespace torch_pool::cpu
