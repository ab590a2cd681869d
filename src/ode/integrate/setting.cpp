// From a System and its options to a Setting.
#include "ode/integrate/dynamics.hpp"
#include "ode/refuse.hpp"

namespace weft::ode::large {
namespace {

bool is_complex(DType type) { return type == c64 || type == c128; }

void check_state(const Array& u0) {
  if (!u0.has_value()) refuse<ValueError>("u0 is empty");
  if (!isdtype(u0.dtype(), DTypeKind::real_floating) && !is_complex(u0.dtype()))
    refuse<TypeError>("u0 must be of a floating or complex type, not ", u0.dtype());
}

void refuse_ensemble_options(const Options& options) {
  for (const auto& [field, is_given] : {std::pair("reduce", options.reduce.has_value()),
                                        {"saveat_each", options.saveat_each.has_value()},
                                        {"tstops_each", options.tstops_each.has_value()},
                                        {"devices", !options.devices.empty()}}) {
    if (is_given) refuse<ValueError>(field, " is for the ensembles of `solve`, and `integrate` takes one system");
  }
}

/// Turns the user's functions into Routines that check their results.
class Scribe {
 public:
  Scribe(const Array& u0, const Setting& setting, bool captures)
      : state(setting.state),
        time{{}, setting.scheme.type, state.device},
        given_type_(u0.dtype()),
        captures_(captures) {}

  Routine of_state(const std::string& field, const ArrayRhs& f) {
    return record(field, {state, time}, [f, field, like = state, type = given_type_](const Arrays& x) {
      return checked(field, f(as(type, x[0]), x[1]), like);
    });
  }

  Routine of_preconditioner(const decltype(System::precondition)& f) {
    return record("precondition", {state, state, time, time}, [f, like = state, type = given_type_](const Arrays& x) {
      return checked("precondition", f(as(type, x[0]), as(type, x[1]), x[2], x[3]), like);
    });
  }

  Routine of_condition(const ArrayRhs& f) {
    return record("an event's condition", {state, time}, [f, type = given_type_, real = time.type](const Arrays& x) {
      const Array result = f(as(type, x[0]), x[1]);
      if (!result.has_value() || result.size() != 1) refuse<ShapeError>("an event's condition must return one element");
      if (is_complex(result.dtype()))
        refuse<TypeError>("an event's condition must return a real value, not ", result.dtype());
      return result.reshape({}).astype(result.dtype() == boolean ? boolean : real);
    });
  }

  const Like state, time;
  Arrays captured;
  /// Of all that it has recorded so far.
  Identity identity{};

 private:
  static Array as(DType type, const Array& x) { return x.dtype() == type ? x.read_only() : x.astype(type); }

  static Array checked(std::string_view field, const Array& result, const Like& like) {
    if (!result.has_value()) refuse<ValueError>(field, " returns an empty Array");
    if (result.shape() != like.shape)
      refuse<ShapeError>(field, " returns the shape ", result.shape(), ", but u0 has ", like.shape);
    if (is_complex(result.dtype()) && !is_complex(like.type))
      refuse<TypeError>(field, " returns ", result.dtype(), ", but u0 is real");
    return result.astype(like.type);  // a copy, for it may be a buffer that the next call writes
  }

  Routine record(const std::string& field, const std::vector<Like>& inputs,
                 const std::function<Array(const Arrays&)>& f) {
    if (!captures_) {
      return [f, field](const Arrays& x, const Arrays& /*captured*/) {
        const Array result = f(x).eval();
        check_no_gradient(result, "ode::integrate cannot differentiate a system that it cannot capture: " + field);
        return Arrays{result};
      };
    }
    weft::detail::ClosedFunction closed =
        weft::detail::close_over("ode::integrate", [&](const Arrays& x) { return Arrays{f(x)}; }, inputs);
    const auto first = std::ssize(captured), count = std::ssize(closed.captured);
    captured.insert(captured.end(), closed.captured.begin(), closed.captured.end());
    identity = {identity[0] * 3 + closed.identity[0], identity[1] * 3 + closed.identity[1]};
    return [whole = std::move(closed.f), first, count](Arrays x, const Arrays& held) {
      x.insert(x.end(), held.begin() + first, held.begin() + first + count);
      return whole(x);
    };
  }

