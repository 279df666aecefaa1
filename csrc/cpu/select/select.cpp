#include "cpu/select/select.h"

#include "cpu/select/workers.h"
#include "cpu/tiles/counts.h"

namespace torch_pool::cpu {

void select(const Job& job, const Machine& machine) {
  Staging staging(job, machine);
  // The plan has no steps. It only chooses lanes, which have room for keys and offsets.
  staging.plan.problem = pose(kFold<Maximum::Forward>, false, staging.geometry.padded,
                              bytes_of(job.type) < 4 ? Type::Float32 : job.type, machine);
  if (job.parameters.min_count) add_counts(staging);
  staging.choose_cuts();
  const auto make_worker = fits_a_network(staging) ? make_by_network : make_by_digits;
  run_tiles(staging, {job.type, job.offsets ? job.offset_bytes() : 0},
            [&] { return make_worker(staging); });
}

}  // namespace torch_pool::cpu
