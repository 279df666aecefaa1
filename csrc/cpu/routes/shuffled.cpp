// Cuts a row into the pieces that kernels/shuffled.h folds.
#include "cpu/plan/pipeline.h"
#include "cpu/routes/routes.h"

namespace torch_pool::cpu {
namespace {

constexpr int64_t kLongestSpan = 128, kMostLanes = 64;
constexpr int64_t kTurnVectors = 16;  // in a turn of a loop along a row

Shuffle shuffle_for(const DirectedAxis& axis) {
  return axis.axis.stride == 1 ? Shuffle::Never : axis.backward ? Shuffle::Taps : Shuffle::Results;
}

int64_t taps_of(const DirectedAxis& axis) {
  return shuffle_for(axis) == Shuffle::Taps ? axis.max_taps() : axis.axis.kernel;
}

class Shuffled : public Runner {
 public:
  using Runner::Runner;

  void run(const View& source, const View& dest) override {
    const int dim = step_.last;
    list(dest.ranges[dim]);
    const int64_t lead = (origin_of(dest.ranges[dim].begin) - source.ranges[dim].begin) * channels_;
    for_each_slabs(source, dest, dim, dim, [&](Slabs rows, int64_t) {
      rows.source_at += lead;
      if (parts_.size() == 1) return run_part(source, dest, parts_[0], rows);
      for (int64_t row = 0; row < rows.count; ++row) {
        for (const Part& part : parts_) {
          run_part(source, dest, part,
                   {part.turns, rows.from(row), rows.to(row), source_step(part.dests.size()),
                    part.dests.size()});
        }
      }
    });
  }

 private:
  // One destination: where its tap 0 lies, even outside the row, and which of its taps lie inside.
  struct Lane {
    int64_t first;
    Range taps;
  };

  // A short row is one part. A long one has a part between its borders that repeats.
  struct Part {
    Range pieces, sources, dests;  // of the first turn
    int64_t turns = 1;
  };

  // Rows whose pieces would reach beyond the source run on copies.
  void run_part(const View& source, const View& dest, const Part& part, const Slabs& rows) {
    const Range read = part.sources;
    const auto run = [&](const View& from, const Slabs& own) {
      kernel_({from.source(), dest.dest(), own, part.dests.end,
               own.dest_pitch == part.dests.size() ? own.dest_pitch : 0,
               pieces_.data() + part.pieces.begin, pieces_.data() + part.pieces.end, taps_,
               axis_.step() * channels_, scale_});
    };
    const auto run_copies = [&](int64_t begin, int64_t end) {
      for (int64_t row = begin; row < end; ++row) {
        View copy;
        copy.format = source.format, copy.rank = 1, copy.ranges[0] = {0, read.size()};
        copies_.hold(copy);
        const int64_t first = rows.from(row) + read.begin;
        const Range held = clipped({0, source.size}, {first, first + read.size()});
        const auto take = [&](void* to, const void* from, int bytes) {
          if (!to || held.size() == 0) return;
          memcpy(advance(to, held.begin - first, bytes), advance(from, held.begin, bytes),
                 held.size() * bytes);
        };
        take(copy.values, source.values, lane_bytes_), take(copy.offsets, source.offsets, 1);
        run(copy, {1, -read.begin, rows.to(row), 0, 0});
      }
    };
    const Range safe = source.slabs_inside(rows, read);
    run_copies(0, safe.begin);
    run(source, {safe.size(), rows.from(safe.begin), rows.to(safe.begin), rows.source_pitch,
                 rows.dest_pitch});
    run_copies(safe.end, rows.count);
  }

  Lane lane_of(int64_t dest) const {
    const Axis& axis = axis_.axis;
    const Taps taps = axis_.taps(dest);
    if (shuffle_ == Shuffle::Taps) return {taps.first, {0, taps.count}};
    const int64_t skipped = axis_.backward ? axis.kernel - 1 - taps.offset : taps.offset;
    return {axis_.backward ? dest + axis.before - axis.span() + 1 : axis.start(dest),
            taps.count ? Range{skipped, skipped + taps.count} : Range{0, 0}};
  }

