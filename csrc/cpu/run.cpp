#include "cpu/run.h"

#include "cpu/plan.h"
#include "cpu/positions.h"
#include "cpu/tied.h"
#include "cpu/tile.h"
#include "cpu/winners.h"

namespace torch_pool::cpu {

void run(const Job& job, const Machine& machine) {
  switch (job.op) {
    case Op::Extreme:
    case Op::Sum:
    case Op::Spread: return run_tiles(job, *plan_tiles(job, machine), machine);
    case Op::Scatter:
      if (const auto plan = plan_tiles(job, machine)) return run_tiles(job, *plan, machine);
      return scatter(job, machine);
    case Op::Gather: return gather(job, machine);
    case Op::Indices: return indices(job, machine);
    case Op::TiedSum:
    case Op::TiedSpread: return tied(job, machine);
    case Op::Take: return take(job, machine);
    case Op::Put: return put(job, machine);
  }
}

}  // namespace torch_pool::cpu
