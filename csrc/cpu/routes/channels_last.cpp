#include <algorithm>

#include "cpu/routes/common_window.h"

namespace torch_pool::cpu {
namespace {

constexpr int64_t kMaxChannels = 1 << 16;  // bounds the rows that stand in for padding
constexpr int64_t kPaddingRun = 2048;      // elements: how far one call reads along those rows
constexpr int64_t kShortestRow = 16;       // in pixels; each row of a tile is set up anew

ChannelsLastKernel kernel_for(const Problem& problem, int dim, Fold fold, Type type) {
  return problem.kernels->channels_last(window_at(problem.geometry, dim), fold, type,
                                        problem.backward);
}

// Along one dimension, block b has `count` rows or columns from b * step + shift on.
struct Placing {
  int64_t step, shift, count;

  int64_t at(int64_t block, int64_t i) const { return block * step + shift + i; }

  // For ranges that start at or after `shift`.
  Range blocks_meeting(Range range) const {
    return {(range.begin - shift) / step, ceil_div(range.end - shift, step)};
  }
  Range blocks_inside(Range range) const {
    return {ceil_div(range.begin - shift, step),
            (max(range.end - shift - count, -step) + step) / step};
  }
};

struct BlockAxis {
  Placing source, dest;

  BlockAxis(const Axis& axis, bool backward, int64_t windows) {
    const int64_t earlier = backward ? (axis.kernel - 1) / axis.stride : 0;
    const Placing outputs = {windows, -earlier, windows + earlier};
    const Placing inputs = {windows * axis.stride, -axis.before,
                            windows * axis.stride + (backward ? 0 : axis.kernel - axis.stride)};
    source = backward ? outputs : inputs;
    dest = backward ? inputs : outputs;
  }
};

class ChannelsLast : public Runner {
 public:
  ChannelsLast(const Problem& problem, const Step& step)
      : Runner(problem, step),
        height_(problem.geometry.axes[step.first]),
        width_(problem.geometry.axes[step.last]),
        rows_(height_, problem.backward, block_windows(height_.stride)),
        columns_(width_, problem.backward, 1),
        kernel_(kernel_for(problem, step.last, problem.fold, step.reads.type)),
        element_bytes_(bytes_of(step.reads.type)),
        run_(min(max(kPaddingRun, step.inner),
                 max(width_.input_size, width_.output_size) * step.inner)) {}

  void run(const View& source, const View& dest) override {
    const Range rows = rows_.dest.blocks_meeting(dest.ranges[step_.first]);
    const Range columns = columns_.dest.blocks_meeting(dest.ranges[step_.last]);
    // These blocks have the same divisors and no padding beside them, so one call takes many.
    Range sources = source.ranges[step_.last];
    if (problem_.backward && step_.divisor.uneven()) {
      sources = clipped(DirectedAxis{width_, false}.interior(), sources);
    }
    const Range alike =
        clipped(columns_.source.blocks_inside(sources),
                clipped(columns_.dest.blocks_inside(dest.ranges[step_.last]), columns));
    for_each_slabs(source, dest, step_.first, step_.last, [&](const Slabs& images, int64_t) {
      for (int64_t image = 0; image < images.count; ++image) {
        for (int64_t row = rows.begin; row < rows.end; ++row) {
          run_row(side(source, images.from(image), rows_.source, row, copies_),
                  side(dest, images.to(image), rows_.dest, row, false), row, columns, alike);
        }
      }
    });
  }

 private:
  // Where a row of blocks lies in the source or the destination.
  struct Side {
    const View& view;
    int64_t count, next_row;  // of its rows; the position of the one below
    bool padded, copies;      // it has rows outside the view; its padding is copies of inputs
    int64_t rows[kMaxBlockRows] = {};  // their positions; negative outside the view
  };

  Side side(const View& view, int64_t origin, const Placing& rows, int64_t block,
            bool copies) const {
    const Range range = view.ranges[step_.first];
    const int64_t first = rows.at(block, 0) - range.begin, pitch = view.pitches[step_.first];
    const int64_t end = first + rows.count;
    Side result = {view, rows.count, origin + end * pitch, first < 0 || end > range.size(), copies};
    for (int64_t i = 0; i < rows.count; ++i) {
      const auto row = place(result, step_.first, rows.at(block, i));
      result.rows[i] = row ? origin + *row * pitch : -1;
    }
    return result;
  }

  // Where a row or column lies, counting from the view's first. A stand-in may lie outside the
  // view.
  std::optional<int64_t> place(const Side& side, int dim, int64_t at) const {
    const Range range = side.view.ranges[dim];
    if (range.begin <= at && at < range.end) return at - range.begin;
    const Axis& axis = problem_.geometry.axes[dim];
    if (!side.copies || (at != -1 && at != axis.input_size)) return std::nullopt;
    return stand_in(axis, problem_.padding, at > 0) - range.begin;
  }

