#include "ode/ensemble/request.hpp"

#include <array>
#include <numeric>

#include "ode/ensemble/tables.hpp"
#include "ode/ensemble/times.hpp"
#include "ode/refuse.hpp"

namespace weft::ode {
namespace {

/// The first holds for parameters too.
constexpr int most_states = 100'000, most_stiff_states = 2000;

/// Checks that the arrays fit each other, and counts the trajectories.
class Census {
 public:
  Census(const Problem& problem, const Options& options) : problem_(problem), options_(options) {}

  /// For an array that has `rank` axes for one trajectory. Gives its last extent.
  std::int64_t take(std::string_view field, const Array& array, int rank, bool may_be_shared = true) {
    if (!array.has_value()) refuse<ValueError>(field, " holds no array");
    if (array.dtype() == c64 || array.dtype() == c128)
      refuse<TypeError>(field, " must be real, but is ", array.dtype());
    const Shape shape = array.shape();
    if (!may_be_shared && array.ndim() != rank + 1)
      refuse<ShapeError>(field, " must have a row for each trajectory, but has the shape ", shape);
    if (array.ndim() != rank && array.ndim() != rank + 1)
      refuse<ShapeError>(field, " must have rank ", rank, " or ", rank + 1, ", but has the shape ", shape);
    if (array.ndim() > rank) {
      if (!counted_.empty() && shape[0] != trajectories)
        refuse<ShapeError>(counted_, " has ", trajectories, " trajectories, but ", field, " has ", shape[0]);
      counted_ = field;
      trajectories = shape[0];
    }
    if (array.device() != problem_.u0.device() && array.device() != options_.results_on)
      refuse<DeviceError>(field, " is on ", array.device(), " but u0 is on ", problem_.u0.device(),
                          "; move one with Array::to");
    return rank > 0 ? shape.back() : 0;
  }

  int entries(std::string_view field, const Array& array) {
    const std::int64_t count = take(field, array, 1);
    if (count > most_states)
      refuse<Unsupported>(field, " has ", count, " entries for a trajectory, and at most ", most_states,
                          " are allowed");
    return static_cast<int>(count);
  }

  std::int64_t trajectories = 1;

 private:
  const Problem& problem_;
  const Options& options_;
  std::string_view counted_;
};

DType type_of(const Array& u0) {
  if (!u0.has_value()) refuse<ValueError>("u0 holds no array");
  const DType type = u0.dtype();
  if (type != f32 && type != f64) refuse<TypeError>("u0 must be f32 or f64, but is ", type, "; convert it with astype");
  return type;
}

std::int64_t measure(const Problem& problem, const Options& options, Program& program) {
  Census census(problem, options);
  program.states = census.entries("u0", problem.u0);
  if (program.states == 0) refuse<ShapeError>("u0 has no states");
  if (problem.p.has_value()) program.parameters = census.entries("p", problem.p);
  if (problem.t0.values) census.take("t0", *problem.t0.values, 0);
  if (problem.t1.values) census.take("t1", *problem.t1.values, 0);
  if (options.tstops_each.has_value()) census.take("tstops_each", options.tstops_each, 1, false);
  if (options.saveat_each.has_value()) {
    census.take("saveat_each", options.saveat_each, 1, false);
    if (options.save_every > 0 || !options.saveat.empty())
      refuse<ValueError>("give saveat_each in place of saveat or save_every, and not beside one");
  }
  return census.trajectories;
}

void check_problem(const Problem& problem, const Program& program) {
  if (!problem.f) refuse<ValueError>("f is empty");
  check_span(problem.t0.value, problem.t1.value, program.type);
  const int n = program.states;
  if (program.tableau->is_implicit() && n > most_stiff_states)
    refuse<Unsupported>("u0 has ", n, " states, and the stiff methods' dense Jacobians allow ", most_stiff_states);
  if (problem.mass.empty()) return;
  if (program.tableau->family != Family::rosenbrock) refuse<ValueError>("mass needs rosenbrock23, rodas4 or rodas5p");
  if (std::ssize(problem.mass) != n * n)
    refuse<ShapeError>("mass has ", problem.mass.size(), " entries, but there are ", n, " by ", n);
  for (const double entry : problem.mass) check_finite("an entry of mass", entry, program.type);
}

/// The projection on all that is orthogonal to the columns of the mass matrix, or nothing if that is regular.
std::vector<double> constraints_of(const std::vector<double>& mass, std::size_t n) {
  using Sparse = std::vector<std::pair<std::size_t, double>>;
  std::vector<Sparse> basis;
  for (std::size_t j = 0; j < n; ++j) {
    std::vector<double> column(n);
    for (std::size_t i = 0; i < n; ++i) column[i] = mass[i * n + j];
    const auto length = [&] {
      return std::accumulate(column.begin(), column.end(), 0.0, [](double a, double b) { return std::hypot(a, b); });
    };
    const double before = length();
    for (int pass = 0; pass < 2; ++pass) {  // Gram and Schmidt's method needs two
      for (const Sparse& unit : basis) {
        double along = 0;
        for (const auto& [i, entry] : unit) along += entry * column[i];
        for (const auto& [i, entry] : unit) column[i] -= along * entry;
      }
    }
    const double left = length();
    if (left <= 1e-13 * before) continue;
    Sparse& unit = basis.emplace_back();
    for (std::size_t i = 0; i < n; ++i) {
      if (column[i] != 0) unit.emplace_back(i, column[i] / left);
    }
  }
  if (basis.size() == n) return {};
  std::vector<double> projection(n * n);
  for (std::size_t i = 0; i < n; ++i) projection[i * n + i] = 1;
  for (const Sparse& unit : basis) {
    for (const auto& [i, first] : unit) {
      for (const auto& [j, second] : unit) projection[i * n + j] -= first * second;
    }
  }
  return projection;
}

Array settings_of(const Problem& problem, const Options& options, Program& program) {
  const std::vector<double>&absolute = options.abstol.values, &relative = options.reltol.values;
  const auto n = static_cast<std::size_t>(program.states);
  std::vector<double> values(2 * n);
  for (std::size_t i = 0; i < n; ++i) {
    // A state of 0 under a purely relative tolerance must not divide 0 by 0.
    values[i] = std::max(absolute[i % absolute.size()], least_normal(program.type));
    values[n + i] = std::max(relative[i % relative.size()], least_reltol(*program.tableau, program.type));
  }
  if (options.reduce) values.insert(values.end(), options.reduce->initial.begin(), options.reduce->initial.end());
  if (!problem.mass.empty()) {
    const std::vector<double> projection = constraints_of(problem.mass, n);
    program.mass = projection.empty() ? Mass::regular : Mass::singular;
    for (const std::vector<double>* matrix : {&problem.mass, &projection})
      values.insert(values.end(), matrix->begin(), matrix->end());
  }
  return upload(values, {values.size()}, program.type, problem.u0.device());
}

Array array_of(const std::vector<double>& points, DType type, Device device) {
  const auto count = std::ssize(points) / 2;
  std::vector<double> rows = points;
  rows.insert(rows.begin() + count, count, 0);
  for (std::int64_t i = 0; type == f32 && i < count; ++i) rows[count + i] = points[i] - static_cast<float>(points[i]);
  return upload(rows, {3, count}, type, device);
}

/// Records the user's functions, each of which throws, naming its field, unless it gives so many real values.
class Scribe {
 public:
  Scribe(Job& job, Device device) : job_(job), program_(job.program), device_(device), scope_(tables, program_.type) {}

