// Composite functions keep their digits wherever their results fit, and integers are not rounded too early.
#include <numbers>
#include <weft/nn.hpp>

#include "support/arrays.hpp"
#include "support/effort.hpp"

namespace weft::test {
namespace {

using Longs = std::vector<std::int64_t>;

/// Each element is within so many of its type's last places of the expected one, whatever its size.
void expect_close(const Array& found, const std::vector<double>& expected, double ulps = 4) {
  const std::vector<double> values = found.to_vector<double>();
  ASSERT_EQ(values.size(), expected.size());
  const auto info = finfo(found.dtype());
  for (std::size_t i = 0; i < values.size(); ++i) {
    EXPECT_NEAR(values[i], expected[i], ulps * info.eps * std::max(std::abs(expected[i]), info.smallest_normal))
        << "element " << i << " of " << found.dtype();
  }
}

Array slope(const std::function<Array(const Array&)>& f, const Array& x) {
  const auto [y, pullback] = vjp(f, x);
  return pullback(ones_like(y));
}

constexpr std::pair<DType, double> extremes[]{{f32, 1},     {f32, 5e37},  {f32, 1e13},  {f32, 1e-14},
                                              {f32, 1e-36}, {f64, 1e307}, {f64, 1e-300}};

WEFT_SUITE(Range);

TEST_P(Range, NormsOfEveryOrder) {
  for (const auto& [type, unit] : extremes) {
    SCOPED_TRACE(unit);
    const Array x = array_of({3 * unit, -4 * unit, 0}, type);
    expect_close(vector_norm(x), {5 * unit});
    expect_close(matrix_norm(x.reshape({1, 3})), {5 * unit});
    expect_close(slope([](const Array& v) { return vector_norm(v); }, x), {0.6, -0.8, 0});
    expect_close(vector_norm(x, none, false, 3), {std::cbrt(91.0) * unit});
    expect_close(vector_norm(x, none, false, 200), {4 * unit});
    expect_close(vector_norm(x(slice(0, 2)), none, false, -2), {2.4 * unit});
    EXPECT_THAT(vector_norm(x, none, false, -2), HasElements(0));
  }
  expect_close(vector_norm(asarray<std::complex<float>>({{3e30F, 4e30F}})), {5e30});
  expect_close(vector_norm(full({20000}, 1e30)), {1e30 * std::sqrt(20000)}, 30);
  expect_close(vector_norm(array_of({300, 400}, f16)), {500});
  EXPECT_THAT(vector_norm(array_of({INFINITY, 1, NAN, 1, 0, 0}, {3, 2}), 1), HasElements(INFINITY, NAN, 0));
  EXPECT_THAT(slope([](const Array& v) { return vector_norm(v); }, zeros({2})), HasElements(0, 0));
}

TEST_P(Range, MeansAndSpreads) {
  for (const auto& [type, unit] : extremes) {
    SCOPED_TRACE(unit);
    const Array x = array_of({6 * unit, 6 * unit, -6 * unit, 6 * unit}, type);
    expect_close(mean(x), {3 * unit});
    expect_close(weft::std(x), {std::sqrt(27.0) * unit});
  }
  expect_close(mean(full({3, 9000}, 3e38), 1), {3e38, 3e38, 3e38}, 30);
  expect_close(mean(full({300, 9}, 3e38), 0), std::vector<double>(9, 3e38), 30);
  const Array outlier = zeros({1000});
  outlier(7) = 1e20;
  expect_close(var(outlier), {0.999e37}, 30);
  const Array level = full({1000}, 1e7 + 1);
  EXPECT_THAT(var(level), HasElements(0));
  level(7) += 1;
  expect_close(var(level), {0.999e-3}, 30);
  EXPECT_THAT(mean(array_of({INFINITY, 1, INFINITY, -INFINITY}, {2, 2}), 1), HasElements(INFINITY, NAN));
}

TEST_P(Range, StatisticsOfLargeIntegers) {
  constexpr std::int64_t top = std::numeric_limits<std::int64_t>::max();
  expect_close(weft::std(asarray(Longs{top - 2, top, top - 1})), {std::sqrt(2.0 / 3)});
  expect_close(var(asarray<std::uint32_t>({4'000'000'003, 4'000'000'001})), {1});
  expect_close(weft::std(asarray(Longs{top, -top})), {0x1p63});
  EXPECT_THAT(mean(asarray(Longs{top, top, -top, -top - 1})), HasElements(-0.25));
  EXPECT_THAT(mean(asarray<std::int32_t>({2'000'000'001, -2'000'000'000})), HasElements(0.5));
  expect_close(nn::softmax(asarray(Longs{top - 1, top})), {1 / (1 + std::numbers::e), 1 / (1 + 1 / std::numbers::e)});
}

TEST_P(Range, IntegersCompareExactlyWithFloats) {
  const Array seconds = asarray(Longs{1'700'000'001, 1'700'000'002, 1'700'000'003});
  EXPECT_THAT(seconds > 1'700'000'001.5, HasElements(0, 1, 1));
  EXPECT_THAT(seconds == 1'700'000'002.0, HasElements(0, 1, 0));
  EXPECT_THAT(asarray<std::int8_t>({2, 3}) <= 2.99999999, HasElements(1, 0));
  EXPECT_THAT(searchsorted(seconds, 1'700'000'001.5), HasElements(1));

  // Every pair of these, against the host's long double.
  constexpr std::int64_t top = std::numeric_limits<std::int64_t>::max();
  const Longs whole{-top - 1, -top, -16'777'217, -1, 0, 16'777'216, 16'777'217, (1L << 53) + 1, top};
  const std::vector<double> real{-INFINITY, -0x1p63, -16'777'216, -0.5, 0, 16'777'216, 0x1p53, 0x1p63, INFINITY, NAN};
  std::vector<double> below, same, left(real.size()), right(whole.size());
  for (std::size_t i = 0; i < whole.size(); ++i) {
    for (std::size_t j = 0; j < real.size(); ++j) {
      const auto a = static_cast<long double>(whole[i]), b = static_cast<long double>(real[j]);
      below.push_back(a < b);
      same.push_back(a == b);
      left[j] += a < b || std::isnan(b);
      right[i] += b <= a;
    }
  }
  const Array x = asarray(whole), column = expand_dims(x, 1);
  for (const DType type : {f32, f64}) {
    const Array y = array_of(real, type);
    EXPECT_THAT(column < y, HasElements(below));
    EXPECT_THAT((y >= column) && (y != column), HasElements(below));
    EXPECT_THAT(column == y, HasElements(same));
    EXPECT_THAT(searchsorted(x, y), HasElements(left));
    EXPECT_THAT(searchsorted(y, x, Side::right), HasElements(right));
    EXPECT_THAT(isin(x, y), HasElements(1, 0, 0, 0, 1, 1, 0, 0, 0));
  }
}

TEST_P(Range, Determinants) {
  const auto diagonal_of = [](const std::vector<double>& values) { return eye(std::ssize(values)) * array_of(values); };
  expect_close(det(diagonal_of({3e-23, 3e-23, 1e30})), {9e-16});
  expect_close(det(diagonal_of({1e30, -1e30, 1e-35})), {-1e25});
  expect_close(det(array_of({1e-30, 1e-30, 1e30, 2e30}, {2, 2})), {1});
  expect_close(slogdet(array_of({3e38, 3e38, -3e38, 3e38}, {2, 2})).logabsdet, {std::log(18e76)});
  EXPECT_THAT(det(diagonal_of({1e30, 1e30, 1})), HasElements(INFINITY));
  if (compiles_slowly() || GetParam().starts_with("reference")) return;
  std::vector<double> many(400, 1.375);
  std::fill_n(many.begin(), 2, 0x1p-90);
  expect_close(det(diagonal_of(many)), {std::pow(1.375, 398) * 0x1p-180}, 100);
}

TEST_P(Range, ActivationsKeepTheirTails) {
  for (const DType type : {f16, bf16, f32, f64}) {
    const Array x = array_of({-90, -30, -12, -6, -4, -3, -0.5, 0, 2, 9}, type);
    const auto check = [&](Array (*activation)(const Array&), double (*truth)(double), double ulps) {
      std::vector<double> expected = x.to_vector<double>();
      std::ranges::transform(expected, expected.begin(), truth);
      expect_close(activation(x), expected, itemsize(type) == 2 ? 0.51 : ulps);
    };
    check(nn::sigmoid, [](double v) { return 1 / (1 + std::exp(-v)); }, 4);
    check(nn::silu, [](double v) { return v / (1 + std::exp(-v)); }, 4);
    check(nn::softplus, [](double v) { return std::log1p(std::exp(v)); }, 4);
    // The function multiplies an error in its argument by the argument's square.
    check(nn::gelu, [](double v) { return v * std::erfc(-v / std::numbers::sqrt2) / 2; }, 1000);
  }
  expect_close(nn::log_softmax(array_of({-30, 0, -40})), {-30, -std::exp(-30) - std::exp(-40), -40});
  expect_close(nn::log_softmax(array_of({5, 5})), {-std::numbers::ln2, -std::numbers::ln2});
}

TEST_P(Range, LayerNormOfNearlyConstantAndOfHugeRows) {
  const auto normalised = [](const Array& x, double epsilon) {
    return nn::apply(nn::layer_norm(3, {.epsilon = epsilon, .affine = false}), x, {}, {}).y;
  };
  const double low = -std::sqrt(0.5), high = std::sqrt(2.0);
  expect_close(normalised(array_of({1e7, 1e7, 1e7 + 1}), 0), {low, low, high});
  expect_close(normalised(array_of({-3e38, -3e38, 3e38}), 1e-5), {low, low, high});
  expect_close(normalised(array_of({1e-30, 1e-30, 2e-30}), 0), {low, low, high});
  EXPECT_THAT(abs(normalised(full({3}, 12345.678), 1e-5)), HasElements(0, 0, 0));
}

TEST_P(Range, OtherComposites) {
  expect_close(cross(array_of({300, 300, 0}, f16), array_of({300, 301, 0}, f16)), {0, 0, 300});
  expect_close(real(sign(asarray<std::complex<float>>({{3e38F, 3e38F}}))), {std::sqrt(0.5)});
  expect_close(nn::clip_by_norm({{"g", array_of({3e38, 3e38})}}, 1e-6).at("g"),
               {1e-6 * std::sqrt(0.5), 1e-6 * std::sqrt(0.5)});
}

TEST(Shapes, CountNegativeAxesFromTheEndAndRefuseOthers) {
  Shape shape{2, 64};
  EXPECT_EQ(shape[-1], 64);
  shape[-2] = 3;
  EXPECT_EQ(shape[0], 3);
  EXPECT_THAT([&] { return shape[2]; }, ThrowsWith<IndexError>("axis 2", "2 axes"));
  EXPECT_THAT([&] { return shape[-3]; }, ThrowsWith<IndexError>("axis -3"));
  EXPECT_THROW(shape[SIZE_MAX], IndexError);
  EXPECT_THROW(Shape().back(), IndexError);
}

}  // namespace
}  // namespace weft::test