  void run_row(const Side& source, const Side& dest, int64_t row, Range columns, Range alike) {
    ChannelsLastParams params;
    params.source_step = columns_.source.step * step_.inner;
    params.dest_step = columns_.dest.step * step_.inner;
    params.prefetches = problem_.prefetches;
    const Side& input = problem_.backward ? dest : source;
    params.ahead = uintptr_t(input.view.values) + input.next_row * element_bytes_;
    const Placing& window_rows = problem_.backward ? rows_.source : rows_.dest;
    const Placing& window_columns = problem_.backward ? columns_.source : columns_.dest;
    for (int i = 0; i < window_rows.count; ++i) {
      params.row_divisors[i] = divisor(height_, window_rows.at(row, i), step_.divisor.constant);
    }
    for (int64_t column = columns.begin, count; column < columns.end; column += count) {
      count = alike.begin <= column && column < alike.end ? alike.end - column : 1;
      if (source.padded || dest.padded)
        count = min(count, (run_ - step_.inner) / (width_.stride * step_.inner) + 1);
      params.blocks = width_.stride == 1 ? 1 : count;
      params.channels = width_.stride == 1 ? count * step_.inner : step_.inner;
      aim(params.sources, params.source_offsets, source, columns_.source, column, identities_);
      aim(params.dests, params.dest_offsets, dest, columns_.dest, column, unwanted_);
      for (int j = 0; j < window_columns.count; ++j) {
        params.column_divisors[j] = divisor(width_, window_columns.at(column, j), 1);
      }
      for (int i = 0; !problem_.backward && dest.view.offsets && i < window_rows.count; ++i) {
        params.first_offsets[i] =
            step_.takes_padding ? 0
                                : max(-height_.start(window_rows.at(row, i)), 0) * width_.kernel +
                                      max(-width_.start(column), 0);
      }
      kernel_(params);
      params.ahead += count * block_windows(height_.stride) * height_.stride * width_.stride *
                      step_.inner * element_bytes_;
    }
  }

  // Points at the pixels of one block, or at `outside` for those beyond the view.
  void aim(Pixels& values, Pixels& offsets, const Side& side, const Placing& columns, int64_t block,
           void* outside) const {
    uint8_t* const all_values = static_cast<uint8_t*>(side.view.values);
    uint8_t* const all_offsets = static_cast<uint8_t*>(side.view.offsets);
    for (int64_t j = 0; j < columns.count; ++j) {
      const auto x = place(side, step_.last, columns.at(block, j));
      for (int64_t i = 0; i < side.count; ++i) {
        const bool inside = side.rows[i] >= 0 && x;
        const int64_t at = side.rows[i] + x.value_or(0) * step_.inner;
        values[i][j] = inside ? all_values + at * element_bytes_ : outside;
        if (all_offsets)
          offsets[i][j] = inside ? all_offsets + at * side.view.format.offset_bytes : outside;
      }
    }
  }

  float divisor(const Axis& axis, int64_t window, double constant) const {
    return step_.divisor.uneven() ? axis.divisor(window, step_.divisor.counting) : constant;
  }

  void* identities() {
    return visit(step_.reads.type, [&](auto tag) -> void* {
      using E = typename decltype(tag)::type;
      const E identity = narrow<E>(step_.takes_padding ? 0 : problem_.traits.identity<Wide<E>>());
      E* const row = identities_memory_.reserve<E>(run_);
      return *row = identity, replicate(row, 1, run_, sizeof(E)), row;
    });
  }

  const Axis &height_, &width_;
  const BlockAxis rows_, columns_;
  const ChannelsLastKernel kernel_;
  const int element_bytes_;
  const bool copies_ = step_.takes_padding && problem_.padding != Padding::Zeros;
  const int64_t run_;  // elements in the rows that stand in for padding
  Scratch identities_memory_, unwanted_memory_;
  void *identities_ = identities(), *unwanted_ = unwanted_memory_.reserve(run_ * element_bytes_);
};

}  // namespace

bool channels_last_applies(const Problem& problem, const Step& step) {
  const Axis* axes = problem.geometry.axes;
  return !step.chained && !problem.nested && problem.kernels->lanes <= step.inner &&
         step.inner <= kMaxChannels && kernel_for(problem, step.last, problem.fold, problem.lane) &&
         !has_empty_windows(axes[step.last]) && !has_empty_windows(axes[step.last - 1]);
}

void set_up_channels_last(const Problem& problem, Step& step, Cut* cuts) {
  --step.first;
  ask_for_direct_formats(problem, step, [&](Fold fold, Type type) {
    return kernel_for(problem, step.last, fold, type);
  });
  step.takes_padding = has_thin_padding(problem, step);
  const Axis& height = problem.geometry.axes[step.first];
  const Placing rows = BlockAxis(height, problem.backward, block_windows(height.stride)).dest;
  cuts[step.first].multiple = rows.step;
  cuts[step.first].shift = -rows.shift % rows.step;
  cuts[step.last].min_extent = kShortestRow;
  cuts[step.last + 1].min_extent = Cut::kNever;
}

std::unique_ptr<Runner> make_channels_last(const Problem& problem, const Step& step) {
  return std::make_unique<ChannelsLast>(problem, step);
}

}  // namespace torch_pool::cpu
