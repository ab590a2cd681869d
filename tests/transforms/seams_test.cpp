// Gradients where two formulas, two ways of running a loop, or many small contributions meet.
#include <weft/nn.hpp>

#include "support/arrays.hpp"

namespace weft::test {
namespace {

using Arrays = std::vector<Array>;
using Function = std::function<Array(const Array&)>;

Function derivative(const Function& f) {
  return [f](const Array& x) {
    const auto [y, pullback] = vjp(f, x);
    return pullback(ones_like(y));
  };
}

/// Changes nothing, but keeps a step from being fused.
Array gathered(const Array& x) { return take(x, arange(x.shape()[0], i32), 0); }

WEFT_SUITE(Seams);

TEST_P(Seams, ATieSharesTheGradient) {
  const Array x = array_of({-1, 0, 0.5, 1, 2});
  EXPECT_THAT(derivative([](const Array& v) { return maximum(v, 0); })(x), HasElements(0, 0.5, 1, 1, 1));
  EXPECT_THAT(derivative([](const Array& v) { return minimum(1, v); })(x), HasElements(1, 1, 1, 0.5, 0));
  EXPECT_THAT(derivative([](const Array& v) { return clip(v, 0, 1); })(x), HasElements(0, 0.5, 1, 0.5, 0));
  EXPECT_THAT(derivative([](const Array& v) { return maximum(v, v); })(x.astype(bf16)), HasElements(1, 1, 1, 1, 1));
  const auto in_a_map = [](const Array& v) { return map([](const Value& e) { return maximum(e, 0); }, v); };
  EXPECT_THAT(derivative(in_a_map)(x), HasElements(0, 0.5, 1, 1, 1));
}

TEST_P(Seams, SmoothFunctionsHaveTheirHigherDerivativesAt0) {
  const auto expect_series = [](Function f, const std::vector<double>& derivatives) {
    for (const double expected : derivatives) {
      f = derivative(f);
      EXPECT_NEAR(f(zeros({1})).item<double>(), expected, 1e-6);
    }
  };
  expect_series([](const Array& x) { return logaddexp(x, 0.0); }, {0.5, 0.25, 0, -0.125});
  expect_series([](const Array& x) { return logaddexp(x, -x); }, {0, 1, 0});
  expect_series([](const Array& x) { return nn::softplus(x); }, {0.5, 0.25, 0});
  expect_series([](const Array& x) { return nn::silu(x); }, {0.5, 0.5});
  expect_series([](const Array& x) { return nn::log_softmax(concat({x, zeros({1})}))(0); }, {0.5, -0.25, 0});
  expect_series([](const Array& x) { return var(concat({x, zeros({1})})); }, {0, 0.5});
}

TEST_P(Seams, DropoutDrawsANewMaskAtEachStepOfAScan) {
  const auto masks = [](bool fusable) {
    const auto forward = [=](nn::Context& context, const Array& x) {
      const auto step = [&](const Arrays& carry, const Arrays& in) {
        return ScanResult{carry, {context.apply(0, fusable ? in[0] : gathered(in[0]))}};
      };
      return scan(step, {zeros({64})}, {x}).outputs[0];
    };
    const nn::Layer layer({.description = "loop", .children = {{"drop", nn::dropout(0.5)}}, .forward = forward});
    Rng rng(1);
    const nn::Setup net = nn::setup(rng, layer);
    return nn::apply(layer, ones({3, 64}), net.parameters, net.state).y;
  };
  const Array found = masks(true);
  EXPECT_TRUE(any(found(0) != found(1)).item<bool>());
  EXPECT_THAT(found, IsIdenticalTo(masks(false)));
}

TEST_P(Seams, AStepSeesADrawInsideACustomFunction) {
  Rng rng(1);
  const ArrayFunction noisy = custom_vjp([&](const Arrays& in) { return Arrays{in[0] + rng.uniform({4})}; },
                                         [](const Arrays&, const Arrays&, const Arrays& g) { return g; });
  const Array level = zeros({4});
  const auto step = [&](const Arrays& carry, const Arrays& in) {
    return ScanResult{carry, {noisy({level})[0] + in[0]}};
  };
  const Array drawn = scan(step, {level}, {zeros({2, 4})}).outputs[0];
  EXPECT_TRUE(all(drawn(0) != drawn(1)).item<bool>());
}

TEST_P(Seams, GradientsOfHalvesAreSummedInF32) {
  const std::vector<Function> uses{[](const Array& w) { return w(0); }, [](const Array& w) { return sum(w, 0); },
                                   [](const Array& w) { return take(w, zeros({}, i32), 0); }};
  for (const Function& use : uses) {
    const auto loss = [&](const Array& w) {
      const auto step = [&](const Arrays& carry, const Arrays& in) {
        return ScanResult{{gathered(carry[0] + use(w) * in[0])}};
      };
      return scan(step, {zeros({2}, bf16)}, {ones({320, 2}, bf16)}).carry[0];
    };
    EXPECT_THAT(derivative(loss)(ones({3, 2}, bf16))(0), HasElements(320, 320));
  }
}

TEST_P(Seams, ACustomFunctionMayNotReadItsInputThroughAnotherHandle) {
  const auto pullback = [](const Arrays&, const Arrays&, const Arrays& g) { return Arrays{2 * g[0]}; };
  const auto captures = [&](const Array& w) {
    return custom_vjp([&](const Arrays&) { return Arrays{2 * w}; }, pullback)({w})[0];
  };
  EXPECT_THAT([&] { return derivative(captures)(ones({2})); },
              ThrowsWith<ValueError>("captures", "what the function is given"));
  const auto views = [](const Arrays& in) { return Arrays{2 * broadcast_to(flip(in[0], 0), {1, 2})(0).read_only()}; };
  EXPECT_THAT(derivative([&](const Array& w) { return custom_vjp(views, pullback)({w})[0]; })(ones({2})),
              HasElements(2, 2));
}

TEST_P(Seams, ManyLookUpsWriteTheTablesGradientOnce) {
  const Array table = ones({2000, 16}).eval(), rows = array_of({5, 7, 5, -1}, i32);
  const auto launches = [&](int count) {
    const auto [y, pullback] = vjp(
        [&](const Array& t) {
          Arrays taken;
          for (int i = 0; i < count; ++i) taken.push_back(i % 2 == 0 ? take(t, rows, 0) : t(rows));
          return concat(taken);
        },
        table);
    const Array g = ones_like(y).eval();
    reset_stats();
    const Array gradient = pullback(g).eval();
    const std::int64_t made = stats().launches;
    EXPECT_THAT(take(gradient(all(), 3), array_of({4, 5, 7, 1999}, i32), 0), HasElements(0, 2 * count, count, count));
    return made;
  };
  // A scatter takes three launches at least. A look-up takes two copies, and one of its indices.
  EXPECT_LE(launches(42) - launches(2), 40 * 3 + 4);
}

TEST_P(Seams, LookUpsAndWritesKeepTheirOrder) {
  const Array rows = array_of({0, 1}, i32);
  const auto f = [&](const Array& x) {
    const Array table = x * 1, indices = rows.copy(), before = take(table, indices, 0);
    table(0) = 10 * x(3);
    indices.assign(array_of({0, 2}, i32));
    return before + 2 * take(table, indices, 0);
  };
  EXPECT_THAT(derivative(f)(ones({9})), HasElements(1, 1, 2, 20, 0, 0, 0, 0, 0));
}

// Adam's first step moves a parameter by the rate, and so does every other while its gradient stays the same.
TEST_P(Seams, AParameterCountsOnlyTheStepsThatItTakes) {
  const Array one = ones({1});
  const Tree head{{"head", one}}, both{{"head", one}, {"body", one}};
  nn::Adam adam(0.1), resumed(1);
  for (int step = 0; step < 3; ++step) adam.step(head, head);
  EXPECT_NEAR(adam.step(both, both).at("body").item<double>(), 0.9, 1e-6);
  adam.step(head, head);
  EXPECT_EQ(adam.state().at("steps.body").item<int>(), 1);
  EXPECT_FALSE(adam.state().contains("steps.head"));
  resumed.restore(adam.state());
  for (const auto& [name, parameter] : resumed.step(both, both))
    EXPECT_NEAR(parameter.item<double>(), 0.9, 1e-6) << name;
}

}  // namespace
}  // namespace weft::test
