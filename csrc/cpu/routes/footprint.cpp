// Windows of any shape, by their chords (Urbach and Wilkinson, 2008).
//
// A chord is a run of taps along the last pooled dimension. Each row of the source is copied into a
// table, with the identity around it, and further levels hold its folds over 2, 4, 8, ... taps. A
// chord of 7 taps is then three reads, 4 + 2 + 1, or two if they may overlap, as in a maximum.
//
// Along that dimension it works at stride 1. Forward drops the results between two windows, and
// backward first spreads the windows out and mirrors the chords.
#include "cpu/plan/pipeline.h"
#include "cpu/routes/routes.h"

namespace torch_pool::cpu {
namespace {

// `count` pixels of `channels` states, from `from_at` to `to_at`, that many states apart.
POOL_INLINE void copy_pixels(const Memory& from, int64_t from_at, int64_t from_step,
                             const Memory& to, int64_t to_at, int64_t to_step, int64_t count,
                             int64_t channels, int bytes) {
  if (from_step == channels && to_step == channels) channels *= std::exchange(count, 1);
  const auto copy = [&](const void* source, void* dest, int bytes) POOL_LAMBDA {
    if (count == 1)
      return void(
          memcpy(advance(dest, to_at, bytes), advance(source, from_at, bytes), channels * bytes));
    visit_width(bytes, [&](auto tag) {
      using Bits = typename decltype(tag)::type;
      const Bits* first = static_cast<const Bits*>(source) + from_at;
      Bits* place = static_cast<Bits*>(dest) + to_at;
      for (int64_t i = 0; i < count; ++i, first += from_step, place += to_step)
        channels == 1 ? void(*place = *first) : void(memcpy(place, first, channels * bytes));
    });
  };
  for (int f = 0; f < from.format.fields; ++f)
    copy(advance(from.values, f * from.field_pitch, bytes),
         advance(to.values, f * to.field_pitch, bytes), bytes);
  if (from.format.offset_bytes) copy(from.offsets, to.offsets, from.format.offset_bytes);
}

// Dividing 64 bits takes as long as the rest of a short row's set-up.
int64_t remainder(int64_t a, int64_t b) { return a >> 32 ? a % b : uint32_t(a) % uint32_t(b); }

class ByChords : public Runner {
 public:
  ByChords(const Problem& problem, const Step& step)
      : Runner(problem, step),
        last_(step.last),
        axis_(problem.geometry.axes[last_]),
        kernel_(kernels_.rows(problem.fold)),
        may_overlap_(problem.traits.picks != Picks::None) {
    for (int d = 0; d < last_; ++d)
      steps_[d] = problem.axis(d).step(), offset_steps_[d] = problem.axis(d).offset_step();
    find_chords();
    const auto cost = [&](int levels) {
      levels_ = levels;
      int64_t reads = 0;
      for (const Chord& chord : chords_) for_each_piece(chord.taps, [&](int, int64_t) { ++reads; });
      return reads + 4 * levels;  // each is two reads and a write, in a call of its own
    };
    int best = 1;
    for (int levels = 2; int64_t(1) << (levels - 1) <= axis_.kernel; ++levels)
      best = cost(levels) < cost(best) ? levels : best;
    levels_ = best;
  }

  void run(const View& source, const View& dest) override {
    Cut cuts[kMaxRank];
    for (int d = 0; d < dest.rank; ++d) {
      const bool is_ring = d < 2 && d < last_;  // cutting it would save no memory
      cuts[d].min_extent = is_ring || d == 0 ? Cut::kNever : problem_.axis(d).overlap() + 1;
    }
    cuts[dest.rank - 1].run = 8 * kernels_.lanes;
    const int64_t fitting = problem_.machine->tuning.largest / step_.reads.bytes() / levels_;
    const auto too_large = [&](const View& slice) {
      const View reach = reach_of(problem_, source, slice);
      double states = 1;
      for (int d = 1; d < slice.rank; ++d)
        states *=
            d < last_ ? slots_along(d, reach) : max(reach.ranges[d].size(), slice.ranges[d].size());
      return states > fitting;
    };
    for_each_slice(dest, cuts, too_large,
                   [&](const View& slice) { run_slice(reach_of(problem_, source, slice), slice); });
  }

 private:
  struct Chord {
    int64_t row;  // of the footprint, over all dimensions but the last
    Range taps;
  };

  void find_chords() {
    const int64_t width = axis_.kernel, rows = problem_.geometry.taps() / width;
    for (int64_t row = 0; row < rows; ++row) {
      const uint8_t* flags = problem_.geometry.footprint + row * width;
      const auto has = [&](int64_t tap) {
        return flags[problem_.backward ? width - 1 - tap : tap];
      };
      for (int64_t tap = 0; tap < width; ++tap) {
        if (has(tap) && (tap == 0 || !has(tap - 1))) chords_.push_back({row, {tap, tap}});
        if (has(tap)) ++chords_.back().taps.end;
      }
    }
    first_piece_.resize(rows + 1);
  }

