#include "cpu/tiles/tile_copier.h"

#include <algorithm>

namespace torch_pool::cpu {
namespace {

constexpr int64_t kMaxAddedSingly = 64;  // more copies of one input are summed in double

// The part of a segment whose inputs are wanted, counted from its start.
Range wanted_part(const Segment& segment, Range wanted) {
  const int64_t first = segment.first, step = segment.step;
  if (step == 0) return {0, wanted.begin <= first && first < wanted.end ? segment.count : 0};
  const auto steps_to = [&](int64_t distance) {
    const int64_t size = std::abs(step);
    return clamp(size == 1 ? distance : ceil_div(max(distance, 0), size), 0, segment.count);
  };
  if (step > 0) return {steps_to(wanted.begin - first), steps_to(wanted.end - first)};
  return {steps_to(first - wanted.end + 1), steps_to(first - wanted.begin + 1)};
}

// Calls f(from, to) for each element of these loops.
template <class F>
void for_each_element(const Loop* loops, int count, int64_t from, int64_t to, const F& f) {
  if (count == 0) return f(from, to);
  for (int64_t i = 0; i < loops->count; ++i)
    for_each_element(loops + 1, count - 1, from + i * loops->from, to + i * loops->to, f);
}

template <class T, class Weight>
void scale(void* lanes, const Loop* loops, int count, Weight weight) {
  for_each_element(loops, count, 0, 0, [&](int64_t, int64_t to) {
    T& lane = static_cast<T*>(lanes)[to];
    lane = T(lane * weight);
  });
}

// Loops that stay on one destination go inside.
template <class T>
void add_precisely(const CopyParams& params, Loop* loops, int count, double weight) {
  const int moving =
      std::partition(loops, loops + count, [](Loop loop) { return loop.to; }) - loops;
  for_each_element(loops, moving, 0, 0, [&](int64_t from, int64_t to) {
    double sum = 0;
    for_each_element(loops + moving, count - moving, from, 0,
                     [&](int64_t at, int64_t) { sum += static_cast<const T*>(params.from)[at]; });
    static_cast<T*>(params.to)[to] += T(sum * weight);
  });
}

}  // namespace

TileCopier::TileCopier(const View& whole, const PaddedAxis* axes, const Strides& strides,
                       const Operand& mask, Isa isa)
    : mask_(static_cast<const uint8_t*>(mask.data)), isa_(isa) {
  const Strides& listed = strides.empty() ? mask.strides : strides;
  int64_t next = listed.size(), dense_step = 1;
  for (int d = whole.rank - 1; d >= 0; --d) {
    const PaddedAxis* axis = axes && !axes[d].is_input ? &axes[d] : nullptr;
    const int64_t total = axis ? axis->given.input_size : whole.ranges[d].size();
    if (axis && total == 1) dims_.push_back({1, whole.pitches[d], 0, 0, d, axis});
    for (int64_t inner = 1, size; inner < total; inner *= size, dense_step *= size) {
      size = listed.empty() ? total : listed[--next].size;
      const int64_t step = strides.empty() ? dense_step : strides[next].step;
      const int64_t mask_step = !mask_                 ? 0
                                : mask.strides.empty() ? dense_step
                                                       : mask.strides[next].step;
      Dimension* last = inner > 1 ? &dims_.back() : nullptr;
      if (last && step == last->size * last->step && mask_step == last->size * last->mask_step) {
        last->size *= size;
      } else {
        dims_.push_back({size, whole.pitches[d] * inner, step, mask_step, d, axis});
      }
    }
  }
  std::reverse(dims_.begin(), dims_.end());
}

void TileCopier::expand() {
  for (Dimension& dim : dims_) dim.step = 0;
}

int64_t TileCopier::block() const {
  if (mask_ || std::any_of(dims_.begin(), dims_.end(), [](auto& dim) { return dim.axis; }))
    return 1;
  int64_t block = 1;
  for (auto dim = dims_.rbegin(); dim != dims_.rend() && dim->step == block; ++dim)
    block *= dim->size;
  return block;
}

int64_t TileCopier::address_of(int64_t position) const {
  int64_t address = 0;
  for (const Dimension& dim : dims_) address += position / dim.pitch % dim.size * dim.step;
  return address;
}

bool TileCopier::read(const void* tensor, const View& tile, const View& buffer) {
  start(Action::Read, tensor, 0, tile, buffer);
  return saw_filler_;
}

void TileCopier::write(void* tensor, const View& tile, const View& buffer) {
  start(Action::Write, tensor, 0, tile, buffer);
}

void TileCopier::hide(const View& tile, const View& buffer) {
  if (mask_) start(Action::Hide, nullptr, 0, tile, buffer);
}

void TileCopier::weigh(const View& tile, const View& buffer) {
  start(Action::Weigh, nullptr, 0, tile, buffer);
}

void TileCopier::add(const View& sums, const View& tile, const View& buffer, bool overwrites) {
  int64_t at = sums.at;
  for (Dimension& dim : dims_) {
    dim.step = sums.pitches[dim.dim];
    dim.wanted = sums.ranges[dim.dim];
    at -= dim.wanted.begin * dim.step;
  }
  start(overwrites ? Action::Overwrite : Action::Add, sums.values, at, tile, buffer);
}

void TileCopier::start(Action action, const void* tensor, int64_t at, const View& tile,
                       const View& buffer) {
  action_ = action, tensor_ = const_cast<void*>(tensor), tile_ = &tile, buffer_ = &buffer;
  element_bytes_ = bytes_of(buffer.format.type);
  saw_filler_ = false;
  Box box = {at, buffer.at, 0};
  for (int d = 0; d < tile.rank; ++d) box.to -= tile.ranges[d].begin * buffer.pitches[d];
  if (tile.elements() > 0) split(0, -1, {}, box);
}

// Goes on with the tensor's dimension `next`. The one before it lay in the tile's dimension `dim`,
// of which `range` is left for the later ones.
void TileCopier::split(size_t next, int dim, Range range, const Box& outer) {
  if (next == dims_.size()) return run(outer);
  const Dimension& own = dims_[next];
  while (dim < 0 || tile_->pitches[dim] > own.pitch) range = tile_->ranges[++dim];
  const int64_t unit = own.pitch == tile_->pitches[dim] ? 1 : own.pitch / tile_->pitches[dim];
  const int64_t pitch = unit * buffer_->pitches[dim];
  const auto run_segments = [&](Range positions, Range inner) {
    for (int64_t at = positions.begin, count; at < positions.end; at += count) {
      Segment segment =
          own.axis ? own.axis->segment_at(at) : Segment{Segment::Input, kMaxElements, at, 1};
      count = segment.count = min(segment.count, positions.end - at);
      const Range part =
          segment.kind == Segment::Input ? wanted_part(segment, own.wanted) : Range{0, count};
      if (part.size() == 0) continue;
      const int64_t first = segment.first + part.begin * segment.step;
      if (!has_weights_) segment.weight = 1;
      Box box = {outer.from + first * own.step,        outer.to + (at + part.begin) * pitch,
                 outer.mask + first * own.mask_step,   outer.loops,
                 max(outer.kind, segment.kind),        outer.weight * segment.weight,
                 outer.integer_weight * segment.weight};
      if (part.size() > 1) {
        loops_[box.loops++] = {part.size(), segment.step * own.step, pitch,
                               segment.step * own.mask_step};
      }
      split(next + 1, dim, inner, box);
    }
  };
  // A range of rows is the rest of one row, some whole ones, and the start of another.
  while (range.size() > 0) {
    const int64_t row = unit == 1 ? range.begin : range.begin / unit;
    const int64_t column = range.begin - row * unit;
    const int64_t rows = unit == 1 ? range.size() : column ? 1 : max(range.size() / unit, 1);
    const Range inner = {column, min(column + range.size(), unit)};
    // The inputs themselves go first, which reads memory in order, and lets them overwrite.
    const int64_t middle = own.axis ? clamp(own.axis->lead(), row, row + rows) : row;
    run_segments({middle, row + rows}, inner);
    run_segments({row, middle}, inner);
    range.begin += rows * inner.size();
  }
}

void TileCopier::run(const Box& box) {
  const bool is_input = box.kind == Segment::Input;
  const bool reads = action_ == Action::Read || action_ == Action::Hide;
  if (!is_input && action_ != Action::Read && action_ != Action::Weigh) return;
  const Type type = buffer_->format.type;
  void* in_buffer = advance(buffer_->values, box.to, element_bytes_);
  if (action_ == Action::Weigh) {
    if (box.weight == 1) return;
    if (type == Type::Int64)
      return scale<uint64_t>(in_buffer, loops_, box.loops, box.integer_weight);
    if (type == Type::Float32) return scale<float>(in_buffer, loops_, box.loops, box.weight);
    return scale<double>(in_buffer, loops_, box.loops, box.weight);
  }

  Loop loops[kMaxLoops];
  int count = 0;
  int64_t copies = 1;  // that have one destination
  for (int i = 0; i < box.loops; ++i) {
    Loop loop = loops_[i];
    if (!is_input) loop.from = loop.mask = 0;
    if (action_ == Action::Hide) loop.from = loop.to;
    if (!reads) std::swap(loop.from, loop.to);
    if (loop.to == 0) copies *= loop.count;
    const Loop last = count ? loops[count - 1] : Loop{};
    const bool merges = count && last.from == loop.count * loop.from &&
                        last.to == loop.count * loop.to && last.mask == loop.count * loop.mask;
    if (merges) loop.count *= last.count;
    loops[merges ? count - 1 : count++] = loop;
  }

  void* in_tensor = action_ == Action::Hide     ? in_buffer
                    : is_input                  ? advance(tensor_, box.from, element_bytes_)
                    : box.kind == Segment::Zero ? &zero_
                                                : &filler_;
  const uint8_t* mask = mask_ && is_input ? mask_ + box.mask : nullptr;
  const CopyParams params = {
      reads ? in_tensor : in_buffer, reads ? in_buffer : in_tensor, mask, {}, {}, filler_};
  if (action_ != Action::Add) {
    const bool saw_filler = saw_filler_;
    run_blocks(kernels(isa_, Type::Float32).copy(element_bytes_), params, loops, count);
    if (box.kind == Segment::Nothing) saw_filler_ = saw_filler;
    if (action_ == Action::Overwrite) action_ = Action::Add;
  } else if (box.weight == 1 && copies <= kMaxAddedSingly) {
    run_blocks(kernels(isa_, type).add, params, loops, count);
  } else {
    (type == Type::Float32 ? add_precisely<float> : add_precisely<double>)(params, loops, count,
                                                                           box.weight);
  }
}

// A block's columns are adjacent in the destination if they can be and, if they then are not in the
// source, its rows are.
void TileCopier::run_blocks(CopyKernel kernel, CopyParams params, Loop* loops, int count) {
  const auto take = [&](auto is_wanted) {
    if (count == 0) return Loop{1, 0, 0, 0};
    Loop* found = std::find_if(loops, loops + count - 1, is_wanted);
    std::rotate(found, found + 1, loops + count);
    return loops[--count];
  };
  params.columns = take([](Loop loop) { return loop.to == 1; });
  params.rows = take([&](Loop loop) {
    return params.columns.from > 1 ? loop.from == 1 : params.columns.mask > 1 && loop.mask == 1;
  });
  int64_t turns[kMaxLoops];
  std::fill_n(turns, count, 0);
  for (;;) {
    action_ == Action::Add ? void(kernel(params)) : copy_block(kernel, params);
    int i = count - 1;
    for (; i >= 0; --i) {
      const bool wraps = ++turns[i] == loops[i].count;
      const int64_t by = wraps ? 1 - std::exchange(turns[i], 0) : 1;
      params.from = advance(params.from, by * loops[i].from, element_bytes_);
      params.to = advance(params.to, by * loops[i].to, element_bytes_);
      params.mask += by * loops[i].mask;
      if (!wraps) break;
    }
    if (i < 0) return;
  }
}

// The kernel is quick if all is adjacent along the columns. So what lies along the rows instead is
// transposed first: the elements to their places, and the mask into scratch.
void TileCopier::copy_block(CopyKernel kernel, CopyParams p) {
  const Loop rows = p.rows, columns = p.columns;
  if (columns.to == 1 && columns.from > 1 && rows.from == 1 && transpose(p, element_bytes_)) {
    if (!p.mask) return void(saw_filler_ = true);
    p.from = p.to, p.rows.from = rows.to, p.columns.from = 1;
  }
  if (columns.to == 1 && columns.mask > 1 && rows.mask == 1) {
    uint8_t* mask = transposed_mask_.reserve<uint8_t>(rows.count * columns.count);
    const Loop down = {rows.count, 1, columns.count, 0},
               along = {columns.count, columns.mask, 1, 0};
    if (transpose({p.mask, mask, nullptr, down, along, 0}, 1))
      p.mask = mask, p.rows.mask = columns.count, p.columns.mask = 1;
  }
  saw_filler_ |= kernel(p);
}

// Returns false if there is no kernel for this block.
bool TileCopier::transpose(const CopyParams& p, int bytes) const {
  constexpr Type kLanes[] = {Type::UInt8, Type::UInt16, Type::Float32, Type::Float64};
  const Kernels& own = kernels(isa_, kLanes[__builtin_ctz(bytes)]);
  if (p.columns.count < own.lanes) return false;
  const TransposeKernel to_columns = own.transpose(true, bytes);
  int64_t starts[64];
  for (int64_t i = 0; i < own.lanes; ++i) starts[i] = i * p.columns.from;
  constexpr int64_t kRows = 64;  // whose cache lines stay in L1 until they are full
  for (int64_t row = 0; row < p.rows.count; row += kRows) {
    for (int64_t next = 0; next < p.columns.count; next += own.lanes) {
      const int64_t column = min(next, p.columns.count - own.lanes);
      to_columns({advance(const_cast<void*>(p.from), row + column * p.columns.from, bytes), starts,
                  advance(p.to, row * p.rows.to + column, bytes), min(kRows, p.rows.count - row),
                  p.rows.to, uintptr_t(starts)});
    }
  }
  return true;
}

}  // namespace torch_pool::cpu
