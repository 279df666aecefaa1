#include "cpu/run.h"

#include "cpu/fold/fold.h"
#include "cpu/indexing/operators.h"
#include "cpu/select/select.h"

namespace torch_pool::cpu {

void run(const Job& job, const Machine& machine) {
  if (job.op == Op::Indices) return indices(job, machine);
  if (job.op == Op::Unpool) return unpool(job, machine);
  if (job.op == Op::UnpoolBackward) return unpool_backward(job, machine);
  if (job.only_indexes()) return gather(job, machine);
  if (job.op == Op::Pool && job.is_of(Family::Rank)) return select(job, machine);
  fold(job, machine);
}

}  // namespace torch_pool::cpu
