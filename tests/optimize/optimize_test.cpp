#include <cmath>
#include <weft/optimize.hpp>

#include "support/quick_devices.hpp"

namespace weft::optimize {
namespace {

using test::ThrowsWith;
using testing::DoubleNear;
using testing::Each;
using Function = std::function<Array(const Tree&)>;

class Fitting : public testing::Test {
  DeviceScope scope_{cpu()};
};

/// Both methods, for the same residuals.
std::array<Result, 2> fits(const Function& residuals, const Tree& start, const Options& options = {}) {
  return {lbfgs([&](const Tree& p) { return sum(square(residuals(p))) / 2; }, start, options),
          levenberg_marquardt(residuals, start, options)};
}

Array rosenbrock(const Tree& p) { return concat({10 * (p.at("y") - square(p.at("x"))), 1 - p.at("x")}, none); }

WEFT_QUICK_SUITE(Fits);

TEST_P(Fits, FindRosenbrocksMinimumAndKeepTheTreesForms) {
  for (const Result& fit : fits(rosenbrock, {{"x", full({2, 1}, -1.2)}, {"y", ones({2, 1})}})) {
    EXPECT_LT(fit.loss, 1e-8);
    EXPECT_LT(fit.iterations, 80);
    EXPECT_EQ(fit.parameters.at("x").shape(), (Shape{2, 1}));
    EXPECT_EQ(fit.parameters.at("y").dtype(), f32);
    EXPECT_THAT(fit.parameters.at("x").to_vector<double>(), Each(DoubleNear(1, 1e-3)));
  }
}

// With orthogonal regressors, least squares has a closed form. Here their scales differ by a million.
TEST_F(Fitting, ConvergeWhereResidualsRemain) {
  const Array t = linspace(-1, 1, 41, f64), y = exp(t);
  const Function line = [&](const Tree& p) { return 1e-3 * p.at("a") + 1e3 * p.at("b") * t - y; };
  for (const Result& fit : fits(line, {{"a", zeros({}, f64)}, {"b", zeros({}, f64)}})) {
    EXPECT_EQ(fit.status, Status::converged);
    EXPECT_NEAR(1e-3 * fit.parameters.at("a").item<double>(), mean(y).item<double>(), 1e-5);
    EXPECT_NEAR(1e3 * fit.parameters.at("b").item<double>(), (sum(t * y) / sum(t * t)).item<double>(), 1e-5);
  }
}

TEST_F(Fitting, StepBackFromNanAndIgnoreAnIdleParameter) {
  const Function f = [](const Tree& p) { return log(p.at("x")) + 5; };
  for (const Result& fit : fits(f, {{"idle", ones({2}, f64)}, {"x", full({}, 0.5, f64)}})) {
    EXPECT_NEAR(fit.parameters.at("x").item<double>(), std::exp(-5), 1e-9);
    EXPECT_THAT(fit.parameters.at("idle").to_vector<double>(), Each(1));
  }
  for (const Result& fit : fits(f, {{"x", full({}, -1, f64)}})) EXPECT_EQ(fit.status, Status::not_finite);
}

TEST_F(Fitting, StopWhenAsked) {
  const Tree start{{"x", full({1}, -1.2, f64)}, {"y", ones({1}, f64)}};
  for (const Result& fit : fits(rosenbrock, start, {.max_iterations = 2})) {
    EXPECT_EQ(fit.status, Status::max_iterations);
    EXPECT_EQ(fit.iterations, 2);
    EXPECT_LT(fit.loss, 12.1);
  }
  for (const Result& fit : fits(rosenbrock, start, {.progress = [](std::int64_t done, double) { return done < 3; }})) {
    EXPECT_EQ(fit.status, Status::cancelled);
    EXPECT_EQ(fit.iterations, 3);
  }
}

TEST_F(Fitting, BadInputNamesItsCause) {
  const Tree start{{"x", ones({1})}, {"y", ones({1})}};
  EXPECT_THAT([&] { lbfgs({}, start); }, ThrowsWith<ValueError>("lbfgs", "empty"));
  EXPECT_THAT([&] { lbfgs(rosenbrock, start); }, ThrowsWith<ShapeError>("one element"));
  EXPECT_THAT([&] { levenberg_marquardt(rosenbrock, {}); }, ThrowsWith<ValueError>("no parameters"));
  EXPECT_THAT([&] { lbfgs(rosenbrock, {{"n", ones({1}, i32)}}); }, ThrowsWith<TypeError>("parameter n", "i32"));
  EXPECT_THAT([&] { lbfgs(rosenbrock, start, {.tolerance = NAN}); }, ThrowsWith<ValueError>("tolerance"));
}

}  // namespace
}  // namespace weft::optimize
