#include "cpu/indexing/operators.h"

#include <algorithm>
#include <utility>

namespace torch_pool::cpu {
namespace {

// Calls move(output, input or -1) for these outputs, in order, of the tensor [outer, output_size,
// inner].
template <class Move>
POOL_INLINE void follow(const Job& job, int64_t slab, Range rows, Range columns, Move move) {
  const int64_t input_size = job.geometry.axes[1].input_size,
                output_size = job.geometry.axes[1].output_size;
  const int64_t inner = job.geometry.product(&Axis::input_size, 2);
  const int64_t* indices = job.indices;
  const auto one = [&](int64_t row, int64_t column, int64_t pitch) __attribute__((always_inline)) {
    const int64_t output = (slab * output_size + row) * pitch + column, index = indices[output];
    if (uint64_t(index) < uint64_t(input_size))
      return move(output, (slab * input_size + index) * pitch + column);
    require(index == -1, "indices must be -1 or from 0 to ", input_size - 1, ", got ", index);
    move(output, -1);
  };
  if (inner == 1) {
    for (int64_t row = rows.begin; row < rows.end; ++row) one(row, 0, 1);
    return;
  }
  for (int64_t row = rows.begin; row < rows.end; ++row) {
    for (int64_t column = columns.begin; column < columns.end; ++column) one(row, column, inner);
  }
}

template <class Bits>
void take_as(Tag<Bits>, const Job& job, const Machine& machine) {
  const int64_t output_size = job.geometry.axes[1].output_size,
                inner = job.geometry.product(&Axis::input_size, 2);
  const Bits* source = static_cast<const Bits*>(job.source);
  Bits* dest = static_cast<Bits*>(job.dest);
  const int64_t grain = machine.tuning.per_thread / 8 / inner;
  machine.threads.run(job.geometry.axes[0].input_size * output_size, grain, [&](Range rows) {
    for (int64_t slab = rows.begin / output_size; slab * output_size < rows.end; ++slab) {
      const Range own = {max(rows.begin - slab * output_size, 0),
                         min(rows.end - slab * output_size, output_size)};
      follow(job, slab, own, {0, inner},
             [=](int64_t output, int64_t input) { dest[output] = input < 0 ? 0 : source[input]; });
    }
  });
}

// Calls place(dest, source) for each index. One thread owns a column of a slab, so that equal
// indices take their turns in order.
template <class T, class Place>
void put_as(Tag<T>, const Job& job, const Machine& machine, Place place) {
  constexpr int64_t kFewSlabs = 4, kColumnsPerLine = 64 / sizeof(T), kCleared = 8192 / sizeof(T);
  const Axis& axis = job.geometry.axes[1];
  const int64_t outer = job.geometry.axes[0].input_size,
                inner = job.geometry.product(&Axis::input_size, 2);
  const int64_t inputs = axis.input_size * inner, grain = machine.tuning.per_thread / sizeof(T);
  const T* source = static_cast<const T*>(job.source);
  T* dest = static_cast<T*>(job.dest);
  const auto clear = [=](Range range) { memset(dest + range.begin, 0, range.size() * sizeof(T)); };
  if (outer >= kFewSlabs || inner <= kColumnsPerLine) {
    return machine.threads.run(outer, grain / inputs, [&](Range slabs) {
      // Clearing keeps just ahead of the indices, so that they meet lines that are in cache.
      const int64_t end = slabs.end * inputs;
      int64_t cleared = slabs.begin * inputs;
      for (int64_t slab = slabs.begin; slab < slabs.end; ++slab) {
        follow(job, slab, {0, axis.output_size}, {0, inner}, [&](int64_t output, int64_t input) {
          if (input >= cleared) {
            const int64_t begin = std::exchange(cleared, min(input + kCleared, end));
            clear({begin, cleared});
          }
          if (input >= 0) place(dest[input], source[output]);
        });
      }
      clear({cleared, end});
    });
  }
  const auto fill = [&](int64_t slab, Range columns) {
    follow(job, slab, {0, axis.output_size}, columns, [=](int64_t output, int64_t input) {
      if (input >= 0) place(dest[input], source[output]);
    });
  };
  machine.threads.run(outer * inputs, grain, clear);
  const int64_t lines = ceil_div(inner, kColumnsPerLine);
  machine.threads.run(outer * lines, grain / (axis.input_size * kColumnsPerLine), [&](Range own) {
    for (int64_t slab = own.begin / lines; slab * lines < own.end; ++slab) {
      fill(slab, {max(own.begin - slab * lines, 0) * kColumnsPerLine,
                  min((own.end - slab * lines) * kColumnsPerLine, inner)});
    }
  });
}

}  // namespace

void take(const Job& job, const Machine& machine) {
  visit_width(bytes_of(job.type), [&](auto bits) { take_as(bits, job, machine); });
}

void put(const Job& job, const Machine& machine) {
  if (!job.adds) {
    return visit_width(bytes_of(job.type), [&](auto bits) {
      put_as(bits, job, machine, [](auto& dest, auto source) { dest = source; });
    });
  }
  visit(job.type, [&](auto tag) {
    using E = typename decltype(tag)::type;
    if constexpr (kIsFloat<E>) {
      put_as(tag, job, machine, [](E& sum, E term) { sum = narrow<E>(widen(sum) + widen(term)); });
    }
  });
}

}  // namespace torch_pool::cpu
