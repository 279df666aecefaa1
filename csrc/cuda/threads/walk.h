// From a destination to its taps. Padding is resolved here, as each tap is loaded.
#pragma once

#include "cuda/threads/view.h"

namespace torch_pool::cuda {

// Ignored padding needs no unfolding here, since a thread visits only a window's elements. An index
// counts even the dimensions whose windows have one tap.
inline PaddedGeometry padded_geometry_of(const Job& job) {
  return {job.op == Op::Indices ? job.geometry : job.geometry.simplified(), job.padding,
          job.padding != Padding::Ignore};
}

// Whether every position, bound and offset, of partial results too, fits 32 bits.
inline bool fits_32_bits(const Job& job, const PaddedGeometry& geometry) {
  constexpr int64_t kLimit = INT32_MAX / 4;  // with room for sums, and for kNoOffset above them
  const auto reach = [](const Axis& axis) {
    return axis.adaptive() ? double(axis.input_size + 1) * double(axis.output_size + 1)
                           : double(axis.input_size) + axis.before + axis.after + axis.span() +
                                 axis.stride + axis.dilation;
  };
  double elements = 1, taps = 1;
  for (int d = 0; d < geometry.padded.rank; ++d) {
    const Axis& axis = geometry.padded.axes[d];
    // Divisors come from the given windows, which may be far longer than the padded ones.
    if (reach(axis) > kLimit || reach(geometry.given.axes[d]) > kLimit) return false;
    elements *= std::max({axis.input_size, axis.output_size, geometry.given.axes[d].input_size});
    taps *= axis.offset_range;
  }
  return elements <= kLimit && double(job.pitch) * job.winners() <= 2 * kLimit && taps <= kLimit &&
         views_are_within(job, kLimit);
}

constexpr int kPaddedZero = -1, kAbsent = -2;  // in place of a position in the input

inline POOL_RARE Range span_of_copies(const PaddedAxis& axis, int64_t input) {
  Range all = {axis.padded.input_size, 0};
  axis.for_each_copy({input, input + 1}, [&](Range range) {
    if (range.size() > 0) all = {min(all.begin, range.begin), max(all.end, range.end)};
  });
  return all;
}

// A pooled dimension, and the elements that pass through between it and the next: its gap.
template <class I>
struct Dimension {
  PaddedAxis padding;
  BasicAxis<I> axis;  // over the padded input
  bool is_padded;     // if not, positions along `axis` are those in memory
  I lead;             // see PaddedAxis
  I weight;           // see Note [Offsets] in core/axis.h
  Divider<I> inputs, outputs, gap;
  Divider<I> taps;  // the most that a destination has

  POOL_DEVICE const Axis& given() const { return padding.given; }

  // What lies at a position, and how many elements that stands for: 0 if there is none.
  struct Element {
    I input, copies;
  };

  POOL_DEVICE Element element_at(I position) const {
    if (!is_padded) return {position, 1};
    if (!padding.unfolded && lead <= position && position - lead < inputs.divisor)
      return {position - lead, 1};
    const Segment segment = padding.segment_at(position);
    return {segment.kind == Segment::Input ? I(segment.first) : kPaddedZero,
            segment.kind == Segment::Nothing ? 0 : I(segment.weight)};
  }

  // The positions among which an input and all its copies lie.
  POOL_DEVICE BasicRange<I> around_copies(I input) const {
    if (!is_padded) return {input, input + 1};
    const int64_t margin = max(padding.given.before, padding.given.after);
    if (!padding.unfolded && margin < input && input + margin + 1 < inputs.divisor)
      return {input + lead, input + lead + 1};
    const Range all = span_of_copies(padding, input);
    return {I(all.begin), I(all.end)};
  }

  // Moves the range's start on to the next of them. Returns how many copies it stands for, or 0.
  POOL_DEVICE I find_copy(I input, BasicRange<I>& range) const {
    POOL_LOOP
    while (range.size() > 0) {
      if (const Element element = element_at(range.begin); element.input == input)
        return element.copies;
      const Segment segment = padding.segment_at(range.begin);
      const int64_t ahead = segment.step ? (input - segment.first) / segment.step : 0;
      range.begin += I(min(ahead > 0 ? min(ahead, segment.count) : segment.count, range.size()));
    }
    return 0;
  }

  template <bool Backward>
  POOL_DEVICE BasicTaps<I> taps_of(I dest) const {
    return Backward ? axis.cover(dest) : axis.window(dest);
  }

  template <bool Backward>
  POOL_DEVICE I step() const {
    return Backward ? axis.period : axis.dilation;
  }

