// Windows of any shape, by their chords (Urbach and Wilkinson, 2008).
//
// A chord is a run of taps along the last pooled dimension. Each row of the source is copied into a
// table, with the identity around it, and further levels hold its folds over 2, 4, 8, ... taps. A
// chord of 7 taps is then three reads, 4 + 2 + 1, or two if they may overlap, as in a maximum.
//
// At a short stride it works at stride 1: forward drops the results between two windows, and
// backward spreads the windows out in the table. At a longer one, the taps fall into phases, each
// of which meets only every so many inputs, and is a pooling of those at stride 1. Forward, each
// phase has a table of its inputs. Backward, each gives a line of gradients for its inputs.
#include "cpu/plan/pipeline.h"
#include "cpu/routes/chords.h"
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

// Rounded up, for any sign of `a`.
int64_t steps_to(int64_t a, int64_t step) {
  return step == 1 ? a : a > 0 ? ceil_div(a, step) : a / step;
}

class ByChords : public Runner {
 public:
  ByChords(const Problem& problem, const Step& step) : Runner(problem, step) {
    double spanned = 1;
    for (int d = 0; d < last_; ++d) {
      steps_[d] = problem.axis(d).step(), offset_steps_[d] = problem.axis(d).offset_step();
      spanned *= problem.geometry.axes[d].span();
    }
    is_sparse_ = spanned > kSparse * chords_.rows.size();
    const Axis& height = problem.geometry.axes[1];
    can_roll_ = last_ == 2 && !problem.backward && !is_sparse_ && height.stride == 1 &&
                height.dilation == 1;
    // A level is two reads and a write, in a call of its own, for each table that a result makes.
    const int64_t per_level =
        4 * (is_sparse_ ? chords_.rows.size() : 1) * (problem.backward ? 1 : chords_.phases.size());
    const auto cost = [&](int levels) {
      levels_ = levels;
      int64_t reads = 0;
      for (const Chord& chord : chords_.all)
        for_each_piece(chord.taps, [&](int, int64_t) { ++reads; });
      return reads + per_level * levels;
    };
    int best = 1;
    for (int levels = 2; period_ << (levels - 1) <= axis_.kernel; ++levels)
      best = cost(levels) < cost(best) ? levels : best;
    levels_ = best;
  }

  void run(const View& source, const View& dest) override {
    const bool backward = problem_.backward;
    const int64_t fitting = problem_.machine->tuning.largest / step_.reads.bytes() / levels_;
    const int64_t per_dest = backward ? 1 : spread_ * chords_.phases.size();  // states of a table
    Cut cuts[kMaxRank];
    for (int d = 0; d < dest.rank; ++d) {
      const bool saves_nothing = d == 0 || (d < last_ && (d == 1 || is_sparse_));
      cuts[d].min_extent = saves_nothing ? Cut::kNever : problem_.axis(d).overlap() + 1;
    }
    const int64_t run = 8 * kernels_.lanes;
    cuts[dest.rank - 1].run = last_ + 1 < dest.rank
                                  ? clamp(fitting / axis_.span(), kernels_.lanes, run)
                                  : clamp(4 * fitting / per_dest, 1, run);
    const auto too_large = [&](const View& slice) {
      const View reach = reach_of(problem_, source, slice);
      const int64_t halo = min(reach.ranges[last_].size(), axis_.span());
      const int64_t width = backward ? reach.ranges[last_].size() * spread_ : halo;
      return double(count_slots(reach)) * (width + slice.ranges[last_].size() * per_dest) *
                 channels_of(slice) >
             fitting;
    };
    for_each_slice(dest, cuts, too_large,
                   [&](const View& slice) { run_slice(reach_of(problem_, source, slice), slice); });
  }

 private:
  // Part of a source row, at stride 1. Its ranges count such positions.
  struct Table {
    Range held, copied;  // all of it; what lies between its first and its last source
    int64_t source = 0;  // the first that is copied, from the start of the slice's
    int64_t at = 0;      // where it starts, in pixels
  };

