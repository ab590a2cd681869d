// Image layers, transformers and losses against PyTorch's.
#include "nn/support.hpp"

namespace weft::test {
namespace {

/// Compares the output, and the gradients for the parameters and the input. `others` names further inputs.
nn::Outputs compare(const std::string& name, const nn::Layer& layer, const std::vector<std::string>& others = {}) {
  SCOPED_TRACE(name);
  const Tree expected = from_generator(name, "layers");
  const nn::Setup net = nn::from_state_dict(layer, expected.under("module"));
  Tree given = net.parameters, wanted = expected.under("gradient");
  given["x"] = expected.at("x");
  wanted["x"] = expected.at("x_gradient");
  const auto run = [&](const Tree& p) {
    Arrays inputs{p.at("x")};
    for (const std::string& other : others) inputs.push_back(other.empty() ? Array() : expected.at(other));
    return nn::apply_many(layer, inputs, p, net.state);
  };
  nn::Outputs out = run(given);
  EXPECT_THAT(out.ys[0], IsNear(expected.at("y")));
  const auto loss = [&](const Tree& p) { return sum(run(p).ys[0] * expected.at("cotangent")); };
  EXPECT_TRUE(are_near(value_and_grad(loss, given).second, wanted));
  return out;
}

WEFT_QUICK_SUITE(LikePyTorch);

TEST_P(LikePyTorch, ConvolutionsWithEachKindOfPadding) {
  compare("same", nn::conv(4, 3, {4, 3}, {.dilation = {1, 2}, .same = true}));
  compare("reflect", nn::conv(4, 2, {3, 3}, {.stride = {2}, .padding = {2, 1}, .padding_mode = PadMode::reflect}));
  compare("circular", nn::conv(2, 3, {3}, {.padding = {2}, .padding_mode = PadMode::wrap}));
  compare(
      "transposed",
      nn::conv_transpose(4, 2, {3, 3},
                         {.stride = {3, 2}, .padding = {1}, .dilation = {2}, .groups = 2, .output_padding = {2, 1}}));
}

TEST_P(LikePyTorch, Pooling) {
  compare("max_pool", nn::max_pool({3, 2}, {.stride = {2}, .padding = {1}, .dilation = {2, 1}, .ceil_mode = true}));
  compare("max_pool_3d", nn::max_pool({2, 3, 2}, {.stride = {1}}));
  compare("mean_pool", nn::mean_pool({4, 2}, {.stride = {2}, .padding = {1, 0}, .ceil_mode = true}));
  compare("mean_pool_inside",
          nn::mean_pool({4, 3}, {.stride = {2}, .padding = {1}, .ceil_mode = true, .count_padding = false}));
  compare("adaptive_max_pool", nn::adaptive_max_pool({3, 7}));
  compare("adaptive_mean_pool", nn::adaptive_mean_pool({4, 3}));
}

TEST_P(LikePyTorch, Resizing) {
  constexpr auto linear = nn::Interpolation::linear;
  compare("nearest", nn::upsample({2, 3}));
  compare("bilinear", nn::upsample({2}, {.mode = linear}));
  compare("corners", nn::activation([](const Array& x) { return nn::resize(x, {4, 8}, {linear, true}); }));
  compare("shrunk", nn::activation([](const Array& x) { return nn::resize(x, {3, 4}); }));
  compare("pixel_shuffle", nn::pixel_shuffle(2));
}

TEST_P(LikePyTorch, Normalisations) {
  compare("group_norm", nn::group_norm(2, 4));
  compare("instance_norm", nn::instance_norm(4));
  compare("rms_norm", nn::rms_norm(5));
  const nn::Layer norm = nn::batch_norm(3, {.epsilon = 1e-3, .momentum = 0.3});
  compare("batch_norm", norm);
  const Tree expected = from_generator("batch_norm", "layers"), after = expected.under("module");
  const Tree state = nn::apply(norm, expected.at("x"), after, set_up(norm).state).state;
  EXPECT_TRUE(are_near(state, {{"running_mean", after.at("running_mean")}, {"running_var", after.at("running_var")}}));
  const nn::Output tested = nn::apply(norm, expected.at("x"), after, state, nn::Mode::test);
  EXPECT_THAT(tested.y, IsNear((expected.at("x") - state.at("running_mean")) / sqrt(state.at("running_var") + 1e-3) *
                                   after.at("weight") +
                               after.at("bias")));
  EXPECT_TRUE(are_near(tested.state, state, 0));
}

TEST_P(LikePyTorch, Transformers) {
  compare("heads", nn::multi_head_attention(8, 2), {"mask", "source"});
  compare("encoder", nn::transformer_block(8, 2, {.hidden = 6}));
  compare("causal_encoder",
          nn::transformer_block(
              8, 4,
              {.attention = {.causal = true, .bias = false}, .hidden = 6, .activation = nn::gelu, .norm_first = true}));
  const nn::Layer decoder =
      nn::transformer_block(8, 2, {.attention = {.causal = true}, .hidden = 6, .cross_attention = true});
  EXPECT_EQ(compare("decoder", decoder, {"", "source", "mask"}).ys.size(), 4U);
}

TEST_P(LikePyTorch, LossesOfEachExampleAndWithWeights) {
  using nn::Reduction;
  const Tree expected = from_generator("losses", "layers");
  const Array &labels = expected.at("given_labels"), &targets = expected.at("targets"),
              &weights = expected.at("weights");
  const std::map<std::string, std::function<Array(const Array&)>> functions{
      {"squares", [&](const Array& z) { return nn::mse_loss(z, targets, Reduction::none); }},
      {"absolute", [&](const Array& z) { return nn::l1_loss(z, targets, Reduction::sum); }},
      {"huber", [&](const Array& z) { return nn::huber_loss(z, targets, Reduction::mean, 2); }},
      {"binary",
       [&](const Array& z) { return nn::binary_cross_entropy_with_logits(z, targets, {weights, Reduction::none}); }},
      {"weighted", [&](const Array& z) { return nn::cross_entropy(z, labels, {0.1, 1, weights}); }},
      {"each", [&](const Array& z) { return nn::cross_entropy(z, labels, {0, 1, weights, Reduction::none}); }},
      {"probabilities", [&](const Array& z) { return nn::cross_entropy(z, targets, {0.2, none, weights}); }},
      {"gelu_tanh", nn::gelu_tanh}};
  for (const auto& [name, function] : functions) {
    const auto [y, pullback] = vjp(function, expected.at("x"));
    EXPECT_THAT(y, IsNear(expected.at(name))) << name;
    EXPECT_THAT(pullback(ones_like(y)), IsNear(expected.at(name + ".gradient"))) << name;
  }
}

TEST(ImageLayers, TakeEmptyBatches) {
  const nn::Layer model = nn::chain({nn::conv(2, 4, {3, 3}), nn::batch_norm(4), nn::max_pool({2}),
                                     nn::conv_transpose(4, 4, {2, 2}), nn::group_norm(2, 4), nn::upsample({2}),
                                     nn::mean_pool({2}), nn::adaptive_mean_pool({2}), nn::flatten(), nn::dense(16, 3)});
  const nn::Setup net = set_up(model);
  const auto loss = [&](const Tree& p) {
    const nn::Output out = nn::apply(model, zeros({0, 2, 6, 6}), p, net.state);
    EXPECT_EQ(out.y.shape(), (Shape{0, 3}));
    EXPECT_TRUE(are_near(out.state, net.state, 0));
    return sum(out.y);
  };
  EXPECT_THAT(nn::global_norm(value_and_grad(loss, net.parameters).second), HasElements(0));
  const nn::Layer block = nn::transformer_block(4, 2, {.attention = {.rotary = nn::RotaryOptions()}});
  for (const Shape& shape : {Shape{0, 3, 4}, Shape{2, 0, 4}})
    EXPECT_EQ(nn::apply(block, zeros(shape), set_up(block).parameters, {}).y.shape(), shape);
}

TEST(ImageLayers, NameThemselvesAndTheShapesThatDoNotFit) {
  const DeviceScope scope(device("reference"));
  const auto applying = [](const nn::Layer& layer, const Shape& shape) {
    return [=] {
      const nn::Layer model = nn::named_chain({{"inner", layer}});
      const nn::Setup net = set_up(model);
      nn::apply(model, ones(shape), net.parameters, net.state);
    };
  };
  EXPECT_THAT(applying(nn::conv(3, 4, {3, 3}), {1, 2, 5, 5}),
              ThrowsWith<ShapeError>("\"inner\", conv(3, 4", "[1, 2, 5, 5]", "[4, 3, 3, 3]"));
  EXPECT_THAT(applying(nn::conv(3, 4, {3, 3}), {3, 5, 5}), ThrowsWith<ShapeError>("\"inner\"", "a batch"));
  EXPECT_THAT(applying(nn::conv(3, 4, {5}, {.padding = {1}}), {1, 3, 2}),
              ThrowsWith<ShapeError>("\"inner\"", "[5]", "larger", "[1, 3, 2]"));
  EXPECT_THAT(applying(nn::conv_transpose(1, 1, {1}, {.padding = {2}}), {1, 1, 2}),
              ThrowsWith<ShapeError>("\"inner\"", "no output"));
  EXPECT_THAT(applying(nn::max_pool({4, 4}), {1, 1, 3, 9}),
              ThrowsWith<ShapeError>("\"inner\", max_pool", "[1, 1, 3, 9]"));
  EXPECT_THAT(applying(nn::mean_pool({2, 2}), {1, 1, 4}), ThrowsWith<ShapeError>("\"inner\"", "[2, 2]", "[1, 1, 4]"));
  EXPECT_THAT(applying(nn::batch_norm(3), {2, 4, 5}), ThrowsWith<ShapeError>("\"inner\", batch_norm(3)", "[2, 4, 5]"));
  EXPECT_THAT(applying(nn::batch_norm(3), {1, 3}), ThrowsWith<ShapeError>("\"inner\"", "more than one"));
  EXPECT_THAT(applying(nn::pixel_shuffle(2), {1, 6, 2, 2}), ThrowsWith<ShapeError>("\"inner\"", "[1, 6, 2, 2]"));
  EXPECT_THAT([] { nn::conv(4, 6, {3}, {.groups = 4}); }, ThrowsWith<ShapeError>("nn::conv", "4 groups", "6 channels"));
  EXPECT_THAT([] { nn::group_norm(4, 6); }, ThrowsWith<ShapeError>("nn::group_norm", "4 groups", "6 channels"));
  EXPECT_THAT([] { nn::conv(1, 1, {3, 3}, {.stride = {1, 0}}); }, ThrowsWith<ValueError>("stride", "[1, 0]"));
  EXPECT_THAT([] { nn::conv(1, 1, {3, 3}, {.padding = {1, 1, 1}}); }, ThrowsWith<ValueError>("padding", "2 axes"));
  EXPECT_THAT([] { nn::pool_max(ones({1, 1, 4}), {2}, {.padding = {2}}); }, ThrowsWith<ValueError>("half"));
}

}  // namespace
}  // namespace weft::test
