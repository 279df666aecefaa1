// Long windows that hardly overlap, as in global pooling of channels-last images. A window is
// folded in short pieces, then the pieces' results, and so on up a tree. That reads memory in
// order, keeps the rounding error of a sum small, and needs little scratch to convert elements.
//
// With pieces of 8 taps, a 7x7 image gives six results of 8 pixels and one of 1, then their fold.
#include "cpu/scratch.h"
#include "cpu/separable/stages.h"

namespace torch_pool::cpu {
namespace {

constexpr int64_t kBranches = 16;
constexpr int kMostLevels = 16;  // of a window of 2^60 taps
constexpr int64_t kPieceElements = 4096;
constexpr int64_t kMostChannels = 2048;  // at a time

constexpr TapRun kOneTap = {1, 1, 0, 0, 0, 0, 0, 0};
constexpr TapRuns kOneRow = {&kOneTap, &kOneTap + 1, 0, 0, 0, 0, 0};

class Long : public Stage {
 public:
  Long(const Problem& problem, const Step& step)
      : Stage(problem, step),
        axis_(problem.axis(step.last)),
        lane_bytes_(bytes_of(problem.lane)),
        adjacent_(!problem.backward && taps_are_adjacent(problem, step)),
        piece_(adjacent_ ? lesser(kPieceElements, problem.machine->tuning.block)
                         : clamp(kPieceElements / step.inner, 8, 32)),
        weight_(problem.weight_of(step.last)),
        converts_(!problem.kernels->general(problem.reduction, step.chained, step.reads.type)),
        type_(converts_ ? problem.lane : step.reads.type),
        fold_(problem.kernels->general(problem.reduction, step.chained, type_)),
        fold_results_(problem.kernels->general(problem.reduction, true, problem.lane)) {}

  void run(const View& source, const View& dest) override {
    const int dim = step_.last;
    source_ = source.source();
    jump_ = axis_.step() * source.pitches[dim];
    for_each_slabs(source, dest, dim, dim, [&](const Slabs& slabs, int64_t channels) {
      const int64_t width = round_up(ceil_div(channels, ceil_div(channels, kMostChannels)), 64);
      for (int64_t slab = 0; slab < slabs.count; ++slab) {
        for (int64_t i = 0; i < dest.ranges[dim].size(); ++i) {
          const Taps taps = axis_.taps(dest.ranges[dim].begin + i);
          const int64_t from = slabs.source_at + slab * slabs.source_pitch +
                               (taps.first - source.ranges[dim].begin) * source.pitches[dim];
          const int64_t to = slabs.dest_at + slab * slabs.dest_pitch + i * dest.pitches[dim];
          for (int64_t c = 0; c < channels; c += width) {
            channels_ = lesser(width, channels - c);
            fold({from + c, taps.count, taps.digit}, 0, dest.dest(), to + c, scale());
          }
        }
      }
    });
  }

 private:
  // Here and below, `taps.first` is a position in the source.
  Taps part_of(Taps taps, int64_t begin, int64_t length) const {
    return {taps.first + begin * jump_, lesser(length, taps.count - begin), taps.digit + begin};
  }

  void fold(Taps taps, int level, const Dest& dest, int64_t to, Scale scale) {
    int64_t part = piece_;
    while (ceil_div(taps.count, part) > kBranches) part *= kBranches;
    const int64_t parts = ceil_div(taps.count, part), size = parts * channels_;
    char* memory = results_[level].reserve(2 * size * lane_bytes_);
    const Dest results = {memory, advance(memory, size, lane_bytes_), lane_bytes_};
    const int64_t together = part > piece_ ? 1 : pieces_together();
    for (int64_t i = 0; i < parts; i += together) {
      const Taps own = part_of(taps, i * part, together * part);
      part > piece_ ? fold(own, level + 1, results, i * channels_, {})
                    : fold_pieces(own, results, i * channels_);
    }
    const TapRun all = {1, parts, 0, 0, 0, 0, 0, 0};
    fold_results_({{results.values, results.offsets, lane_bytes_, size},
                   dest,
                   0,
                   to,
                   kOneRow,
                   {&all, &all + 1, channels_, 0, 1, 0, 0},
                   channels_,
                   scale});
  }

  int64_t pieces_together() const {
    if (!converts_) return kBranches;
    return greater(2 * problem_.machine->tuning.buffer / (piece_ * channels_ * lane_bytes_), 1);
  }

  void fold_pieces(Taps taps, const Dest& results, int64_t to) {
    Source source = source_;
    int64_t jump = jump_;
    if (converts_) {
      const int64_t size = taps.count * channels_;
      void* lanes = converted_.reserve(size * lane_bytes_);
      const bool one_run = jump == channels_;
      problem_.kernels->convert(step_.reads.type,
                                true)({source.values,
                                       lanes,
                                       {one_run ? 1 : taps.count, taps.first, 0, jump, channels_},
                                       one_run ? size : channels_,
                                       nullptr});
      source = {lanes, nullptr, 0, size};
      taps.first = 0;
      jump = channels_;
    }
    if (adjacent_) {
      const auto along = [&](int64_t first, int64_t pieces, int64_t length) {
        problem_.kernels->along(problem_.reduction, false, type_)(
            {source,
             results,
             {pieces, taps.first + first * piece_, to + first, piece_, 1},
             length,
             taps.digit + first * piece_,
             piece_,
             {},
             prefetch_distance(piece_ * bytes_of(type_))});
      };
      along(0, taps.count / piece_, piece_);
      if (taps.count % piece_) along(taps.count / piece_, 1, taps.count % piece_);
      return;
    }
    // The next piece is prefetched, unless its taps are long enough to be streams of their own.
    const int64_t bytes = piece_ * jump * bytes_of(type_);
    const int64_t whole = taps.count / piece_, rest = taps.count % piece_;
    const TapRun pieces[] = {
        {whole, piece_, 0, 0, taps.digit, piece_, 1, piece_},
        {1, rest, whole * piece_, whole, taps.digit + whole * piece_, 0, 0, 0}};
    fold_({source,
           results,
           taps.first,
           to,
           kOneRow,
           {pieces, pieces + 1 + (rest > 0), jump, channels_, 1, 1, weight_},
           channels_,
           {},
           bytes < 8 * kPrefetchBytes ? bytes : 0});
  }

  const DirectedAxis axis_;
  const int lane_bytes_;
  const bool adjacent_;
  const int64_t piece_, weight_;
  const bool converts_;
  const Type type_;  // that the kernels read
  const GeneralKernel fold_, fold_results_;
  Scratch results_[kMostLevels], converted_;
  // Of the window at hand:
  Source source_;
  int64_t jump_;  // from one tap to the next
  int64_t channels_;
};

}  // namespace

bool long_applies(const Problem& problem, const Step&) {
  return problem.reduction != Reduction::MaxBackward;
}

void set_up_long(const Problem&, Step& step, Cut*) { step.takes_any_type = true; }

std::unique_ptr<Stage> make_long(const Problem& problem, const Step& step) {
  return std::make_unique<Long>(problem, step);
}

}  // namespace torch_pool::cpu