  // Results at stride 1, and where they go in a row of the slice.
  struct Line {
    int64_t results, first_dest, dests;
  };

  // What a phase reads. A result at position p has the taps from p + taps.begin * gap_ on.
  struct Reach {
    int64_t position;  // of its first result
    Range taps;        // those that meet a source
  };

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

  int64_t channels_of(const View& view) const {
    return last_ + 1 < view.rank ? view.ranges[last_ + 1].size() : 1;
  }

  // A slot holds the tables of one source row. Those of the first pooled dimension are a ring, as
  // long as one window needs. A sparse footprint instead has a slot for each of its own rows.
  int64_t slots_along(int dim, const View& source) const {
    const int64_t rows = dim == 0 || is_sparse_ ? 1 : max(source.ranges[dim].size(), 1);
    return dim == 1 ? min(rows, problem_.geometry.axes[1].span()) : rows;
  }

  int64_t count_slots(const View& source) const {
    int64_t slots = is_sparse_ ? chords_.rows.size() : 1;
    for (int d = 0; d < last_; ++d) slots *= slots_along(d, source);
    return slots;
  }

  void run_slice(const View& source, const View& dest) {
    source_ = &source, dest_ = &dest, channels_ = channels_of(dest);
    tables_.clear(), lines_.clear(), reaches_.clear();
    problem_.backward ? lay_out_backward() : lay_out_forward();
    width_ = 0;
    for (Table& table : tables_) table.at = std::exchange(width_, width_ + table.held.size());
    list_pieces();
    for (int d = 0; d < last_; ++d) slots_[d] = slots_along(d, source);
    held_.assign(count_slots(source), kFresh);
    const Format format = {problem_.lane, step_.writes.offset_bytes ? lane_bytes_ : 0,
                           step_.writes.fields};
    hold(states_, states_buffer_, format, held_.size() * levels_ * width_ * channels_);
    hold(line_, line_buffer_, dest.format, dest.ranges[last_].size() * spread_ * channels_);
    rows_.resize(pieces_.size()), visits_.resize(chords_.rows.size());
    fill_rows(0, dest.at);
  }

  void lay_out_forward() {
    const Range sources = source_->ranges[last_], dests = dest_->ranges[last_];
    lines_.push_back({(dests.size() - 1) * spread_ + 1, 0, dests.size()});
    for (const Chords::Phase& phase : chords_.phases) {
      const int64_t origin = axis_.start(dests.begin) + phase.first_tap * axis_.dilation;
      const Range present = {steps_to(sources.begin - origin, stride_),
                             steps_to(sources.end - origin, stride_)};
      Table table = {add_reach(0, lines_[0].results, present, {0, taps_of(phase)}), {}};
      table.copied = clipped(present, table.held);
      table.source = origin + table.copied.begin * stride_ - sources.begin;
      tables_.push_back(table);
    }
  }

  // A later tap meets an earlier window, so the taps count downwards.
  void lay_out_backward() {
    const Range sources = source_->ranges[last_], dests = dest_->ranges[last_];
    const Range present = {sources.begin * spread_,
                           max((sources.end - 1) * spread_ + 1, sources.begin * spread_)};
    Range held = {0, 0};
    for (const Chords::Phase& phase : chords_.phases) {
      const int64_t origin = axis_.start(0) + phase.first_tap * axis_.dilation;
      const int64_t first = steps_to(dests.begin - origin, stride_);
      const int64_t count = steps_to(dests.end - origin, stride_) - first;
      lines_.push_back({count, origin + first * stride_ - dests.begin, count});
      const Range own = add_reach(first, count, present, {1 - taps_of(phase), 1});
      if (own.size() > 0)
        held = held.size() > 0 ? Range{min(held.begin, own.begin), max(held.end, own.end)} : own;
    }
    const Range copied =
        clipped({steps_to(held.begin, spread_), steps_to(held.end, spread_)}, sources);
    tables_.push_back(
        {held, {copied.begin * spread_, copied.end * spread_}, copied.begin - sources.begin});
  }

