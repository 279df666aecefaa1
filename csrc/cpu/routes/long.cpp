// Long windows that hardly overlap, as in global pooling of channels-last images. A window is
// folded in short pieces, then the pieces' results, and so on up a tree. That reads memory in
// order, keeps the rounding error of a sum small, and needs little scratch to convert elements.
//
// With pieces of 8 taps, a 7x7 image gives six results of 8 pixels and one of 1, then their fold.
#include "cpu/routes/routes.h"

namespace torch_pool::cpu {
namespace {

constexpr int64_t kBranches = 16;
constexpr int kMaxLevels = 16;  // of a window of 2^60 taps
constexpr int64_t kPieceElements = 4096;
constexpr int64_t kFewestShared = 16;   // taps
constexpr int64_t kShortestRun = 4096;  // bytes of a pixel that a thread would take
constexpr int64_t kMaxChannels = 2048;  // at a time

class Long : public Runner {
 public:
  Long(const Problem& problem, const Step& step)
      : Runner(problem, step),
        axis_(problem.axis(step.last)),
        type_(kernels_.general(problem.fold, step.chained, step.reads.type) ? step.reads.type
                                                                            : problem.lane),
        along_(!problem.backward && along_applies(problem, step)
                   ? kernels_.along(problem.fold, false, type_)
                   : nullptr),
        fold_(kernels_.general(problem.fold, is_chained(), type_)),
        fold_results_(kernels_.general(problem.fold, true, problem.lane)),
        piece_(along_     ? min(kPieceElements, problem.machine->tuning.block)
               : is_wide_ ? 8
                          : clamp(kPieceElements / step.inner, 9, 33)) {}

  void run(const View& source, const View& dest) override {
    const int dim = step_.last;
    source_ = source.source();
    pitches_ = source.pitches + dim;
    jump_ = axis_.step() * source.pitches[dim];
    for_each_slabs(source, dest, dim, dim, [&](const Slabs& slabs, int64_t channels) {
      const int64_t width = round_up(ceil_div(channels, ceil_div(channels, kMaxChannels)), 64);
      for (int64_t slab = 0; slab < slabs.count; ++slab) {
        for (int64_t i = 0; i < dest.ranges[dim].size(); ++i) {
          const Taps taps = axis_.taps(dest.ranges[dim].begin + i);
          const int64_t from =
              slabs.from(slab) + (taps.first - source.ranges[dim].begin) * source.pitches[dim];
          const int64_t to = slabs.to(slab) + i * dest.pitches[dim];
          for (int64_t c = 0; c < channels; c += width) {
            channels_ = min(width, channels - c);
            const Taps own = {from + c, taps.count, taps.offset};
            if (step_.shares_windows && taps.count >= kFewestShared) {
              share(own, dest.dest(), to + c);
            } else {
              fold(own, 0, dest.dest(), to + c, scale());
            }
          }
        }
      }
    });
  }

  bool adopt(Reader& reader) override {
    const int64_t fitting = problem_.machine->tuning.buffer / lane_bytes_;
    if (axis_.longest_reach(1) > fitting / step_.inner) reader_ = &reader;
    return reader_;
  }

 private:
  // Room for that many results at one level of the tree.
  Dest results_at(int level, int64_t count) {
    const int64_t size = count * channels_;
    const int64_t room = max(step_.writes.fields, 2) * size + kernels_.lanes;  // for a last vector
    char* memory = results_[level].reserve(room * lane_bytes_);
    return {memory, advance(memory, size, lane_bytes_), lane_bytes_, size};
  }

  // Folds `groups` of `count` results each.
  void fold_results(const Dest& results, int64_t groups, int64_t count, const Dest& dest,
                    int64_t to, Scale scale) {
    const int64_t size = results.field_pitch;
    const Source all = {results.values, results.offsets, lane_bytes_, size, size};
    fold_run(fold_results_, {all, dest, 0, to, {}, {}, channels_, scale},
             {groups, count, {}, {count, 1, 0}}, channels_, 0);
  }