  RecordedFunction record(std::string_view field, const Rhs& f, std::size_t results) {
    return record(0, [&](const Values& /*none*/, const Values& u, const Values& p, const Value& t) {
      return checked(field, f(u, p, t), results);
    });
  }

  RecordedFunction record(const Reduction& reduce) {
    return record(reduce.initial.size(), [&](const Values& so_far, const Values& u, const Values& p, const Value& t) {
      return checked("reduce.step", reduce.step(so_far, u, p, t), so_far.size());
    });
  }

  void add(const Event& event) {
    const RecordedFunction condition =
        record(0, [&](const Values& /*none*/, const Values& u, const Values& p, const Value& t) {
          const Values result{event.condition(u, p, t)};
          return result[0].dtype() == boolean ? result : checked("an event's condition", result, 1);
        });
    Program::Handler& handler = program_.handlers.emplace_back(Program::Handler{condition, {}, {}});
    if (event.affect) handler.affect = record("an event's affect", event.affect, program_.states);
    if (event.affect_parameters)
      handler.affect_parameters = record("an event's affect_parameters", event.affect_parameters, program_.parameters);
    program_.events.push_back(
        {condition.results()[0] == boolean, event.direction, event.terminate, event.affect || event.affect_parameters});
    job_.words.insert(job_.words.end(), {static_cast<std::uint64_t>(event.direction), event.terminate,
                                         handler.affect.has_value(), handler.affect_parameters.has_value()});
  }

  std::vector<TablePoints> tables;

 private:
  RecordedFunction record(std::size_t leading, const auto& f) {
    const auto split = [&](const Values& x) {
      const auto u = x.begin() + static_cast<std::ptrdiff_t>(leading), p = u + program_.states;
      return f(Values(x.begin(), u), Values(u, p), Values(p, x.end() - 1), x.back());
    };
    RecordedFunction made(std::cref(split), leading + program_.states + program_.parameters + 1, program_.type,
                          device_);
    job_.words.insert(job_.words.end(), made.identity().begin(), made.identity().end());
    return made;
  }

  Values checked(std::string_view field, const Values& results, std::size_t count) const {
    if (results.size() != count)
      refuse<ShapeError>(field, " returns ", results.size(), " values, but must return ", count);
    Values converted;
    converted.reserve(count);
    for (const Value& result : results) {
      if (result.dtype() == c64 || result.dtype() == c128)
        refuse<TypeError>(field, " must return real values, not ", result.dtype());
      converted.push_back(result.astype(program_.type));
    }
    return converted;
  }

