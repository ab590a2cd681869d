// One large system.
#include "ode/support.hpp"
#include "support/quick_devices.hpp"

namespace weft::ode {
namespace {

using Integrate = OnCpu;
using std::numbers::pi;

Array shrink(const Array& u, const Array& /*t*/) { return -u; }

/// Diffusion round a ring of n points, of which the lowest wave decays at a known rate.
struct Ring {
  Ring(int points, DType type) : n(points), wave(sin(2 * pi / n * arange(n, type))) {}

  ArrayRhs f() const {
    return [scale = n * n](const Array& u, const Array&) { return scale * (roll(u, 1) - 2 * u + roll(u, -1)); };
  }
  Doubles exact(double t) const { return of(wave * std::exp(-4 * std::pow(n * std::sin(pi / n), 2) * t)); }

  int n;
  Array wave;
};

WEFT_QUICK_SUITE(Systems);

TEST_P(Systems, DiffuseByEachKindOfMethod) {
  const Ring ring(24, f32);
  for (const Method method : families) {
    const Solution solution =
        integrate({ring.f(), ring.wave, 0, 0.02}, method, {.abstol = 1e-5, .reltol = 1e-4, .saveat = {0.02, 0.007}});
    EXPECT_EQ(solution.u.shape(), (Shape{2, 24}));
    EXPECT_THAT(of(solution.u(0)), Near(ring.exact(0.02), 1e-3)) << int(method);
    EXPECT_THAT(of(solution.u(1)), Near(ring.exact(0.007), 1e-3)) << int(method);
  }
}

TEST_F(Integrate, StiffMethodsAndRkcTakeFewStepsAndAPreconditionerFewIterations) {
  const Ring ring(256, f64);
  const Array start = ring.wave + where(arange(ring.n) == 7, 1e-3, 0) - 1e-3 / ring.n;
  for (const Method method : {Method::rkc, Method::rodas4, Method::kvaerno3}) {
    const Solution solution = integrate({ring.f(), start, 0, 0.05}, method);
    EXPECT_THAT(of(solution.u), Near(ring.exact(0.05), 5e-3)) << int(method);
    EXPECT_LT(of(solution.steps)[0], 100) << int(method);  // an explicit method takes 3700
  }
  const Array rates = 4 * square(ring.n * sin(pi / ring.n * arange(ring.n / 2 + 1, f64)));
  System system{ring.f(), start, 0, 0.05};
  const auto launches = [&] {
    reset_stats();
    EXPECT_THAT(of(integrate(system, Method::rodas4).u), Near(ring.exact(0.05), 1e-3));
    return stats().launches;
  };
  const auto plain = launches();
  system.precondition = [&](const Array& b, const Array&, const Array&, const Array& scale) {
    return fft::irfft(fft::rfft(b) / (1 + scale * rates));
  };
  EXPECT_LT(launches(), plain / 4);
}

TEST_F(Integrate, TakesAnyShapeTypeAndDirection) {
  for (const DType type : {f16, bf16, f32, f64, c64, c128}) {
    for (const Shape& shape : {Shape{}, Shape{0, 2}, Shape{2, 1, 3}}) {
      for (const Method method : {Method::tsit5, Method::kvaerno3, Method::rkc}) {
        const Solution solution = integrate({shrink, ones(shape, type), 1, 0}, method, {.reltol = 1e-5});
        EXPECT_EQ(solution.u.dtype(), type);
        EXPECT_EQ(solution.u_final.shape(), shape);
        EXPECT_THAT(of(solution.status), ElementsAre(0));
        EXPECT_THAT(of(abs(solution.u)),
                    testing::Each(testing::DoubleNear(std::numbers::e, itemsize(type) == 2 ? 0.1 : 1e-3)));
      }
    }
  }
  EXPECT_THAT(of(integrate({shrink, ones({2}), 1, 1}, Method::tsit5).u), ElementsAre(1, 1));
}

TEST_F(Integrate, HasEventsOfArraysAndListsThem) {
  System system{shrink, wide({1, 3}), 0, 5};
  system.events = {{.condition = [](const Array& u, const Array&) { return mean(u) - 1; },
                    .affect = [](const Array& u, const Array&) { return 2 * u; }},
                   {.condition = [](const Array&, const Array& t) { return t == 1.5; }, .terminate = true}};
  const Solution solution =
      integrate(system, Method::tsit5, tight({.saveat = {1, 2}, .tstops = {1.5}, .record_events = 4}));
  EXPECT_THAT(of(solution.event_times), Near({std::log(2), std::log(4), 1.5, nan}, 1e-8));
  EXPECT_THAT(of(solution.event_indices), ElementsAre(0, 0, 1, -1));
  EXPECT_THAT(of(solution.event_count), ElementsAre(3));
  EXPECT_THAT(of(solution.status), ElementsAre(code(Status::terminated)));
  EXPECT_THAT(of(solution.u), Near({2 * std::exp(-1), 6 * std::exp(-1), nan, nan}, 1e-8));
}

TEST_F(Integrate, ReportsProgressAndHowItEnded) {
  std::vector<std::int64_t> seen;
  const auto until_half = [&](std::int64_t done, std::int64_t total) { return seen.emplace_back(done) < total / 2; };
  const Solution cancelled =
      integrate({shrink, ones({3}), 0, 1}, Method::tsit5, {.adaptive = false, .dt = 0.25, .progress = until_half});
  EXPECT_THAT(seen, ElementsAre(250, 500));
  EXPECT_THAT(of(cancelled.status), ElementsAre(code(Status::cancelled)));
  EXPECT_THAT(of(cancelled.t_final), ElementsAre(0.5));
  EXPECT_THAT(of(integrate({shrink, ones({3}), 0, 100}, Method::tsit5, {.max_steps = 2}).status),
              ElementsAre(code(Status::max_steps)));
  for (const Method method : families) {
    const Solution blown = integrate({[](const Array& u, const Array&) { return u * u; }, wide({1}), 0, 2}, method);
    EXPECT_GT(of(blown.status)[0], code(Status::terminated)) << int(method);
    EXPECT_THAT(of(blown.t_final), Near({1}, 0.05));
    EXPECT_THAT(of(blown.u), Near({nan}, 0));
  }
}

TEST_F(Integrate, CapturesFOnceAndCompilesNothingForNewValues) {
  int calls = 0;
  const auto run = [&](double rate) {
    const Array p = wide({rate});
    const ArrayRhs f = [&](const Array& u, const Array&) {
      ++calls;
      return -p * u;
    };
    EXPECT_THAT(of(integrate({f, wide({1, 1}), 0, 1}, Method::tsit5, tight()).u(0, 0)), Near({std::exp(-rate)}, 1e-8));
  };
  run(1);
  reset_stats();
  run(2);
  EXPECT_EQ(calls, 2);
  EXPECT_EQ(stats().compiles, 0);
}

TEST_F(Integrate, CallsAnFThatReadsTheHostForEachStageAndRefusesItsGradient) {
  const auto run = [](const Array& p, Method method) {
    const ArrayRhs f = [&](const Array& u, const Array& t) { return -t.item<double>() * p * u; };
    return integrate({f, wide({1}), 0, 2}, method, {.abstol = 1e-5, .reltol = 1e-5}).u;
  };
  for (const Method method : families)
    EXPECT_THAT(of(run(wide({1}), method)), Near({std::exp(-2)}, 5e-4)) << int(method);
  EXPECT_THAT([&] { value_and_grad([&](const Array& p) { return sum(run(p, Method::tsit5)); }, wide({1})); },
              ThrowsWith<ValueError>("cannot capture"));
}

TEST_F(Integrate, EachKindOfMethodTakesAnFThatLaunchesAKernel) {
  const Kernel negate("negate", [](Ref y, Ref x) { y(global_id()) = -x(global_id()); });
  const ArrayRhs f = [&](const Array& u, const Array&) {
    const Array slope = empty_like(u);
    negate({{2}}, slope, u);
    return slope;
  };
  for (const Method method : families)
    EXPECT_THAT(of(integrate({f, wide({1, 2}), 0, 1}, method).u), Near({std::exp(-1), 2 * std::exp(-1)}, 1e-2))
        << int(method);
}

TEST_F(Integrate, RosenbrockMethodsKeepTheirAccuracyWhereFIsDifferenced) {
  const auto on_host = [](const Array& t) { return t.item<double>(); };
  // u' = cos(t) - u has the solution (cos(t) + sin(t)) / 2, plus what decays.
  const ArrayRhs forced = [&](const Array& u, const Array& t) { return std::cos(on_host(t)) - u; };
  const auto steady = [](double t) { return (std::cos(t) + std::sin(t)) / 2; };
  const ArrayRhs ramp = [&](const Array& u, const Array& t) { return full(u.shape(), 1 + on_host(t), f32); };
  for (const Method method : {Method::rodas4, Method::rodas5p}) {
    for (const auto& [t0, t1] : {std::pair(0.0, 1.0), {1.0, 0.0}, {1e4, 1e4 + 1}}) {
      const Solution solution = integrate({forced, ones({1}, f64), t0, t1}, method, {.adaptive = false, .dt = 0.1});
      EXPECT_NEAR(of(solution.u_final)[0], steady(t1) + (1 - steady(t0)) * std::exp(t0 - t1), 1e-6) << t0;
    }
    EXPECT_NEAR(of(integrate({ramp, zeros({1}), 0, 1}, method, {.adaptive = false, .dt = 0.25}).u_final)[0], 1.5, 2e-5);
  }
}

TEST_F(Integrate, BadInputNamesItsField) {
  const auto with = [](const ArrayRhs& f, const Array& u0, const Options& options = {}) {
    return [=] { integrate({f, u0, 0, 1}, Method::tsit5, options); };
  };
  EXPECT_THAT(with({}, ones({2})), ThrowsWith<ValueError>("f is empty"));
  EXPECT_THAT(with(shrink, {}), ThrowsWith<ValueError>("u0"));
  EXPECT_THAT(with(shrink, ones({2}, i32)), ThrowsWith<TypeError>("u0", "i32"));
  EXPECT_THAT(with([](const Array& u, const Array&) { return sum(u); }, ones({2})),
              ThrowsWith<ShapeError>("f returns", "[2]"));
  EXPECT_THAT(with([](const Array& u, const Array&) { return fft::fft(u); }, ones({2})),
              ThrowsWith<TypeError>("f returns", "c64"));
  EXPECT_THAT(with(shrink, ones({2}), {.abstol = {1, 2, 3}}), ThrowsWith<ShapeError>("abstol"));
  EXPECT_THAT(with(shrink, ones({2}), {.events = {Event{}}}), ThrowsWith<ValueError>("condition"));
  EXPECT_THAT(with(shrink, ones({2}), {.saveat_each = ones({1, 1})}), ThrowsWith<ValueError>("saveat_each"));
}

}  // namespace
}  // namespace weft::ode
