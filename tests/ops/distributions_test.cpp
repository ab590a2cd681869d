// Draws against their distributions' closed forms. The bounds are some five standard errors.
#include <cmath>

#include "support/quick_devices.hpp"
#include "transforms/differences.hpp"

namespace weft::test {
namespace {

constexpr std::int64_t draws = 200'000;

class Distributions : public testing::Test {
  DeviceScope scope_{cpu()};
};

void expect_moments(const Array& x, double expected_mean, double variance, double kurtosis) {
  const Array wide = x.astype(f64);
  EXPECT_NEAR(mean(wide).item<double>(), expected_mean, 5 * std::sqrt(variance / draws));
  EXPECT_NEAR(var(wide).item<double>() / variance, 1, 5 * std::sqrt((kurtosis - 1) / draws));
}

void expect_share(const Array& happened, double chance) {
  EXPECT_NEAR(mean(happened.astype(f64)).item<double>(), chance, 5 * std::sqrt(chance * (1 - chance) / draws) + 1e-12);
}

TEST_F(Distributions, ExponentialAndGamma) {
  Rng rng(1);
  expect_moments(rng.exponential({draws}), 1, 1, 9);
  for (const double a : {0.05, 1.0, 2.5, 1e6}) expect_moments(rng.gamma(a, {draws}), a, a, 3 + 6 / a);
  expect_share(rng.gamma(0.5, {draws}, f64) < 0.3, std::erf(std::sqrt(0.3)));
  expect_share(rng.gamma(2, {draws}, f64) > 5, 6 * std::exp(-5.0));
  EXPECT_THAT(rng.gamma(array_of({0, -1, NAN, INFINITY})), HasElements(NAN, NAN, NAN, NAN));
  EXPECT_THAT([&] { rng.gamma(0, {1}); }, ThrowsWith<ValueError>("positive"));
  EXPECT_THROW(value_and_grad([&](const Array& a) { return rng.gamma(a); }, ones({})), ValueError);
}

TEST_F(Distributions, Poisson) {
  Rng rng(2);
  for (const double rate : {0.2, 9.9, 10.0, 2000.0, 1e14})
    expect_moments(rng.poisson(rate, {draws}), rate, rate, 3 + 1 / rate);
  const Array counts = rng.poisson(12, {draws}).eval();
  double chance = std::exp(-12.0);
  for (int k = 0; k < 30; chance *= 12.0 / ++k) expect_share(counts == k, chance);
  EXPECT_THAT(rng.poisson(0, {2}), HasElements(0, 0));
  EXPECT_THAT([&] { rng.poisson(array_of({1, -1})).to_vector<int>(); }, ThrowsWith<IndexError>("negative"));
  EXPECT_THAT([&] { rng.poisson(1e10, {1}, i32).to_vector<int>(); }, ThrowsWith<IndexError>("too large for i32"));
}

TEST_F(Distributions, Choice) {
  Rng rng(3);
  const Array weights = array_of({0, 1, 0, 3, 0}),
              picks = rng.choice(counting({5}), draws, {.weights = weights}).eval();
  expect_share(picks == 1, 0.25);
  expect_share(picks == 1 || picks == 3, 1);
  EXPECT_THAT(sort(rng.choice(counting({5}), 5, {.replace = false})), HasElements(0, 1, 2, 3, 4));
  EXPECT_THAT(sort(rng.choice(counting({1, 5}), 2, {false, weights, 1})), HasElements(1, 3));
  int heavy_first = 0;
  for (int i = 0; i < 400; ++i)
    heavy_first += rng.choice(counting({5}), 2, {false, weights})(0).item<int>() == 3 ? 1 : 0;
  EXPECT_NEAR(heavy_first, 300, 44);
  EXPECT_THAT([&] { rng.choice(counting({5}), 6, {false}); }, ThrowsWith<ValueError>("without replacement"));
  EXPECT_THAT([&] { rng.choice(weights, 3, {false, weights}).to_vector<int>(); }, ThrowsWith<IndexError>("too few"));
}

Array random_walks(Rng& rng, std::int64_t count) {
  const Kernel walk("walk", [](const Ref& out, const Ref& key) {
    KernelRng random(key, global_id());
    Value place(0, f32);
    for_(0, 6, [&](const Value&) { if_(random.uniform() < 0.5, [&] { place += random.normal(); }); });
    out(global_id()) = place;
  });
  const Array out = empty({count});
  walk({{count}}, out, rng.draw_key());
  return out;
}

TEST_F(Distributions, InsideAKernel) {
  Rng rng(4);
  const Array first = random_walks(rng, draws), second = random_walks(rng, draws);
  expect_moments(first, 0, 3, 3.5);
  expect_moments(first - second, 0, 6, 3.25);
  expect_share(first == 0, 1.0 / 64);
}

WEFT_QUICK_SUITE(Draws);

TEST_P(Draws, AreTheSameOnEveryDevice) {
  const auto some = [] {
    Rng rng(5);
    return concat({rng.exponential({9}), rng.gamma(0.7, {9}), rng.poisson(30, {9}).astype(f32), random_walks(rng, 9)});
  };
  const Array found = some();
  const DeviceScope scope(cpu());
  EXPECT_LE(distance(found.to(cpu()), some()), 1e-6);
}

}  // namespace
}  // namespace weft::test