  // Calls f(level, first tap) for the reads that cover these taps, in their order.
  template <class F>
  void for_each_piece(Range taps, const F& f) const {
    const auto level_for = [&](int64_t count) {
      return min(63 - __builtin_clzll(count), levels_ - 1);
    };
    for (int64_t tap = taps.begin; tap < taps.end;) {
      const int level = level_for(may_overlap_ ? taps.size() : taps.end - tap);
      f(level, min(tap, taps.end - (int64_t(1) << level)));
      tap += int64_t(1) << level;
    }
  }

  // The tables of the first pooled dimension are a ring, as long as one window needs.
  int64_t slots_along(int dim, const View& source) const {
    const int64_t rows = max(source.ranges[dim].size(), 1);
    return dim == 1 ? min(rows, problem_.geometry.axes[1].span()) : rows;
  }

  void run_slice(const View& source, const View& dest) {
    source_ = &source, dest_ = &dest;
    const bool backward = problem_.backward;
    const Range sources = source.ranges[last_], dests = dest.ranges[last_];
    channels_ = last_ + 1 < dest.rank ? dest.ranges[last_ + 1].size() : 1;
    // Positions count from the first result's first tap. Taps that never meet a source are left
    // out.
    const int64_t origin = backward ? dests.begin - axis_.span() + 1 : axis_.start(dests.begin);
    source_step_ = backward ? axis_.stride : 1,
    dest_step_ = backward || dests.size() == 1 ? 1 : axis_.stride;
    results_ = (dests.size() - 1) * dest_step_ + 1;
    const int64_t first = (backward ? axis_.start(sources.begin) : sources.begin) - origin;
    const int64_t end = first + (sources.size() - 1) * source_step_ + 1, dilation = axis_.dilation;
    const Range taps =
        clipped({ceil_div(max(first - results_ + 1, 0), dilation), ceil_div(max(end, 0), dilation)},
                {0, sources.size() > 0 ? axis_.kernel : 0});
    width_ = results_ + max(taps.size() - 1, 0) * dilation;
    const int64_t lead = first - taps.begin * dilation;
    copied_ = clipped(
        {ceil_div(max(-lead, 0), source_step_), ceil_div(max(width_ - lead, 0), source_step_)},
        {0, taps.size() > 0 ? sources.size() : 0});
    lead_ = lead + copied_.begin * source_step_;

    pieces_.clear();
    auto chord = chords_.begin();
    for (size_t row = 0; row < first_piece_.size(); ++row) {
      first_piece_[row] = pieces_.size();
      for (; chord != chords_.end() && chord->row == int64_t(row); ++chord) {
        for_each_piece(clipped(chord->taps, taps), [&](int level, int64_t tap) {
          pieces_.push_back({(level * width_ + (tap - taps.begin) * dilation) * channels_,
                             int64_t(row) * axis_.kernel + tap});
        });
      }
    }
    int64_t slots = 1;
    for (int d = 1; d < last_; ++d) slots *= slots_[d] = slots_along(d, source);
    slots_[0] = 1;
    held_.assign(slots, kFresh);
    const Format format = {problem_.lane, step_.writes.offset_bytes ? lane_bytes_ : 0,
                           step_.writes.fields};
    hold(tables_, tables_buffer_, format, slots * levels_ * width_ * channels_);
    is_direct_ = dest_step_ == 1 && (dests.size() == 1 || dest.pitches[last_] == channels_);
    if (!is_direct_) hold(line_, line_buffer_, dest.format, results_ * channels_);
    rows_.resize(pieces_.size());
    fill_rows(0, dest.at);
  }

  static void hold(View& view, Buffer& buffer, Format format, int64_t size) {
    view.rank = 1, view.ranges[0] = {0, size}, view.format = format;
    buffer.hold(view);
  }

  // The destination's rows, from dimension `dim` on.
  void fill_rows(int dim, int64_t at) {
    if (dim == last_) {
      const int64_t plane = (taps_[0].first - source_->ranges[0].begin) * source_->pitches[0];
      const Row* const end = last_ == 1 ? list_rows(0, source_->at, 0, 0, rows_.data())
                                        : list_rows(1, source_->at + plane, 0, 0, rows_.data());
      const int64_t count = end - rows_.data();
      kernel_({tables_.source(), rows_.data(), count, results_ * channels_,
               (is_direct_ ? *dest_ : line_).dest(), is_direct_ ? at : 0, scale_});
      if (!is_direct_)
        copy_pixels(line_, 0, dest_step_ * channels_, *dest_, at, dest_->pitches[last_],
                    dest_->ranges[last_].size(), channels_, lane_bytes_);
      return;
    }
    for (int64_t i = dest_->ranges[dim].begin; i < dest_->ranges[dim].end;
         ++i, at += dest_->pitches[dim]) {
      taps_[dim] = problem_.axis(dim).taps(i);
      fill_rows(dim + 1, at);
    }
  }

