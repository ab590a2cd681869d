// Statistics and special functions. The expected values are worked by hand, or are closed forms or the C library's.
#include <cmath>
#include <numbers>

#include "support/quick_devices.hpp"
#include "transforms/differences.hpp"

namespace weft::test {
namespace {

WEFT_QUICK_SUITE(Describing);

// Equal bins are found by a division. The points lie on the edges, beside them, and far outside.
TEST_P(Describing, EqualBinsHoldWhatTheirEdgesSay) {
  for (const auto& [low, high] : {std::pair(-1.0, 1.0), {0.1, 0.7}, {1000.0, 1001.0}, {1e6, 1e6 + 1}, {-3e38, 3e38}}) {
    constexpr std::int64_t bins = 37;
    const Array edges = linspace(low, high, bins + 1), far = array_of({NAN, HUGE_VAL, -HUGE_VAL, 3.3e38, -3.3e38});
    const Array x = concat({edges, nextafter(edges, HUGE_VAL), nextafter(edges, -HUGE_VAL), far});
    const std::vector<double> bounds = edges.to_vector<double>();
    std::vector<double> expected(bins);
    for (const double point : x.to_vector<double>()) {
      if (!(point >= bounds.front() && point <= bounds.back())) continue;
      ++expected[std::min<std::int64_t>(std::ranges::upper_bound(bounds, point) - bounds.begin(), bins) - 1];
    }
    EXPECT_THAT(histogram(x, bins, {{low, high}}).counts, HasElements(expected)) << low;
  }
}

TEST_P(Describing, HistogramsCloseTheLastBinAndLeaveOutTheRest) {
  const Array x = array_of({0, 1, 1, 2.5, 4, 5, -1, NAN}, Shape{2, 4});
  EXPECT_THAT(histogram(x, array_of({0, 1, 2, 4})).counts, HasElements(1, 2, 2));
  EXPECT_THAT(histogram(x, 2, {{0, 4}}, counting({2, 4})).counts, HasElements(3, 7));
  const auto [counts, edges] = histogram(array_of({3, 7, 4}, i16), 2);
  EXPECT_THAT(counts, HasElements(2, 1));
  EXPECT_THAT(edges, HasElements(3, 5, 7));
  EXPECT_THAT(histogram(array_of({2, 2}), 1).edges, HasElements(1.5, 2.5));
  EXPECT_THAT(histogram(zeros({0}), 2).counts, HasElements(0, 0));
  EXPECT_THAT([&] { histogram(x); }, ThrowsWith<ValueError>("finite"));
  EXPECT_THAT([&] { histogram(x, array_of({1, 0})).counts.to_vector<int>(); }, ThrowsWith<IndexError>("must rise"));

  EXPECT_THAT(bincount(array_of({1, 3, 1}, u8)), HasElements(0, 2, 0, 1));
  EXPECT_THAT(bincount(array_of({1, 0, 1}, i32), 3, array_of({0.5, 2, 1})), HasElements(2, 1.5, 0));
  EXPECT_THAT([] { bincount(array_of({1, -2}, i32)); }, ThrowsWith<ValueError>("-2"));
  EXPECT_THROW(bincount(ones({2})), TypeError);
}

TEST_P(Describing, QuantilesInterpolateAndPassNaNOn) {
  const Array x = array_of({9, 1, 5, 3, 2, NAN, 0, 1, INFINITY, 4, INFINITY, INFINITY}, Shape{3, 4});
  EXPECT_THAT(median(x, 1), HasElements(4, NAN, INFINITY));
  EXPECT_THAT(quantile(x(0), std::vector{0.0, 0.25, 1.0}), HasElements(1, 2.5, 9));
  EXPECT_THAT(median(array_of({1, 2}, i32)), HasElements(1.5));
  EXPECT_EQ(quantile(counting({2, 3, 4}), 0.5, {2, 0}, true).shape(), (Shape{1, 3, 1}));
  EXPECT_THAT(quantile(counting({2, 3, 4}), 0.5, {2, 0}), HasElements(7.5, 11.5, 15.5));
  EXPECT_THAT([&] { quantile(x, 50); }, ThrowsWith<ValueError>("from 0 to 1"));
  EXPECT_THROW(median(zeros({0})), ShapeError);
  EXPECT_THAT(nansum(array_of({1, NAN, 2})), HasElements(3));
  EXPECT_THAT(nanmean(array_of({1, NAN, NAN, NAN}, Shape{2, 2}), 1), HasElements(1, NAN));
}

TEST_P(Describing, CovariancesLinesAndProductsOfBlocks) {
  EXPECT_THAT(cov(array_of({0, 1, 2, 2, 1, 0}, Shape{2, 3}) + 1e6), HasElements(1, -1, -1, 1));
  EXPECT_THAT(cov(array_of({1, 3}), 0), HasElements(1));
  const Array xp = array_of({0, 2, 2, 4}), fp = array_of({1, 3, 7, 9});
  EXPECT_THAT(interp(array_of({-INFINITY, 0, 1, 2, 3, 4, 9, NAN}), xp, fp), HasElements(1, 1, 2, 7, 8, 9, 9, NAN));
  EXPECT_THAT([&] { interp(xp, flip(xp), fp).to_vector<float>(); }, ThrowsWith<IndexError>("xp must rise"));
  EXPECT_THAT(kron(array_of({1, 2, 3, 4}, Shape{2, 2}), array_of({1, 10})), HasElements(1, 10, 2, 20, 3, 30, 4, 40));
  EXPECT_THAT(diag(array_of({1, 2}), -1), HasElements(0, 0, 0, 1, 0, 0, 0, 2, 0));
  EXPECT_THAT(diag(counting({2, 3}), 1), HasElements(1, 5));
}

/// The largest error in units of epsilon, against the expected value or `floor` if that is more.
double worst_error(Array (*f)(const Array&), long double (*truth)(long double), const Array& x, double floor) {
  const std::vector<double> in = x.to_vector<double>(), out = f(x).to_vector<double>();
  double worst = 0;
  for (std::size_t i = 0; i < in.size(); ++i) {
    const long double expected = truth(in[i]);
    const auto error =
        static_cast<double>(std::abs(out[i] - expected) / std::max<long double>(std::abs(expected), floor));
    worst = std::isnan(error) ? INFINITY : std::max(worst, error / finfo(x.dtype()).eps);
  }
  return worst;
}

long double host_erfinv(long double x) {
  long double low = 0, high = 7;
  for (int step = 0; step < 200; ++step) {
    const long double middle = (low + high) / 2;
    ((std::abs(x) < 0.5 ? std::erf(middle) < std::abs(x) : std::erfc(middle) > 1 - std::abs(x)) ? low : high) = middle;
  }
  return std::copysign(low, x);
}

long double host_digamma(long double x) {
  long double sum = 0;
  for (int steps = 0; steps < 1000; ++steps) sum -= 1 / (x + steps);
  const long double far = x + 1000;
  return sum + std::log(far) - 1 / (2 * far) - 1 / (12 * far * far) + 1 / (120 * far * far * far * far);
}

long double host_lgamma(long double x) { return std::lgamma(x); }  // NOLINT(concurrency-mt-unsafe): one thread

TEST_P(Describing, SpecialFunctionsAreAccurate) {
  for (const DType type : {f32, f64}) {
    const Array positive = concat({linspace(0.013, 12, 300, type), pow(10, linspace(-30, 30, 50, type))}).eval();
    const Array negative = linspace(-20.03, -0.011, 211, type).eval();
    const Array near_one = 1 - exp2(-arange(1, type == f32 ? 25 : 54, type));
    EXPECT_LE(worst_error(erfinv, host_erfinv, concat({linspace(-0.999, 0.999, 200, type), near_one}), 0), 4) << type;
    EXPECT_LE(worst_error(lgamma, host_lgamma, positive, 0), 6) << type;
    EXPECT_LE(worst_error(lgamma, host_lgamma, negative, 1), 12) << type;
    EXPECT_LE(worst_error(digamma, host_digamma, positive, 1), 4) << type;
    EXPECT_LE(worst_error(digamma, host_digamma, negative, 1), 12) << type;
  }
  EXPECT_THAT(erfinv(array_of({-1, -0.0, 0, 1, 2, NAN})), HasElements(-INFINITY, -0.0, 0, INFINITY, NAN, NAN));
  EXPECT_THAT(abs(lgamma(array_of({0, -3, 1, 2, INFINITY, -INFINITY, NAN}))),
              HasElements(INFINITY, INFINITY, 0, 0, INFINITY, INFINITY, NAN));
  EXPECT_THAT(digamma(array_of({0, -0.0, -3, INFINITY, NAN})), HasElements(-INFINITY, INFINITY, NAN, INFINITY, NAN));
}

TEST(DescribingRules, MatchDifferences) {
  const DeviceScope scope(device("reference"));
  const auto f = [](const Arrays& in) {
    const Array& x = in[0];
    return Arrays{median(x, 1),   quantile(x, 0.3), cov(x),           nanmean(x, 0), interp(x, sort(in[1]), in[2]),
                  kron(x, in[1]), diag(in[1], 1),   erfinv(0.99 * x), lgamma(9 * x), digamma(3 + 2 * x)};
  };
  const Arrays inputs{strided({2, 4}, 1), strided({3}, 2), strided({3}, 3)};
  EXPECT_TRUE(matches_differences(f, inputs));
  EXPECT_TRUE(matches_differences_forward(f, inputs));
  EXPECT_TRUE(matches_a_loop(f, {inputs, {strided({2, 4}, 4), strided({3}, 5), strided({3}, 6)}}, {true, true, true}));
  const Array x = array_of({0.25, 1, 2, 7, 30}, f64);
  EXPECT_LE(distance(value_and_grad([](const Array& v) { return sum(lgamma(v)); }, x).second, digamma(x)), 1e-14);
  const Array slope = value_and_grad([](const Array& v) { return erfinv(v); }, zeros({}, f64)).second;
  EXPECT_NEAR(slope.item<double>(), 0.5 / std::numbers::inv_sqrtpi, 1e-15);
}

}  // namespace
}  // namespace weft::test