  Job& job_;
  Program& program_;
  Device device_;
  TableScope scope_;
};

void record_functions(const Problem& problem, const Options& options, const Noise& noise, Job& job) {
  Program& program = job.program;
  Scribe scribe(job, job.devices[0]);
  program.f = scribe.record("f", problem.f, program.states);
  const bool is_ode = !program.tableau->is_stochastic();
  program.limits_steps = (is_ode && !scribe.tables.empty()) || program.tableau->family == Family::chebyshev;
  // The steps that end at a table's points are not the problem's own.
  for (const TablePoints& table : scribe.tables) job.max_steps += is_ode ? std::ssize(*table) / 2 : 0;
  if (noise.g != nullptr)
    program.g = scribe.record("g", *noise.g, static_cast<std::size_t>(program.states) * std::max(noise.count, 1));
  for (const Event& event : options.events) scribe.add(event);
  if (options.reduce) program.reduce = scribe.record(*options.reduce);
  program.may_jump = is_ode && program.has_crossings() && program.f->may_jump();
  for (const TablePoints& table : scribe.tables)
    job.tables.push_back(array_of(*table, program.type, problem.u0.device()));
}

}  // namespace

Request::Request(const Problem& problem, const Tableau& tableau, const Options& options, const Noise& noise)
    : job{{{&tableau, type_of(problem.u0),
            options.adaptive && (!tableau.is_stochastic() || tableau.family == Family::sriw1)}}} {
  constexpr std::int64_t most_steps = std::numeric_limits<std::int32_t>::max();
  Program& program = job.program;
  trajectories = measure(problem, options, program);
  check_problem(problem, program);
  check_options(program, options, program.states);
  program.noises = noise.count;
  program.folded = options.reduce ? static_cast<int>(options.reduce->initial.size()) : 0;
  job.dt = options.dt;
  job.max_dt = options.max_dt > 0 ? std::max(options.max_dt, least_normal(program.type)) : infinity;
  job.max_steps = std::min(options.max_steps, most_steps);
  job.seed = noise.seed;
  job.recorded_events = options.record_events;
  job.devices = options.devices.empty() ? std::vector{problem.u0.device()} : options.devices;
  job.home = options.results_on.value_or(problem.u0.device());
  job.batch = options.batch;
  job.progress = options.progress;
  job.check_interrupt = options.check_interrupt;
  job.words.reserve(32);
  record_functions(problem, options, noise, job);
  job.max_steps = std::min(job.max_steps, most_steps);
  job.settings = settings_of(problem, options, program);

  Times times = times_of(problem, options, trajectories, tableau.family == Family::sriw1, *job.home);
  program.has_stops = times.stops.has_value();
  program.saves_at_end = !times.saves.has_value();
  job.has_low_parts = times.has_low_parts;
  job.is_shuffled = times.is_shuffled;
  job.saves = times.shown.shape().back();
  save_times = std::move(times.shown);
  inputs = {problem.u0,
            program.parameters > 0 ? problem.p : Array(),
            std::move(times.span),
            std::move(times.saves),
            std::move(times.stops),
            std::move(times.order)};
  for (const int number :
       {static_cast<int>(program.type), int{program.adaptive}, program.states, program.parameters, program.noises,
        program.folded, static_cast<int>(program.mass), static_cast<int>(program.events.size()),
        int{program.reduce.has_value()}, int{program.has_stops}, int{program.saves_at_end}})
    job.words.push_back(static_cast<std::uint64_t>(number));
  job.words.push_back(reinterpret_cast<std::uintptr_t>(&tableau));
}

Request request_for(const SdeProblem& problem, SdeMethod method, const Options& options) {
  constexpr std::int64_t most_entries = 1'000'000;
  static const auto& tableaus =
      *new std::array{Tableau{.family = Family::euler_maruyama, .b = {1}}, Tableau{.family = Family::siea, .b = {1}},
                      Tableau{.family = Family::sriw1, .b = {1}}};
  if (static_cast<std::size_t>(method) >= tableaus.size())
    refuse<ValueError>("there is no method ", static_cast<int>(method));
  if (!problem.g) refuse<ValueError>("g is empty");
  const std::int64_t states = problem.u0.has_value() && problem.u0.ndim() > 0
                                  ? std::min<std::int64_t>(problem.u0.shape().back(), most_states)
                                  : 1;
  if (problem.noises < 0 || problem.noises * states > most_entries)
    refuse<ValueError>("noises is ", problem.noises, ", but must not be negative, nor give g more than ", most_entries,
                       " values");
  if (method != SdeMethod::euler_maruyama && problem.noises != 0)
    refuse<ValueError>("noises must be 0 for siea and sriw1, which take diagonal noise only");
  return {{problem.f, problem.u0, problem.p, problem.t0, problem.t1},
          tableaus[static_cast<std::size_t>(method)],
          options,
          {&problem.g, problem.seed, problem.noises}};
}

}  // namespace weft::ode
