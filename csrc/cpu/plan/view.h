// A tile of a tensor, or a buffer that holds one.
#pragma once

#include "core/geometry.h"
#include "cpu/simd/buffers.h"

namespace torch_pool::cpu {

struct Format {
  // For a step that takes offsets as bytes or as lanes, whichever suits its neighbour.
  static constexpr int kEither = -1;

  Type type;
  int offset_bytes;  // 0 without offsets
  int fields = 1, offset_fields = 1;

  int bytes() const { return fields * bytes_of(type) + offset_fields * offset_bytes; }
  bool operator!=(Format b) const { return type != b.type || offset_bytes != b.offset_bytes; }
};

// Where a view's elements are.
struct Memory {
  void *values = nullptr, *offsets = nullptr;
  Format format = {};
  int64_t size = 0;    // in elements
  int64_t margin = 0;  // that many more before and after them may be read
  int64_t at = 0;      // where the tile starts
  int64_t field_pitch = 0;
};

struct View : Memory {
  int rank = 0;
  Range ranges[kMaxRank];  // the tile's coordinates in the tensor
  int64_t pitches[kMaxRank];

  // Views are copied for every tile, and use few of their dimensions.
  View() = default;
  View(const View& other) { *this = other; }
  View& operator=(const View& other) {
    Memory::operator=(other);
    rank = other.rank;
    for (int d = 0; d < rank; ++d) ranges[d] = other.ranges[d], pitches[d] = other.pitches[d];
    return *this;
  }

  // One side of a geometry, dense. The offsets are dropped if the format has none.
  static View whole(const Geometry& geometry, int64_t Axis::* side, Format format,
                    const void* values, void* offsets) {
    View view;
    view.values = const_cast<void*>(values);
    view.offsets = format.offset_bytes ? offsets : nullptr;
    view.format = format;
    view.rank = geometry.rank;
    for (int d = 0; d < view.rank; ++d) view.ranges[d] = {0, geometry.axes[d].*side};
    view.make_dense();
    return view;
  }

  Source source() const {
    return {values, offsets, format.offset_bytes, size + margin, field_pitch};
  }
  Dest dest() const { return {values, offsets, format.offset_bytes, field_pitch}; }

  View field(int number) const {
    View view = *this;
    view.values = advance(values, number * field_pitch, bytes_of(format.type));
    view.format = {format.type, 0};
    return view;
  }

  // A field of the offsets in place of the values.
  View of_offsets(int number = 0) const {
    View view = *this;
    view.values = advance(offsets, number * field_pitch, format.offset_bytes);
    view.format = {integer_of(format.offset_bytes), 0};
    return view;
  }

  int64_t elements() const {
    int64_t count = 1;
    for (int d = 0; d < rank; ++d) count *= ranges[d].size();
    return count;
  }

  // From the first element to just after the last, for a tile that has some.
  int64_t extent() const {
    int64_t distance = 1;
    for (int d = 0; d < rank; ++d) distance += (ranges[d].size() - 1) * pitches[d];
    return distance;
  }

  // The slabs that stay inside the memory if each reads these positions, counted from its start.
  Range slabs_inside(const Slabs& slabs, Range read) const {
    const int64_t pitch = max(slabs.source_pitch, 1), lack = -margin - slabs.source_at - read.begin;
    const int64_t room = size + margin - slabs.source_at - read.end;
    return clipped({ceil_div(max(lack, 0), pitch), room < 0 ? 0 : room / pitch + 1},
                   {0, slabs.count});
  }

  void slice(int dim, Range range) {
    at += (range.begin - ranges[dim].begin) * pitches[dim];
    ranges[dim] = range;
  }

  View sliced(int dim, Range range) const {
    View part = *this;
    part.slice(dim, range);
    return part;
  }

  // The part that has the ranges of `tile`.
  View sliced(const View& tile) const {
    View part = *this;
    for (int d = 0; d < rank; ++d) part.slice(d, tile.ranges[d]);
    return part;
  }

  // For a buffer that holds just the tile.
  void make_dense() {
    at = 0;
    size = 1;
    for (int d = rank - 1; d >= 0; size *= ranges[d--].size()) pitches[d] = size;
  }
};

// Walks two views that differ only in the dimensions from `first` to `last`, which are left to the
// caller. Calls f(slabs, channels), where `channels` elements after those dimensions are adjacent.
template <class F>
void for_each_slabs(const View& source, const View& dest, int first, int last, const F& f) {
  const auto continues = [&](int d, int64_t source_pitch, int64_t dest_pitch) {
    return dest.ranges[d].size() == 1 ||
           (source.pitches[d] == source_pitch && dest.pitches[d] == dest_pitch);
  };
  int d = dest.rank - 1;
  int64_t channels = 1;
  while (d > last && continues(d, channels, channels)) channels *= dest.ranges[d--].size();

  // The other dimensions as nested loops, the innermost first; neighbours in memory merge.
  Slabs loops[kMaxRank];
  int count = 0;
  int64_t turns = channels > 0;
  for (; d >= 0; --d) {
    const int64_t size = dest.ranges[d].size();
    if (first <= d && d <= last) {
      turns *= size > 0;
    } else if (count && continues(d, loops[count - 1].count * loops[count - 1].source_pitch,
                                  loops[count - 1].count * loops[count - 1].dest_pitch)) {
      loops[count - 1].count *= size;
    } else if (size != 1) {
      loops[count++] = {size, 0, 0, source.pitches[d], dest.pitches[d]};
    }
  }
  Slabs slabs = count ? loops[0] : Slabs{1, 0, 0, 0, 0};
  turns *= slabs.count > 0;
  for (int i = 1; i < count; ++i) turns *= loops[i].count;
  for (int64_t turn = 0; turn < turns; ++turn) {
    slabs.source_at = source.at;
    slabs.dest_at = dest.at;
    for (int64_t i = 1, rest = turn; i < count; rest /= loops[i++].count) {
      slabs.source_at += rest % loops[i].count * loops[i].source_pitch;
      slabs.dest_at += rest % loops[i].count * loops[i].dest_pitch;
    }
    f(slabs, channels);
  }
}

// Calls f(position in a, position in b, length) for each run of two views with the same ranges.
template <class F>
void for_each_run(const View& a, const View& b, const F& f) {
  for_each_slabs(a, b, 0, -1, [&](const Slabs& runs, int64_t length) {
    for (int64_t run = 0; run < runs.count; ++run) f(runs.from(run), runs.to(run), length);
  });
}

// The same with f(position in a, position in b), for each element.
template <class F>
void for_each_pair(const View& a, const View& b, const F& f) {
  for_each_run(a, b, [&](int64_t from, int64_t to, int64_t length) {
    for (int64_t i = 0; i < length; ++i) f(from + i, to + i);
  });
}

// Sets each byte of a view's values.
inline void fill_bytes(const View& view, int byte) {
  const int bytes = bytes_of(view.format.type);
  for_each_run(view, view, [&](int64_t at, int64_t, int64_t length) {
    memset(advance(view.values, at, bytes), byte, length * bytes);
  });
}

}  // namespace torch_pool::cpu