  // The threads fold parts of the window, whose number depends only on its length. Here and below,
  // `taps.first` is a position in the source.
  void share(Taps taps, const Dest& dest, int64_t to) {
    const int64_t side = clamp(int64_t(std::sqrt(taps.count / 256)), 4, kBranches),
                  count = side * side;
    const Dest parts = results_at(0, count);
    std::vector<std::unique_ptr<Reader>> forks(reader_ ? count : 0);
    const auto start = [&](int64_t part) {
      return taps.count / count * part + min(taps.count % count, part);
    };
    problem_.machine->threads.run(count, 1, [&](Range own) {
      Long helper(*this);
      if (reader_) helper.reader_ = (forks[own.begin] = reader_->fork()).get();
      for (int64_t i = own.begin; i < own.end; ++i) {
        helper.fold(
            {taps.first + start(i) * jump_, start(i + 1) - start(i), taps.offset + start(i)}, 0,
            parts, i * channels_, {});
      }
    });
    for (const auto& fork : forks) {
      if (fork) reader_->rejoin(*fork);
    }
    const Dest groups = results_at(1, side);
    fold_results(parts, side, side, groups, 0, {});
    fold_results(groups, 1, side, dest, to, scale());
  }

  void fold(Taps taps, int level, const Dest& dest, int64_t to, Scale scale) {
    int64_t part = piece_;
    while (ceil_div(taps.count, part) > kBranches) part *= kBranches;
    const int64_t parts = ceil_div(taps.count, part);
    const Dest results = results_at(level, parts);
    // Pieces go together, unless their copy would leave the cache.
    const int64_t fitting = 2 * problem_.machine->tuning.buffer / (part * channels_ * lane_bytes_);
    const bool copies = reader_ || type_ != step_.reads.type;
    const int64_t together = part > piece_ ? 1 : copies ? max(fitting, 1) : parts;
    for (int64_t i = 0; i < parts; i += together) {
      const int64_t done = i * part, count = min(together * part, taps.count - done);
      const Taps own = {taps.first + done * jump_, count, taps.offset + done};
      part > piece_ ? fold(own, level + 1, results, i * channels_, {})
                    : fold_pieces(own, results, i * channels_);
    }
    fold_results(results, 1, parts, dest, to, scale);
  }

  // Folds pieces of equal length with the general kernel.
  void fold_run(GeneralKernel kernel, GeneralParams params, TapRun run, int64_t jump,
                int64_t weight, int64_t offset_step = 1) {
    const TapRun one_row = {1, 1, {}, {}};
    params.rows = {&one_row, &one_row + 1, 0, 0, 0, 0, 0};
    params.columns = {&run, &run + 1, jump, channels_, 1, offset_step, weight};
    kernel(params);
  }

  // These taps' channels in the source, seen as [outer, axis, inner].
  View tile_of(Taps taps) const {
    const int64_t outer = taps.first / pitches_[-1], inner = taps.first % pitches_[0];
    const int64_t first = taps.first % pitches_[-1] / pitches_[0];
    const int64_t span = (taps.count - 1) * axis_.step() + 1;
    View tile;
    tile.format = step_.reads, tile.at = taps.first, tile.rank = 3;
    tile.ranges[0] = {outer, outer + 1}, tile.pitches[0] = pitches_[-1];
    tile.ranges[1] = {first, first + span}, tile.pitches[1] = pitches_[0];
    tile.ranges[2] = {inner, inner + channels_}, tile.pitches[2] = 1;
    return tile;
  }

