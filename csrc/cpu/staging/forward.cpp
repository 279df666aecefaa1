// What a forward job does with a tile after its plan. See Note [Staging] in staging.h.
#include "cpu/indexing/locator.h"
#include "cpu/staging/counts.h"
#include "cpu/staging/masked_reader.h"

namespace torch_pool::cpu {
namespace {

class Forward : public Worker {
 public:
  explicit Forward(const Staging& staging)
      : staging_(staging),
        job_(staging.job),
        problem_(staging.plan.problem),
        whole_(whole_source(problem_)) {
    const Operand source = {job_.source, job_.source_strides};
    if (problem_.has_keys()) {
      pipeline_.emplace(staging.plan, &tangents_.emplace(staging, source));
      if (job_.ties == Ties::Split) ties_.emplace(staging);
    } else if (problem_.reduction == Reduction::Mean) {
      pipeline_.emplace(staging.plan, &masked_.emplace(staging));
    } else {
      const Type own =
          job_.widened_from.value_or(job_.op == Op::Sum ? job_.type : problem_.source.type);
      input_.emplace(staging, &Axis::input_size, source, own, problem_.source.type,
                     problem_.reduction);
      pipeline_.emplace(staging.plan, &*input_);
      if (checks_sums_) input_->note_magnitudes();
      if (staging.counts()) elements_.emplace(staging);
    }
    if (job_.as_indices) locator_.emplace(job_.geometry, true, problem_.isa, job_.padding);
  }

  void run(const View& tile, const View& dest) override {
    if (tangents_ || elements_) {
      View sums = dest;
      sums.format = problem_.dest;
      buffer_.hold(sums);
      pipeline_->fill(whole_, sums);
      const void* counts = ties_       ? ties_->run(dest).values
                           : elements_ ? elements_->of(dest)
                                       : nullptr;
      convert_values(problem_.isa, problem_.lane, sums, dest, counts);
    } else if (locator_) {
      list_indices(tile, dest);
    } else {
      pipeline_->fill(whole_, dest);
      if (dest.offsets) mender_.run(dest, *input_);
    }
    if (checks_sums_ && input_->largest() * most_elements(job_) > kMaxExact)
      staging_.has_rounded = true;
  }

 private:
  void list_indices(const View& tile, const View& dest) {
    View winners = dest;
    winners.format = problem_.dest;
    buffer_.hold(winners);
    const int bytes = bytes_of(job_.type);
    const bool is_direct = dest.extent() == winners.size;
    if (is_direct) winners.values = advance(dest.values, dest.at, bytes);
    pipeline_->fill(whole_, winners);
    mender_.run(winners, *input_);
    int64_t done = 0;
    for_each_slabs(tile, dest, 0, -1, [&](const Slabs& runs, int64_t length) {
      for (int64_t i = 0; i < runs.count; ++i, done += length) {
        locator_->list(advance(winners.offsets, done, winners.format.offset_bytes), runs.from(i),
                       length, static_cast<int64_t*>(dest.offsets) + runs.to(i));
        if (is_direct) continue;
        memcpy(advance(dest.values, runs.to(i), bytes), advance(winners.values, done, bytes),
               length * bytes);
      }
    });
  }

  const Staging& staging_;
  const Job& job_;
  const Problem& problem_;
  const View whole_;
  const bool checks_sums_ = problem_.lane == Type::Float32 && may_round_integers(job_);
  std::optional<TensorReader> input_;
  std::optional<TiedReader> tangents_;
  std::optional<MaskedReader> masked_;
  std::optional<Pipeline> pipeline_;
  std::optional<Counter> elements_;
  std::optional<TieCounter> ties_;
  OffsetMender mender_{staging_};
  std::optional<Locator> locator_;
  Buffer buffer_;
};

}  // namespace

std::unique_ptr<Worker> make_forward(const Staging& staging) {
  return std::make_unique<Forward>(staging);
}

}  // namespace torch_pool::cpu
