#include "ode/scheme.hpp"

#include <array>
#include <numeric>

#include "ode/refuse.hpp"

namespace weft::ode {
namespace {

constexpr std::int64_t most_saves = 1 << 26;
constexpr int most_recorded_events = 1 << 20;

void check_not_negative(std::string_view field, double value, DType type) {
  check_finite(field, value, type);
  if (value < 0) refuse<ValueError>(field, " must not be negative, but is ", value);
}

void check_tolerances(const Scheme& scheme, const Options& options, std::int64_t states) {
  const std::vector<double>&absolute = options.abstol.values, &relative = options.reltol.values;
  for (const auto& [field, values] : {std::pair("abstol", &absolute), {"reltol", &relative}}) {
    if (values->size() != 1 && std::ssize(*values) != states)
      refuse<ShapeError>(field, " has ", values->size(), " entries, but there are ", states, " states");
    for (const double value : *values) check_not_negative(field, value, scheme.type);
  }
  for (std::size_t i = 0; scheme.adaptive && states > 0 && i < std::max(absolute.size(), relative.size()); ++i) {
    if (absolute[i % absolute.size()] == 0 && relative[i % relative.size()] == 0)
      refuse<ValueError>("abstol and reltol are both 0 for state ", i);
  }
}

}  // namespace

std::vector<std::size_t> Scheme::firing_order() const {
  std::vector<std::size_t> order(events.size());
  std::iota(order.begin(), order.end(), 0);
  std::ranges::stable_partition(order, [&](std::size_t i) { return !events[i].is_discrete; });
  return order;
}

const Tableau& tableau_of(Method method) {
  using namespace tableaus;
  static const auto& all =
      *new std::array{tsit5(), vern7(), vern9(), rosenbrock23(), rodas4(), rodas5p(), kvaerno3(), kvaerno5(), rkc()};
  const auto position = static_cast<std::size_t>(method);
  if (position >= all.size()) refuse<ValueError>("there is no method ", static_cast<int>(method));
  return all[position];
}

void check_finite(std::string_view field, double value, DType type) {
  const double largest = type == f32 ? double{std::numeric_limits<float>::max()} : std::numeric_limits<double>::max();
  if (!(std::abs(value) <= largest)) refuse<ValueError>(field, " must be finite in ", type, ", but is ", value);
}

void check_span(double t0, double t1, DType type) {
  check_finite("t0", t0, type);
  check_finite("t1", t1, type);
  check_finite("t1 - t0", t1 - t0, type);
}

void check_event(std::size_t place, bool has_condition, int direction) {
  if (!has_condition) refuse<ValueError>("events[", place, "].condition is empty");
  if (direction < -1 || direction > 1)
    refuse<ValueError>("events[", place, "].direction must be -1, 0 or 1, but is ", direction);
}

void check_options(const Scheme& scheme, const Options& options, std::int64_t states) {
  const DType type = scheme.type;
  check_tolerances(scheme, options, states);
  check_not_negative("dt", options.dt, type);
  check_not_negative("max_dt", options.max_dt, type);
  if (!scheme.adaptive && (type == f32 ? static_cast<float>(options.dt) : options.dt) == 0)
    refuse<ValueError>("dt is 0, but fixed steps need a length");
  check_not_negative("save_every", options.save_every, type);
  if (options.save_every > 0 && !options.saveat.empty()) refuse<ValueError>("give saveat or save_every, not both");
  for (const double time : options.saveat) check_finite("a time in saveat", time, type);
  for (const double time : options.tstops) check_finite("a time in tstops", time, type);
  if (options.max_steps < 1) refuse<ValueError>("max_steps must be at least 1, but is ", options.max_steps);
  if (options.batch < 0) refuse<ValueError>("batch must not be negative, but is ", options.batch);
  if (options.record_events < 0 || options.record_events > most_recorded_events)
    refuse<ValueError>("record_events must be from 0 to ", most_recorded_events, ", but is ", options.record_events);
  for (std::size_t i = 0; i < options.events.size(); ++i)
    check_event(i, static_cast<bool>(options.events[i].condition), options.events[i].direction);
  if (options.reduce && !options.reduce->step) refuse<ValueError>("reduce.step is empty");
}

// A stiff method's estimate of the error magnifies the rounding of the state, however short the step.
double least_reltol(const Tableau& tableau, DType type) {
  return epsilon_of(type) * (tableau.family == Family::explicit_ || itemsize(type) == 2 ? 4 : 32);
}

int intervals_in(const Options& options, double length, DType type) {
  const double count = std::ceil(length / options.save_every * (1 - save_slack(type)));
  if (count > most_saves)
    refuse<ValueError>("save_every gives ", count, " saves, and at most ", most_saves, " are allowed");
  return static_cast<int>(count);
}

std::vector<double> save_times(const Options& options, double t0, double t1, DType type) {
  if (options.save_every > 0) {
    const int count = intervals_in(options, std::abs(t1 - t0), type);
    std::vector<double> times(count + 1, t1);
    for (int k = 0; k < count; ++k) times[k] = t0 + std::copysign(k * options.save_every, t1 - t0);
    return times;
  }
  std::vector<double> times = options.saveat;
  for (double& time : times) {
    const double within = std::clamp(time, std::min(t0, t1), std::max(t0, t1));
    if (std::abs(time - within) > std::abs(t1 - t0) * save_slack(type)) {
      refuse<ValueError>("saveat holds ", time, ", which lies ", std::abs(time - within),
                         " outside the span from t0 = ", t0, " to t1 = ", t1);
    }
    time = within;
  }
  return times;
}

std::vector<std::int32_t> order_of(const std::vector<double>& times) {
  std::vector<std::int32_t> order(times.size());
  std::iota(order.begin(), order.end(), 0);
  std::ranges::stable_sort(order, {}, [&](std::int32_t i) { return times[i]; });
  return order;
}

Array upload(const std::vector<double>& values, const Shape& shape, DType type, Device where) {
  if (type == f64) return asarray(values, shape, where);
  return asarray(std::vector<float>(values.begin(), values.end()), shape, where);
}

Array operator==(const Array& status, Status which) { return status == static_cast<int>(which); }

Array operator!=(const Array& status, Status which) { return status != static_cast<int>(which); }

}  // namespace weft::ode
