#include "cpu/routes/routes.h"
#include "cpu/routes/tap_table.h"

namespace torch_pool::cpu {
namespace {

class Sliding : public Runner {
 public:
  using Runner::Runner;

  void run(const View& source, const View& dest) override {
    const int dim = step_.last;
    const DirectedAxis axis = problem_.axis(dim);
    const Range dests = dest.ranges[dim];
    const Taps* taps = table_.of(dests);
    const int64_t lanes = kernels_.lanes;
    const int64_t straddling =
        axis.axis.adaptive() ? dests.size() : min(axis.axis.span(), dests.size());
    const int64_t chain = problem_.traits.picks != Picks::None ? 0 : problem_.longest_chain;
    const int64_t chunk = chain ? clamp(chain / axis.fresh_taps(), 1, chain) : 0;
    const int64_t kept = straddling + (chunk ? ceil_div(straddling, chunk) : 0);
    for_each_slabs(source, dest, dim, dim, [&](const Slabs& slabs, int64_t channels) {
      // Per window: values and offsets for up to four vectors of channels, and one for a shift.
      const int64_t vectors = 2 * clamp(channels / lanes, 1, 4) * step_.writes.fields + 1;
      void* suffixes = suffixes_.reserve(kept * vectors * lanes * lane_bytes_);
      kernel_({source.source(), dest.dest(), slabs, taps, dests.size(), source.ranges[dim].begin,
               source.pitches[dim], dest.pitches[dim], axis.step(), problem_.weight_of(dim),
               axis.period(), channels, scale(), suffixes, chunk, axis.axis.stride == 1,
               step_.divisor.uneven()});
    });
  }

 private:
  const SlidingKernel kernel_ = kernels_.sliding(problem_.fold, is_chained());
  TapTable table_{problem_.axis(step_.last)};
  Scratch suffixes_;
};

}  // namespace

std::unique_ptr<Runner> make_sliding(const Problem& problem, const Step& step) {
  return std::make_unique<Sliding>(problem, step);
}

}  // namespace torch_pool::cpu
