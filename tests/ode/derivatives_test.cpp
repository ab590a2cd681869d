// Derivatives of `solve` and `integrate`, against differences and closed forms.
#include "ode/support.hpp"
#include "transforms/differences.hpp"

namespace weft::ode {
namespace {

using OdeDerivatives = OnCpu;
using test::Arrays;

/// Fixed steps stay where they are, so differences see the very function that has been differentiated.
const Options fixed{.adaptive = false, .dt = 0.13, .saveat = {0.9, 0, 0.31, 0.33}};

void expect_both_modes(const ArrayFunction& f, const Arrays& inputs) {
  EXPECT_TRUE(test::matches_differences(f, inputs));
  EXPECT_TRUE(test::matches_differences_forward(f, inputs));
}

Values prey(In u, In p, At t) { return {u[0] * (p[0] - u[1]), u[1] * (u[0] - p[1]) + sin(t)}; }

ArrayRhs prey_of(const Array& p) {
  return [p](const Array& u, const Array& t) { return stack({u(0) * (p(0) - u(1)), u(1) * (u(0) - p(1)) + sin(t)}); };
}

TEST_F(OdeDerivatives, OfEachKindOfStepInAnEnsemble) {
  for (const Method method : families) {
    SCOPED_TRACE(int(method));
    const ArrayFunction f = [&](const Arrays& x) {
      const Solution solution = solve({prey, x[0], x[1], 0, 1}, method, fixed);
      return Arrays{solution.u, solution.u_final};
    };
    expect_both_modes(f, {wide({1, 0.5, 2, 1, 0.3, 0.7}).reshape({3, 2}), wide({1.5, 3})});
  }
}

TEST_F(OdeDerivatives, OfEachKindOfStepInOneSystem) {
  for (const Method method : families) {
    SCOPED_TRACE(int(method));
    const ArrayFunction f = [&](const Arrays& x) {
      Options options = fixed;
      options.reltol = 1e-8;  // which the linear solves of the derivative follow
      const Solution solution = integrate({prey_of(x[1]), x[0], 0, 1}, method, options);
      return Arrays{solution.u, solution.u_final};
    };
    expect_both_modes(f, {wide({1, 0.5, 2, 1, 0.3, 0.7}).reshape({2, 3}), wide({1.5, 3})});
  }
}

TEST_F(OdeDerivatives, ByEveryKindOfTime) {
  const ArrayFunction f = [](const Arrays& x) {
    const Event dose{.condition = [](In, In p, At t) { return t == p[2]; },
                     .affect = [](In u, In p, At) { return Values{u[0] + p[0], u[1]}; }};
    const Array p = concat({ones({2, 2}, f64), x[3]}, 1);
    const Solution solution = solve({prey, wide({1, 2}), p, x[0], x[1]}, Method::vern7,
                                    tight({.events = {dose}, .saveat_each = x[2], .tstops_each = x[3]}));
    return Arrays{solution.u, solution.u_final, solution.t_final};
  };
  expect_both_modes(f,
                    {wide({0, 0.1}), wide({1, 1.5}), wide({0.8, 0.3, 0.2, 1.2}).reshape({2, 2}), column({0.5, 0.7})});
}

TEST_F(OdeDerivatives, ThroughEventsThatActSwitchAndTerminate) {
  // The ball falls more slowly below a height of 1, bounces, and ends its flight as it rises through 0.25.
  const Event layer{.condition = [](In u, In, At) { return u[0] - 1; }};
  const Event end{.condition = [](In u, In, At) { return u[0] - 0.25; }, .direction = 1, .terminate = true};
  const Options options = tight({.saveat = {0.5, 0.95}, .events = {layer, bounce(-1), end}, .record_events = 3});
  const auto results = [](const Solution& s) { return Arrays{s.u, s.u_final, s.t_final, s.event_times}; };
  const Rhs layered = [](In u, In p, At) { return Values{u[1], where(u[0] > 1, -p[0], -p[1])}; };
  const Arrays inputs{wide({5, 0}), wide({10, 4})};
  expect_both_modes(
      [&](const Arrays& x) { return results(solve({layered, x[0], x[1], 0, 3}, Method::tsit5, options)); }, inputs);
  expect_both_modes(
      [&](const Arrays& x) {
        const ArrayRhs f = [&](const Array& u, const Array&) {
          return stack({u(1), where(u(0) > 1, -x[1](0), -x[1](1))});
        };
        return results(integrate({f, x[0], 0, 3}, Method::tsit5, options));
      },
      inputs);
}

TEST_F(OdeDerivatives, ThroughChangedParametersAReductionAndAMassMatrix) {
  const Event halve{.condition = [](In u, In, At) { return u[0] - 0.6; },
                    .affect_parameters = [](In u, In p, At) { return Values{p[0] * u[1]}; }};
  const Reduction energy{{0}, [](In so_far, In u, In p, At t) { return Values{so_far[0] + p[0] * u[1] * t}; }};
  const Rhs f = [](In u, In p, At) { return Values{-p[0] * u[0], u[1] - u[0] * u[0]}; };
  expect_both_modes(
      [&](const Arrays& x) {
        return Arrays{solve({f, x[0], x[1], 0, 2, {1, 0, 0, 0}}, Method::rodas5p,
                            tight({.save_every = 0.3, .events = {halve}, .reduce = energy}))
                          .reduced};
      },
      {wide({1, 3}), column({1, 1.3})});
}

TEST_F(OdeDerivatives, AlongAStochasticPath) {
  const Rhs noise = [](In u, In p, At) { return Values{0.2 * p[0] * u[0], 0.1 * sin(u[1])}; };
  for (const SdeMethod method : {SdeMethod::euler_maruyama, SdeMethod::siea, SdeMethod::sriw1}) {
    expect_both_modes(
        [&](const Arrays& x) { return Arrays{solve({prey, noise, x[0], x[1], 0, 1, 5}, method, fixed).u}; },
        {ones({3, 2}, f64), wide({1.5, 3})});
  }
}

TEST_F(OdeDerivatives, AFailedTrajectoryThatTheLossLeavesOutAddsNothing) {
  const Rhs blow_up = [](In u, In p, At) { return Values{p[0] * u[0] * u[0]}; };
  const auto loss = [&](const Array& p) {
    const Solution solution = solve({blow_up, column({-1, 1, nan}), p, 0, 2}, Method::tsit5, tight());
    return sum(where(solution.status == Status::success, solution.u(all(), 0, 0), 0));
  };
  EXPECT_THAT(of(value_and_grad(loss, wide({1})).second), Near({2 / 9.0}, 1e-8));  // of -1 / (1 + 2 p)
}

TEST_F(OdeDerivatives, ComposeWithCompileVmapAndJacobian) {
  const auto ensemble = [](const Array& p) {
    return solve({decay, wide({2}), p, 0, 1}, Method::tsit5, tight()).u_final(0);
  };
  const auto system = [](const Array& p) {
    return integrate({[&](const Array& u, const Array&) { return -p * u; }, wide({2}), 0, 1}, Method::tsit5, tight())
        .u_final;
  };
  const Array rates = column({0.5, 1, 3});
  for (const std::function<Array(const Array&)>& f : {std::function(ensemble), std::function(system)}) {
    const ArrayFunction gradient = [&](const Arrays& x) {
      return Arrays{value_and_grad([&](const Array& p) { return sum(f(p)); }, x[0]).second};
    };
    const ArrayFunction compiled = compile(gradient);
    for (int i = 0; i < 3; ++i) EXPECT_THAT(of(compiled({rates(i)})[0]), Near(of(-2 * exp(-rates(i))), 1e-8));
    EXPECT_THAT(of(vmap(gradient)({rates})[0]), Near(of(-2 * exp(-rates)), 1e-8));
    const auto total = [&](const Array& p) {
      return sum(vmap([&](const Arrays& x) { return Arrays{f(x[0])}; })({p})[0]);
    };
    EXPECT_THAT(of(value_and_grad(total, rates).second), Near(of(-2 * exp(-rates)), 1e-8));
    EXPECT_THAT(of(jacobian(f, wide({1}))), Near({-2 * std::exp(-1)}, 1e-8));
    EXPECT_THAT([&] { hessian([&](const Array& p) { return sum(f(p)); }, wide({1})); },
                ThrowsWith<ValueError>("ode::"));
  }
}

TEST_F(OdeDerivatives, TakeMemoryThatGrowsWithTheRootOfTheSteps) {
  const Array u0 = ones({4096}, f64).eval();
  const auto peak = [&](int steps) {
    const auto loss = [&](const Array& p) {
      const ArrayRhs f = [&](const Array& u, const Array&) { return -p * u; };
      return mean(integrate({f, u0, 0, 1}, Method::tsit5, {.adaptive = false, .dt = 1.0 / steps}).u_final);
    };
    reset_stats();
    EXPECT_THAT(of(value_and_grad(loss, wide({2})).second), Near({-std::exp(-2)}, 1e-9));
    return static_cast<double>(stats().peak_bytes);
  };
  const double few = peak(100);
  EXPECT_LT(peak(1600), 4 * few);
}

TEST_F(OdeDerivatives, OfALongTrajectoryComeFromCheckpoints) {
  const Array p = linspace(0.5, 2, 600, f64).reshape({-1, 1});
  const auto loss = [](const Array& rates) {
    return sum(
        solve({decay, wide({1}), rates, 0, 1}, Method::tsit5, {.adaptive = false, .dt = 1e-3, .saveat = {0.4, 1}}).u);
  };
  reset_stats();
  EXPECT_THAT(of(value_and_grad(loss, p).second), Near(of(-exp(-p) - 0.4 * exp(-0.4 * p)), 1e-9));
  EXPECT_LT(stats().peak_bytes, 600 * 1000 * 8 * 4);
}

TEST_F(OdeDerivatives, OfMoreTrajectoriesThanThereAreTapes) {
  const std::int64_t count = 200 * default_device().capabilities().cores + 7;
  const Array rates = linspace(0.1, 9, count, f64).reshape({count, 1});
  const Rhs decay = [](In u, In p, At) { return Values{-p[0] * u[0]}; };
  const Reduction product{{1}, [](In so_far, In u, In, At) { return Values{so_far[0] * u[0]}; }};
  // The product of exp(-p t) at these times is exp(-0.4 p).
  const auto loss = [&](const Array& p) {
    return sum(
        solve({decay, wide({1}), p, 0, 0.3}, Method::tsit5, tight({.saveat = {0.1, 0.3}, .reduce = product})).reduced);
  };
  EXPECT_LT(max(abs(value_and_grad(loss, rates).second + 0.4 * exp(-0.4 * rates))).item<double>(), 1e-6);
}

TEST_F(OdeDerivatives, OfAComplexStiffSystemWithAPreconditioner) {
  const ArrayFunction f = [](const Arrays& x) {
    const std::complex<double> i(0, 1);
    const Array rates = 100 * abs(x[1]);
    System system{[&](const Array& u, const Array&) { return -rates * u + i * conj(u) * u + 1; }, x[0], 0, 1};
    system.precondition = [&](const Array& b, const Array&, const Array&, const Array& scale) {
      return b / (1 + scale * rates);
    };
    return Arrays{integrate(system, Method::rodas4, tight({.adaptive = false, .dt = 0.25})).u_final};
  };
  expect_both_modes(f, {test::strided({3}, 1, c128), wide({0.01, 0.1, 1})});
}

}  // namespace
}  // namespace weft::ode
