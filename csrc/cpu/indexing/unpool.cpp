#include "cpu/indexing/operators.h"

#include <algorithm>

namespace torch_pool::cpu {
namespace {

const int64_t* indices_of(const Job& job) { return static_cast<const int64_t*>(job.offsets.data); }

void require_no_index(int64_t index, int64_t size) {
  require(index == -1, "indices must be -1 or from 0 to ", size - 1, ", got ", index);
}

// The tensors are [outer, input_size or output_size, inner].
template <class Bits>
void take_as(Tag<Bits>, const Job& job, const Machine& machine) {
  const Axis& axis = job.geometry.axes[1];
  const int64_t inner = job.geometry.product(&Axis::input_size, 2);
  const int64_t grain = machine.tuning.per_thread / 8 / inner;
  machine.threads.run(job.geometry.axes[0].input_size * axis.output_size, grain, [&](Range rows) {
    const int64_t size = axis.input_size, pitch = inner, *indices = indices_of(job);
    Bits* dest = static_cast<Bits*>(job.dest.data);
    for (int64_t slab = rows.begin / axis.output_size; slab * axis.output_size < rows.end; ++slab) {
      const Bits* source = static_cast<const Bits*>(job.source.data) + slab * size * pitch;
      const Range own = clipped({slab * axis.output_size, (slab + 1) * axis.output_size}, rows);
      for (int64_t at = own.begin * pitch, column = 0; at < own.end * pitch; ++at) {
        const int64_t index = indices[at];
        const bool exists = uint64_t(index) < uint64_t(size);
        if (!exists) require_no_index(index, size);
        dest[at] = exists ? source[index * pitch + column] : 0;
        if (++column == pitch) column = 0;
      }
    }
  });
}

// Some columns of one slab, whose rows it clears just ahead of the indices, so that those meet
// lines that are in cache. Equal indices take their turns in order.
template <bool Adds, class T>
class Putter {
 public:
  Putter(const Job& job, int64_t slab, Range columns)
      : size_(job.geometry.axes[1].input_size),
        count_(job.geometry.axes[1].output_size),
        pitch_(job.geometry.product(&Axis::input_size, 2)),
        width_(columns.size()),
        indices_(indices_of(job) + slab * count_ * pitch_ + columns.begin),
        source_(static_cast<const T*>(job.source.data) + slab * count_ * pitch_ + columns.begin),
        dest_(static_cast<T*>(job.dest.data) + slab * size_ * pitch_ + columns.begin) {}

  void run() const { pitch_ == 1 ? run<true>() : run<false>(); }

 private:
  static constexpr int64_t kClearedAtOnce = 16384 / sizeof(T);

  template <bool IsPlane>
  void run() const {
    const int64_t pitch = IsPlane ? 1 : pitch_, width = IsPlane ? 1 : width_;
    const int64_t *indices = indices_, *const end = indices + count_ * pitch - (pitch - width);
    const T* source = source_;
    T* const dest = dest_;
    uint64_t cleared = clear(0, 0);
    for (;; indices += pitch, source += pitch) {
#pragma GCC unroll 4
      for (int64_t column = 0; column < width; ++column) {
        const int64_t index = indices[column];
        if (__builtin_expect(uint64_t(index) >= cleared, false)) {
          cleared = clear(cleared, index);
          if (index < 0) continue;
        }
        T& place = dest[index * pitch + column];
        place = Adds ? place + source[column] : source[column];
      }
      if (indices + width == end) break;
    }
    clear(cleared, size_ - 1);
  }

  // From row `begin` on, to some way beyond the index. Returns where it stopped.
  __attribute__((noinline)) int64_t clear(int64_t begin, int64_t index) const {
    if (uint64_t(index) >= uint64_t(size_)) return require_no_index(index, size_), begin;
    const int64_t end = min(index + 1 + kClearedAtOnce / width_, size_);
    const int64_t together = width_ == pitch_ ? end - begin : 1;
    for (int64_t row = begin; row < end; row += together)
      memset(dest_ + row * pitch_, 0, together * width_ * sizeof(T));
    return end;
  }

  const int64_t size_, count_, pitch_, width_;
  const int64_t* const indices_;
  const T* const source_;
  T* const dest_;
};

// Threads share the slabs or, if those are few, their columns too.
template <bool Adds, class T>
void put_as(Tag<T>, const Job& job, const Machine& machine) {
  constexpr int64_t kFewSlabs = 4, kColumnsPerLine = 64 / sizeof(T);
  const int64_t outer = job.geometry.axes[0].input_size;
  const int64_t inner = job.geometry.product(&Axis::input_size, 2);
  const int64_t width = outer >= kFewSlabs ? inner : min(inner, kColumnsPerLine);
  const int64_t parts = ceil_div(inner, width);
  const int64_t rows = max(job.geometry.axes[1].input_size, job.geometry.axes[1].output_size);
  const int64_t grain = machine.tuning.per_thread / int64_t(sizeof(T)) / (rows * width);
  machine.threads.run(outer * parts, grain, [&](Range own) {
    for (int64_t slab = own.begin / parts; slab * parts < own.end; ++slab) {
      const Range columns = {(own.begin - slab * parts) * width, (own.end - slab * parts) * width};
      Putter<Adds, T>(job, slab, clipped(columns, {0, inner})).run();
    }
  });
}

}  // namespace

void unpool_backward(const Job& job, const Machine& machine) {
  visit_width(bytes_of(job.type), [&](auto bits) { take_as(bits, job, machine); });
}

void unpool(const Job& job, const Machine& machine) {
  if (job.is_of(Family::Linear) && job.type == Type::Float64)
    return put_as<true>(Tag<double>{}, job, machine);
  if (job.is_of(Family::Linear)) return put_as<true>(Tag<float>{}, job, machine);
  visit_width(bytes_of(job.type), [&](auto bits) { put_as<false>(bits, job, machine); });
}

}  // namespace torch_pool::cpu
