// The gradients of softmaxes and layer norms, which come from closed forms.
#include <cmath>

#include "nn/support.hpp"

namespace weft::test {
namespace {

using Function = std::function<Array(const Array&)>;

WEFT_QUICK_SUITE(Normalising);

Array layer_norm(const Array& x, double epsilon = 1e-5) {
  return nn::apply(nn::layer_norm(x.shape().back(), {.epsilon = epsilon, .affine = false}), x, {}, {}).y;
}

Array rms_norm(const Array& x) {
  const std::int64_t width = x.shape().back();
  return nn::apply(nn::rms_norm(width, 1e-5), x, {{"weight", ones({width}, x.dtype())}}, {}).y;
}

Array over_root_mean_square(const Array& x) { return x / sqrt(mean(x * x, -1, true) + 1e-5); }

/// Each function, and its definition in plain operations.
std::vector<std::pair<Function, Function>> functions() {
  return {
      {[](const Array& x) { return layer_norm(x); },
       [](const Array& x) { return over_root_mean_square(x - mean(x, -1, true)); }},
      {rms_norm, over_root_mean_square},
      {[](const Array& x) { return nn::softmax(x); }, [](const Array& x) { return exp(x) / sum(exp(x), -1, true); }},
      {[](const Array& x) { return nn::log_softmax(x, 0); },
       [](const Array& x) { return x - log(sum(exp(x), 0, true)); }}};
}

TEST_P(Normalising, GradientsAreThoseOfTheDefinitions) {
  for (const Shape& shape : {Shape{3, 1}, Shape{2, 3, 37}}) {
    const Array x = Rng(1).normal(shape).eval(), g = Rng(2).normal(shape).eval();
    for (const auto& [function, definition] : functions())
      EXPECT_THAT(vjp(function, x).second(g), IsNear(vjp(definition, x).second(g), 1e-4));
  }
}

TEST_P(Normalising, ARowThatIsNotUsedHasNoGradientWhateverItHolds) {
  const Array x = array_of({1, 2, 4, NAN, 0, 1, -INFINITY, -INFINITY, -INFINITY}, {3, 3});
  const Array g = array_of({1, 0, 2, 0, 0, 0, 0, 0, 0}, {3, 3});
  for (const Function& function : std::vector<Function>{[](const Array& a) { return layer_norm(a); }, rms_norm,
                                                        [](const Array& a) { return nn::softmax(a); },
                                                        [](const Array& a) { return nn::log_softmax(a); }}) {
    const Array found = vjp(function, x).second(g);
    EXPECT_THAT(found(0), IsNear(vjp(function, x(0)).second(g(0))));
    EXPECT_THAT(abs(found(slice(1, 3))), HasElements(0, 0, 0, 0, 0, 0));
  }
}

TEST_P(Normalising, LayerNormHasItsGradientAtAnyScale) {
  const Array g = array_of({1, 0, 0});
  // At (-s, 0, s) the deviation is s sqrt(2 / 3), and the gradient is (1, -2, 1) / 6 over that.
  const Function exact = [](const Array& x) { return layer_norm(x, 0); };
  for (const double scale : {1e-30, 1.0, 1e30}) {
    EXPECT_THAT(vjp(exact, array_of({-scale, 0, scale})).second(g) * (6 * scale * std::sqrt(2.0 / 3)),
                IsNear(array_of({1, -2, 1})));
  }
  // Where all are equal, the deviation is the root of epsilon.
  const Function softened = [](const Array& x) { return layer_norm(x, 0.25); };
  EXPECT_THAT(vjp(softened, array_of({3e38, 3e38, 3e38})).second(3 * g), IsNear(array_of({4, -2, -2})));
}

TEST_P(Normalising, ALayerNormAndItsGradientTakeAKernelEach) {
  const Array x = Rng(1).normal({5, 40}).eval(), g = Rng(2).normal({5, 40}).eval();
  const Function shifted = [](const Array& a) { return layer_norm(a) + 1; };
  const ArrayFunction both = [&](const std::vector<Array>& in) {
    const auto [y, pullback] = vjp(shifted, in[0]);
    return std::vector{matmul(y.eval(), g.T()).eval(), pullback(in[1]).eval()};
  };
  EXPECT_EQ(launches_of([&] { both({x, g}); }), 3);
}

}  // namespace
}  // namespace weft::test