  int64_t taps_of(const Chords::Phase& phase) const {
    return steps_to(axis_.kernel - phase.first_tap, period_);
  }

  // Returns the positions that these results read. Taps that never meet a source are left out.
  Range add_reach(int64_t position, int64_t results, Range present, Range taps) {
    taps = clipped({steps_to(present.begin - position - results + 1, gap_),
                    steps_to(present.end - position, gap_)},
                   taps);
    if (present.size() == 0 || results == 0) taps.end = taps.begin;
    reaches_.push_back({position, taps});
    if (taps.size() == 0) return {0, 0};
    return {position + taps.begin * gap_, position + results + (taps.end - 1) * gap_};
  }

  // The reads within a slot, sorted by their line and then by the footprint's row.
  void list_pieces() {
    const bool backward = problem_.backward;
    const int64_t rows = chords_.rows.size();
    first_piece_.assign(lines_.size() * rows + 2, 0);
    const auto for_each_read = [&](const auto& f) {
      for (size_t i = 0; i < reaches_.size(); ++i) {
        const Chords::Phase& phase = chords_.phases[i];
        const Table& table = tables_[backward ? 0 : i];
        const int64_t origin = table.at + reaches_[i].position - table.held.begin;
        for (int64_t c = phase.chords.begin; c < phase.chords.end; ++c) {
          const auto [first_tap, row, taps] = chords_.all[c];
          const int64_t list = (backward ? i : 0) * rows + row;
          const int64_t offset = chords_.rows[row] * axis_.kernel + first_tap;
          for_each_piece(
              clipped(backward ? Range{1 - taps.end, 1 - taps.begin} : taps, reaches_[i].taps),
              [&](int level, int64_t tap) {
                f(list,
                  Row{(level * width_ + origin + tap * gap_) * channels_, offset + tap * period_});
              });
        }
      }
    };
    for_each_read([&](int64_t list, Row) { ++first_piece_[list + 2]; });
    std::partial_sum(first_piece_.begin(), first_piece_.end(), first_piece_.begin());
    pieces_.resize(first_piece_.back());
    for_each_read([&](int64_t list, Row piece) { pieces_[first_piece_[list + 1]++] = piece; });
  }

  static void hold(View& view, Buffer& buffer, Format format, int64_t size) {
    view.rank = 1, view.ranges[0] = {0, size}, view.format = format;
    buffer.hold(view);
  }

  // The destination's rows, from dimension `dim` on.
  void fill_rows(int dim, int64_t at) {
    if (dim == last_) return fill_row(at);
    for (int64_t i = dest_->ranges[dim].begin; i < dest_->ranges[dim].end;
         ++i, at += dest_->pitches[dim]) {
      taps_[dim] = problem_.axis(dim).taps(i);
      fill_rows(dim + 1, at);
      if (dim == 1 && can_roll_) roll(i, at);
    }
  }

  // In an image, the rows below a whole window's read the same pieces, one slot further round the
  // ring. Moves on to the last of them.
  void roll(int64_t& row, int64_t& at) {
    const Axis& height = problem_.geometry.axes[1];
    const int64_t end = min(problem_.axis(1).interior().end, dest_->ranges[1].end);
    if (taps_[1].count < height.kernel || lines_[0].dests == 0) return;
    const int64_t slot_size = levels_ * width_ * channels_, ring = slots_[1] * slot_size;
    int64_t next = taps_[1].first - source_->ranges[1].begin, slot = next % slots_[1];
    const int64_t plane = (taps_[0].first - source_->ranges[0].begin) * source_->pitches[0];
    const auto fill_next = [&] {
      const int64_t from = source_->at + plane + next++ * source_->pitches[1];
      if (held_[slot] != from)
        fill_slot(slot * slot_size, from, std::exchange(held_[slot], from) == kFresh);
      if (++slot == slots_[1]) slot = 0;
    };
    for (int64_t i = 0; i < height.kernel; ++i) fill_next();  // some rows may have had no tap
    for (; row + 1 < end; ++row) {
      fill_next();
      for (Row& piece : rows_)
        piece.at += piece.at + slot_size < ring ? slot_size : slot_size - ring;
      write(lines_[0], rows_.size(), at += dest_->pitches[1], 1);
    }
  }

