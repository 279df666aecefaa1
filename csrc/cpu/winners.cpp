#include "cpu/winners.h"

#include <algorithm>

#include "cpu/locator.h"
#include "cpu/scratch.h"

namespace torch_pool::cpu {
namespace {

template <class Work>
void share_windows(const Job& job, const Machine& machine, Work work) {
  machine.threads.run(job.geometry.product(&Axis::count), machine.tuning.per_thread / 8, work);
}

// Adds to `sums`, which stands for `cells`, the gradients of the windows that chose one of them.
template <class E>
void accumulate(const Job& job, const Locator& locator, Range windows, Range cells, Wide<E>* sums) {
  std::fill_n(sums, cells.size(), 0);
  // Neighbours often share a winner; their sum waits in a register, not on a store.
  int64_t winner = -1;
  Wide<E> pending = 0;
  const auto flush = [&] {
    if (uint64_t(winner - cells.begin) < uint64_t(cells.size()))
      sums[winner - cells.begin] += pending;
  };
  locator.for_each_batch(job.offsets, windows,
                         [&](int64_t first, int64_t* positions, int64_t count) {
                           const E* gradients = static_cast<const E*>(job.source) + first;
                           for (int64_t i = 0; i < count; ++i) {
                             if (positions[i] == winner) {
                               pending += widen(gradients[i]);
                             } else {
                               flush();
                               winner = positions[i];
                               pending = widen(gradients[i]);
                             }
                           }
                         });
  flush();
}

// Each band of cells has one owner, which visits every window that can reach it.
template <class E>
void scatter_as(const Job& job, const Machine& machine) {
  const Geometry geometry = job.geometry.simplified();
  const Locator locator(geometry, false, machine.isa);
  const Axis& axis = geometry.axes[1];
  const int64_t outer = geometry.axes[0].size, strip = machine.tuning.strip / sizeof(Wide<E>);
  const int64_t row_cells = geometry.product(&Axis::size, 2),
                row_windows = geometry.product(&Axis::count, 2);
  const int64_t slabs = clamp(strip / (axis.size * row_cells), 1, outer);
  const int64_t least_rows = greater(strip / row_cells, 4 * lesser(axis.span(), axis.size));
  const int64_t rows = ceil_div(axis.size, greater(axis.size / least_rows, 1));
  const int64_t bands = ceil_div(axis.size, rows), band_cells = slabs * rows * row_cells;
  const KernelSet& kernels = kernel_set(machine.isa, Lane::Float32);
  const int64_t grain = machine.tuning.per_thread / sizeof(E) / band_cells;
  machine.threads.run(ceil_div(outer, slabs) * bands, grain, [&](Range tasks) {
    const Scratch scratch(kIsHalf<E> ? band_cells * sizeof(float) : 0);
    for (int64_t task = tasks.begin; task < tasks.end; ++task) {
      const int64_t first = task / bands * slabs, last = lesser(first + slabs, outer) - 1;
      const Range band = {task % bands * rows, lesser(task % bands * rows + rows, axis.size)};
      const Range near = axis.windows_near(band);
      const Range windows = {(first * axis.count + near.begin) * row_windows,
                             (last * axis.count + near.end) * row_windows};
      const Range cells = {(first * axis.size + band.begin) * row_cells,
                           (last * axis.size + band.end) * row_cells};
      E* dest = static_cast<E*>(job.dest) + cells.begin;
      if constexpr (kIsHalf<E>) {
        accumulate<E>(job, locator, windows, cells, reinterpret_cast<float*>(scratch.data()));
        kernels.write(job.type, {scratch.data(), dest, cells.size(), nullptr, 0});
      } else {
        accumulate<E>(job, locator, windows, cells, dest);
      }
    }
  });
}

}  // namespace

void gather(const Job& job, const Machine& machine) {
  const Locator locator(job.geometry, false, machine.isa);
  visit_width(bytes_of(job.type), [&](auto tag) {
    using Bits = typename decltype(tag)::type;
    const auto fetch = [&](int64_t first, int64_t* positions, int64_t count) {
      const Bits* source = static_cast<const Bits*>(job.source);
      Bits* dest = static_cast<Bits*>(job.dest) + first;
      for (int64_t i = 0; i < count; ++i) dest[i] = positions[i] < 0 ? 0 : source[positions[i]];
    };
    share_windows(job, machine,
                  [&](Range windows) { locator.for_each_batch(job.offsets, windows, fetch); });
  });
}

void scatter(const Job& job, const Machine& machine) {
  visit(job.type, [&](auto tag) {
    using E = typename decltype(tag)::type;
    if constexpr (kIsFloat<E>) scatter_as<E>(job, machine);
  });
}

void indices(const Job& job, const Machine& machine) {
  const Locator locator(job.geometry, true, machine.isa);
  share_windows(job, machine, [&](Range windows) {
    locator.list(job.offsets, windows.begin, windows.size(),
                 static_cast<int64_t*>(job.dest) + windows.begin);
  });
}

}  // namespace torch_pool::cpu
