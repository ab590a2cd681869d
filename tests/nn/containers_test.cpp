// Layers that are made of others, and the names of their arrays.
#include "nn/support.hpp"

namespace weft::test {
namespace {

using testing::ElementsAre;

class Containers : public testing::Test {
  DeviceScope scope_{device("reference")};
};

Array affine(const Array& x, const Tree& p) { return matmul(x, p.at("weight").T()) + p.at("bias"); }

Tree gradients_of(const nn::Layer& model, const Array& x, const nn::Setup& net) {
  return value_and_grad([&](const Tree& p) { return sum(square(nn::apply(model, x, p, net.state).y)); }, net.parameters)
      .second;
}

TEST_F(Containers, BranchAndJoin) {
  const nn::Layer both = nn::parallel({nn::dense(3, 2), nn::dense(3, 4)});
  const Tree p = set_up(both).parameters;
  const Array x = noise({5, 3}), z = noise({5, 3}, f32, 2);
  const Arrays ys = nn::apply_many(both, {x, z}, p, {}).ys;
  ASSERT_EQ(ys.size(), 2U);
  EXPECT_THAT(ys[1], IsNear(affine(z, p.under("1"))));
  EXPECT_THAT([&] { nn::apply(both, x, p, {}); }, ThrowsWith<ValueError>("2 arrays", "apply_many"));
  EXPECT_THAT([&] { nn::apply_many(both, {x, x, x}, p, {}); }, ThrowsWith<ValueError>("1 or 2 inputs"));

  const nn::Layer nothing = nn::activation({});
  const nn::Layer joined = nn::skip_connection(nn::chain({both, nn::parallel({nothing, nothing}, nn::merge_concat(1))}),
                                               nn::merge_concat(1));
  EXPECT_THAT(nn::apply(joined, x, p.with_prefix("0"), {}).y,
              IsNear(concat({affine(x, p.under("0")), affine(x, p.under("1.")), x}, 1)));
  EXPECT_THAT([&] { nn::apply(nn::skip_connection(nn::dense(3, 2)), x, p.under("0"), {}); },
              ThrowsWith<ShapeError>("skip_connection", "[5, 2]", "[5, 3]"));
}

TEST_F(Containers, HandFurtherInputsAlongAChain) {
  const nn::Layer block = nn::transformer_block(4, 2),
                  model = nn::chain({nn::embedding(9, 4), block, block, nn::dense(4, 3)});
  const Tree p = set_up(model).parameters;
  const Array tokens = array_of({1, 8, 3, 5}, {1, 4}, i32);
  const Array y = nn::apply_many(model, {tokens, arange(4, i32) < 3}, p, {}).ys[0];
  EXPECT_THAT(y(all(), slice(0, 3)), IsNear(nn::apply(model, tokens(all(), slice(0, 3)), p, {}).y));
}

TEST_F(Containers, KeepFrozenParametersInTheState) {
  const nn::Layer inner = nn::chain({nn::dense(3, 4), nn::dense(4, 2)}), model = nn::frozen(inner, {"0", "1.bias"});
  const nn::Setup whole = set_up(inner), net = set_up(model);
  EXPECT_THAT(net.state.names(), ElementsAre("0.bias", "0.weight", "1.bias"));
  const Array x = noise({5, 3});
  EXPECT_TRUE(are_near(gradients_of(model, x, net), {{"1.weight", gradients_of(inner, x, whole).at("1.weight")}}));
  EXPECT_TRUE(are_near(nn::from_state_dict(model, whole.parameters).state, net.state, 0));
  EXPECT_THAT([&] { nn::apply(model, x, whole.parameters, {}); }, ThrowsWith<ValueError>("0.weight", "frozen"));
  EXPECT_THAT([&] { nn::frozen(inner, {"0.w"}); }, ThrowsWith<ValueError>("\"0.w\""));
}

TEST_F(Containers, ReportNamesThatNoLayerUses) {
  const nn::Layer model = nn::chain({nn::stateful(nn::gru_cell(2, 3)), nn::dropout(0.5), nn::batch_norm(3)});
  nn::Setup net = set_up(model);
  net.state = nn::apply(model, noise({4, 2}), net.parameters, net.state).state;
  net.state["0.initial_hidden"] = zeros({3});
  EXPECT_THAT(nn::unused_names(model, net.parameters, net.state), testing::IsEmpty());
  Tree dict = net.parameters;
  dict.update(net.state);
  dict.erase("1.key");
  EXPECT_TRUE(nn::from_state_dict(model, dict).state.contains("1.key"));

  net.parameters["2.wieght"] = net.state["0.inital_hidden"] = dict["2.running_varr"] = zeros({3});
  EXPECT_THAT(nn::unused_names(model, net.parameters, net.state), ElementsAre("2.wieght", "0.inital_hidden"));
  dict.erase("2.running_var");
  EXPECT_THAT([&] { nn::from_state_dict(model, dict); },
              ThrowsWith<ValueError>("lacks \"2.running_var\"", "uses \"2.running_varr\""));
  dict["2.bias"] = zeros({4});
  EXPECT_THAT([&] { nn::from_state_dict(model, dict); }, ThrowsWith<ShapeError>("2.bias", "[4]", "[3]"));
}

TEST_F(Containers, ComputeInHalvesAndKeepGradientsInFloats) {
  const nn::Layer inner =
      nn::chain({nn::conv(2, 4, {3}), nn::batch_norm(4), nn::flatten(), nn::frozen(nn::dense(12, 2))});
  const nn::Layer probe = nn::activation([](const Array& x) {
    EXPECT_EQ(x.dtype(), bf16);
    return x;
  });
  const nn::Layer model = nn::mixed_precision(nn::named_chain({{"", inner}, {"probe", probe}}));
  const nn::Setup net = set_up(model);
  const Array x = noise({6, 2, 5});
  const nn::Output out = nn::apply(model, x, net.parameters, net.state),
                   exact = nn::apply(inner, x, net.parameters, net.state);
  EXPECT_EQ(out.y.dtype(), f32);
  EXPECT_EQ(out.state.at("1.running_var").dtype(), f32);
  EXPECT_TRUE(are_near(out.state, exact.state, 1e-2));
  const Tree gradients = gradients_of(model, x, net);
  EXPECT_EQ(gradients.at("0.weight").dtype(), f32);
  EXPECT_TRUE(are_near(gradients, gradients_of(inner, x, net), 5e-2));
}

TEST_F(Containers, SplitABatchAmongDevices) {
  const std::vector devices{device("reference,no-f64"), default_device(), cpu()};
  const nn::Layer inner = nn::transformer_block(4, 2), model = nn::data_parallel(inner, devices);
  const nn::Setup net = set_up(model);
  for (const int rows : {7, 1}) {
    const Array x = noise({rows, 3, 4});
    EXPECT_TRUE(are_near(gradients_of(model, x, net), gradients_of(inner, x, net)));
    for (const Array& mask : {noise({rows, 1, 3, 3}), noise({3, 3})}) {
      const Arrays ys = nn::apply_many(model, {x, mask}, net.parameters, {}).ys;
      EXPECT_THAT(ys[0], IsNear(nn::apply_many(inner, {x, mask}, net.parameters, {}).ys[0]));
      EXPECT_THAT(ys[1], IsIdenticalTo(mask));
    }
  }
  const nn::Layer noisy = nn::data_parallel(nn::dropout(0.5), devices);
  const Array dropped = nn::apply(noisy, ones({3, 64}), {}, set_up(noisy).state).y;
  EXPECT_THAT(any(dropped(0) != dropped(1)) && any(dropped(1) != dropped(2)), HasElements(1));
  EXPECT_THAT([&] { nn::data_parallel(nn::stateful(nn::gru_cell(1, 1)), devices); }, ThrowsWith<ValueError>("hidden"));
}

TEST_F(Containers, RunAChildWithArraysThatTheyCompute) {
  // A hypernetwork: one layer makes the weight of another.
  const nn::Layer model({.description = "hypernetwork",
                         .children = {{"maker", nn::dense(1, 6)}, {"made", nn::dense(3, 2)}},
                         .forward_many = [](nn::Context& context, const Arrays& in) {
                           nn::Setup arrays = context.arrays_of(1);
                           arrays.parameters["weight"] = context.apply(0, in[1]).reshape({2, 3});
                           return context.apply_with(1, {in[0]}, arrays).ys;
                         }});
  const Tree p = set_up(model).parameters;
  const Array x = noise({5, 3}), task = noise({1, 1});
  EXPECT_THAT(nn::apply_many(model, {x, task}, p, {}).ys[0],
              IsNear(matmul(x, affine(task, p.under("maker")).reshape({2, 3}).T()) + p.at("made.bias")));
  EXPECT_THAT([&] { nn::apply_many(model, {noise({5, 4}), task}, p, {}); }, ThrowsWith<ShapeError>("\"made\""));
}

WEFT_QUICK_SUITE(CellMasks);

TEST_P(CellMasks, AreDrawnForEachRowOrEachStepAndOnlyInTraining) {
  const auto step = [](const nn::Context& context, const Array& x, const Arrays& /*carry*/) {
    return Arrays{x * context.mask("row") + 10 * context.mask("step")};
  };
  const nn::Cell cell({.description = "noisy",
                       .features = 16,
                       .carry = {{"hidden", {16}}},
                       .step = step,
                       .masks = {{"row", {16}, 0.5}, {"step", {16}, 0.75, true}}});
  const nn::Layer model = nn::recurrence(cell, {.return_sequence = true});
  const Array x = ones({8, 8, 16});
  const nn::Output out = nn::apply(model, x, {}, set_up(model).state);
  const Array row = remainder(out.y, 40), each = out.y - row;
  EXPECT_THAT(all(row == row(all(), slice(0, 1))) && all(row == 0 || row == 2) && any(each != each(all(), slice(0, 1))),
              HasElements(1));
  EXPECT_NEAR(mean(row).item<double>(), 1, 0.3);
  EXPECT_NEAR(mean(each).item<double>(), 10, 2);
  EXPECT_THAT(any(nn::apply(model, x, {}, out.state).y != out.y), HasElements(1));
  EXPECT_THAT(nn::apply(model, x, {}, out.state, nn::Mode::test).y, IsNear(11 * x, 0));
}

TEST_P(CellMasks, HideWhatABuiltInCellsWeightsMultiply) {
  const nn::Layer plain = nn::recurrence(nn::gru_cell(3, 4)),
                  model = nn::recurrence(nn::gru_cell(3, 4, {.hidden_dropout = 1}));
  nn::Setup net = set_up(model);
  const Array x = noise({2, 5, 3}), y = nn::apply(model, x, net.parameters, net.state).y;
  EXPECT_THAT(nn::apply(model, x, net.parameters, net.state, nn::Mode::test).y,
              IsNear(nn::apply(plain, x, net.parameters, {}).y));
  EXPECT_THAT(max(abs(gradients_of(model, x, net).at("weight_hh"))), HasElements(0));
  net.parameters["weight_hh"] = zeros({12, 4});
  EXPECT_THAT(y, IsNear(nn::apply(plain, x, net.parameters, {}).y));
}

}  // namespace
}  // namespace weft::test
