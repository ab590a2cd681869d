// A solve that reports success is right, in `solve` and `integrate` alike.
#include "ode/known_problems.hpp"
#include "ode/support.hpp"

namespace weft::ode {
namespace {

using Accuracy = OnCpu;
using test::known, test::known_methods, test::KnownMethod, test::KnownProblem;

/// Calls `check` with the solution of each of the two solvers.
void by_both(const KnownProblem& problem, Method method, const Options& options,
             const std::function<void(const Solution&)>& check) {
  for (const bool is_ensemble : {true, false}) {
    SCOPED_TRACE(problem.name + (is_ensemble ? " by solve, method " : " by integrate, method ") +
                 std::to_string(int(method)));
    const Solution solution = is_ensemble
                                  ? solve({problem.f, problem.start(), {}, 0, problem.t1}, method, options)
                                  : integrate({problem.of_arrays, problem.start(), 0, problem.t1}, method, options);
    EXPECT_THAT(of(solution.status), ElementsAre(code(Status::success)));
    check(solution);
  }
}

// The tolerance bounds each step's error. Steps add theirs up, and one that advances at a low order has none to spare.
TEST_F(Accuracy, EachMethodMeetsItsToleranceAtDenseSaves) {
  for (const KnownProblem& problem : test::known_problems()) {
    for (const KnownMethod& each : known_methods) {
      if (problem.is_stiff && !each.suits_stiff) continue;
      for (const double tolerance : each.order > 3 ? Doubles{1e-3, 1e-5, 1e-7} : Doubles{1e-2, 1e-4}) {
        by_both(problem, each.method, KnownProblem::options(tolerance, problem.t1), [&](const Solution& solution) {
          const double allowed = each.order > 3 ? 20 : std::max(20.0, 2 * of(solution.steps)[0]);
          EXPECT_LT(problem.error_of(solution), allowed * tolerance) << "at the tolerance " << tolerance;
        });
      }
    }
  }
}

TEST_F(Accuracy, NoStepTrustsAJacobianThatHasGoneOrIsInfinite) {
  const std::array problems{
      known(
          "a valve that closes", true, 3, [](double t) { return Doubles{t < 1 ? 1 : t}; },
          []<class V>(const V& u, const auto& t) { return V{where(t < 1, -1e6 * (u[0] - 1), 1)}; }),
      known(
          "a tank that fills from empty", true, 1, [](double t) { return Doubles{t}; },
          []<class V>(const V& u, const auto& t) { return V{1 + sqrt(t) - sqrt(abs(u[0]))}; }),
      known(
          "a layer beside a pole", true, 1, [](double t) { return Doubles{std::sqrt(1e-8 + 2 * t)}; },
          []<class V>(const V& u, const auto& /*t*/) { return V{1 / u[0]}; })};
  for (const KnownProblem& problem : problems) {
    for (const Method method : stiff_methods) {
      by_both(problem, method, {.dt = 1e-2, .abstol = 1e-6, .reltol = 1e-5},
              [&](const Solution& solution) { EXPECT_LT(problem.error_of(solution), 1e-3); });
    }
  }
}

TEST_F(Accuracy, AStepTakesFFromItsOwnSideOfAStop) {
  const KnownProblem jumps = known(
      "jumps", false, 3, [](double t) { return Doubles{std::min(t, 1.0), std::max(t - 2, 0.0)}; },
      []<class V>(const V& u, const auto& t) {
        return V{where(t <= 1, 1 + 0 * u[0], 0), where(t >= 2, 1 + 0 * u[0], 0)};
      });
  for (const Method method : families) {
    for (const bool adaptive : {true, false}) {
      by_both(jumps, method, {.adaptive = adaptive, .dt = 0.3, .save_every = 0.25, .tstops = {2, 1}},
              [&](const Solution& solution) { EXPECT_LT(jumps.error_of(solution), 1e-9); });
    }
  }
}

TEST_F(Accuracy, AToleranceTooFineForTheTypeIsRaised) {
  const Options options{.abstol = 0, .reltol = 1e-14};
  for (const Method method : {Method::tsit5, Method::rodas5p}) {
    for (const Solution& solution :
         {solve({decay, ones({1}), ones({1}), 0, 1}, method, options),
          integrate({[](const Array& u, const Array&) { return -u; }, ones({1}), 0, 1}, method, options)}) {
      EXPECT_THAT(of(solution.u), Near({std::exp(-1)}, 2e-6));
      EXPECT_LT(of(solution.steps)[0], 100);
    }
  }
}

TEST_F(Accuracy, BouncesThatPileUpNeverLetTheBallThrough) {
  const Options options{.save_every = 0.25, .events = {bounce(-1)}};
  const ArrayRhs falling = [](const Array& u, const Array&) { return stack({u(1), full_like(u(1), -10)}); };
  for (const Solution& solution : {solve({fall, wide({5, 0}), wide({10}), 0, 5}, Method::tsit5, options),
                                   integrate({falling, wide({5, 0}), 0, 5}, Method::tsit5, options)}) {
    EXPECT_THAT(of(solution.status), ElementsAre(code(Status::step_too_small)));
    EXPECT_THAT(of(solution.t_final), Near({3}, 1e-4));  // 1 + 1 + 1/2 + 1/4 + ...
    EXPECT_FALSE(any(solution.u(ellipsis, 0) < -1e-9).item<bool>());
  }
}

TEST_F(Accuracy, AlgebraicStatesAreConsistentAtTheStartAndAfterAnEvent) {
  const Rhs f = [](In u, In, At) { return Values{-u[0], u[1] - u[0] * u[0]}; };
  const Event dose{.condition = [](In, In, At t) { return t == 0 || t == 1; },
                   .affect = [](In u, In, At) { return Values{u[0] + 1, u[1]}; }};
  const Solution solution = solve({f, wide({1, 7}), {}, 0, 2, {1, 0, 0, 0}}, Method::rodas4,
                                  tight({.saveat = {0, 1e-3, 1.001}, .tstops = {0, 1}, .events = {dose}}));
  const double early = 2 * std::exp(-1e-3), late = (2 / std::numbers::e + 1) * std::exp(-1e-3);
  EXPECT_THAT(of(solution.u), Near({1, 1, early, early * early, late, late * late}, 1e-8));
}

TEST_F(Accuracy, StepsEndAtATablesPointsWhichKeepTheirDigits) {
  const double epoch = 1.7e9;
  const Table pulse({epoch + 40, epoch + 40.25, epoch + 40.5}, {0, 4, 0});
  const Rhs f = [&](In, In, At t) { return Values{pulse(t)}; };
  for (const DType type : {f32, f64})
    EXPECT_THAT(of(solve({f, zeros({1}, type), {}, epoch, epoch + 100}, Method::tsit5).u), Near({1}, 1e-3)) << type;
}

TEST_F(Accuracy, LiteralsInAnF64SolveAreF64) {
  const Rhs f = [](In, In, At t) { return Values{where(t < 5, 0.1, 0.2)}; };
  EXPECT_THAT(of(solve({f, wide({0}), {}, 0, 1}, Method::tsit5).u), Near({0.1}, 1e-15));
}

// For du = a u dt + b u dW, log u is (a - b^2 / 2) t + b W. A second solve of dw = dW sees the same path.
TEST_F(Accuracy, TheAdaptiveStochasticMethodFollowsThePathAtItsOrder) {
  constexpr int count = 500;
  const auto error = [](const Options& options) {
    const Rhs drift = [](In u, In, At) { return Values{u[0]}; },
              noise = [](In u, In, At) { return Values{0.8 * u[0]}; };
    const Rhs zero = [](In, In, At) { return Values{0}; }, one = [](In, In, At) { return Values{1}; };
    const Solution found = solve({drift, noise, ones({count, 1}, f64), {}, 0, 1, 3}, SdeMethod::sriw1, options);
    const Array w = solve({zero, one, zeros({count, 1}, f64), {}, 0, 1, 3}, SdeMethod::sriw1, options).u;
    return mean(abs(found.u - exp(0.68 + 0.8 * w))).item<double>();
  };
  EXPECT_NEAR(std::log2(error({.adaptive = false, .dt = 1.0 / 32}) / error({.adaptive = false, .dt = 1.0 / 512})) / 4,
              1.5, 0.15);
  const double loose = error({.abstol = 1e-2, .reltol = 1e-2}), fine = error({.abstol = 1e-4, .reltol = 1e-4});
  EXPECT_LT(fine, 2e-3);
  EXPECT_LT(fine, loose / 5);
}

}  // namespace
}  // namespace weft::ode
