// A tile of planes as runs of adjacent elements, and its place in shared memory.
//
// Whole rows make one run; parts of rows make one each. Every element keeps its place within a
// pack, so the inside of a run moves as packs and only its ends as single elements:
//
//   tensor   |. . a b|c d e f|g . . .|. h i j|k l m n|      two runs, rows 11 long
//   shared   |. . a b|c d e f|g h i j|k l m n|              pitch 7
#pragma once

#include "cuda/fast/arithmetic.h"

namespace torch_pool::cuda {

// What all tiles of one tensor have in common.
struct RunLayout {
  int width, pitch;  // of a row in the tensor, and in shared memory
  Divider by_packs;  // the most that a run has
  bool joined;       // its rows are whole
};

template <class E, int Capacity>
class Runs {
  static constexpr int N = kLanes<E>;

 public:
  static constexpr int kSlots = (Capacity / N + kBlockThreads - 1) / kBlockThreads;

  // Where something lies in the tensor and in shared memory. The former is negative for nothing.
  struct Place {
    int tensor, shared;
  };

  // The most elements that a tile of whole rows has, and the most columns of that many partial
  // ones.
  static constexpr int kLongest = Capacity - (N - 1);
  static int widest(int rows) { return kLongest / rows - (N - 1); }

  static RunLayout joined(int width) {
    return {width, width, Divider::by(kSlots * kBlockThreads), true};
  }
  static RunLayout apart(int width, int columns) {
    columns = min(columns, width);
    return {width, columns + (width - columns) % N, Divider::by(max(columns / N, 1)), false};
  }

  // Rows count through all planes.
  POOL_DEVICE Runs(const RunLayout& layout, BasicRange<int> rows, BasicRange<int> columns)
      : layout_(layout),
        top_(rows.begin),
        left_(layout.joined ? 0 : columns.begin),
        start_(top_ * layout.width + left_),
        count_(layout.joined ? 1 : rows.size()),
        length_(layout.joined ? rows.size() * layout.width : columns.size()) {}

  POOL_DEVICE int shared_at(int row, int column) const {
    return (row - top_) * layout_.pitch + (column - left_) + (start_ & (N - 1));
  }

  // One of the kSlots packs of a thread.
  POOL_DEVICE Place pack(int thread, int slot) const {
    const auto [run, pack] = layout_.by_packs(slot * kBlockThreads + thread);
    const int along = (-begin_of(run) & (N - 1)) + pack * N;
    return place(run, along, along + N <= length_);
  }

  // Its one element at the end of a run.
  POOL_DEVICE Place element(int thread) const {
    const int run = unsigned(thread) / (2 * N), lane = thread & (N - 1);
    const int head = min(int(-begin_of(run) & (N - 1)), length_);
    const int tail = head + ((length_ - head) & -N);
    return thread & N ? place(run, tail + lane, tail + lane < length_)
                      : place(run, lane, lane < head);
  }

 private:
  POOL_DEVICE unsigned begin_of(int run) const { return start_ + unsigned(run) * layout_.width; }

  POOL_DEVICE Place place(int run, int along, bool exists) const {
    return {exists && run < count_ ? int(begin_of(run) + along) : -1,
            int(unsigned(run) * layout_.pitch + along + (start_ & (N - 1)))};
  }

  const RunLayout& layout_;
  const int top_, left_, start_, count_, length_;
};

}  // namespace torch_pool::cuda
