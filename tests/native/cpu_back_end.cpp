#include "back_end.h"
#include "cpu/run.h"
#include "cpu/transpose.h"

namespace torch_pool::testing {
namespace {

int thread_count = 1;

// Last range first, so that a store into a later thread's range shows.
void launch(int64_t count, int64_t, cpu::Threads::Task task, void* context) {
  const int64_t share = ceil_div(count, thread_count);
  for (int64_t begin = (count - 1) / share * share; begin >= 0; begin -= share) {
    task(begin, lesser(begin + share, count), context);
  }
}

}  // namespace

std::vector<BackEnd> back_ends() {
  const char* names[] = {"baseline", "avx2", "avx512"};
  std::vector<BackEnd> all;
  for (int isa = 0; isa <= int(cpu::best_isa()); ++isa) {
    all.push_back({names[isa], [isa](const Job& job, uint64_t variant, int threads) {
                     cpu::Tuning tuning;
                     tuning.per_thread = 1;
                     if (variant % 3) tuning.share = tuning.strip = 16 << variant / 3 % 9;
                     if (variant % 3 == 2) tuning.largest = 2 * tuning.strip;
                     thread_count = threads;
                     cpu::run(job, {cpu::Isa(isa), {launch}, tuning});
                   }});
    all.back().transpose = [isa](const void* from, void* to, std::array<int64_t, 3> shape,
                                 int bytes) {
      return cpu::transpose(from, to, {shape[0], shape[1], shape[2]}, bytes,
                            {cpu::Isa(isa), {launch}});
    };
  }
  return all;
}

}  // namespace torch_pool::testing
