// `integrate`, and what transformations make of it.
#include <mutex>

#include "ode/integrate/run.hpp"

namespace weft::ode {
namespace {

using namespace large;  // NOLINT(google-build-using-namespace)
using weft::detail::apply_operation;

Dynamics dynamics_of(const Request& request, const Arrays& inputs) {
  return {request.setting, Arrays(inputs.begin() + 1, inputs.end())};
}

/// A solve that transformations may run many times. It keeps the last one's path, for its derivatives.
class Solves {
 public:
  Solves(Request its_request, const Arrays& inputs) : request(std::move(its_request)) {
    std::vector<bool> wanted;
    for (const Array& each : inputs) wanted.push_back(weft::detail::is_differentiated(each));
    if (request.setting->scheme.tableau->family != Family::explicit_ || std::ranges::count(wanted, true) == 0) return;
    try {
      reversible_.emplace(dynamics_of(request, inputs).frozen(), std::vector(wanted.begin() + 1, wanted.end()));
    } catch (const ValueError&) {  // NOLINT(bugprone-empty-catch): that is an error only if a gradient comes this way
    }
  }

  Arrays run(const Arrays& inputs) {
    auto path = std::make_shared<Path>();
    path->reversible = reversible_;
    Arrays results = large::run(request, dynamics_of(request, inputs), inputs[0].copy().eval(), path.get());
    const std::lock_guard lock(mutex_);
    last_ = std::move(path);
    results.push_back(full({}, ++ticket_, i64, cpu()));
    return results;
  }

  /// Of the solve that gave these results. One that is no longer kept is run again, as far as it went.
  std::shared_ptr<const Path> path(const Arrays& inputs, const Array& ticket, const Array& steps) {
    const auto number = ticket.item<std::int64_t>();
    if (const std::lock_guard lock(mutex_); number == ticket_) return last_;
    Request again = request;
    again.progress = {};
    again.bounds.max_steps = steps.item<std::int64_t>();
    auto path = std::make_shared<Path>();
    large::run(again, dynamics_of(again, inputs), inputs[0], path.get());
    return path;
  }

  const Request request;

