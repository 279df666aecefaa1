// The ways in which a step can pool its dimensions.
#pragma once

#include "cpu/plan/stage.h"

namespace torch_pool::cpu {

// Conditions see a step for one dimension, the innermost that is not yet taken.
struct Route {
  const char* name;
  Condition* applies;  // it would give the right result
  Condition* pays;     // it would be faster than the routes below it
  SetUp* set_up;       // takes further dimensions, asks for formats, and limits the cuts
  MakeStage* make_stage;
};

constexpr int kRouteCount = 9;
extern const Route kRoutes[kRouteCount];

const Route& choose_route(const Problem& problem, const Step& step);

// Its bit in RouteSwitches. Throws if there is no such route.
uint32_t route_bit(const std::string& name);

}  // namespace torch_pool::cpu
