// Each trajectory is solved once for each input, in forward mode along that input, and all in one ensemble.
#include "ode/ensemble/launch.hpp"
#include "ode/refuse.hpp"

namespace weft::ode {

Sensitivities sensitivities(const Problem& problem, Method method, By by, const Options& options) {
  Request request(problem, tableau_of(method), options);
  Job& job = request.job;
  if (options.reduce) refuse<ValueError>("sensitivities are those of saved states, so reduce must be empty");
  const std::int64_t inputs = by == By::parameters ? job.program.parameters : job.program.states,
                     count = request.trajectories;
  if (inputs == 0) refuse<ValueError>("p has no parameters to take derivatives by");
  constexpr int most_stiff_states = 1000;
  if (job.program.tableau->is_implicit() && job.program.states > most_stiff_states) {
    refuse<Unsupported>("sensitivities double the Jacobian, so a stiff method allows ", most_stiff_states,
                        " states, but u0 has ", job.program.states);
  }
  job.batch = std::min(job.batch, count) * inputs;
  if (job.progress)
    job.progress = [&](std::int64_t done, std::int64_t total) {
      return options.progress(done / inputs, total / inputs);
    };

  Arrays given = request.inputs, tangents(input_count);
  for (std::size_t i = 0; i < input_count; ++i) {
    if (given[i].has_value() && given[i].ndim() > rank_of(static_cast<Slot>(i))) given[i] = repeat(given[i], inputs, 0);
  }
  const auto moving = static_cast<std::size_t>(by == By::parameters ? Slot::p : Slot::u0);
  tangents[moving] = tile(eye(inputs, job.program.type, given[moving].device()), {count, 1});
  auto [outputs, pushed] = solve_forward(job, Mode::sensitivities, {count * inputs}, given, tangents);

  const Array du =
      where(isnan(outputs[0]), not_a_number, pushed[0]).reshape({count, inputs, job.saves, job.program.states});
  const Array status = max(outputs[static_cast<std::size_t>(Slot::status) - input_count].reshape({count, inputs}), 1);
  for (Array& each : outputs) each = each(slice(0, none, inputs));
  Solution solution = solution_from(request.save_times, std::move(outputs));
  solution.status = status;
  return {std::move(solution), du.permute({0, 2, 3, 1})};
}

}  // namespace weft::ode
