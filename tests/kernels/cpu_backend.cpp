#include "backend.h"
#include "cpu/fold/fold.h"
#include "cpu/plan/route.h"
#include "cpu/run.h"

namespace torch_pool::testing {
namespace {

int thread_count = 1;

// Last range first, so that a store into a later thread's range shows.
void launch(int64_t count, int64_t, cpu::Threads::Task task, void* context) {
  const int64_t per_thread = ceil_div(count, thread_count);
  for (int64_t begin = (count - 1) / per_thread * per_thread; begin >= 0; begin -= per_thread) {
    task(begin, min(begin + per_thread, count), context);
  }
}

cpu::Machine machine_for(cpu::Isa isa, uint64_t variant) {
  const auto take = [&](uint64_t choices) {
    return std::exchange(variant, variant / choices) % choices;
  };
  cpu::Machine machine = {isa, {launch, 1}};
  cpu::Tuning& tuning = machine.tuning;
  tuning.per_thread = 1;
  if (take(3)) tuning.tile = tuning.buffer = 16 << take(9);
  if (take(2)) tuning.staged = tuning.largest = 2 * tuning.buffer;
  if (take(2)) tuning.block = 16 << take(7);
  if (take(2)) machine.routes.forced = 1 << take(cpu::kRouteCount);
  return machine;
}

uint32_t route_bit(const std::string& name) {
  for (int i = 0; i < cpu::kRouteCount; ++i) {
    if (name == cpu::kRoutes[i].name) return 1 << i;
  }
  fail("there is no route '", name, "' in csrc/cpu/routes/routes.cpp");
}

uint32_t routes_of(const cpu::Plan& plan) {
  uint32_t routes = 0;
  for (const cpu::Step& step : plan.steps) {
    if (step.route) routes |= 1 << (step.route - cpu::kRoutes);
    if (step.nested) routes |= routes_of(*step.nested);
  }
  return routes;
}

Backend backend(cpu::Isa isa, uint32_t forced) {
  const auto reached = std::make_shared<uint32_t>();
  if (!cpu::kernels(isa, Type::Float32)
           .planar({2, 2, true}, kFold<Maximum::Forward>, Type::Float32, false, false)) {
    *reached = route_bit("planar") | route_bit("channels-last");  // it has no such kernels
  }
  Backend result = {cpu::kIsaNames[int(isa)], {}};
  result.is_cpu = true;
  result.run = [=](const Job& job, uint64_t variant, int threads) {
    cpu::Machine machine = machine_for(isa, variant);
    const bool folds = !job.only_indexes() && !(job.is_of(Family::Rank) && job.op == Op::Pool);
    if (forced) machine.routes.forced = forced;
    if (folds && !cpu::needs_staging(job) && !machine.routes.forced)
      *reached |= routes_of(cpu::make_plan(job, machine));
    machine.verbose = std::getenv("TORCH_POOL_VERBOSE");
    machine.threads.count = thread_count = threads;
    cpu::run(job, machine);
  };
  result.unreached = [=] {
    std::string names;
    for (int i = 0; i < cpu::kRouteCount; ++i) {
      if (!(*reached >> i & 1)) names += std::string(" ") + cpu::kRoutes[i].name;
    }
    return names;
  };
  return result;
}

}  // namespace

std::vector<Backend> backends(const std::string& route) {
  std::vector<Backend> all;
  for (int isa = int(cpu::best_isa(cpu::Isa::Baseline)); isa <= int(cpu::best_isa()); ++isa) {
    all.push_back(backend(cpu::Isa(isa), route.empty() ? 0 : route_bit(route)));
  }
  return all;
}

}  // namespace torch_pool::testing