  // The source from which the positions count in a list that starts at this destination.
  int64_t origin_of(int64_t dest) const {
    return shuffle_ == Shuffle::Taps ? axis_.axis.outputs_near({dest, dest + 1}).begin
                                     : lane_of(dest).first;
  }

  // Away from the borders, a piece is like an earlier one that started in the same phase.
  void list(Range dests) {
    const Range interior = clipped(axis_.interior(), dests);
    const int64_t period = axis_.backward ? max(axis_.axis.stride, 1) : 1;
    const Range key = interior == dests ? Range{-dests.size(), dests.begin % period} : dests;
    if (std::exchange(listed_, key) == key) return;
    pieces_.clear(), tables_.clear(), parts_.clear();
    const int64_t origin = origin_of(dests.begin), length = dests.size() * channels_;
    const Range plain = {(interior.begin - dests.begin) * channels_,
                         (interior.end - dests.begin) * channels_ - lanes_};
    std::vector<int64_t> by_phase(period * channels_, -1);
    for (int64_t at = 0; at < length;) {
      if (plain.begin <= at && at <= plain.end) {
        const int64_t earlier = std::exchange(by_phase[at % by_phase.size()], pieces_.size());
        if (earlier >= 0) at = repeat_from(earlier, at, plain.end);
      }
      if (at < length) at += add_piece(dests.begin, origin, at, min(lanes_, length - at));
    }
    end_part(length);
  }

  // Repeats the pieces from that one on, which end at `at`, as long as they start by `last`.
  // Returns where they end.
  int64_t repeat_from(size_t earlier, int64_t at, int64_t last) {
    const int64_t cycle = at - pieces_[earlier].dest;
    const auto repeat_until = [&](int64_t end) {
      while (pieces_[earlier].dest + cycle < end) {
        Piece piece = pieces_[earlier++];
        piece.source += source_step(cycle), piece.dest += cycle;
        pieces_.push_back(piece);
      }
    };
    const int64_t turn = round_up(kTurnVectors * lanes_, cycle), turns = (last - at) / turn;
    if (turns > 4) {
      end_part(at), repeat_until(at + turn), end_part(at + turn);
      parts_.back().turns = turns;
      return at + turns * turn;
    }
    repeat_until(last + 1);
    return pieces_[earlier].dest + cycle;
  }

  // For destinations that lie a whole number of periods apart.
  int64_t source_step(int64_t dests) const {
    return axis_.backward ? dests / axis_.axis.stride : dests * axis_.axis.stride;
  }

  void end_part(int64_t end) {
    const int64_t first = parts_.empty() ? 0 : parts_.back().pieces.end;
    Part part = {{first, int64_t(pieces_.size())},
                 {kMaxElements, -kMaxElements},
                 {pieces_[first].dest, end}};
    const int64_t read = (taps_ - 1) * axis_.step() * channels_ + lanes_;
    for (auto piece = pieces_.begin() + first; piece != pieces_.end(); ++piece)
      part.sources = {min(part.sources.begin, piece->source),
                      max(part.sources.end, piece->source + read)};
    parts_.push_back(part);
  }

