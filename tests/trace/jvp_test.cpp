#include <cmath>
#include <weft/control.hpp>
#include <weft/group.hpp>
#include <weft/jvp.hpp>
#include <weft/ref.hpp>

#include "support/devices.hpp"
#include "support/lanes.hpp"

namespace weft::test {
namespace {

using testing::DoubleNear;
using testing::ElementsAre;
using Doubles = std::vector<double>;
using Unary = std::function<Value(const Value&)>;

Value slope(const Unary& f, const Value& x) {
  return jvp([&](const Values& in) { return Values{f(in[0])}; }, {x}, {1}).second[0];
}

Doubles slopes(const Unary& f, const Doubles& at) {
  return lanes<double>([&](const Values& in) { return slope(f, in[0]); }, at);
}

TEST(JvpRules, AgreeWithCentralDifferences) {
  const DeviceScope scope(device("reference"));
  std::vector<Unary> functions{
      [](const Value& x) { return acosh(1 + x * x); },
      [](const Value& x) { return fma(x, x, x) / (2 - x); },
      [](const Value& x) { return pow(x * x, x) + pow(x, 3); },
      [](const Value& x) { return atan2(x, 1 - x) + hypot(x, exp(x)); },
      [](const Value& x) { return fmod(7 * x, 1 + x) + remainder(5 * x, 0.9); },
      [](const Value& x) { return copysign(x, -1) * maximum(x, 0.4) + floor(x) * x; },
      [](const Value& x) { return abs(conj(sin(make_complex(x, 2 * x))) / sqrt(make_complex(1, x))); },
  };
  for (const auto f : std::initializer_list<Value (*)(const Value&)>{
           abs, negative, sqrt, rsqrt, cbrt, exp,  exp2, expm1, log,   log2,  log10, log1p, sin,
           cos, tan,      asin, acos,  atan, sinh, cosh, tanh,  asinh, atanh, erf,   erfc}) {
    functions.emplace_back(f);
  }
  const Doubles at{0.3, 0.7};
  for (std::size_t k = 0; k < functions.size(); ++k) {
    const Unary& f = functions[k];
    const Doubles expected =
        lanes<double>([&](const Values& in) { return (f(in[0] + 1e-6) - f(in[0] - 1e-6)) / 2e-6; }, at);
    EXPECT_THAT(slopes(f, at), testing::Pointwise(DoubleNear(1e-7), expected)) << "function " << k;
  }
}

TEST(JvpRules, AnInputThatDoesNotMoveAddsNothing) {
  const DeviceScope scope(device("reference"));
  const auto f = [](const Values& in) {
    return jvp([](const Values& x) { return Values{sqrt(x[0]) + pow(x[1], 3)}; }, {in[0], in[0] - 2}, {in[0], 1})
        .second[0];
  };
  EXPECT_THAT(lanes<double>(f, Doubles{0}), ElementsAre(12));
}

TEST(JvpRules, WhatHasNoDerivativeIsRefused) {
  const DeviceScope scope(device("reference"));
  const auto through_local = [](const Value& x) -> Value {
    const Ref shared = local_array({1}, f64);
    shared(0) = x;
    return shared(0);
  };
  EXPECT_THAT([&] { slopes(through_local, {1}); }, ThrowsWith<ValueError>("jvp", "local array"));
  EXPECT_THAT([] { slopes([](const Value& x) { return group_reduce(x, Combine::prod); }, {1}); },
              ThrowsWith<ValueError>("sums"));
  EXPECT_THAT(
      [] { slopes([](const Value& x) { return jvp([](const Values& in) { return in; }, {x}, {}).first[0]; }, {1}); },
      ThrowsWith<ShapeError>("direction"));
}

WEFT_SUITE(Jvp);

TEST_P(Jvp, FollowsLoopsBranchesPrivateArraysAndFunctions) {
  const DeviceFunction cube_plus("cube_plus", [](const Values& in) {
    if_(in[0] < 0, [&] { return_({-in[0]}); });
    return Values{in[0] * in[0] * in[0] + in[1]};
  });
  const auto f = [&](const Value& x) {
    const Ref powers = private_array({4}, f64);
    Value power = 1, total = 0;
    for_(0, 4, [&](const Value& k) {
      powers(k) = power;
      power *= x;
    });
    for_(0, 4, [&](const Value& k) { if_(k != 1, [&] { total += powers(k); }); });
    return total + cube_plus({x, 5})[0] + cube_plus({1, x})[0];  // 1 + x^2 + x^3, then x^3 + 5 or -x, then 1 + x
  };
  EXPECT_THAT(slopes(f, {2, -1}), ElementsAre(4 + 12 + 12 + 1, -2 + 3 - 1 + 1));
}

TEST_P(Jvp, NestsAndTreatsCapturedValuesAsConstant) {
  const DeviceFunction slope_of_cube(
      "slope_of_cube", [](const Values& in) { return Values{slope([](const Value& x) { return x * x * x; }, in[0])}; });
  const auto f = [&](const Value& x) {
    return x * slope([&](const Value& y) { return x * y * y; }, x) + slope_of_cube({x})[0];
  };
  EXPECT_THAT(slopes(f, {1, 2}), ElementsAre(6 + 6, 24 + 12));

  const auto newton = [](const Values& in) {
    Value root = 1, last = 0;
    for_(0, 8, [&](const Value&) {
      const auto [y, dy] = jvp([&](const Values& x) { return Values{x[0] * x[0] - in[0] + (last - root) * 0}; },
                               {root.astype(f64)}, {1});
      last = y[0];
      root -= y[0] / dy[0];
    });
    return root;
  };
  EXPECT_THAT(lanes<double>(newton, Doubles{2}), ElementsAre(DoubleNear(std::sqrt(2.0), 1e-15)));
}

TEST_P(Jvp, ReverseModeAgreesThroughLoopsBranchesPrivateArraysAndFunctions) {
  const DeviceFunction bend("bend", [](const Values& in) { return Values{sin(in[0]) * in[1]}; });
  const auto f = [&](const Values& x) {
    const Ref history = private_array({3}, f64);
    Value z = x[0], total = 0 * z;
    for_(0, 3, [&](const Value& k) { history(k) = x[1] * k; });
    // More rounds than there are checkpoints, and as many as the data say.
    for_(0, (20 * x[0]).astype(i32), [&](const Value& k) {
      if_(k % 4 == 1, [&] { z = bend({z, x[1]})[0] + history(k % 3); }, [&] { z = cos(z) + x[0] / 8; });
      history(k % 3) = z / 2;
      for_(0, 2, [&](const Value&) { total += z * z; });
    });
    return Values{total, z};
  };
  for (const int input : {0, 1}) {
    const auto backward = [&](const Values& in) { return vjp(f, {in[0], in[0] / 7}, {1, 3}).second[input]; };
    const auto forward = [&](const Values& in) {
      const Values slopes = jvp(f, {in[0], in[0] / 7}, {1 - input, input}).second;
      return slopes[0] + 3 * slopes[1];
    };
    const Doubles at{0.01, 0.33, 5.1};
    EXPECT_THAT(lanes<double>(backward, at), testing::Pointwise(DoubleNear(1e-9), lanes<double>(forward, at)));
  }
}

TEST_P(Jvp, TheTwoModesNest) {
  const auto gradient = [](const Value& x) {
    return vjp([](const Values& in) { return Values{in[0] * in[0] * in[0] * in[0]}; }, {x}, {1}).second[0];
  };
  EXPECT_THAT(slopes(gradient, {1, 2}), ElementsAre(12, 48));
  const auto inner = [](const Values& x) { return Values{slope([](const Value& y) { return y * y * y; }, x[0])}; };
  EXPECT_THAT(lanes<double>([&](const Values& in) { return vjp(inner, in, {1}).second[0]; }, Doubles{1, 2}),
              ElementsAre(6, 12));
}

}  // namespace
}  // namespace weft::test
