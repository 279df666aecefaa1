// What a plan needs of a route, a way in which a step can pool its dimensions. routes/ has them.
#pragma once

#include "cpu/machine/scratch.h"
#include "cpu/plan/plan.h"

namespace torch_pool::cpu {

// Brings tiles of a source that does not lie in memory as a plan sees it.
class Reader {
 public:
  virtual ~Reader() = default;

  // `tile` is a part of `whole_source`. The result has its ranges, and lasts until the next call.
  virtual const View& read(const View& tile) = 0;

  // Forward, a reader for another thread. `rejoin` takes note of what that has seen.
  virtual std::unique_ptr<Reader> fork() const { fail("this reader cannot fork"); }
  virtual void rejoin(const Reader&) {}
};

// A step at work on one thread: its kernel, with the tables and scratch that it needs.
class Runner {
 public:
  Runner(const Problem& problem, const Step& step)
      : problem_(problem),
        step_(step),
        kernels_(*problem.kernels),
        lane_bytes_(bytes_of(problem.lane)) {}
  virtual ~Runner() = default;

  // Fills `dest`. `source` differs from it only in the step's dimensions, by their reach.
  virtual void run(const View& source, const View& dest) = 0;

  // Returns whether `run` will call the reader itself, for windows too long to be read whole.
  virtual bool adopt(Reader&) { return false; }

 protected:
  // Whether its taps are the results of other steps; see core/reductions/fold.h.
  bool is_chained() const {
    return step_.writes.fields > 1 ? step_.reads.fields == step_.writes.fields : step_.chained;
  }

  // For a divisor that is the same for all windows. Results are divided, so that exact sums give
  // exact averages; for gradients, and powers of two, the reciprocal serves.
  Scale scale() const {
    const double divisor = step_.divisor.constant;
    const bool divides = !problem_.backward && bit_cast<uint64_t>(divisor) << 12 != 0;
    return {divides ? divisor : 1 / divisor, divides};
  }

  const Problem& problem_;
  const Step& step_;
  const Kernels& kernels_;
  const int lane_bytes_;
};

// Conditions see a step for one dimension, the innermost that is not yet taken.
using Condition = bool(const Problem&, const Step&);
using SetUp = void(const Problem&, Step&, Cut* cuts);
using MakeRunner = std::unique_ptr<Runner>(const Problem&, const Step&);

struct Route {
  const char* name;
  Condition* applies;  // it would give the right result
  Condition* pays;     // it would be faster than the routes below it
  SetUp* set_up;       // takes further dimensions, asks for formats, and limits the cuts
  MakeRunner* make_runner;
};

constexpr int kRouteCount = 13;
extern const Route kRoutes[kRouteCount];

const Route& choose_route(const Problem& problem, const Step& step);

// For a step that has no route.
MakeRunner make_conversion;

// Copies a tile to or from lanes. `divisors` is null, or dense lanes with room for one
// vector after them.
void convert_values(Isa isa, Type lane, const View& source, const View& dest,
                    const void* divisors = nullptr);

}  // namespace torch_pool::cpu
