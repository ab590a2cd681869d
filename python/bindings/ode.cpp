// Differential equations. weft/ode.py gives these their keywords.
#include <nanobind/stl/function.h>
#include <nanobind/stl/variant.h>

#include <weft/ode.hpp>

#include "traced.hpp"

namespace weft::python {
namespace {

using Numbers = std::vector<double>;
using List = std::vector<Value>;
using Rhs = std::function<std::vector<Traced>(const List&, const List&, const Value&)>;
using Condition = std::function<Traced(const List&, const List&, const Value&)>;
using Time = std::variant<Array, double>;

ode::Rhs of_values(const Rhs& f) {
  return [f](const Values& u, const Values& p, const Value& t) {
    const std::vector<Traced> given = f(u, p, t);
    Values results;
    results.reserve(given.size());
    for (const Traced& each : given) results.push_back(*each);
    return results;
  };
}

ode::Time time_of(const Time& time) {
  return std::visit([](const auto& each) { return ode::Time(each); }, time);
}

ode::Method method_of(std::string_view name) {
  return choose<ode::Method>(
      "method", name, {"tsit5", "vern7", "vern9", "rosenbrock23", "rodas4", "rodas5p", "kvaerno3", "kvaerno5", "rkc"});
}

Arrays fields_of(const ode::Solution& solution) {
  return {solution.t, solution.u, solution.status, solution.steps, solution.t_final, solution.u_final};
}

}  // namespace

void bind_ode(nb::module_ module) {
  using ode::Options;
  nb::class_<Options>(module, "Options")
      .def(nb::init())
      .def_rw("adaptive", &Options::adaptive)
      .def_rw("dt", &Options::dt)
      .def_rw("max_dt", &Options::max_dt)
      .def_rw("saveat", &Options::saveat)
      .def_rw("tstops", &Options::tstops)
      .def_rw("max_steps", &Options::max_steps)
      .def_rw("progress", &Options::progress)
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
            options.events.push_back({test, affect ? of_values(affect) : ode::Rhs(), direction, terminate});
          },
          nb::arg(), nb::arg().none(), nb::arg(), nb::arg());
  module.def(
      "solve",
      [](const Rhs& f, const Array& u0, const Array& p, const Time& t0, const Time& t1, const Numbers& mass,
         std::string_view method, const Options& options) {
        return fields_of(ode::solve({of_values(f), u0, p.size() > 0 ? p : Array(), time_of(t0), time_of(t1), mass},
                                    method_of(method), options));
      },
      WithoutGil());
  module.def(
      "integrate",
      [](const ode::ArrayRhs& f, const Array& u0, double t0, double t1, std::string_view method,
         const Options& options) { return fields_of(ode::integrate({f, u0, t0, t1}, method_of(method), options)); },
      WithoutGil());
}

}  // namespace weft::python