  void fill_row(int64_t at) {
    const int64_t plane = (taps_[0].first - source_->ranges[0].begin) * source_->pitches[0];
    const Visit* const end = last_ == 1 ? visit_rows(0, source_->at, 0, 0, visits_.data())
                                        : visit_rows(1, source_->at + plane, 0, 0, visits_.data());
    const int64_t dests = dest_->ranges[last_].size(), dest_step = problem_.backward ? stride_ : 1;
    if (int64_t(lines_.size()) < dest_step) write({dests, 0, dests}, 0, at, 1);  // some have no tap
    const size_t* first_piece = first_piece_.data();
    for (const Line& line : lines_) {
      Row* next = rows_.data();
      for (const Visit* visit = visits_.data(); visit < end; ++visit) {
        const Row *piece = pieces_.data() + first_piece[visit->row],
                  *stop = pieces_.data() + first_piece[visit->row + 1];
        for (; piece < stop; ++piece) *next++ = {visit->slot_at + piece->at, piece->offset};
      }
      if (line.dests > 0) write(line, next - rows_.data(), at, dest_step);
      first_piece += chords_.rows.size();
    }
  }

  // Joins the first `count` of `rows_`, for destinations that lie `dest_step` apart.
  POOL_INLINE void write(Line line, int64_t count, int64_t at, int64_t dest_step) {
    const int64_t pitch = dest_->pitches[last_], skip = line.results > line.dests ? spread_ : 1;
    const bool is_direct = line.dests == 1 || (skip == 1 && dest_step * pitch == channels_);
    at += line.first_dest * pitch;
    kernel_({states_.source(), rows_.data(), count, line.results * channels_,
             (is_direct ? *dest_ : line_).dest(), is_direct ? at : 0, scale_});
    if (!is_direct)
      copy_pixels(line_, 0, skip * channels_, *dest_, at, dest_step * pitch, line.dests, channels_,
                  lane_bytes_);
  }

  // A row of the footprint that has a tap, and where the tables of the source row under it are.
  struct Visit {
    int64_t row, slot_at;
  };

  // Lists those of the result row at hand, from dimension `dim` on. Returns the end of the list.
  Visit* visit_rows(int dim, int64_t at, int64_t slot, int64_t row, Visit* next) {
    const Taps taps = taps_[dim];
    const int64_t step = steps_[dim], offset_step = offset_steps_[dim], slots = slots_[dim];
    const int64_t first = taps.first - source_->ranges[dim].begin;
    const int64_t first_slot = first < slots ? first : remainder(first, slots);
    const int32_t* const skips = chords_.skips[dim].data();
    row = row * problem_.geometry.axes[dim].kernel + taps.offset;
    for (int64_t i = 0; i < taps.count && (i += skips[row + i * offset_step]) < taps.count; ++i) {
      const int64_t own_at = at + (first + i * step) * source_->pitches[dim];
      const int64_t own_row = row + i * offset_step, ring = first_slot + i * step;
      int64_t own_slot = is_sparse_ ? 0 : slot * slots + ring - (ring >= slots ? slots : 0);
      if (dim + 1 < last_) {
        next = visit_rows(dim + 1, own_at, own_slot, own_row, next);
        continue;
      }
      const int64_t place = chords_.place_of_row[own_row];
      if (is_sparse_) own_slot = place;
      *next = {place, own_slot * levels_ * width_ * channels_};
      if (held_[own_slot] != own_at)
        fill_slot(next->slot_at, own_at, std::exchange(held_[own_slot], own_at) == kFresh);
      ++next;
    }
    return next;
  }

