// `solve`, and what transformations make of it. Its derivatives are operations on rows too, so a batch of any of them
// is one larger ensemble.
#include "ode/ensemble/launch.hpp"
#include "ode/lists.hpp"

namespace weft::ode {
namespace {

using weft::detail::Like;
using weft::detail::Operation;
using SharedJob = std::shared_ptr<const Job>;

constexpr std::size_t real_outputs = static_cast<std::size_t>(Slot::status) - input_count;

/// An operation for some number of trajectories, and the slot of each of its inputs.
struct OnRows {
  std::function<Operation(const Rows&)> make;
  std::vector<Slot> slots;
};

std::vector<Slot> slots_from(Slot first, std::size_t count, std::vector<Slot> before = {}) {
  for (std::size_t i = 0; i < count; ++i) before.push_back(static_cast<Slot>(static_cast<std::size_t>(first) + i));
  return before;
}

/// The rows of all the examples, one example after another.
Array folded(const Array& input, Slot slot, bool is_batched, std::int64_t size, std::int64_t rows) {
  if (!input.has_value() || (!is_batched && input.ndim() == rank_of(slot))) return input;
  const Shape given = input.shape();
  Shape shape(given.end() - rank_of(slot), given.end());
  const bool lacks_rows = is_batched && input.ndim() == rank_of(slot) + 1;
  shape.insert(shape.begin(), rows);
  shape.insert(shape.begin(), size);
  const Array spread = broadcast_to(lacks_rows ? expand_dims(input, 1) : input, shape);
  shape.erase(shape.begin());
  shape[0] = size * rows;
  return spread.reshape(shape);
}

Arrays apply(const OnRows& work, const Rows& rows, Arrays inputs) {
  Operation operation = work.make(rows);
  operation.batch = [work, rows](Arrays given, const std::vector<bool>& is_batched, std::int64_t size) {
    for (std::size_t i = 0; i < given.size(); ++i)
      given[i] = folded(given[i], work.slots[i], is_batched[i], size, rows.count);
    Arrays results = apply(work, {size * rows.count, rows.period != 0 ? rows.period : rows.count}, std::move(given));
    for (Array& result : results) {
      Shape shape = result.shape();
      shape[0] = rows.count;
      shape.insert(shape.begin(), size);
      result = result.reshape(shape);
    }
    return results;
  };
  return weft::detail::apply_operation(std::move(operation), std::move(inputs));
}

/// Zero in the rows of trajectories that were never started.
Array unless_cancelled(const Job& job, const Array& x, const Array& status) {
  if (!job.progress || !x.has_value()) return x;
  Shape column(x.ndim(), 1);
  column[0] = status.size();
  return where((status == Status::cancelled).reshape(column), 0, x);
}

Arrays push(const SharedJob& job, const Rows& rows, const Arrays& inputs, const Arrays& outputs,
            const Arrays& tangents) {
  const auto make = [job](const Rows& these) {
    std::vector<Like> results = outputs_like(*job, these.count);
    results.erase(results.begin() + real_outputs, results.end());
    return Operation{"the derivative of ode::solve", std::move(results), [job, these](const Arrays& given) {
                       return solve_forward(*job, Mode::forward, these, part_of(given, 0, input_count),
                                            part_of(given, input_count, input_count))
                           .second;
                     }};
  };
  Arrays pushed = apply({make, slots_from(Slot::u0, input_count, slots_from(Slot::u0, input_count))}, rows,
                        joined(inputs, tangents));
  for (Array& each : pushed) each = unless_cancelled(*job, each, outputs[real_outputs]);
  pushed.resize(outputs.size());
  return pushed;
}

Arrays pull(const SharedJob& job, const Rows& rows, const Arrays& inputs, const Arrays& outputs,
            const Arrays& cotangents, const std::vector<bool>& wanted) {
  std::vector<Like> row_forms;
  for (std::size_t i = 0; i < input_count; ++i) {
    if (!wanted[i]) continue;
    const Shape shape = inputs[i].shape();
    row_forms.push_back(
        {Shape(shape.end() - rank_of(static_cast<Slot>(i)), shape.end()), job->program.type, inputs[i].device()});
  }
  const auto make = [job, row_forms, wanted](const Rows& these) {
    std::vector<Like> results = row_forms;
    for (Like& each : results) each.shape.insert(each.shape.begin(), these.count);
    return Operation{"the gradient of ode::solve", std::move(results), [job, these, wanted](const Arrays& given) {
                       const std::int64_t steps = these.count > 0 ? max(given.back()).item<std::int64_t>() : 0;
                       return solve_reverse(*job, these, part_of(given, 0, input_count),
                                            part_of(given, input_count, real_outputs), wanted, steps);
                     }};
  };
  Arrays given = inputs;
  for (std::size_t i = 0; i < real_outputs; ++i)
    given.push_back(unless_cancelled(*job, cotangents[i], outputs[real_outputs]));
  given.push_back(outputs[real_outputs + 1]);
  const Arrays found = apply({make, slots_from(Slot::steps, 1, slots_from(Slot::u0, input_count + real_outputs))}, rows,
                             std::move(given));
  Arrays gradients(input_count);
  for (std::size_t i = 0, next = 0; i < input_count; ++i) gradients[i] = wanted[i] ? found[next++] : Array();
  return gradients;
}

Arrays solve_transformed(const SharedJob& job, std::int64_t trajectories, Arrays inputs) {
  const auto make = [job](const Rows& rows) {
    return Operation{"ode::solve", outputs_like(*job, rows.count),
                     [job, rows](const Arrays& given) { return solve_values(*job, rows, given); },
                     std::bind_front(push, job, rows), std::bind_front(pull, job, rows)};
  };
  return apply({make, slots_from(Slot::u0, input_count)}, {trajectories}, std::move(inputs));
}

Solution solution_of(Request request) {
  Arrays out = weft::detail::is_transformed(request.inputs)
                   ? solve_transformed(std::make_shared<const Job>(std::move(request.job)), request.trajectories,
                                       std::move(request.inputs))
                   : solve_values(request.job, {request.trajectories}, request.inputs);
  return solution_from(std::move(request.save_times), std::move(out));
}

}  // namespace

Solution solution_from(Array t, Arrays outputs) {
  const bool has_events = outputs.size() == output_count;
  outputs.resize(output_count);
  const auto take = [&](Slot slot) { return std::move(outputs[static_cast<std::size_t>(slot) - input_count]); };
  return {std::move(t),
          take(Slot::u),
          take(Slot::status),
          take(Slot::steps),
          take(Slot::t_final),
          take(Slot::u_final),
          take(Slot::reduced),
          has_events ? take(Slot::event_times) : Array(),
          take(Slot::event_indices),
          take(Slot::event_count)};
}

Solution solve(const Problem& problem, Method method, const Options& options) {
  return solution_of({problem, tableau_of(method), options});
}

Solution solve(const SdeProblem& problem, SdeMethod method, const Options& options) {
  return solution_of(request_for(problem, method, options));
}

KernelReport inspect(std::string_view target, const Problem& problem, Method method, const Options& options) {
  return inspect_solver(target, {problem, tableau_of(method), options});
}

KernelReport inspect(std::string_view target, const SdeProblem& problem, SdeMethod method, const Options& options) {
  return inspect_solver(target, request_for(problem, method, options));
}

}  // namespace weft::ode