  // Takes as many as it can of `most` destinations from `at` on, and returns their number.
  int64_t add_piece(int64_t first_dest, int64_t origin, int64_t at, int64_t most) {
    Lane lanes[kMostLanes], pixel = {};
    Range firsts = {kMaxElements, -kMaxElements};
    bool is_masked = false;
    int64_t count = 0;
    for (int64_t channel = at % channels_; count < most; ++count, ++channel) {
      if (channel == channels_) channel = 0;
      if (channel == 0 || count == 0) pixel = lane_of(first_dest + (at + count) / channels_);
      // A destination without a tap may read anywhere.
      const bool is_free = shuffle_ == Shuffle::Taps && pixel.taps.size() == 0;
      const int64_t first = !is_free          ? (pixel.first - origin) * channels_ + channel
                            : count           ? firsts.begin
                            : pieces_.empty() ? 0
                                              : pieces_.back().source;
      const Range wider = {min(firsts.begin, first), max(firsts.end, first + 1)};
      const bool shares_lane = shuffle_ == Shuffle::Results && first < firsts.end;
      if (wider.size() > lanes_ || shares_lane) break;
      firsts = wider, lanes[count] = {first, pixel.taps};
      is_masked |= pixel.taps.size() < taps_;
    }
    const int64_t vectors = Piece::kMasks + is_masked * taps_;
    char* const table = tables_.emplace_back(vectors * lanes_ * lane_bytes_).data();
    visit_width(lane_bytes_, [&](auto tag) {
      using Bits = typename decltype(tag)::type;
      const auto put = [&](int64_t vector, int64_t lane, Bits bits) {
        memcpy(table + (vector * lanes_ + lane) * sizeof(Bits), &bits, sizeof(Bits));
      };
      for (int64_t i = 0; i < count; ++i) {
        const uint64_t own = lanes[i].first - firsts.begin;
        const int64_t folded = shuffle_ == Shuffle::Taps ? i : own;
        const Range taps = lanes[i].taps;
        put(Piece::kWords, i, sizeof(Bits) == 8 ? 2 * own | (2 * own + 1) << 32 : own);
        if (problem_.traits.finds_offsets()) put(Piece::kFirsts, folded, taps.begin);
        if (problem_.traits.is_linear() && is_masked)
          put(Piece::kDivisors, i, scale_bits(first_dest + (at + i) / channels_));
        for (int64_t tap = taps.begin; is_masked && tap < taps.end; ++tap)
          put(Piece::kMasks + tap, folded, -1);
      }
    });
    pieces_.push_back({firsts.begin, at, is_masked, table});
    return count;
  }

  uint64_t scale_bits(int64_t dest) const {
    const Divisor& divisor = step_.divisor;
    const double own = divisor.uneven() ? axis_.axis.divisor(dest, divisor.counting) : scale_.value;
    return lane_bytes_ == 4 ? bit_cast<uint32_t>(float(own)) : bit_cast<uint64_t>(own);
  }

  const DirectedAxis axis_ = problem_.axis(step_.last);
  const Shuffle shuffle_ = shuffle_for(axis_);
  const int64_t taps_ = taps_of(axis_), channels_ = step_.inner, lanes_ = kernels_.lanes;
  const Scale scale_ = step_.divisor.uneven() ? Scale{double(taps_), true} : scale();
  const ShuffledKernel kernel_ = kernels_.shuffled(problem_.fold, shuffle_, taps_);
  Range listed_ = {0, 0};
  std::vector<Part> parts_;
  std::vector<Piece> pieces_;
  std::vector<std::vector<char>> tables_;
  Buffer copies_;
};

}  // namespace

bool shuffled_applies(const Problem& problem, const Step& step) {
  const DirectedAxis axis = problem.axis(step.last);
  const bool is_short =
      max(max(axis.axis.span(), axis.axis.stride), axis.max_taps()) <= kLongestSpan &&
      axis.axis.dilation < axis.sources() && (axis.axis.plain_offsets() || axis.axis.adaptive());
  if (problem.traits.finds_offsets() && has_empty_windows(axis.axis)) return false;
  return is_short && !step.chained && step.inner < problem.kernels->lanes &&
         problem.kernels->shuffled(problem.fold, shuffle_for(axis), 0);
}

void set_up_shuffled(const Problem& problem, Step& step, Cut* cuts) {
  if (step.last + 1 < problem.geometry.rank) cuts[step.last + 1].min_extent = Cut::kNever;
  step.takes_any_divisor = !problem.backward;
  for (Format* format : {&step.reads, &step.writes})
    format->offset_bytes = format->offset_bytes != 0;
}

std::unique_ptr<Runner> make_shuffled(const Problem& problem, const Step& step) {
  return std::make_unique<Shuffled>(problem, step);
}

}  // namespace torch_pool::cpu
