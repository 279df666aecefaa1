// Copies a tile into another format. It also divides, where windows have different divisors.
#if !defined(__clang__)
#pragma GCC optimize("O3")  // at -O2, GCC vectorises no loop of unknown length
#endif

#include "cpu/routes/routes.h"

namespace torch_pool::cpu {
namespace {

// The divisor of each window of a tile. The next tile reuses them if it meets the borders alike.
class Divisors {
 public:
  const void* of(const View& windows, const Problem& problem, Counting counting) {
    bool same = divisors_;
    for (int d = 0; d < windows.rank; ++d) {
      const Range range = windows.ranges[d];
      const Range key = even_part(problem, d, range) == range ? Range{-range.size(), 0} : range;
      same = same && key == keys_[d];
      keys_[d] = key;
    }
    if (same) return divisors_;
    return divisors_ = problem.lane == Type::Float32 ? build<float>(windows, problem, counting)
                                                     : build<double>(windows, problem, counting);
  }

 private:
  static Range even_part(const Problem& problem, int dim, Range range) {
    return clipped(DirectedAxis{problem.geometry.axes[dim], false}.interior(), range);
  }

  // The outer product of each dimension's factors, grown in place from the innermost.
  template <class T>
  const void* build(const View& windows, const Problem& problem, Counting counting) {
    if (windows.elements() == 0) return nullptr;
    // A vector may read past the end.
    T* divisors = memory_.reserve<T>(windows.elements() + problem.kernels->lanes);
    divisors[0] = 1;
    for (int64_t d = windows.rank - 1, length = 1; d >= 0; length *= windows.ranges[d--].size()) {
      const Axis& axis = problem.geometry.axes[d];
      const Range range = windows.ranges[d], even = even_part(problem, d, range);
      for (int64_t i = range.end - 1; i >= range.begin; --i) {
        const T factor = even.begin <= i && i < even.end ? axis.kernel : axis.divisor(i, counting);
        T* row = divisors + (i - range.begin) * length;
        for (int64_t c = 0; c < length; ++c) row[c] = divisors[c] * factor;
        if (length == 1 && i == even.end - 1 && i > even.begin)  // a long row is mostly even
          std::fill(row - (even.size() - 1), row, *row), i = even.begin;
      }
    }
    return divisors;
  }

  Scratch memory_;
  const void* divisors_ = nullptr;
  Range keys_[kMaxRank];
};

class Conversion : public Runner {
 public:
  using Runner::Runner;

  void run(const View& source, const View& dest) override {
    const Divisor& divisor = step_.divisor;
    convert_values(problem_.isa, problem_.lane, source, dest,
                   divisor.uneven() ? divisors_.of(dest, problem_, divisor.counting) : nullptr);
    if (!step_.reads.offset_bytes) return;
    const RunKernel offsets =
        kernels_.convert_offsets(step_.reads.offset_bytes, step_.writes.offset_bytes);
    for_each_slabs(source, dest, 0, -1, [&](const Slabs& slabs, int64_t length) {
      offsets({source.offsets, dest.offsets, slabs, length, nullptr});
    });
  }

 private:
  Divisors divisors_;
};

}  // namespace

void convert_values(Isa isa, Type lane, const View& source, const View& dest,
                    const void* divisors) {
  const bool widens = dest.format.type == lane;
  const RunKernel kernel = kernels(isa, lane).convert((widens ? source : dest).format.type, widens);
  for_each_slabs(source, dest, 0, -1, [&](const Slabs& slabs, int64_t length) {
    kernel({source.values, dest.values, slabs, length, divisors});
    divisors = advance(divisors, slabs.count * length, bytes_of(lane));
  });
}

std::unique_ptr<Runner> make_conversion(const Problem& problem, const Step& step) {
  return std::make_unique<Conversion>(problem, step);
}

}  // namespace torch_pool::cpu
