#include "nn/support.hpp"

namespace weft::test {
namespace {

WEFT_QUICK_SUITE(Layers);

TEST_P(Layers, InAChainGivePyTorchsOutputsAndGradients) {
  const Tree expected = from_generator("classifier"), parameters = expected.under("module");
  const nn::Layer model = nn::chain({nn::embedding(7, 5), nn::layer_norm(5), nn::dense(5, 6), nn::activation(nn::gelu),
                                     nn::dense(6, 4, {}, {.bias = false})});
  const auto logits = [&](const Tree& p) { return nn::apply(model, expected.at("x"), p, {}).y; };
  const auto loss = [&](const Tree& p) { return nn::cross_entropy(logits(p), expected.at("labels")); };
  EXPECT_EQ(set_up(model).parameters.names(), parameters.names());
  EXPECT_THAT(logits(parameters), IsNear(expected.at("y")));
  EXPECT_TRUE(are_near(value_and_grad(loss, parameters).second, expected.under("gradient")));
}

TEST_P(Layers, ActivationsAndTheirDerivativesArePyTorchs) {
  const Tree expected = from_generator("activations");
  for (const nn::Activation& function :
       std::vector<nn::Activation>{nn::relu, nn::leaky_relu, nn::elu, nn::sigmoid, nn::silu, nn::gelu, nn::softplus,
                                   tanh, nn::softmax, nn::log_softmax}) {
    const std::string name(function.name());
    const auto [y, pullback] = vjp([&](const Array& x) { return function(x); }, expected.at("x"));
    EXPECT_THAT(y, IsNear(expected.at(name), 1e-7)) << name;
    EXPECT_THAT(pullback(expected.at("cotangent")), IsNear(expected.at(name + ".gradient"), 1e-6)) << name;
  }
}

TEST_P(Layers, ActivationsTakeUnsignedIntegersAndLongRowsOf16Bits) {
  for (const nn::Activation& function : std::vector<nn::Activation>{nn::sigmoid, nn::softplus, nn::softmax})
    EXPECT_THAT(function(array_of({3, 0}, u8)), IsNear(function(array_of({3, 0})))) << function.name();
  EXPECT_THAT(nn::softmax(zeros({1 << 16}, f16))(0), IsIdenticalTo(array_of({0x1p-16}, {}, f16)));
}

TEST_P(Layers, ActivationsHaveTheirLimitsSlopesAtInfinityAndTakeComplexNumbers) {
  const auto slopes = [](const nn::Activation& function) {
    return value_and_grad([&](const Array& x) { return sum(function(x)); }, array_of({-HUGE_VAL, HUGE_VAL})).second;
  };
  EXPECT_THAT(abs(slopes(nn::sigmoid)), HasElements(0, 0));
  EXPECT_THAT(abs(slopes(nn::softplus)), HasElements(0, 1));
  EXPECT_THAT(abs(slopes(nn::gelu_tanh)), HasElements(0, 1));
  const Array z = array_of({-3, 0.5}) * std::complex(1.0, 0.3);
  EXPECT_LT(max(abs(nn::sigmoid(z) - 1 / (1 + exp(-z)))).item<double>(), 1e-6);
  EXPECT_THAT([&] { nn::gelu(z); }, ThrowsWith<TypeError>("nn::gelu", "c64"));
}

TEST_P(Layers, SoftmaxRefusesAnAxisThatIsNotThere) {
  EXPECT_THAT([] { nn::softmax(zeros({})); }, ThrowsWith<IndexError>("nn::softmax", "axis -1", "[]"));
  EXPECT_THAT([] { nn::log_softmax(zeros({0, 2}), 2); }, ThrowsWith<IndexError>("nn::log_softmax", "axis 2"));
}

TEST_P(Layers, DenseTakesAnyRank) {
  const nn::Layer model = nn::dense(2, 1, [](const Array& y) { return 2 * y; });
  const Tree parameters{{"weight", array_of({1, 10}, {1, 2})}, {"bias", array_of({0.5})}};
  EXPECT_THAT(nn::apply(model, array_of({1, 2}), parameters, {}).y, IsIdenticalTo(array_of({43})));
  EXPECT_THAT(nn::apply(model, counting({2, 1, 2}).permute({2, 1, 0}), parameters, {}).y,
              IsIdenticalTo(array_of({41, 63}, {2, 1, 1})));
  EXPECT_EQ(nn::apply(model, zeros({3, 0, 2}), parameters, {}).y.shape(), (Shape{3, 0, 1}));
}

TEST_P(Layers, DropoutKeepsTheMeanAndDrawsAgainFromItsNewState) {
  const nn::Layer model = nn::dropout(0.75);
  const Tree state = set_up(model).state;
  const Array x = ones({2000});
  const nn::Output first = nn::apply(model, x, {}, state);
  EXPECT_THAT(unique_values(first.y), HasElements(0, 4));
  EXPECT_NEAR(mean(first.y).item<double>(), 1, 0.15);  // four deviations
  EXPECT_THAT(nn::apply(model, x, {}, state).y, IsIdenticalTo(first.y));
  EXPECT_NEAR(mean(first.y * nn::apply(model, x, {}, first.state).y).item<double>(), 1, 0.35);
  EXPECT_THAT(nn::apply(model, x, {}, state, nn::Mode::test).y, IsIdenticalTo(x));
  EXPECT_THAT(vjp([&](const Array& in) { return nn::apply(model, in, {}, state).y; }, x).second(x),
              IsIdenticalTo(first.y));
  EXPECT_THAT([&] { nn::apply(model, x, {}, {}); }, ThrowsWith<ValueError>("\"key\" is missing"));
  EXPECT_THAT([&] { nn::apply(nn::chain({model}), x, {}, {{"0.key", zeros({4})}}); },
              ThrowsWith<TypeError>("\"0.key\"", "f32", "u32"));
}

TEST_P(Layers, OfAUserHaveParametersStateAndChildren) {
  const auto forward = [](nn::Context& context, const Array& x) {
    if (context.mode() == nn::Mode::train) context.set_state("calls", context.state("calls") + 1);
    return x + context.parameter("gain") * context.apply(0, x);
  };
  const nn::Layer residual({.description = "residual",
                            .parameters = {{"gain", {}, nn::init::constant(3)}},
                            .state = {{"calls", {}}},
                            .children = {{"inner", nn::activation(square)}},
                            .forward = forward});
  const nn::Layer model = nn::chain({residual, residual});
  const nn::Setup net = set_up(model);
  const nn::Output out = nn::apply(model, array_of({1}), net.parameters, net.state);
  EXPECT_THAT(out.y, HasElements(52));
  EXPECT_THAT(out.state.at("1.calls"), HasElements(1));
  EXPECT_THAT(net.state.at("1.calls"), HasElements(0));
  const auto loss = [&](const Tree& p) { return nn::apply(model, array_of({1}), p, net.state).y; };
  EXPECT_TRUE(
      are_near(value_and_grad(loss, net.parameters).second, {{"0.gain", full({}, 25)}, {"1.gain", full({}, 16)}}));
}

TEST_P(Layers, InitializersHaveTheirDistributions) {
  namespace init = nn::init;
  struct Case {
    nn::Initializer initializer;
    double mean, deviation, reach;
  };
  const double glorot = std::sqrt(2.0 / 140), kaiming = std::sqrt(2.0 / 40), root3 = std::sqrt(3);
  Rng rng(1);
  for (const Case& each : std::vector<Case>{{init::uniform(1, 3), 2, 1 / root3, 1},
                                            {init::normal(2), 0, 2, 10},
                                            {init::truncated_normal(), 0, 0.8796, 2},
                                            {init::glorot_uniform(), 0, glorot, root3 * glorot},
                                            {init::glorot_normal(2), 0, 2 * glorot, 10 * glorot},
                                            {init::kaiming_uniform(), 0, kaiming, root3 * kaiming},
                                            {init::kaiming_normal(), 0, kaiming, 5 * kaiming}}) {
    const Array drawn = each.initializer(rng, {100, 40}, f32, default_device()).eval() - each.mean;
    EXPECT_NEAR(mean(drawn).item<double>(), 0, 0.06 * each.deviation);
    EXPECT_NEAR(weft::std(drawn).item<double>(), each.deviation, 0.05 * each.deviation);
    EXPECT_LE(max(abs(drawn)).item<double>(), each.reach);
  }
  const Array tall = init::orthogonal(2)(rng, {5, 3}, f32, default_device());
  const Array wide = init::orthogonal()(rng, {3, 2, 2}, f32, default_device()).reshape({3, 4});
  EXPECT_THAT(matmul(tall.T(), tall), IsNear(4 * eye(3)));
  EXPECT_THAT(matmul(wide, wide.T()), IsNear(eye(3)));
}

TEST_P(Layers, DrawTheSameParametersOnEveryDeviceWithNoTransfer) {
  const nn::Layer model = nn::chain({nn::dense(3, 4), nn::dropout(0.5)});
  Rng rng(1);
  const std::int64_t sent = stats().bytes_to_device;
  const nn::Setup net = nn::setup(rng, model, f32, restricted("no-i64,no-f64,strict"));
  EXPECT_EQ(stats().bytes_to_device, sent);
  EXPECT_TRUE(are_near(net.parameters, set_up(model).parameters, 1e-7));
  EXPECT_TRUE(are_near(net.state, set_up(model).state, 0));
}

TEST_P(Layers, NameABadParameterAndWhatWasExpected) {
  const nn::Layer model = nn::chain({nn::dense(3, 4), nn::dense(4, 2)});
  const Device elsewhere = restricted("no-f64");
  const auto given = [&](const Array& bias) {
    Tree parameters = set_up(model).parameters;
    parameters["1.bias"] = bias;
    return [=] { nn::apply(model, zeros({5, 3}), parameters, {}); };
  };
  EXPECT_THAT(given({}), ThrowsWith<ValueError>("\"1.bias\" is missing", "[2]"));
  EXPECT_THAT(given(zeros({1})), ThrowsWith<ShapeError>("\"1.bias\"", "[1]", "[2]"));
  EXPECT_THAT(given(zeros({2}, f16)), ThrowsWith<TypeError>("\"1.bias\"", "f16", "f32"));
  EXPECT_THAT(given(zeros({2}, f32, elsewhere)), ThrowsWith<DeviceError>("\"1.bias\"", elsewhere.spec(), "Tree::to"));
  EXPECT_THAT([&] { nn::apply(model, zeros({3, 5}), {}, {}); },
              ThrowsWith<ShapeError>("\"0\"", "3 features", "[3, 5]"));
}

TEST_P(Layers, EmbeddingRefusesWhatIsNoRow) {
  const auto looking_up = [](const Array& x) {
    return [=] { nn::apply(nn::embedding(4, 2), x, {{"weight", counting({4, 2})}}, {}).y.to_vector<float>(); };
  };
  EXPECT_THAT(looking_up(array_of({0, 4}, i32)), ThrowsWith<IndexError>("nn::embedding", "4"));
  EXPECT_THAT(looking_up(array_of({-1, 0}, i32)), ThrowsWith<IndexError>("nn::embedding", "-1"));
  EXPECT_THAT(looking_up(array_of({1})), ThrowsWith<TypeError>("nn::embedding", "integers"));
}

TEST(Models, PrintTheirLayersAndParameterCounts) {
  const nn::Layer model = nn::chain({nn::embedding(100, 8), nn::bidirectional(nn::gru_cell(8, 4, {.bias = false})),
                                     nn::dropout(0.25), nn::dense(8, 1, nn::sigmoid)});
  EXPECT_EQ(testing::PrintToString(model),
            R"(chain                                                       1097 parameters
  0: embedding(100, 8)                                       800 parameters
  1: bidirectional                                           288 parameters
    forward: recurrence(gru_cell(8, 4, no bias))             144 parameters
    backward: recurrence(gru_cell(8, 4, no bias), reverse)   144 parameters
  2: dropout(0.25)                                             0 parameters
  3: dense(8, 1, sigmoid)                                      9 parameters)");
  EXPECT_EQ(testing::PrintToString(nn::lstm_cell(3, 4)), "lstm_cell(3, 4)  144 parameters");
}

TEST(Models, RefuseBadDefinitions) {
  const auto same = [](nn::Context&, const Array& x) { return x; };
  EXPECT_THAT([] { nn::dense(-1, 3); }, ThrowsWith<ValueError>("nn::dense", "inputs", "-1"));
  EXPECT_THAT([] { nn::dense(1LL << 40, 1LL << 40); }, ThrowsWith<ValueError>("weight", "cannot have shape"));
  EXPECT_THAT([] { nn::dropout(NAN); }, ThrowsWith<ValueError>("probability"));
  EXPECT_THAT([] { nn::init::uniform(1, 0); }, ThrowsWith<ValueError>("upper bound"));
  EXPECT_THAT([] { nn::chain({nn::Layer()}); }, ThrowsWith<ValueError>("holds nothing"));
  EXPECT_THAT([] { set_up(nn::dense(1, 1), i32); }, ThrowsWith<TypeError>("nn::setup", "i32"));
  EXPECT_THAT([] { (void)nn::Layer({.description = "idle", .forward = {}}); },
              ThrowsWith<ValueError>("idle", "no forward"));
  const nn::LayerDefinition twice{.description = "twice", .parameters = {{"a", {1}}, {"a", {2}}}, .forward = same};
  EXPECT_THAT([&] { (void)nn::Layer(twice); }, ThrowsWith<ValueError>("two arrays named \"a\""));
}

}  // namespace
}  // namespace weft::test