  // This dimension's part of the offset of a destination's tap.
  template <bool Backward>
  POOL_DEVICE I offset_of(I dest, BasicTaps<I> all, I tap) const {
    if (!Backward) return (all.offset + tap) * weight;
    const I distance = dest - axis.origin(all.first + tap * axis.period);
    return (axis.dilation == 1 ? distance : distance / axis.dilation) * weight;
  }
};

// Calls f(d, factor) with each factor of a window's divisor, for the dimensions from `from` on.
template <class Pooled, class I, class F>
POOL_DEVICE void for_each_factor(const Pooled& pooled, I window, int from, Counting counting,
                                 const F& f) {
  POOL_LOOP
  for (int d = pooled.rank - 1; d >= from; --d) {
    peel(window, pooled.dims[d].gap);
    f(d, pooled.dims[d].given().divisor(peel(window, pooled.dims[d].outputs), counting));
  }
}

// A launch reduces the dimensions from `first` to `last`. It takes a destination's taps a row at a
// time, where rows run along `line`. If that is not `last`, then `last` is the innermost.
template <class I>
struct Walk {
  int rank;
  Dimension<I> dims[kMaxPooled];
  int first, line, last;
  Divider<I> inner;  // destinations after `line`
  I rows;            // the most that a destination has
  const uint8_t* footprint;

  // Over all dimensions, forward, and without its footprint.
  static Walk of(const PaddedGeometry& geometry) {
    Walk walk = {};
    const auto by = Divider<I>::by;
    for (int d = 1; d < geometry.given.rank; ++d) {
      const PaddedAxis& own = geometry.axes[d];
      if (!own.given.pooled) {
        walk.dims[walk.rank - 1].gap = by(own.given.input_size);
        continue;
      }
      walk.dims[walk.rank++] = {own,
                                own.padded.template cast<I>(),
                                !own.is_input,
                                I(own.lead()),
                                I(geometry.padded.product(&Axis::offset_range, d + 1)),
                                by(own.given.input_size),
                                by(own.given.output_size),
                                by(1),
                                {}};
    }
    walk.choose(0, walk.rank - 1, walk.rank - 1, walk.dims[walk.rank - 1].gap.divisor, false);
    return walk;
  }

  void choose(int from, int along, int to, int64_t elements_after, bool backward) {
    first = from, line = along, last = to, inner = Divider<I>::by(elements_after), rows = 1;
    for (int d = first; d <= last; ++d) {
      const Axis axis = dims[d].axis.template cast<int64_t>();
      dims[d].taps = Divider<I>::by(DirectedAxis{axis, backward}.max_taps());
      if (d != line) rows *= dims[d].taps.divisor;
    }
  }

  struct Row {
    bool exists, is_zero;
    I at, offset;  // at position 0 along `line`
    I pitch;       // from one position to the next
  };

  // Row `number` of a destination, whose index is `outer` before `line` and `column` after it.
  // Backward, only `line` may be padded. Forward, it calls f(copies) for each of its positions.
  template <bool Backward>
  POOL_DEVICE Row row(I outer, I column, I number) const {
    return row<Backward>(outer, column, number, [](I) {});
  }

  template <bool Backward, class F>
  POOL_DEVICE Row row(I outer, I column, I number, const F& f) const {
    const auto sources = [](const Dimension<I>& dim) {
      return (Backward ? dim.outputs : dim.inputs).divisor;
    };
    Row row = {true, false, 0, 0, 0};
    I pitch = 1, index = column;
    POOL_LOOP
    for (int d = last; d >= first; --d) {
      const Dimension<I>& dim = dims[d];
      if (d == line) {
        row.at += index * pitch, row.pitch = pitch * (d == last ? inner : dim.gap).divisor;
        index = outer, pitch = row.pitch * sources(dim);
        continue;
      }
      row.at += peel(index, dim.gap) * pitch, pitch *= dim.gap.divisor;
      const I dest = peel(index, Backward ? dim.inputs : dim.outputs), tap = peel(number, dim.taps);
      const BasicTaps<I> taps = dim.template taps_of<Backward>(dest);
      if (tap >= taps.count) return {};
      I position = taps.first + tap * dim.template step<Backward>();
      if constexpr (!Backward) {
        const auto element = dim.element_at(position);
        if (element.copies == 0) return {};
        row.is_zero |= element.input == kPaddedZero, position = element.input, f(element.copies);
      }
      row.offset += dim.template offset_of<Backward>(dest, taps, tap);
      row.at += position * pitch, pitch *= sources(dim);
    }
    row.at += index * pitch;
    return row;
  }

  POOL_DEVICE I position_in(const Row& row, I input) const {
    return row.is_zero || input == kPaddedZero ? kPaddedZero : row.at + input * row.pitch;
  }

  POOL_DEVICE bool has_tap(I offset) const { return !footprint || footprint[offset]; }
};

struct FootprintBits {
  uint8_t bytes[3072];
};

// The footprint in device memory. It travels as kernel arguments, which a CUDA graph captures.
template <class Device>
const uint8_t* uploaded_footprint(const Geometry& geometry, Device& device) {
  constexpr int kPiece = 8 * sizeof(FootprintBits);
  if (!geometry.footprint) return nullptr;
  const int64_t taps = geometry.taps();
  auto* const flags = static_cast<uint8_t*>(device.allocate(taps, 1));
  for (int64_t first = 0; first < taps; first += kPiece) {
    const int64_t count = min(taps - first, kPiece);
    FootprintBits bits = {};
    for (int i = 0; i < count; ++i) bits.bytes[i / 8] |= geometry.footprint[first + i] << i % 8;
    for_each_index(device, "footprint", count, [=] POOL_THREAD(int64_t i) {
      flags[first + i] = bits.bytes[i / 8] >> i % 8 & 1;
    });
  }
  return flags;
}

}  // namespace torch_pool::cuda
