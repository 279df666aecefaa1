// Averages of int64, rounded toward zero, whose sums may need more than 64 bits.
//
// The plan's sums wrap, so they give the true ones modulo 2^64. If a tile has elements large enough
// for that to matter, a second run sums only their upper halves, which tells the rest.
#include "cpu/staging/counts.h"

namespace torch_pool::cpu {
namespace {

__extension__ using Int128 = __int128;
__extension__ using UInt128 = unsigned __int128;

constexpr UInt128 kAboveEverySum = UInt128(1) << 96;

// The elements, or their upper halves.
class HalvesReader : public Reader {
 public:
  explicit HalvesReader(const Staging& staging)
      : input(staging, &Axis::input_size, {staging.job.source, staging.job.source_strides},
              staging.job.widened_from.value_or(Type::Int64), staging.plan.problem.source.type) {
    input.note_magnitudes();
  }

  const View& read(const View& tile) override {
    if (!takes_upper) return input.read(tile);
    buffer_.hold(view_ = tile);
    input.read_unweighted(tile, view_);
    for (int64_t i = 0; i < view_.size; ++i) static_cast<int64_t*>(view_.values)[i] >>= 32;
    input.weigh(tile, view_);
    return view_;
  }

  TensorReader input;
  bool takes_upper = false;

 private:
  View view_;
  Buffer buffer_;
};

class IntegerAverage : public Worker {
 public:
  explicit IntegerAverage(const Staging& staging)
      : job_(staging.job),
        geometry_(staging.plan.problem.geometry),
        whole_(whole_source(staging.plan.problem)),
        reader_(staging),
        pipeline_(staging.plan, &reader_),
        negative_(job_.counting == Counting::Constant && job_.divisor < 0) {
    if (staging.counts()) elements_.emplace(staging);
  }

  void run(const View&, const View& dest) override {
    reader_.takes_upper = false;
    pipeline_.fill(whole_, dest);
    uppers_ =
        reader_.input.largest() * most_elements(job_) >= 0x1p63 ? sum_upper_halves(dest) : nullptr;
    counts_ = elements_ ? static_cast<const int64_t*>(elements_->of(dest)) : nullptr;
    const uint64_t constant = negative_ ? -uint64_t(job_.divisor) : job_.divisor;
    divide_from(dest, 0, dest.at, job_.counting == Counting::Constant ? constant : 1);
  }

 private:
  const int64_t* sum_upper_halves(View sums) {
    require(most_elements(job_) <= 0x1p32, "kernel_size gives windows of ", most_elements(job_),
            " elements, whose sums overflow; for such large int64 values the limit is 2^32");
    buffer_.hold(sums);
    reader_.takes_upper = true;
    pipeline_.fill(whole_, sums);
    return static_cast<const int64_t*>(sums.values);
  }

  // `divisor` has the factors of the dimensions before `dim`.
  void divide_from(const View& sums, int dim, int64_t at, UInt128 divisor) {
    const Axis& axis = geometry_.axes[dim];
    const bool has_factor = axis.pooled && job_.counting != Counting::Constant && !counts_;
    const Range range = sums.ranges[dim], interior = DirectedAxis{axis, false}.interior();
    const auto times = [&](uint64_t factor) {
      return divisor >> 64 && factor >> 32 ? kAboveEverySum : min(divisor * factor, kAboveEverySum);
    };
    const UInt128 usual = has_factor ? times(axis.kernel) : divisor;
    for (int64_t i = range.begin; i < range.end; ++i, at += sums.pitches[dim]) {
      const bool is_usual = !has_factor || (interior.begin <= i && i < interior.end);
      const UInt128 product = is_usual ? usual : times(axis.divisor(i, job_.counting));
      if (dim + 1 < sums.rank) {
        divide_from(sums, dim + 1, at, product);
      } else {
        int64_t& sum = static_cast<int64_t*>(sums.values)[at];
        sum = quotient(sum, counts_ ? max<uint64_t>(*counts_++, 1) : product);
      }
    }
  }

  // A quotient beyond int64, which only `divisor_override` can give, wraps as a sum does.
  int64_t quotient(int64_t wrapped, UInt128 divisor) {
    uint64_t result;
    if (uppers_ || divisor >> 63) {
      const Int128 upper = uppers_ ? Int128(*uppers_++) * (int64_t(1) << 32) : wrapped;
      result = (upper + uint64_t(wrapped - upper)) / Int128(divisor);
    } else {
      result = wrapped / int64_t(divisor);
    }
    return negative_ ? -result : result;
  }

  const Job& job_;
  const Geometry& geometry_;
  const View whole_;
  HalvesReader reader_;
  Pipeline pipeline_;
  const bool negative_;
  std::optional<Counter> elements_;
  Buffer buffer_;
  const int64_t *uppers_, *counts_;  // of the next sum to divide, or null
};

}  // namespace

std::unique_ptr<Worker> make_integer_average(const Staging& staging) {
  return std::make_unique<IntegerAverage>(staging);
}

}  // namespace torch_pool::cpu