  void fold_pieces(Taps taps, const Dest& results, int64_t to) {
    Source source = source_;
    int64_t jump = jump_;
    if (reader_) {
      const View& copy = reader_->read(tile_of(taps));
      source = copy.source(), taps.first = copy.at, jump = axis_.step() * copy.pitches[1];
    }
    if (type_ != step_.reads.type) {
      const int64_t size = taps.count * channels_, runs = jump == channels_ ? 1 : taps.count;
      void* lanes = converted_.reserve(size * lane_bytes_);
      const Slabs slabs = {runs, std::exchange(taps.first, 0), 0, std::exchange(jump, channels_),
                           channels_};
      kernels_.convert(step_.reads.type, true)({source.values, lanes, slabs, size / runs, nullptr});
      source = {lanes, nullptr, 0, size};
    }
    // A later piece is prefetched, unless the taps are long enough to be streams of their own.
    const int64_t piece_bytes = max(piece_ * jump * bytes_of(type_), 1);
    const bool prefetches = problem_.prefetches && piece_bytes < kFarPrefetchBytes;
    const int64_t ahead = prefetches ? round_up(kPrefetchBytes, piece_bytes) : 0;
    for (int64_t done = 0; done < taps.count;) {  // the whole pieces, then what is left
      const int64_t length = min(taps.count - done, piece_), count = (taps.count - done) / length;
      const int64_t from = taps.first + done * jump, at = to + done / piece_ * channels_,
                    offset = taps.offset + done;
      if (along_) {
        along_({source, results, {count, from, at, length, 1}, length, offset, length, {}});
      } else if (jump == channels_ &&
                 (channels_ < (is_plain_ ? 4 : 1) * kernels_.lanes || is_wide_)) {
        // The pieces interleave, so that their channels fill the lanes, or make long streams.
        fold_run(fold_,
                 {source, results, from, at, {}, {}, count * channels_, {}, is_wide_ ? 0 : ahead},
                 {1, length, {0, 0, offset}, {}}, count * jump, weight_, count);
        if (problem_.has_offsets()) join_interleaved(results, at, count);
      } else {
        fold_run(fold_, {source, results, from, at, {}, {}, channels_, {}, ahead},
                 {count, length, {0, 0, offset}, {length, 1, length}}, jump, weight_);
      }
      done += count * length;
    }
  }

  // Only their offsets tell which of such pieces has the earlier winner. The first piece takes the
  // winner of all, and the others become empty.
  void join_interleaved(const Dest& results, int64_t at, int64_t count) {
    Row pieces[kBranches];
    for (int64_t i = 0; i < count; ++i) pieces[i] = {at + i * channels_, i * weight_};
    const Source source = {results.values, results.offsets, lane_bytes_, results.field_pitch};
    const RowsKernel join = kernels_.rows(problem_.fold);
    join({source, pieces, count, channels_, results, at});
    join({source, nullptr, 0, (count - 1) * channels_, results, at + channels_});
  }

  const DirectedAxis axis_;
  const int64_t weight_ = problem_.weight_of(step_.last);
  const bool is_plain_ = !problem_.has_offsets() && problem_.traits.fields == 1;
  // Pixels of many vectors are quickest as a few long streams, which need no prefetching.
  const bool is_wide_ = is_plain_ && step_.inner >= 16 * kernels_.lanes;
  const Type type_;          // of the elements that the kernels read
  const AlongKernel along_;  // null unless the taps are adjacent
  const GeneralKernel fold_, fold_results_;
  const int64_t piece_;  // in taps
  Scratch results_[kMaxLevels], converted_;
  Reader* reader_ = nullptr;
  // Of the window at hand:
  Source source_;
  const int64_t* pitches_;  // the source's, from that of the axis
  int64_t jump_;            // from one tap to the next
  int64_t channels_;
};

}  // namespace

// A global pooling of one image has too few results to give each thread some. Sharing wakes the
// threads once for each window, so the more windows there are, the more work each must hold.
void set_up_long(const Problem& problem, Step& step, Cut*) {
  step.takes_any_type = true;
  const int64_t tile = problem.machine->tuning.tile, taps = problem.axis(step.last).max_taps();
  const int64_t pixel_bytes = step.inner * bytes_of(problem.lane);
  const int64_t windows = problem.geometry.product(&Axis::output_size) /
                          problem.geometry.product(&Axis::output_size, step.last + 1);
  step.shares_windows =
      !problem.backward && !problem.nested && taps >= tile / 64 &&
      double(taps) * pixel_bytes >= 16 * tile * ceil_div(windows, problem.dest.fields) &&
      windows < 32 / ceil_div(pixel_bytes, kShortestRun);
}

std::unique_ptr<Runner> make_long(const Problem& problem, const Step& step) {
  return std::make_unique<Long>(problem, step);
}

}  // namespace torch_pool::cpu
