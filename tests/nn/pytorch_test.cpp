// PyTorch's recurrent modules, loaded from their state dicts.
#include "nn/support.hpp"

namespace weft::test {
namespace {

/// Compares every step, the last one, and the gradients for the parameters and the input.
void compare(const std::string& name, nn::PyTorchOptions options = {}) {
  SCOPED_TRACE(name);
  const Tree expected = from_generator(name);
  const auto run = [&](const nn::Imported& net, const Array& x, const Tree& parameters) {
    if (!expected.contains("lengths")) return nn::apply(net.model, x, parameters, net.state).y;
    return nn::apply(net.model, nn::Sequences(x, expected.at("lengths")), parameters, net.state).y;
  };
  options.prefix = "module.";
  const nn::Imported net = nn::from_pytorch(expected, options);
  Tree inputs = net.parameters;
  inputs["x"] = expected.at("x");
  const auto [result, gradients] = value_and_grad(
      [&](const Tree& p) {
        const Array y = run(net, p.at("x"), p);
        return std::pair(sum(y * expected.at("cotangent")), Tree{{"y", y}});
      },
      inputs);
  EXPECT_THAT(result.second.at("y"), IsNear(expected.at("y")));
  Tree wanted = nn::from_pytorch(expected.under("gradient")).parameters;
  wanted["x"] = expected.at("x_gradient");
  EXPECT_TRUE(are_near(gradients, wanted));

  options.return_sequence = false;
  EXPECT_THAT(run(nn::from_pytorch(expected, options), expected.at("x"), net.parameters), IsNear(expected.at("last")));
}

WEFT_QUICK_SUITE(PyTorchModules);

TEST_P(PyTorchModules, StackedAndBidirectional) {
  compare("rnn", {.nonlinearity = nn::relu});
  compare("lstm");
  compare("gru", {.time_major = true});
  compare("projected");
}

TEST_P(PyTorchModules, OverPaddedBatches) {
  compare("padded");
  compare("padded_gru", {.time_major = true});
}

TEST_P(PyTorchModules, OfOneStepRowAndFeature) { compare("one_step"); }

TEST_P(PyTorchModules, WithSaturatedGates) {
  compare("saturated_lstm");
  compare("saturated_gru");
}

TEST_P(PyTorchModules, FromAGivenState) {
  const Tree expected = from_generator("given_state");
  const nn::Imported net = nn::from_pytorch(expected, {.prefix = "module."});
  const Tree start{{"0.initial_hidden", expected.at("hidden")}, {"0.initial_cell", expected.at("cell")}};
  const auto run = [&](const Tree& state) { return nn::apply(net.model, expected.at("x"), net.parameters, state).y; };
  EXPECT_THAT(run(start), IsNear(expected.at("y")));
  const nn::Layer stream = nn::chain({nn::stateful(nn::lstm_cell(3, 5))});
  EXPECT_THAT(nn::apply(stream, expected.at("x"), net.parameters, start).state.at("0.hidden"),
              IsNear(expected.at("y")(all(), -1)));
  EXPECT_TRUE(are_near(
      value_and_grad([&](const Tree& state) { return sum(square(run(state))); }, start).second,
      {{"0.initial_hidden", expected.at("hidden_gradient")}, {"0.initial_cell", expected.at("cell_gradient")}}));
}

TEST(StateDicts, HaveTheirFaultsNamed) {
  const DeviceScope scope(device("reference"));
  const Tree whole = from_generator("lstm"), dict = whole.under("module");
  const auto loading = [&](const std::string& name, const Array& entry) {
    Tree changed = dict;
    changed[name] = entry;
    if (!entry.has_value()) changed.erase(name);
    return [changed] { nn::from_pytorch(changed); };
  };
  EXPECT_THAT(loading("bias_hh_l1_reverse", {}), ThrowsWith<ValueError>("\"bias_hh_l1_reverse\" is missing", "[20]"));
  EXPECT_THAT(loading("weight_hh_l0", {}), ThrowsWith<ValueError>("\"weight_hh_l0\" is missing"));
  EXPECT_THAT(loading("weight_ih_l1", zeros({20, 5})), ThrowsWith<ShapeError>("weight_ih_l1", "[20, 5]", "[20, 10]"));
  EXPECT_THAT(loading("weight_hh_l0", zeros({10, 5})), ThrowsWith<ShapeError>("weight_hh_l0", "1, 3 or 4"));
  EXPECT_THAT(loading("weight_ih_l0", zeros({20})), ThrowsWith<ShapeError>("weight_ih_l0", "matrix"));
  EXPECT_THAT(loading("bias_ih_l0", zeros({20}, f64)), ThrowsWith<TypeError>("bias_ih_l0", "f64", "f32"));
  EXPECT_THAT(loading("bias_ih_l0", zeros({20}, f32, cpu())), ThrowsWith<DeviceError>("bias_ih_l0", "cpu"));
  EXPECT_THAT(loading("weight_ih_l3", zeros({20, 10})), ThrowsWith<ValueError>("weight_ih_l3", "no part"));
  EXPECT_THAT([&] { nn::from_pytorch(whole, {.prefix = "encoder."}); }, ThrowsWith<ValueError>("encoder.weight_ih_l0"));
  EXPECT_THAT([&] { nn::from_pytorch(whole); }, ThrowsWith<ValueError>("the prefix may be"));
}

}  // namespace
}  // namespace weft::test
