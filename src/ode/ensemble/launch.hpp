// Runs a solver's kernel on an ensemble, in batches and on several devices.
#pragma once

#include "ode/ensemble/request.hpp"

namespace weft::ode {

/// So many trajectories, of which those `period` apart have the same noise, unless that is 0.
struct Rows {
  std::int64_t count, period = 0;
};

/// The forms of the outputs, in the order of their slots. Those of events are left out unless they are recorded.
std::vector<weft::detail::Like> outputs_like(const Job& job, std::int64_t rows);

/// Gives the outputs.
Arrays solve_values(const Job& job, const Rows& rows, const Arrays& inputs);

/// Gives the outputs, which the mode `sensitivities` has and `forward` lacks, and the tangents of those of a real type.
std::pair<Arrays, Arrays> solve_forward(const Job& job, Mode mode, const Rows& rows, const Arrays& inputs,
                                        const Arrays& tangents);

/// Gives the gradients that are wanted, with a row for each trajectory. `steps` is the most that any has taken.
Arrays solve_reverse(const Job& job, const Rows& rows, const Arrays& inputs, const Arrays& cotangents,
                     const std::vector<bool>& wanted, std::int64_t steps);

Solution solution_from(Array t, Arrays outputs);

KernelReport inspect_solver(std::string_view target, const Request& request);

}  // namespace weft::ode
