#include "cpu/run.h"

namespace torch_pool::cpu {
namespace {

// For what the vector kernel cannot take: elements of two bytes, and fewer rows than lanes.
template <class Bits>
void transpose_singly(const Bits* source, Bits* dest, Matrices shape, const Machine& machine) {
  constexpr int64_t kSide = 64;  // of a block that stays in cache
  const int64_t down = ceil_div(shape.rows, kSide), across = ceil_div(shape.columns, kSide);
  const int64_t block = min(shape.rows, kSide) * min(shape.columns, kSide) * sizeof(Bits);
  machine.threads.run(
      shape.outer * across * down, machine.tuning.per_thread / block, [&](Range tasks) {
        const int64_t rows = shape.rows, columns = shape.columns;
        for (int64_t task = tasks.begin; task < tasks.end; ++task) {
          const int64_t matrix = task / down / across * rows * columns;
          const int64_t column = task / down % across * kSide, row = task % down * kSide;
          const int64_t height = min(kSide, rows - row), width = min(kSide, columns - column);
          const Bits* from = source + matrix + row * columns + column;
          Bits* to = dest + matrix + column * rows + row;
          // The longer side goes in the inner loop.
          const bool tall = height > width;
          const int64_t from_step = tall ? columns : 1, to_step = tall ? 1 : rows;
          for (int64_t i = 0; i < min(height, width); ++i) {
            const Bits* a = from + i * (tall ? 1 : columns);
            Bits* b = to + i * (tall ? rows : 1);
            for (int64_t j = 0, length = max(height, width); j < length; ++j)
              b[j * to_step] = a[j * from_step];
          }
        }
      });
}

}  // namespace

void transpose(const void* source, void* dest, Matrices shape, int element_bytes,
               const Machine& machine) {
  const Type narrow = element_bytes == 4 ? Type::Float32 : Type::UInt8;
  const Type lane = element_bytes == 8 ? Type::Float64 : narrow;
  const Kernels& kernels = cpu::kernels(machine.isa, lane);
  if (bytes_of(lane) != element_bytes || shape.rows < kernels.lanes) {
    return visit_width(element_bytes, [&](auto tag) {
      using Bits = typename decltype(tag)::type;
      transpose_singly(static_cast<const Bits*>(source), static_cast<Bits*>(dest), shape, machine);
    });
  }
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
}

}  // namespace torch_pool::cpu