  // Lists the reads for the row at hand, from dimension `dim` on. Returns the end of the list.
  Row* list_rows(int dim, int64_t at, int64_t slot, int64_t row, Row* next) {
    const Taps taps = taps_[dim];
    const int64_t step = steps_[dim], offset_step = offset_steps_[dim];
    const int64_t kernel = problem_.geometry.axes[dim].kernel;
    int64_t place = taps.first - source_->ranges[dim].begin;
    for (int64_t i = 0, ring = place < slots_[dim] ? place : remainder(place, slots_[dim]);
         i < taps.count; ++i, place += step) {
      const int64_t own_at = at + place * source_->pitches[dim],
                    own_slot = slot * slots_[dim] + ring;
      const int64_t own_row = row * kernel + taps.offset + i * offset_step;
      ring += step, ring -= ring >= slots_[dim] ? slots_[dim] : 0;
      if (dim + 1 < last_) {
        next = list_rows(dim + 1, own_at, own_slot, own_row, next);
      } else if (first_piece_[own_row] < first_piece_[own_row + 1]) {
        const int64_t table = own_slot * levels_ * width_ * channels_;
        if (held_[own_slot] != own_at)
          make_table(table, own_at, std::exchange(held_[own_slot], own_at) == kFresh);
        const Row *piece = pieces_.data() + first_piece_[own_row],
                  *end = pieces_.data() + first_piece_[own_row + 1];
        for (; piece < end; ++piece) *next++ = {table + piece->at, piece->offset};
      }
    }
    return next;
  }

  POOL_INLINE void make_table(int64_t table, int64_t source_at, bool is_fresh) {
    const int64_t length = width_ * channels_, first = table + lead_ * channels_;
    const Source states = tables_.source();
    // Later rows overwrite the same places, so the identity around them stays.
    if (is_fresh) kernel_({states, nullptr, 0, length, tables_.dest(), table});
    if (is_fresh && problem_.traits.finds_offsets() && copied_.size() > 0)
      memset(advance(tables_.offsets, first, lane_bytes_), 0,
             copied_.size() * channels_ * lane_bytes_);
    const int64_t pitch = source_->pitches[last_];
    if (copied_.size() > 0)
      copy_pixels(*source_, source_at + copied_.begin * pitch, pitch, tables_, first,
                  source_step_ * channels_, copied_.size(), channels_, lane_bytes_);
    for (int64_t level = 1, half = 1; level < levels_; ++level, half *= 2, table += length) {
      const int64_t shift = half * axis_.dilation * channels_;
      const int64_t valid = length - (2 * half - 1) * axis_.dilation * channels_;
      if (valid <= 0) break;
      const Row halves[] = {{table, 0}, {table + shift, half}};
      kernel_({states, halves, 2, valid, tables_.dest(), table + length});
    }
  }

  static constexpr int64_t kFresh = -1;

  const int last_;
  const Axis& axis_;
  const RowsKernel kernel_;
  const bool may_overlap_;
  std::vector<Chord> chords_;
  int levels_;
  int64_t steps_[kMaxRank], offset_steps_[kMaxRank];  // from one tap to the next
  const Scale scale_ = scale();
  // Of the slice at hand:
  const View *source_, *dest_;
  int64_t channels_, width_,
      results_;  // the last two in pixels: of a table, and of a row at stride 1
  int64_t source_step_, dest_step_;
  Range copied_;  // the pixels of a source row that go into its table
  int64_t lead_;  // where the first of those goes
  bool is_direct_;
  std::vector<Row> pieces_, rows_;  // within a table, by the footprint's row; for one result row
  std::vector<size_t> first_piece_;
  std::vector<int64_t> held_;  // for each slot, the source row that its table is of
  int64_t slots_[kMaxRank];
  Taps taps_[kMaxRank];
  View tables_, line_;
  Buffer tables_buffer_, line_buffer_;
};

}  // namespace

void set_up_footprint(const Problem&, Step& step, Cut*) { step.first = 1; }

std::unique_ptr<Runner> make_footprint(const Problem& problem, const Step& step) {
  return std::make_unique<ByChords>(problem, step);
}

}  // namespace torch_pool::cpu