 private:
  std::optional<ReversibleStep> reversible_;
  std::mutex mutex_;
  std::int64_t ticket_ = 0;
  std::shared_ptr<const Path> last_;
};

/// A derivative is an operation too, whose inputs are the solve's, then `seeds`, then two of its results.
Arrays apply_derivative(std::string_view name, const std::shared_ptr<Solves>& solves, const Arrays& inputs,
                        const Arrays& outputs, const Arrays& seeds, std::vector<Like> results,
                        std::function<Arrays(const Path&, const Arrays& inputs, const Arrays& seeds)> work) {
  Arrays all = inputs;
  all.insert(all.end(), seeds.begin(), seeds.end());
  all.insert(all.end(), {outputs[result::ticket], outputs[result::steps]});
  const auto run = [solves, work = std::move(work), count = std::ssize(inputs)](const Arrays& given) {
    const Arrays own(given.begin(), given.begin() + count);
    return work(*solves->path(own, given.end()[-2], given.back()), own, Arrays(given.begin() + count, given.end() - 2));
  };
  return apply_operation({name, std::move(results), run}, std::move(all));
}

weft::detail::Operation operation_of(const std::shared_ptr<Solves>& solves) {
  const auto push_rule = [solves](const Arrays& inputs, const Arrays& outputs, const Arrays& tangents) {
    std::vector<Like> results = solves->request.results();
    results.erase(results.begin() + result::first_constant, results.end());
    Arrays found =
        apply_derivative("the derivative of ode::integrate", solves, inputs, outputs, tangents, std::move(results),
                         [solves](const Path& path, const Arrays& at, const Arrays& along) {
                           return push(solves->request, path, at, along);
                         });
    found.resize(outputs.size());
    return found;
  };
  const auto pull_rule = [solves](const Arrays& inputs, const Arrays& outputs, const Arrays& cotangents,
                                  const std::vector<bool>& wanted) {
    std::vector<Like> results;
    for (std::size_t i = 0; i < inputs.size(); ++i) {
      if (wanted[i]) results.push_back({inputs[i].shape(), inputs[i].dtype(), inputs[i].device()});
    }
    const Arrays found =
        apply_derivative("the gradient of ode::integrate", solves, inputs, outputs,
                         Arrays(cotangents.begin(), cotangents.begin() + result::first_constant), std::move(results),
                         [solves, wanted](const Path& path, const Arrays& at, const Arrays& seeds) {
                           Arrays all = pull(solves->request, path, at, seeds, wanted), some;
                           for (std::size_t i = 0; i < all.size(); ++i) {
                             if (wanted[i]) some.push_back(std::move(all[i]));
                           }
                           return some;
                         });
    Arrays gradients(inputs.size());
    for (std::size_t i = 0, next = 0; i < inputs.size(); ++i) gradients[i] = wanted[i] ? found[next++] : Array();
    return gradients;
  };
  return {"ode::integrate", solves->request.results(), [solves](const Arrays& inputs) { return solves->run(inputs); },
          push_rule, pull_rule};
}

std::vector<double> as_travelled(std::vector<double> times, double direction) {
  for (double& time : times) time *= direction;
  return times;
}

}  // namespace

Solution integrate(const System& system, Method method, const Options& options) {
  auto [setting, inputs] = prepare(system, method, options);
  const DType real = setting->scheme.type, type = system.u0.dtype();
  const double direction = setting->direction;
  std::vector<double> times = save_times(options, system.t0, system.t1, real);
  if (times.empty()) times = {system.t1};
  Request request{.setting = setting,
                  .bounds = {{direction * system.t0, 0},
                             {direction * system.t1, 0},
                             options.dt,
                             options.max_dt > 0 ? options.max_dt : infinity,
                             std::min<std::int64_t>(options.max_steps, std::numeric_limits<std::int32_t>::max())},
                  .saves = as_travelled(times, direction),
                  .stops = as_travelled(options.tstops, direction),
                  .recorded_events = options.record_events,
                  .progress = options.progress,
                  .results_on = options.results_on.value_or(system.u0.device()),
                  .check_interrupt = options.check_interrupt};
  const Device device = request.results_on;
  const std::vector<std::int32_t> order = order_of(request.saves);
  std::ranges::sort(request.saves);
  std::ranges::sort(request.stops);

  const auto as = [](DType wanted, const Array& x) { return x.dtype() == wanted ? x : x.astype(wanted); };
  inputs.insert(inputs.begin(), as(setting->state.type, system.u0));
  if (!setting->identity)
    check_no_gradient(system.u0, "ode::integrate cannot differentiate a system that it cannot capture: u0");
  const Arrays out = weft::detail::is_transformed(inputs)
                         ? apply_operation(operation_of(std::make_shared<Solves>(std::move(request), inputs)), inputs)
                         : run(request, dynamics_of(request, inputs), inputs[0].copy().eval(), nullptr);

  std::vector<std::int32_t> places(order.size());
  for (std::size_t i = 0; i < order.size(); ++i) places[order[i]] = static_cast<std::int32_t>(i);
  Solution solution{
      upload(times, {std::ssize(times)}, real, device),
      as(type, std::ranges::is_sorted(order) ? out[result::u] : take(out[result::u], asarray(places, device), 0)),
      out[result::status],
      out[result::steps],
      out[result::t_final],
      as(type, out[result::u_final]),
      empty({0}, real, device)};
  if (options.record_events > 0) {
    solution.event_times = out[result::event_times];
    solution.event_indices = out[result::event_indices];
    solution.event_count = out[result::event_count];
  }
  return solution;
}

}  // namespace weft::ode
