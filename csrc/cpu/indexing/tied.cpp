#if !defined(__clang__)
#pragma GCC optimize("O3")  // at -O2, GCC vectorises no loop of unknown length
#endif

#include "cpu/indexing/operators.h"

#include <algorithm>

#include "core/tied.h"
#include "cpu/plan/tap_table.h"

namespace torch_pool::cpu {
namespace {

template <class T>
void tied_as(const Job& job, const Machine& machine) {
  const bool backward = is_backward(job.op);
  const DirectedAxis axis{job.geometry.axes[1], backward};
  const int64_t dests = axis.dests(), inner = job.geometry.product(&Axis::input_size, 2);
  const T* values = static_cast<const T*>(job.source);
  const T* source_keys = static_cast<const T*>(backward ? job.output_keys : job.input_keys);
  const T* dest_keys = static_cast<const T*>(backward ? job.input_keys : job.output_keys);
  T* totals = static_cast<T*>(job.dest);
  // At stride 1, each interior row's taps lie one row after the last one's, so one loop takes many.
  const Range joined = axis.axis.stride == 1 ? axis.interior() : Range{0, 0};
  const int64_t longest = max(machine.tuning.buffer / int64_t(4 * sizeof(T)) / inner, 1);
  const int64_t grain = machine.tuning.per_thread / int64_t(4 * sizeof(T)) / inner;
  machine.threads.run(job.geometry.axes[0].input_size * dests, grain, [&](Range rows) {
    TapTable table(axis);
    for (int64_t row = rows.begin, slab = row / dests, i = row % dests; row < rows.end;) {
      const int64_t alike = i >= joined.begin ? min(joined.end, dests) - i : 1;
      const int64_t count = clamp(alike, 1, min(longest, rows.end - row)), length = count * inner;
      const Taps taps = *table.of({i, i + 1});
      T* __restrict total = totals + row * inner;
      const T* key = dest_keys + row * inner;
      const int64_t first = (slab * axis.sources() + taps.first) * inner;
      const int64_t pitch = axis.step() * inner;
      if (length == 1) {
        T sum = 0;
        for (int64_t j = 0, at = first; j < taps.count; ++j, at += pitch)
          sum = add_if_tied(sum, values[at], source_keys[at], *key);
        *total = sum;
      } else {
        std::fill_n(total, length, T(0));
        for (int64_t j = 0, at = first; j < taps.count; ++j, at += pitch) {
          for (int64_t c = 0; c < length; ++c)
            total[c] = add_if_tied(total[c], values[at + c], source_keys[at + c], key[c]);
        }
      }
      // Which of two NaNs a sum keeps depends on the loop, and so on where the threads cut.
      for (int64_t c = 0; c < length; ++c)
        total[c] = total[c] == total[c] ? total[c] : std::numeric_limits<T>::quiet_NaN();
      row += count;
      i += count;
      if (i == dests) ++slab, i = 0;
    }
  });
}

}  // namespace

void tied(const Job& job, const Machine& machine) {
  visit_tied(job.type, [&](auto tag) { tied_as<typename decltype(tag)::type>(job, machine); });
}

}  // namespace torch_pool::cpu