  // The tables lie end to end, so that one call makes a level of all.
  POOL_INLINE void fill_slot(int64_t at, int64_t source_at, bool is_fresh) {
    const int64_t length = width_ * channels_, pitch = source_->pitches[last_];
    const int64_t source_step = problem_.backward ? 1 : stride_,
                  step = problem_.backward ? spread_ : 1;
    const Source states = states_.source();
    // Later rows overwrite the same places, so the identity around them stays.
    if (is_fresh) kernel_({states, nullptr, 0, length, states_.dest(), at});
    for (const Table& table : tables_) {
      const int64_t count = steps_to(table.copied.size(), step);
      if (count == 0) continue;
      const int64_t first = at + (table.at + table.copied.begin - table.held.begin) * channels_;
      if (is_fresh && problem_.traits.finds_offsets())
        memset(advance(states_.offsets, first, lane_bytes_), 0, count * channels_ * lane_bytes_);
      copy_pixels(*source_, source_at + table.source * pitch, source_step * pitch, states_, first,
                  step * channels_, count, channels_, lane_bytes_);
    }
    for (int64_t level = 1, half = 1; level < levels_; ++level, half *= 2, at += length) {
      if ((2 * half - 1) * gap_ >= width_) break;
      const Row halves[] = {{at, 0}, {at + half * gap_ * channels_, half * period_}};
      kernel_({states, halves, 2, length - (2 * half - 1) * gap_ * channels_, states_.dest(),
               at + length});
    }
  }

  static constexpr int64_t kFresh = -1;
  // Up to this stride, vectors waste less on dropped results than gathering the inputs would cost.
  static constexpr int64_t kLongestSpread = 4;
  static constexpr double kSparse = 32;  // rows that the footprint spans, for each that has a tap

  const int last_ = step_.last;
  const Axis& axis_ = problem_.geometry.axes[last_];
  // Several windows lie `stride_ * spread_` apart. One of the two is 1.
  const int64_t stride_ = axis_.output_size > 1 && axis_.stride > kLongestSpread ? axis_.stride : 1;
  const int64_t spread_ = axis_.output_size > 1 ? axis_.stride / stride_ : 1;
  // A phase has every `period_`th tap, and those lie `gap_` apart in its table.
  const int64_t period_ = stride_ / std::gcd(stride_, axis_.dilation);
  const int64_t gap_ = axis_.dilation / std::gcd(stride_, axis_.dilation);
  const Chords chords_{problem_.geometry, last_, period_, problem_.backward};
  const RowsKernel kernel_ = kernels_.rows(problem_.fold);
  const bool may_overlap_ = problem_.traits.picks != Picks::None;
  const Scale scale_ = scale();
  bool is_sparse_, can_roll_;
  int levels_;
  int64_t steps_[kMaxRank], offset_steps_[kMaxRank];  // from one tap to the next
  // Of the slice at hand:
  const View *source_, *dest_;
  int64_t channels_, width_;  // the latter in pixels, of one level of all tables
  std::vector<Table> tables_;
  std::vector<Line> lines_;
  std::vector<Reach> reaches_;      // for each phase
  std::vector<Row> pieces_, rows_;  // within a slot; for one line
  std::vector<size_t> first_piece_;
  std::vector<Visit> visits_;
  std::vector<int64_t> held_;  // for each slot, the source row that its tables are of
  int64_t slots_[kMaxRank];
  Taps taps_[kMaxRank];
  View states_, line_;
  Buffer states_buffer_, line_buffer_;
};

}  // namespace

// Each row of results and each phase costs a call, so tiles keep them long while their buffers fit.
void set_up_footprint(const Problem& problem, Step& step, Cut* cuts) {
  step.first = 1;
  const int64_t stride = problem.geometry.axes[step.last].stride;
  const Tuning& tuning = problem.machine->tuning;
  const int64_t fitting = 4 * tuning.largest / step.reads.bytes() / stride;
  const int64_t windows = min(tuning.tile / 128 / bytes_of(problem.lane), fitting) / step.inner;
  cuts[step.last].min_extent = max(windows * (problem.backward ? stride : 1), 1);
}

std::unique_ptr<Runner> make_footprint(const Problem& problem, const Step& step) {
  return std::make_unique<ByChords>(problem, step);
}

}  // namespace torch_pool::cpu
