#include "cpu/winners.h"

#include <algorithm>
#include <vector>

#include "cpu/scratch.h"

namespace torch_pool::cpu {
namespace {

constexpr int64_t kBatch = 512;  // windows whose winners are looked up at once

constexpr uint64_t kNowhere = uint64_t(1) << 63;  // a distance that leaves any tensor

// Turns offsets into positions: the sum over the dimensions of coordinate times weight. The
// arithmetic is unsigned because the terms of far padding may wrap, though their sum does not.
class Locator {
 public:
  // Positions count the tensor's elements or, if `pooled_only`, its pooled dimensions' cells.
  Locator(const Geometry& geometry, bool pooled_only)
      : geometry_(geometry), taps_(geometry.taps()), bytes_(geometry.offset_bytes()) {
    for (int d = geometry.rank - 1; d >= 0; --d) {
      const bool counts = !pooled_only || geometry.axes[d].pooled;
      weights_[d] = counts ? cells_ : 0;
      cells_ *= counts ? geometry.axes[d].size : 1;
    }
    if (taps_ > uint64_t(lesser(geometry.product(&Axis::count), 1 << 16))) return;
    distances_.resize(taps_ + 1, kNowhere);
    for (uint64_t offset = 0; offset < taps_; ++offset) distances_[offset] = distance(offset);
  }

  // Calls use(first window, positions, count) on batches, with position -1 for no winner.
  template <class Use>
  void for_each_batch(const void* offsets, Range windows, Use use) const {
    int64_t positions[kBatch];
    for (int64_t first = windows.begin; first < windows.end; first += kBatch) {
      const int64_t count = lesser(kBatch, windows.end - first);
      list(offsets, first, count, positions);
      use(first, positions, count);
    }
  }

  void list(const void* offsets, int64_t first, int64_t count, int64_t* positions) const {
    visit_width(bytes_, [&](auto tag) {
      locate(static_cast<const typename decltype(tag)::type*>(offsets), first, count, positions);
    });
  }

 private:
  uint64_t distance(uint64_t offset) const {
    uint64_t total = 0;
    for (int d = geometry_.rank - 1; d > 1; --d) {
      const Axis& axis = geometry_.axes[d];
      if (!axis.pooled) continue;
      total += offset % axis.radix * axis.dilation * weights_[d];
      offset /= axis.radix;
    }
    return total + offset * geometry_.axes[1].dilation * weights_[1];
  }

  template <class Offset>
  __attribute__((noinline)) void locate(const Offset* offsets, int64_t first, int64_t count,
                                        int64_t* positions) const {
    // Rows run along the last dimension that has more than one window.
    int last = geometry_.rank - 1;
    while (last > 0 && geometry_.axes[last].count == 1) --last;
    const Axis& axis = geometry_.axes[last];
    int64_t coordinates[kMaxRank];
    for (int64_t d = geometry_.rank - 1, rest = first; d >= 0; rest /= geometry_.axes[d--].count) {
      coordinates[d] = rest % geometry_.axes[d].count;
    }
    offsets += first;
    const uint64_t taps = taps_, cells = cells_, weight = weights_[last];
    const uint64_t* distances = distances_.data();
    for (int64_t done = 0; done < count;) {
      uint64_t row = 0;
      for (int d = 0; d < geometry_.rank; ++d) {
        if (d != last) row += geometry_.axes[d].origin(coordinates[d]) * weights_[d];
      }
      const int64_t end = lesser(count, done + axis.count - coordinates[last]);
      if (distances && axis.plain_digits()) {
        const uint64_t step = axis.stride * weight;
        for (row += axis.origin(coordinates[last]) * weight; done < end; ++done, row += step) {
          const uint64_t position = row + distances[lesser<uint64_t>(offsets[done], taps)];
          positions[done] = position < cells ? int64_t(position) : -1;
        }
      } else {
        for (int64_t i = coordinates[last]; done < end; ++done, ++i) {
          const uint64_t position = row + axis.origin(i) * weight + distance(offsets[done]);
          positions[done] = offsets[done] < taps && position < cells ? int64_t(position) : -1;
        }
      }
      coordinates[last] = 0;
      for (int d = last - 1; d >= 0 && ++coordinates[d] == geometry_.axes[d].count; --d) {
        coordinates[d] = 0;
      }
    }
  }

  const Geometry& geometry_;
  const uint64_t taps_;
  const int bytes_;
  uint64_t weights_[kMaxRank], cells_ = 1;
  std::vector<uint64_t> distances_;  // from a window's origin, by offset
};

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
  const Locator locator(geometry, false);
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
  const Locator locator(job.geometry, false);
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
  const Locator locator(job.geometry, true);
  share_windows(job, machine, [&](Range windows) {
    locator.list(job.offsets, windows.begin, windows.size(),
                 static_cast<int64_t*>(job.dest) + windows.begin);
  });
}

}  // namespace torch_pool::cpu
