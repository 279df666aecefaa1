#include "cpu/run.h"

#include "cpu/indexing/operators.h"
#include "cpu/plan/plan.h"

namespace torch_pool::cpu {

void run(const Job& job, const Machine& machine) {
  switch (job.op) {
    case Op::Gather: return gather(job, machine);
    case Op::Indices: return indices(job, machine);
    case Op::TiedSum:
    case Op::TiedSumBackward: return tied(job, machine);
    case Op::Take: return take(job, machine);
    case Op::Put: return put(job, machine);
    default: return run_tiles(job, machine);  // a reduction
  }
}

}  // namespace torch_pool::cpu
