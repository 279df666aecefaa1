// Averages of int64. A tile's upper halves are summed only if it has elements that are that large.
#include "core/integer_mean.h"
#include "cpu/fold/staged_fold.h"

namespace torch_pool::cpu {
namespace {

// The elements, or their upper halves.
class HalvesReader : public Reader {
 public:
  explicit HalvesReader(const StagedFold& staging)
      : input(staging, &Axis::input_size, staging.job.source, staging.plan.problem.source.type) {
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

  std::unique_ptr<Reader> fork() const override { return std::make_unique<HalvesReader>(*this); }
  void rejoin(const Reader& fork) override {
    input.rejoin(static_cast<const HalvesReader&>(fork).input);
  }

  TensorReader input;
  bool takes_upper = false;

 private:
  View view_;
  Buffer buffer_;
};

class IntegerAverage : public Worker {
 public:
  explicit IntegerAverage(const StagedFold& staging)
      : job_(staging.job),
        geometry_(staging.plan.problem.geometry),
        whole_(whole_source(staging.plan.problem)),
        reader_(staging),
        pipeline_(staging.plan, &reader_),
        negative_(job_.counting == Counting::Constant && job_.divisor < 0) {
    if (staging.divides_by_counts()) elements_.emplace(staging);
  }

  void run(const View&, const View& dest) override {
    reader_.takes_upper = false;
    pipeline_.fill(whole_, dest);
    uppers_ =
        reader_.input.largest() * job_.most_elements() >= 0x1p63 ? sum_upper_halves(dest) : nullptr;
    counts_ = elements_ ? static_cast<const int64_t*>(elements_->of(dest).values) : nullptr;
    const uint64_t constant = negative_ ? -uint64_t(job_.divisor) : job_.divisor;
    divide_from(dest, 0, dest.at, job_.counting == Counting::Constant ? constant : 1);
  }

 private:
  const int64_t* sum_upper_halves(View sums) {
    require_summable(job_.most_elements());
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
    const UInt128 usual = has_factor ? divisor_times(divisor, axis.kernel) : divisor;
    for (int64_t i = range.begin; i < range.end; ++i, at += sums.pitches[dim]) {
      const bool is_usual = !has_factor || (interior.begin <= i && i < interior.end);
      const UInt128 product =
          is_usual ? usual : divisor_times(divisor, axis.divisor(i, job_.counting));
      if (dim + 1 < sums.rank) {
        divide_from(sums, dim + 1, at, product);
      } else {
        int64_t& sum = static_cast<int64_t*>(sums.values)[at];
        sum = integer_mean(uppers_ ? unwrap(sum, *uppers_++) : sum,
                           counts_ ? max<uint64_t>(*counts_++, 1) : product, negative_);
      }
    }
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

std::unique_ptr<Worker> make_integer_average(const StagedFold& staging) {
  return std::make_unique<IntegerAverage>(staging);
}

}  // namespace torch_pool::cpu
