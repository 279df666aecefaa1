// What a forward job does with a tile after its plan. See Note [Staging].
#include "cpu/fold/masked_reader.h"
#include "cpu/fold/offset_mender.h"
#include "cpu/fold/tied_reader.h"
#include "cpu/indexing/locator.h"

namespace torch_pool::cpu {
namespace {

class Forward : public Worker {
 public:
  explicit Forward(const StagedFold& staging)
      : staging_(staging),
        job_(staging.job),
        problem_(staging.plan.problem),
        whole_(whole_source(problem_)) {
    if (problem_.traits.has_keys()) {
      pipeline_.emplace(staging.plan, &tangents_.emplace(staging, job_.source));
      if (job_.ties == Ties::Split) ties_.emplace(staging);
    } else if (problem_.traits.counts()) {
      pipeline_.emplace(staging.plan, &masked_.emplace(staging));
    } else {
      input_.emplace(staging, &Axis::input_size, as_pooled(job_.source, problem_),
                     problem_.source.type, filler_for(problem_.traits.picks));
      pipeline_.emplace(staging.plan, &*input_);
      if (checks_sums_) input_->note_magnitudes();
      if (staging.divides_by_counts()) elements_.emplace(staging);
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
                           : elements_ ? elements_->of(dest).values
                                       : nullptr;
      convert_values(problem_.isa, problem_.lane, sums, dest, counts);
    } else if (locator_) {
      list_indices(tile, dest);
    } else {
      pipeline_->fill(whole_, dest);
      if (dest.offsets) mender_.run(dest, *input_);
    }
    if (checks_sums_ && input_->largest() * job_.most_elements() > kMaxExact)
      staging_.is_abandoned = true;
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
    for_each_run(tile, dest, [&](int64_t from, int64_t to, int64_t length) {
      const int64_t at = std::exchange(done, done + length);
      locator_->list(advance(winners.offsets, at, winners.format.offset_bytes), from, length,
                     static_cast<int64_t*>(dest.offsets) + to);
      if (!is_direct)
        memcpy(advance(dest.values, to, bytes), advance(winners.values, at, bytes), length * bytes);
    });
  }

  const StagedFold& staging_;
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

std::unique_ptr<Worker> make_forward(const StagedFold& staging) {
  return std::make_unique<Forward>(staging);
}

}  // namespace torch_pool::cpu
