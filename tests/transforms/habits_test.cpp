// What users of NumPy and PyTorch write at first.
#include <gmock/gmock.h>

#include <weft/nn.hpp>
#include <weft/weft.hpp>

namespace weft {
namespace {

using testing::ElementsAre;
using testing::HasSubstr;
using testing::ThrowsMessage;

TEST(Habits, AConstantTreeTakesBrackets) {
  const auto loss = [](const Tree& p) { return sum(p["w"] * p["w"]); };
  EXPECT_THAT(value_and_grad(loss, {{"w", asarray<float>({1, 2}, cpu())}}).second["w"].to_vector<float>(),
              ElementsAre(2, 4));
  EXPECT_THAT([&] { loss({{"v", zeros({1}, f32, cpu())}}); }, ThrowsMessage<IndexError>(HasSubstr("v")));
}

TEST(Habits, AShapeUnpacksIntoAsManyNamesAsItHasAxes) {
  static_assert(sizeof(Shape) == sizeof(detail::IntegerList<std::int64_t>));
  const Shape shape{2, 3};
  const auto [rows, columns] = shape.unpack<2>();
  EXPECT_EQ(rows * 10 + columns, 23);
  EXPECT_THAT([&] { shape.unpack<3>(); }, ThrowsMessage<ShapeError>(HasSubstr("has 2 axes, not 3")));
}

TEST(Habits, AChainTakesFunctionsAmongItsLayers) {
  const nn::Layer model = nn::chain({nn::flatten(), nn::relu, weft::sqrt, [](const auto& x) { return x + 1; }});
  EXPECT_THAT(nn::apply(model, asarray<float>({-1, 9}, cpu()).reshape({1, 2}), {}, {}).y.to_vector<float>(),
              ElementsAre(1, 4));
  EXPECT_THAT(to_string(model), HasSubstr("activation(relu)"));
}

TEST(Habits, VjpTakesGenericLambdasAndOverloadedNames) {
  const Array x = asarray<float>({3}, cpu()), one = ones_like(x);
  EXPECT_EQ(vjp([](const auto& y) { return y * y; }, x).second(one).item<float>(), 6);
  EXPECT_EQ(vjp([](const auto& y) { return std::vector{y[0] * y[1]}; }, {x, one}).second({one})[1].item<float>(), 3);
  EXPECT_EQ(vjp([](const auto& y) { return std::vector{-y[0]}; }, {x}).second({one})[0].item<float>(), -1);
  EXPECT_EQ(vjp([](const Array& y) { return 2 * y; }, {x}).second(one).item<float>(), 2);
  EXPECT_EQ(vjp(weft::square, x).second(one).item<float>(), 6);
}

}  // namespace
}  // namespace weft
