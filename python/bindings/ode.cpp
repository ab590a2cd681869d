// Differential equations, and the fitting of parameters. weft/ode.py and weft/optimize.py give these their keywords.
#include <nanobind/stl/tuple.h>
#include <nanobind/stl/variant.h>

#include <weft/ode.hpp>
#include <weft/optimize.hpp>

#include "traced.hpp"

namespace weft::python {
namespace {

using Numbers = std::vector<double>;
using List = std::vector<Value>;
using Rhs = std::function<std::vector<Traced>(const List&, const List&, const Value&)>;
using Condition = std::function<Traced(const List&, const List&, const Value&)>;
using Time = std::variant<Array, double>;

ode::Rhs of_values(const Rhs& f) {
  if (!f) return {};
  return [f](const Values& u, const Values& p, const Value& t) { return values_of(f(u, p, t)); };
}

ode::Time time_of(const Time& time) {
  return std::visit([](const auto& each) { return ode::Time(each); }, time);
}

ode::Method method_of(std::string_view name) {
  return choose<ode::Method>(
      "method", name, {"tsit5", "vern7", "vern9", "rosenbrock23", "rodas4", "rodas5p", "kvaerno3", "kvaerno5", "rkc"});
}

Array unless_empty(const Array& p) { return p.size() > 0 ? p : Array(); }

std::vector<MaybeArray> fields_of(const ode::Solution& s) {
  std::vector<MaybeArray> fields;
  for (const Array& each :
       {s.t, s.u, s.status, s.steps, s.t_final, s.u_final, s.event_times, s.event_indices, s.event_count})
    fields.push_back(each.has_value() ? MaybeArray(each) : none);
  return fields;
}

}  // namespace

void bind_ode(nb::module_ module) {
  using ode::Options;
  nb::class_<Options>(module, "Options")
      .def("__init__", [](Options* self) { new (self) Options{.check_interrupt = check_signals}; })
      .def_rw("adaptive", &Options::adaptive)
      .def_rw("dt", &Options::dt)
      .def_rw("max_dt", &Options::max_dt)
      .def_rw("saveat", &Options::saveat)
      .def_rw("save_every", &Options::save_every)
      .def_rw("tstops", &Options::tstops)
      .def_rw("max_steps", &Options::max_steps)
      .def_rw("batch", &Options::batch)
      .def_rw("record_events", &Options::record_events)
      .def_rw("progress", &Options::progress, nb::for_setter(nb::arg().none()))
      .def("set_tolerances",
           [](Options& options, const Numbers& absolute, const Numbers& relative) {
             options.abstol = absolute;
             options.reltol = relative;
           })
      .def(
          "add_event",
          [](Options& options, const Condition& condition, const Rhs& affect, int direction, bool terminate) {
            const auto test = [condition](const Values& u, const Values& p, const Value& t) {
              return Value(*condition(u, p, t));
            };
            options.events.push_back({test, of_values(affect), direction, terminate});
          },
          nb::arg(), nb::arg().none(), nb::arg(), nb::arg());
  nb::class_<ode::Table>(module, "Table", "Measured data for a right-hand side to read. New data compiles nothing.")
      .def(nb::init<Numbers, Numbers>(), "x"_a, "y"_a)
      .def(
          "__call__", [](const ode::Table& table, const Traced& x) { return table(*x); },
          "Linear between the points, and constant beyond the first and the last.");
  module.def(
      "solve",
      [](const Rhs& f, const Array& u0, const Array& p, const Time& t0, const Time& t1, const Numbers& mass,
         std::string_view method, const Options& options) {
        return fields_of(ode::solve({of_values(f), u0, unless_empty(p), time_of(t0), time_of(t1), mass},
                                    method_of(method), options));
      },
      WithoutGil());
  module.def(
      "solve_sde",
      [](const Rhs& f, const Rhs& g, const Array& u0, const Array& p, const Time& t0, const Time& t1,
         std::uint64_t seed, int noises, std::string_view method, const Options& options) {
        return fields_of(
            ode::solve({of_values(f), of_values(g), u0, unless_empty(p), time_of(t0), time_of(t1), seed, noises},
                       choose<ode::SdeMethod>("method", method, {"euler_maruyama", "siea", "sriw1"}), options));
      },
      WithoutGil());
  module.def(
      "integrate",
      [](const ode::ArrayRhs& f, const Array& u0, double t0, double t1, std::string_view method,
         const Options& options) { return fields_of(ode::integrate({f, u0, t0, t1}, method_of(method), options)); },
      WithoutGil());
}

void bind_optimize(nb::module_ module) {
  using optimize::Options;
  using Objective = std::function<Array(const Tree&)>;
  const auto bind = [&](const char* name, optimize::Result (*fit)(const Objective&, const Tree&, const Options&)) {
    module.def(
        name,
        [=](const Objective& f, const Tree& start, std::int64_t max_iterations, double tolerance,
            const decltype(Options::progress)& progress) {
          const auto each = [&](std::int64_t iteration, double loss) {
            check_signals();
            return !progress || progress(iteration, loss);
          };
          const optimize::Result result =
              fit(f, start, {.max_iterations = max_iterations, .tolerance = tolerance, .progress = each});
          return std::tuple(result.parameters, result.loss, static_cast<int>(result.status), result.iterations);
        },
        nb::arg(), nb::arg(), nb::arg(), nb::arg(), nb::arg().none(), WithoutGil());
  };
  bind("lbfgs", optimize::lbfgs);
  bind("levenberg_marquardt", optimize::levenberg_marquardt);
}

}  // namespace weft::python
