// Jobs whose tensors do not lie in memory as a plan sees them.
//
// Note [Staging]
// Plans know only dense tensors and ignored padding. For anything else, a tile is staged: it goes
// through a buffer in cache. On the way in it is gathered from its strides, padded, and given the
// fold's identity where the mask is false. On the way back, each padded copy is added to its input.
// So every route serves every option, and no copy of a whole tensor is made.
#pragma once

#include "cpu/plan/pipeline.h"

namespace torch_pool::cpu {

class Counts;

// What the threads of one job share.
struct Staging {
  Staging(const Job& job, const Machine& machine);

  // Call it once the plan is made. Its limits on cuts hold for every plan that takes the same
  // tiles.
  void take_tiles_with(const Plan& other);
  void choose_cuts();

  const Job job;
  const Machine& machine;
  const PaddedGeometry geometry;
  Plan plan;                             // over the padded input
  std::shared_ptr<const Counts> counts;  // of each window's elements, if the job needs them
  Cut cuts[kMaxRank];                    // for tiles of the job's destination
  int buffer_bytes = 0;                  // that a worker holds for each element of a tile
  mutable std::atomic<bool> is_abandoned = false;  // a worker has found that it must start again
};

// Fills tiles of a job's destination, on one thread.
class Worker {
 public:
  virtual ~Worker() = default;

  // `tile` is a part of the destination as if that were dense, and `dest` is where it goes.
  virtual void run(const View& tile, const View& dest) = 0;
};

using WorkerFactory = std::unique_ptr<Worker> (*)(const void* captures);

// Gives each thread a worker and its tiles of the destination, which has that format.
void run_tiles(const Staging& staging, Format format, WorkerFactory make_worker,
               const void* captures);

// Not a std::function, whose exception class an older macOS may lack.
template <class F>
void run_tiles(const Staging& staging, Format format, const F& make_worker) {
  const WorkerFactory call = [](const void* own) -> std::unique_ptr<Worker> {
    return (*static_cast<const F*>(own))();
  };
  run_tiles(staging, format, call, &make_worker);
}

}  // namespace torch_pool::cpu
