// Cuts a destination into tiles, and shares them among the threads. See Note [Plans] in plan.h.
#pragma once

#include "cpu/plan/plan.h"

namespace torch_pool::cpu {

class Tiling {
 public:
  // `dest` is the plan's or, if that is padded, the job's. A staged job gives the bytes that it
  // holds for each element of a tile. Its tiles are larger, since each takes long to set up.
  Tiling(const Plan& plan, const View& dest, const Cut* cuts, std::optional<int> staged_bytes = {});

  // Calls work(Range) with each thread's tiles.
  template <class Work>
  void share(const Work& work) const {
    const Machine& machine = *problem_.machine;
    if (machine.verbose) print();
    machine.threads.run(tiles_, machine.tuning.per_thread / max(tile_bytes() * plan_.effort, 1),
                        work);
  }

  // Moves a view of the destination to a tile.
  void place(int64_t tile, View& dest) const;

  // The same for several tiles as one. Returns false unless they differ only in their slabs.
  bool join(Range tiles, View& dest) const;

 private:
  double tile_bytes() const { return bytes_ / tiles_; }
  double largest_buffer() const;
  void cut_to_fit();
  void shrink(int dim, double factor, Cut cut);
  void print() const;

  const Plan& plan_;
  const Problem& problem_;
  const Cut* const cuts_;
  const int rank_;
  const std::optional<int> staged_bytes_;
  double bytes_;
  int64_t sizes_[kMaxRank], extents_[kMaxRank], counts_[kMaxRank], tiles_ = 1;
};

}  // namespace torch_pool::cpu
