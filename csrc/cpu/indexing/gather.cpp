#include "cpu/indexing/locator.h"
#include "cpu/indexing/operators.h"

namespace torch_pool::cpu {

template <class Work>
static void in_parallel(const Job& job, const Machine& machine, Work work) {
  machine.threads.run(job.geometry.product(&Axis::output_size), machine.tuning.per_thread / 8,
                      work);
}

void gather(const Job& job, const Machine& machine) {
  const Locator locator(job.geometry, false, machine.isa, job.padding);
  visit_width(bytes_of(job.type), [&](auto tag) {
    using Bits = typename decltype(tag)::type;
    const auto fetch = [&](int64_t first, int64_t* positions, int64_t count) {
      const Bits* source = static_cast<const Bits*>(job.source.data);
      Bits* dest = static_cast<Bits*>(job.dest.data) + first;
      for (int64_t i = 0; i < count; ++i) dest[i] = positions[i] < 0 ? 0 : source[positions[i]];
    };
    in_parallel(job, machine, [&](Range windows) {
      locator.for_each_batch(advance(job.offsets.data, windows.begin, locator.offset_bytes()),
                             windows, fetch);
    });
  });
}

void indices(const Job& job, const Machine& machine) {
  const Locator locator(job.geometry, true, machine.isa, job.padding);
  in_parallel(job, machine, [&](Range windows) {
    locator.list(advance(job.offsets.data, windows.begin, locator.offset_bytes()), windows.begin,
                 windows.size(), static_cast<int64_t*>(job.dest.data) + windows.begin);
  });
}

}  // namespace torch_pool::cpu
