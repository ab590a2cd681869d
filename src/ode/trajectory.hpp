#pragma once

#include "ode/system.hpp"

namespace weft::ode {

/// The body of the solver's kernel: one work item takes one trajectory from its start to its end.
void trace_trajectory(const Plan& plan, const Arguments& arguments);

}  // namespace weft::ode