  DType given_type_;
  bool captures_;
};

Arrays record_functions(Setting& setting, const System& system, const std::vector<ArrayEvent>& events, bool captures) {
  Scribe scribe(system.u0, setting, captures);
  setting.f = scribe.of_state("f", system.f);
  setting.captured_by_f = scribe.captured.size();
  if (system.precondition) setting.precondition = scribe.of_preconditioner(system.precondition);
  const Identity identity = scribe.identity;
  setting.handlers.clear();
  for (const ArrayEvent& event : events) {
    setting.handlers.push_back({scribe.of_condition(event.condition),
                                event.affect ? scribe.of_state("an event's affect", event.affect) : Routine()});
  }
  if (captures) setting.identity = identity;
  return std::move(scribe.captured);
}

bool has_forward_derivative(const Setting& setting, const Arrays& captured) {
  const ArrayFunction along = [&](const Arrays& x) {
    return jvp([&](const Arrays& at) { return setting.f(at, captured); }, x, x).second;
  };
  try {
    weft::detail::close_over("ode::integrate", along, {setting.state, {{}, setting.scheme.type, setting.state.device}});
    return true;
  } catch (const ValueError&) {
    return false;
  }
}

Array tolerance_array(std::vector<double> values, double least, const Setting& setting) {
  for (double& value : values) value = std::max(value, least);
  return upload(values, values.size() == 1 ? Shape{} : setting.state.shape, setting.scheme.type, setting.state.device);
}

}  // namespace

std::pair<std::shared_ptr<const Setting>, Arrays> prepare(const System& system, Method method, const Options& options) {
  if (!system.f) refuse<ValueError>("f is empty");
  check_state(system.u0);
  refuse_ensemble_options(options);
  const DType given = system.u0.dtype(), real = given == f64 || given == c128 ? f64 : f32;
  Setting setting{.scheme = {&tableau_of(method), real, options.adaptive},
                  .state = {system.u0.shape(), is_complex(given) ? given : real, system.u0.device()},
                  .direction = system.t1 < system.t0 ? -1.0 : 1.0,
                  .f = {},
                  .precondition = {},
                  .handlers = {},
                  .captured_by_f = 0,
                  .identity = {},
                  .abstol = {},
                  .reltol = {},
                  .finest_reltol = 0,
                  .sum_over_ranks = system.sum_over_ranks,
                  .size = static_cast<double>(system.u0.size())};
  Scheme& scheme = setting.scheme;
  check_span(system.t0, system.t1, real);
  check_options(scheme, options, system.u0.size());

  std::vector<ArrayEvent> events;
  events.reserve(options.events.size() + system.events.size());
  for (const Event& event : options.events) events.push_back(as_array_event(event, setting.state));
  for (const ArrayEvent& event : system.events) {
    check_event(events.size(), static_cast<bool>(event.condition), event.direction);
    events.push_back(event);
  }

  std::optional<Arrays> captured;
  try {
    if (!system.sum_over_ranks) captured = record_functions(setting, system, events, true);
  } catch (const ValueError&) {  // NOLINT(bugprone-empty-catch): a fault that is not the capture's comes again below
  }
  if (!captured) captured = record_functions(setting, system, events, false);

  for (std::size_t i = 0; i < events.size(); ++i) {
    const Arrays start{system.u0.astype(setting.state.type), full({}, system.t0, real, setting.state.device)};
    const bool is_discrete = setting.handlers[i].condition(start, *captured)[0].dtype() == boolean;
    scheme.events.push_back({is_discrete, events[i].direction, events[i].terminate, events[i].affect != nullptr});
  }
  setting.takes_differences =
      !setting.identity || (scheme.tableau->family != Family::explicit_ && !has_forward_derivative(setting, *captured));
  scheme.has_stops = !options.tstops.empty();
  scheme.limits_steps = scheme.tableau->family == Family::chebyshev;
  // The error then settles near half the tolerance, as in Hairer's DOPRI5, SciPy and Diffrax.
  if (scheme.tableau->family == Family::explicit_) scheme.safety = 0.95;
  scheme.may_jump = scheme.has_crossings();

  const double least = least_reltol(*scheme.tableau, itemsize(given) == 2 ? given : real);
  setting.abstol = tolerance_array(options.abstol.values, least_normal(real), setting);
  setting.reltol = tolerance_array(options.reltol.values, least, setting);
  setting.finest_reltol =
      options.reltol.values.empty() ? least : std::max(std::ranges::min(options.reltol.values), least);
  if (system.sum_over_ranks) system.sum_over_ranks({&setting.size, 1});
  setting.size = std::max(setting.size, 1.0);
  return {std::make_shared<const Setting>(std::move(setting)), std::move(*captured)};
}

}  // namespace weft::ode::large
