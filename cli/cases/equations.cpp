// Differential equations, their derivatives, and fits.
#include <weft/ode.hpp>
#include <weft/optimize.hpp>

#include "cases.hpp"

namespace weft::cli {
namespace {

using In = const Values&;
using ode::Method, ode::SdeMethod;

Values van_der_pol(In u, In p, const Value& /*t*/) { return {u[1], p[0] * (1 - u[0] * u[0]) * u[1] - u[0]}; }

Array dampings() { return linspace(0, 5, 300).reshape({-1, 1}); }

Array ensemble(Method method) {
  return ode::solve({van_der_pol, ones({2}), dampings(), 0, 2}, method, {.reltol = 1e-5, .save_every = 0.5}).u;
}

Array noisy(SdeMethod method) {
  const ode::Rhs noise = [](In, In, const Value&) { return Values{0, 0.3}; };
  return ode::solve({van_der_pol, noise, ones({300, 2}), ones({1}), 0, 1}, method, {.dt = 0.05, .reltol = 1e-4}).u;
}

Array adjoint() {
  const ode::Event kick{.condition = [](In, In, const Value& t) { return t == 1; },
                        .affect = [](In u, In p, const Value&) { return Values{u[0], u[1] + p[0]}; }};
  const ode::Options options{.reltol = 1e-5, .tstops = {1}, .events = {kick}, .saveat_each = dampings() / 3};
  const auto loss = [&](const Array& p) {
    return sum(ode::solve({van_der_pol, ones({2}), p, 0, 2}, Method::tsit5, options).u);
  };
  return value_and_grad(loss, dampings()).second;
}

Array diffusion(Method method, const Array& rate) {
  const ode::ArrayRhs f = [&](const Array& u, const Array&) { return rate * (roll(u, 1) - 2 * u + roll(u, -1)); };
  return ode::integrate({f, sin(arange(40, f32)), 0, 0.5}, method, {.abstol = 1e-4, .reltol = 1e-4}).u;
}

Array reverse_mode_in_a_kernel() {
  const Array out = empty({100});
  Kernel("vjp", [](Ref y, Ref x) {
    const auto iterate = [](In in) {
      Value z = in[0];
      for_(0, global_id() % 9, [&](const Value&) { z = sin(z) + in[0] / 2; });
      return Values{z};
    };
    y(global_id()) = vjp(iterate, {x(global_id())}, {1}).second[0];
  })({{100}}, out, sample({100}));
  return out;
}

Array fitted() {
  const Array t = linspace(0, 2, 20), y = 2 * exp(-t);
  const auto misfit = [&](const Tree& p) { return p.at("x")(0) * exp(p.at("x")(1) * t) - y; };
  return optimize::lbfgs([&](const Tree& p) { return sum(square(misfit(p))); }, {{"x", ones({2})}}).parameters.at("x");
}

void add_equations(Cases& cases) {
  cases.insert(cases.end(), {{"ensemble, explicit", 1e-3, [] { return ensemble(Method::tsit5); }},
                             {"ensemble, stiff", 1e-3, [] { return ensemble(Method::rodas4); }},
                             {"ensemble, stochastic", 1e-3, [] { return noisy(SdeMethod::euler_maruyama); }},
                             {"ensemble, adaptive noise", 1e-2, [] { return noisy(SdeMethod::sriw1); }},
                             {"ensemble, gradient", 1e-2, adjoint},
                             {"kernel, reverse mode", 1e-4, reverse_mode_in_a_kernel},
                             {"system, stabilised", 1e-2, [] { return diffusion(Method::rkc, full({}, 3)); }},
                             {"system, stiff", 1e-2, [] { return diffusion(Method::rosenbrock23, full({}, 3)); }},
                             {"system, gradient", 1e-2,
                              [] {
                                return value_and_grad(
                                           [](const Array& p) { return sum(square(diffusion(Method::tsit5, p))); },
                                           ones({}))
                                    .second;
                              }},
                             {"fit, L-BFGS", 1e-2, fitted}});
}

const Topics topics{add_equations};

}  // namespace
}  // namespace weft::cli
