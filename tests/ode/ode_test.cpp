// Ensembles.
#include "ode/support.hpp"

namespace weft::ode {
namespace {

Values robertson(In u, In p, At /*t*/) {
  const Value slow = p[0] * u[0], fast = p[1] * u[1] * u[1], back = p[2] * u[1] * u[2];
  return {back - slow, slow - back - fast, fast};
}

/// What does not depend on the device runs on the interpreter, which compiles at once and checks every index.
class Ode : public testing::Test {
  DeviceScope scope_{device("reference")};
};

// Nonlinear, coupled and dependent on time. From (1, 1) at t = 0 its solution is `exact`.
Values coupled(In u, In /*p*/, At t) {
  return {-2 * t * u[0] * u[0], cos(t) * u[1] + (u[0] * (1 + t * t) - 1) * u[1] * u[1]};
}
Doubles exact(double t) { return {1 / (1 + t * t), std::exp(std::sin(t))}; }

double error_at(double t, const Array& u) { return std::hypot(of(u)[0] - exact(t)[0], of(u)[1] - exact(t)[1]); }

TEST_F(Ode, EachMethodAndItsDenseOutputHaveTheirOrders) {
  struct Case {
    Method method;
    int order, dense_order;
    double dt;
  };
  for (const auto [method, order, dense_order, dt] : {Case{Method::tsit5, 5, 4, 0.02},
                                                      {Method::vern7, 7, 7, 0.1},
                                                      {Method::vern9, 9, 9, 0.2},
                                                      {Method::rosenbrock23, 2, 2, 0.01},
                                                      {Method::rodas4, 4, 3, 0.005},
                                                      {Method::rodas5p, 5, 4, 0.02},
                                                      {Method::kvaerno3, 3, 3, 0.01},
                                                      {Method::kvaerno5, 5, 4, 0.02}}) {
    const auto error = [&, method = method](double t1, double h, double at) {
      return error_at(
          at, solve({coupled, wide(exact(0.5)), {}, 0.5, t1}, method, {.adaptive = false, .dt = h, .saveat = {at}}).u);
    };
    const auto within_a_step = [&](double h) { return error(0.5 + h, h, 0.5 + 0.3 * h); };
    EXPECT_GT(std::log2(error(2.5, dt, 2.5) / error(2.5, dt / 2, 2.5)), order - 0.4) << int(method);
    EXPECT_GT(std::log2(within_a_step(dt) / within_a_step(dt / 2)), dense_order + 1 - 0.4) << int(method);

    const Solution adaptive = solve({coupled, wide(exact(0)), {}, 0, 2}, method, {.abstol = 1e-7, .reltol = 1e-7});
    EXPECT_LT(error_at(2, adaptive.u), order == 2 ? 1e-4 : 1e-5) << int(method);
    EXPECT_LT(adaptive.steps.item<int>(), order > 3 ? 100 : 1000) << int(method);
  }
}

// By SciPy's Radau, with a relative tolerance of 1e-12.
const Doubles robertson_at_40{0.7158270687, 9.185534765e-6, 0.2841637457};

TEST_F(Ode, StiffMethodsTakeFewSteps) {
  for (const Method method : stiff_methods) {
    const Solution solution = solve({robertson, wide({1, 0, 0}), wide({0.04, 3e7, 1e4}), 0, 1e5}, method,
                                    {.abstol = {1e-8, 1e-12, 1e-8}, .reltol = 1e-6, .saveat = {40}});
    EXPECT_THAT(of(solution.u / wide(robertson_at_40)), Near({1, 1, 1}, 1e-4)) << int(method);
    EXPECT_LT(solution.steps.item<int>(), 5000) << int(method);  // an explicit method needs millions
  }
}

TEST_F(Ode, NewtonsIterationSurvivesAFixedStepOverAStiffStart) {
  const Problem problem{robertson, wide({1, 0, 0}), wide({0.04, 3e7, 1e4}), 0, 40};
  const Solution solution = solve(problem, Method::kvaerno3, {.adaptive = false, .dt = 0.02});
  EXPECT_THAT(of(solution.u / wide(robertson_at_40)), Near({1, 1, 1}, 1e-3));
}

TEST_F(Ode, RosenbrockMethodsTakeASingularMassMatrixThatNeedsPivoting) {
  const Rhs constrained = [](In u, In p, At t) {
    const Values slope = robertson(u, p, t);
    return Values{u[1] + u[2] + u[0] - 1, slope[0] + slope[1], 2 * slope[1]};
  };
  for (const Method method : {Method::rosenbrock23, Method::rodas4, Method::rodas5p}) {
    const Problem problem{constrained, wide({1, 0, 0}), wide({0.04, 3e7, 1e4}), 0, 40, {0, 0, 0, 1, 1, 0, 0, 2, 0}};
    const Solution solution = solve(problem, method, {.abstol = 1e-10, .reltol = 1e-6});
    EXPECT_THAT(of(solution.u / wide(robertson_at_40)), Near({1, 1, 1}, 1e-4)) << int(method);
  }
}

TEST_F(Ode, SavesKeepTheirOrderAndMayRepeatOrLieAtTheEnds) {
  const Solution solution = solve({decay, wide({1}), wide({1}), 2, 0}, Method::vern7,
                                  tight({.saveat = {1, 2, 0, 1}, .tstops = {0, 5, 1, 1, 2}}));
  EXPECT_THAT(of(solution.t), ElementsAre(1, 2, 0, 1));
  EXPECT_THAT(of(solution.u), Near({std::exp(1), 1, std::exp(2), std::exp(1)}, 1e-8));
  EXPECT_THAT(of(solve({decay, wide({3}), wide({1}), 4, 4}, Method::rodas4).u), ElementsAre(3));
  EXPECT_THAT(of(solve({decay, wide({3}), wide({0}), 0, 0.3}, Method::tsit5, {.saveat = {0.1 * 3}}).u), ElementsAre(3));
  EXPECT_EQ(solve({decay, wide({3}), column({}), 0, 1}, Method::tsit5).u.shape(), (Shape{0, 1, 1}));
}

TEST_F(Ode, EachTrajectoryMayHaveItsOwnSpan) {
  const Problem problem{[](In, In, At) { return Values{1}; }, wide({0}), {}, wide({0, 1, 2}), wide({1.25, 0, 2})};
  const Solution every = solve(problem, Method::tsit5, {.save_every = 0.5});
  EXPECT_THAT(of(every.t), Near({0, 0.5, 1, 1.25, 1, 0.5, 0, nan, 2, nan, nan, nan}, 0));
  EXPECT_THAT(of(every.u), Near({0, 0.5, 1, 1.25, 0, -0.5, -1, nan, 0, nan, nan, nan}, 1e-12));
  EXPECT_THAT(of(solve(problem, Method::tsit5, {.saveat = {1.1, 0.5}}).u),
              Near({1.1, 0.5, nan, -0.5, nan, nan}, 1e-12));
  EXPECT_THAT(of(solve(problem, Method::tsit5).t), ElementsAre(1.25, 0, 2));
}

TEST_F(Ode, FixedStepsKeepTheirGridAcrossStopsAndSaves) {
  const Problem problem{decay, asarray<float>({1}), asarray<float>({1}), 0, 1};
  const Solution plain = solve(problem, Method::tsit5, {.adaptive = false, .dt = 0.01});
  const Solution busy =
      solve(problem, Method::tsit5, {.adaptive = false, .dt = 0.01, .save_every = 0.25, .tstops = {0.3, 0.555}});
  EXPECT_EQ(plain.steps.item<int>(), 100);
  EXPECT_EQ(busy.steps.item<int>(), 101);
  EXPECT_THAT(of(busy.u), Near(of(exp(-busy.t)), 2e-6));
  const Solution cut = solve(problem, Method::tsit5, {.adaptive = false, .dt = 0.01, .max_steps = 47});
  EXPECT_THAT(of(cut.status == Status::max_steps), ElementsAre(1));
  EXPECT_THAT(of(cut.t_final), Near({0.47}, 1e-6));
  EXPECT_THAT(of(cut.u), Near({nan}, 0));
}

TEST_F(Ode, F32TimesFarFromZeroLoseNothing) {
  const Solution solution = solve({decay, asarray<float>({1}), asarray<float>({2}), 1e7, 1e7 + 1}, Method::vern9,
                                  {.abstol = 1e-6, .reltol = 1e-6, .saveat = {1e7 + 0.25, 1e7 + 1}});
  EXPECT_THAT(of(solution.u), Near({std::exp(-0.5), std::exp(-2)}, 2e-5));
}

TEST_F(Ode, RejectionsEndHoweverShortTheSpan) {
  const Rhs undefined_after_0 = [](In, In, At t) { return Values{sqrt(-t)}; };
  for (const Method method : {Method::rodas4, Method::kvaerno3}) {
    for (const auto& [type, t1] : {std::pair(f32, 1e-16), std::pair(f64, 1e-300)}) {
      const Solution solution = solve({undefined_after_0, ones({1}, type), {}, 0, t1}, method);
      EXPECT_THAT(of(solution.status), ElementsAre(code(Status::not_finite))) << int(method) << type;
    }
  }
  const Solution brief = solve({decay, ones({1}), full({1}, 1e18), 0, 1e-18}, Method::rodas4, {.reltol = 1e-5});
  EXPECT_THAT(of(brief.u), Near({std::exp(-1)}, 1e-4));
}

TEST_F(Ode, AnEventThatMakesTheStateInfiniteEndsTheTrajectory) {
  const Event blows_up{.condition = [](In, In, At t) { return t - 0.5; },
                       .affect = [](In u, In, At) { return Values{u[0] / 0}; }};
  const Solution solution =
      solve({[](In, In, At) { return Values{1}; }, wide({0}), {}, 0, 1}, Method::tsit5, {.events = {blows_up}});
  EXPECT_THAT(of(solution.status), ElementsAre(code(Status::not_finite)));
  EXPECT_THAT(of(solution.t_final), Near({0.5}, 1e-12));
  EXPECT_THAT(of(solution.u), Near({nan}, 0));
}

TEST_F(Ode, EventsChangeTheStateOrEndTheTrajectory) {
  // The ball lands at t = 1, 2, 2.5, ... and would come to rest at 3.
  for (const int direction : {-1, 0}) {
    const Solution solution = solve({fall, wide({5, 0}), wide({10}), 0, 4}, Method::vern7,
                                    {.saveat = {2.25, 2.625, 3.5}, .events = {bounce(direction)}});
    EXPECT_THAT(of(solution.u), Near({0.3125, 0, 0.078125, 0, nan, nan}, 1e-9));
    EXPECT_THAT(of(solution.status), ElementsAre(code(Status::step_too_small)));
    EXPECT_THAT(of(solution.t_final), Near({3}, 1e-9));
  }
  const Event dose{.condition = [](In, In, At t) { return t == 0.3; },
                   .affect = [](In u, In, At) { return Values{u[0] + 1}; }};
  const Event rises{.condition = [](In u, In, At) { return u[0] - 0.9; }, .direction = 1, .terminate = true};
  const Event low{.condition = [](In u, In, At) { return u[0] - 0.5; }, .terminate = true};
  for (const bool adaptive : {true, false}) {
    const Solution solution =
        solve({decay, wide({1}), wide({1}), 0.1, 9}, Method::rodas5p,
              tight({.adaptive = adaptive, .dt = 0.03, .tstops = {0.3}, .events = {dose, rises, low}}));
    EXPECT_THAT(of(solution.status == Status::terminated), ElementsAre(1));
    EXPECT_THAT(of(solution.t_final), Near({0.3 + std::log(2 * (1 + std::exp(-0.2)))}, 1e-8));
  }
}

TEST_F(Ode, SensitivitiesMatchClosedFormsAlsoThroughEvents) {
  const Problem problem{decay, wide({2}), column({1, 3}), 0, 1};
  const Sensitivities by_rate = sensitivities(problem, Method::rodas5p, By::parameters, tight({.saveat = {0, 1}}));
  EXPECT_THAT(of(by_rate.solution.u), Near({2, 2 * std::exp(-1), 2, 2 * std::exp(-3)}, 1e-8));
  EXPECT_THAT(of(by_rate.du), Near({0, -2 * std::exp(-1), 0, -2 * std::exp(-3)}, 1e-8));

  // After a drop from x0 with speed v0 the ball lands at T with speed w; then x = w s / 2 - g s^2 / 2, with s = t - T.
  // At x0 = 5, v0 = 0, g = 10: dT = (0.1, 0.1) and dw = (1, 0).
  const Sensitivities by_start = sensitivities({fall, wide({5, 0}), wide({10}), 0, 1.25}, Method::tsit5,
                                               By::initial_values, tight({.events = {bounce(-1)}}));
  EXPECT_EQ(by_start.du.shape(), (Shape{1, 1, 2, 2}));
  EXPECT_THAT(of(by_start.du), Near({0.125 - 0.25, -0.25, 0.5 + 1, 1}, 1e-8));
}

TEST_F(Ode, EachTrajectoryMayHaveItsOwnSavesAndStopsAndListItsEvents) {
  const Event slow_down{.condition = [](In, In p, At t) { return t == p[1]; },
                        .affect_parameters = [](In, In p, At) { return Values{p[0] / 2, p[1]}; }};
  const Array stops = column({0.5, nan}), saves = wide({1, 0.25, nan, 2}).reshape({2, 2});
  const Solution solution =
      solve({decay, wide({1}), concat({ones({2, 1}, f64), stops}, 1), 0, 2}, Method::tsit5,
            tight({.events = {slow_down}, .saveat_each = saves, .tstops_each = stops, .record_events = 2}));
  EXPECT_THAT(of(log(solution.u)), Near({-0.75, -0.25, nan, -2}, 1e-8));
  EXPECT_THAT(of(solution.event_times), Near({0.5, nan, nan, nan}, 0));
  EXPECT_THAT(of(solution.event_indices), ElementsAre(0, -1, -1, -1));
  EXPECT_THAT(of(solution.event_count), ElementsAre(1, 0));
}

TEST_F(Ode, NoStepIsLongerThanMaxDt) {
  EXPECT_THAT(of(solve({decay, wide({1}), wide({0}), 0, 10}, Method::tsit5, {.dt = 5, .max_dt = 0.5}).steps),
              ElementsAre(20));
}

TEST_F(Ode, SeveralDevicesShareAnEnsemble) {
  const Problem problem{decay, wide({1}), linspace(0, 2, 40, f64).reshape({-1, 1}), 0, 1};
  const Solution shared = solve(problem, Method::tsit5, tight({.batch = 7, .devices = {cpu(), device("reference")}}));
  EXPECT_EQ(shared.u.device(), problem.u0.device());
  EXPECT_THAT(of(shared.u), Near(of(exp(-problem.p)), 1e-8));
}

TEST_F(Ode, ASecondSolveSeesWhatItsFunctionsNowCapture) {
  double rate = 0;
  const Rhs f = [&](In u, In, At) { return Values{-rate * u[0]}; };
  for (const double each : {1, 2, 1}) {
    rate = each;
    EXPECT_THAT(of(solve({f, wide({1}), {}, 0, 1}, Method::tsit5, tight()).u), Near({std::exp(-each)}, 1e-8));
  }
}

TEST_F(Ode, BatchesReportProgressAndCanBeCancelled) {
  const Device small = device("reference,memory=16384");
  const Problem problem{decay, asarray<double>({1}, small), linspace(0, 1, 200, f64).reshape({200, 1}), 0, 1};
  const Solution whole = solve(problem, Method::tsit5, {.save_every = 0.05, .results_on = default_device()});
  EXPECT_THAT(of(whole.u(all(), -1)), Near(of(exp(-problem.p)), 1e-4));

  Doubles seen;
  const auto progress = [&](std::int64_t done, std::int64_t total) {
    seen.push_back(static_cast<double>(done));
    return done < total / 2;
  };
  const Solution part =
      solve(problem, Method::tsit5, {.batch = 60, .progress = progress, .results_on = default_device()});
  EXPECT_THAT(seen, ElementsAre(60, 120));
  EXPECT_THAT(of(part.status(slice(119, 121))), ElementsAre(0, code(Status::cancelled)));
  EXPECT_THAT(of(part.u(slice(119, 121))), Near({std::exp(-119.0 / 199), nan}, 1e-4));
}

TEST_F(Ode, AnInterruptEndsASolveAndLeavesAShortOneWhole) {
  const Problem problem{decay, asarray<double>({1}, cpu()), linspace(0, 1, 200, f64, cpu()).reshape({200, 1}), 0, 1};
  int calls = 0;
  solve(problem, Method::tsit5, {.check_interrupt = [&] { ++calls; }});
  EXPECT_EQ(calls, 1);
  const Options ending{.check_interrupt = [] { throw std::domain_error("stop"); }};
  EXPECT_THROW(solve(problem, Method::tsit5, ending), std::domain_error);
  EXPECT_THROW(integrate({[](const Array& u, const Array&) { return -u; }, problem.u0, 0, 1}, Method::tsit5, ending),
               std::domain_error);
}

TEST_F(Ode, ALaneThatTakesManyTrajectoriesKeepsNothingOfTheLast) {
  const DeviceScope scope(cpu());
  const std::int64_t count = 1000 * std::int64_t{cpu_threads()} + 37;
  Rng rng(1);
  const Problem problem{fall, rng.uniform({count, 2}), rng.uniform({count, 1}) * 20, 0, rng.uniform({count}) * 2 - 0.1};
  const Reduction total{{1}, [](In sum, In u, In, At) { return Values{sum[0] + u[0]}; }};
  for (Options options : {Options{.save_every = 0.3, .events = {bounce(-1)}, .max_steps = 40},
                          Options{.saveat = {0}, .tstops = {0.05, 0.5}, .reduce = total}}) {
    const Solution in_turns = solve(problem, Method::tsit5, options);
    options.batch = 100;  // so few that each has a lane to itself
    const Solution apart = solve(problem, Method::tsit5, options);
    for (const auto field : {&Solution::u, &Solution::status, &Solution::steps, &Solution::u_final, &Solution::reduced})
      EXPECT_THAT(in_turns.*field, test::IsIdenticalTo(apart.*field));
  }
}

TEST_F(Ode, BadInputNamesItsFieldAndLaunchesNothing) {
  const Array one = wide({1}), three = column({1, 2, 3}), two = wide({1, 2});
  const auto with = [&](const Options& options) {
    return [=] { solve({decay, one, one, 0, 1}, Method::tsit5, options); };
  };
  const auto solving = [](const Problem& problem) { return [=] { solve(problem, Method::tsit5); }; };
  reset_stats();
  EXPECT_THAT(solving({decay, two, one, 0, 1}), ThrowsWith<ShapeError>("f returns 1", "2"));
  EXPECT_THAT(solving({decay, one, {}, 0, 1}), ThrowsWith<IndexError>("index 0", "length 0"));
  EXPECT_THAT(solving({fall, one, one, 0, 1}), ThrowsWith<IndexError>("index 1", "length 1"));
  EXPECT_THAT(solving({decay, one, three, 0, two}), ThrowsWith<ShapeError>("p has 3", "t1 has 2"));
  EXPECT_THAT(solving({decay, asarray<int>({1}), one, 0, 1}), ThrowsWith<TypeError>("u0", "i32"));
  EXPECT_THAT(solving({decay, one, one, nan, 1}), ThrowsWith<ValueError>("t0"));
  EXPECT_THAT(solving({{}, one, one, 0, 1}), ThrowsWith<ValueError>("f is empty"));
  EXPECT_THAT(solving({decay, one, one, 0, 1, {1}}), ThrowsWith<ValueError>("mass"));
  EXPECT_THAT(with({.abstol = nan}), ThrowsWith<ValueError>("abstol"));
  EXPECT_THAT(with({.reltol = -1}), ThrowsWith<ValueError>("reltol"));
  EXPECT_THAT(with({.reltol = {1, 1}}), ThrowsWith<ShapeError>("reltol"));
  EXPECT_THAT(with({.adaptive = false}), ThrowsWith<ValueError>("dt"));
  EXPECT_THAT(with({.saveat = {1.5}}), ThrowsWith<ValueError>("saveat", "1.5"));
  EXPECT_THAT(with({.save_every = 1e-300}), ThrowsWith<ValueError>("save_every"));
  EXPECT_THAT(with({.events = {bounce(2)}}), ThrowsWith<ValueError>("direction"));
  EXPECT_THAT([] { Table({0, 0}, {1, 2}); }, ThrowsWith<ValueError>("increasing"));
  EXPECT_THAT([&] { solve({decay, decay, one, one, 0, 1, 0, 2}, SdeMethod::euler_maruyama, {.dt = 1}); },
              ThrowsWith<ShapeError>("g returns 1"));
  EXPECT_EQ(stats().launches, 0);
}

TEST_F(Ode, TheLorenzKernelDoesNotSpillOnTheVendorsGpus) {
  const Rhs lorenz = [](In u, In p, At) {
    return Values{p[0] * (u[1] - u[0]), u[0] * (p[1] - u[2]) - u[1], u[0] * u[1] - p[2] * u[2]};
  };
  std::string skipped;
  for (const std::string target : {"cuda:sm_90", "hip:gfx90a"}) {
    const KernelReport report =
        inspect(target, {lorenz, ones({3}), ones({8, 3}), 0, 10}, Method::tsit5, {.save_every = 1});
    if (!report.spill_bytes) skipped += " " + target;
    EXPECT_EQ(report.spill_bytes.value_or(0), 0) << target;
  }
  if (!skipped.empty()) GTEST_SKIP() << "no compiler is installed for" << skipped;
}

WEFT_SUITE(Ensembles);

TEST_P(Ensembles, OneThatFailsLeavesTheRestUnharmed) {
  const Rhs square = [](In u, In p, At) { return Values{p[0] * u[0] * u[0]}; };
  const Device strict = restricted("no-i64,no-f64,strict");
  const Problem problem{square, ones({1}, f32, strict), column({-1, 1, nan, 0.1}).astype(f32).to(strict), 0, 2};
  for (const bool adaptive : {true, false}) {
    const Solution solution =
        solve(problem, Method::tsit5, {.adaptive = adaptive, .dt = 0.002, .reltol = 1e-6, .saveat = {0.5, 2}});
    EXPECT_THAT(of(solution.u), Near({2 / 3.0, 1 / 3.0, 2, nan, nan, nan, 1 / 0.95, 1.25}, 1e-4));
    EXPECT_THAT(of(solution.status), ElementsAre(0, testing::Gt(2), code(Status::not_finite), 0));
    EXPECT_THAT(of(solution.t_final), Near({2, 1, 0, 2}, 5e-3));
  }
}

TEST_P(Ensembles, ReadTablesAndReduceWithoutCompilingAgain) {
  const Reduction peak_and_sum{
      {-1, 0}, [](In so_far, In u, In, At t) { return Values{maximum(so_far[0], u[0]), so_far[1] + t}; }};
  const auto run = [&](const Table& forcing, double t1) {
    const Rhs forced = [&](In, In p, At t) { return Values{p[0] * forcing(t)}; };
    return solve({forced, wide({0}), column({1, 2}), 0, t1}, Method::rodas4,
                 tight({.save_every = 1, .reduce = peak_and_sum}));
  };
  const Solution solution = run(Table({1, 2, 4}, {1, 3, -3}), 5);
  EXPECT_THAT(of(solution.reduced), Near({4.5, 15, 9, 15}, 1e-6));
  EXPECT_THAT(of(solution.u_final), Near({0, 0}, 1e-6));
  EXPECT_EQ(solution.u.size(), 0);
  reset_stats();
  EXPECT_THAT(of(run(Table({0, 2}, {0, 2}), 2).reduced), Near({2, 3, 4, 3}, 1e-6));
  EXPECT_EQ(stats().compiles, 0);
}

TEST_P(Ensembles, LargeSystemsLoopOverMemory) {
  constexpr int n = 20;  // of the heat equation, whose first mode decays at a known rate
  const Rhs heat = [](In u, In p, At) {
    Values du;
    for (int i = 0; i < n; ++i) du.push_back(p[0] * ((i > 0 ? u[i - 1] : 0) - 2 * u[i] + (i + 1 < n ? u[i + 1] : 0)));
    return du;
  };
  const double angle = std::numbers::pi / (n + 1), rate = 2 - 2 * std::cos(angle);
  const Array mode = sin(arange(1, n + 1, 1, f64) * angle), p = column({1, 10});
  // A driver takes seconds for each of these kernels, so it gets the one that has every kind of loop.
  std::vector methods{Method::rosenbrock23};
  if (GetParam() == "cpu" || GetParam() == "reference") methods = {Method::vern7, Method::rodas4, Method::kvaerno3};
  for (const Method method : methods) {
    const Solution solution = solve({heat, mode, p, 0, 2}, method, {.abstol = 1e-7, .reltol = 1e-7, .saveat = {1}});
    EXPECT_THAT(of(solution.u), Near(of(exp(-rate * p) * mode), 1e-5)) << int(method);
  }
}

TEST_P(Ensembles, StochasticMomentsMatchClosedForms) {
  constexpr int count = 4000;
  const auto moment = [](const Array& values) {
    double sum = 0;
    for (const double value : of(values)) sum += value;
    return sum / count;
  };
  // Geometric Brownian motion: the moments are exp(a t) and exp((2 a + b^2) t). Euler's would be 2.44 and 6.1 here.
  const Rhs drift = [](In u, In p, At) { return Values{p[0] * u[0]}; },
            noise = [](In u, In p, At) { return Values{p[1] * u[0]}; };
  const SdeProblem growth{drift, noise, ones({count, 1}), asarray<float>({1, 0.2F}), 0, 1, 7};
  const Array u = solve(growth, SdeMethod::siea, {.dt = 0.125}).u;
  EXPECT_NEAR(moment(u), std::exp(1), 0.04);
  EXPECT_NEAR(moment(u * u) - std::pow(moment(u), 2), std::exp(2.04) - std::exp(2), 0.035);
  EXPECT_EQ(of(solve(growth, SdeMethod::siea, {.dt = 0.125, .batch = 1500}).u), of(u));

  // Two states that share three processes: the covariance is g g' t.
  const Rhs still = [](In, In, At) { return Values{0, 1}; },
            mixing = [](In, In, At) { return Values{1, 0, 1, 0, 2, -1}; };
  const Array x =
      solve({still, mixing, zeros({count, 2}), {}, 0, 1, 7, 3}, SdeMethod::euler_maruyama, {.dt = 0.3}).u_final;
  const Array a = x(all(), 0), b = x(all(), 1) - 1;
  EXPECT_THAT((Doubles{moment(a), moment(b), moment(a * a) / 2, moment(b * b) / 5, moment(a * b)}),
              Near({0, 0, 1, 1, -1}, 0.12));
}

}  // namespace
}  // namespace weft::ode
