#include "cpu/nan.h"

namespace torch_pool::cpu {
namespace {

// Calls f(Tag<element>, Tag<a lane as an integer>). Positive floats order as their bits do.
template <class F>
void visit_floats(Type type, int lane_bytes, F f) {
  visit(type, [&](auto element) {
    if constexpr (kIsFloat<typename decltype(element)::type>) {
      lane_bytes == 4 ? f(element, Tag<int32_t>{}) : f(element, Tag<int64_t>{});
    }
  });
}

}  // namespace

void mark_nans(const Job& job, const Box& box, int lane_bytes, void* markers) {
  visit_floats(job.type, lane_bytes, [&](auto element, auto lane) {
    using Bits = typename decltype(lane)::type;
    constexpr Bits kLeastNormal = Bits(1) << (sizeof(Bits) == 4 ? 23 : 52);
    const auto* source = static_cast<const typename decltype(element)::type*>(job.source);
    box.for_each_run({0, box.volume()}, [&](int64_t position, int64_t at, int64_t length) {
      for (int64_t i = 0; i < length; ++i) {
        const auto value = widen(source[position + i]);
        static_cast<Bits*>(markers)[at + i] = value != value ? Bits(kLeastNormal + at + i) : 0;
      }
    });
  });
}

void write_nans(const Job& job, Range run, int lane_bytes, const void* markers,
                const void* labels) {
  const int offset_bytes = labels ? job.geometry.offset_bytes() : 0;
  visit_floats(job.type, lane_bytes, [&](auto element, auto lane) {
    using E = typename decltype(element)::type;
    using Bits = typename decltype(lane)::type;
    for (int64_t i = 0; i < run.size(); ++i) {
      if (static_cast<const Bits*>(markers)[i] <= 0) continue;
      static_cast<E*>(job.dest)[run.begin + i] = narrow<E>(std::numeric_limits<float>::quiet_NaN());
      if (!labels) continue;
      visit_width(offset_bytes, [&](auto offset) {
        using Offset = typename decltype(offset)::type;
        static_cast<Offset*>(job.offsets)[run.begin + i] =
            Offset(static_cast<const Bits*>(labels)[i]);
      });
    }
  });
}

}  // namespace torch_pool::cpu
