// The array functions that models need. The expected values are NumPy's, or closed forms.
#include <cmath>

#include "support/quick_devices.hpp"
#include "transforms/differences.hpp"

namespace weft::test {
namespace {

WEFT_QUICK_SUITE(ModelFunctions);

TEST_P(ModelFunctions, PadInEachMode) {
  const Array x = array_of({1, 2, 3}, i16);
  EXPECT_THAT(pad(x, {{2, 1}}, {.value = -7}), HasElements(-7, -7, 1, 2, 3, -7));
  EXPECT_THAT(pad(x, {{2, 1}}, {PadMode::edge}), HasElements(1, 1, 1, 2, 3, 3));
  EXPECT_THAT(pad(x, {{5, 2}}, {PadMode::reflect}), HasElements(2, 1, 2, 3, 2, 1, 2, 3, 2, 1));
  EXPECT_THAT(pad(x, {{4, 2}}, {PadMode::symmetric}), HasElements(3, 3, 2, 1, 1, 2, 3, 3, 2));
  EXPECT_THAT(pad(x, {{4, 1}}, {PadMode::wrap}), HasElements(3, 1, 2, 3, 1, 2, 3, 1));
  EXPECT_THAT(pad(counting({2, 2}), {{1, 0}, {1, 1}}, {PadMode::wrap}),
              HasElements(3, 2, 3, 2, 1, 0, 1, 0, 3, 2, 3, 2));
  EXPECT_THAT(pad(flip(counting({2, 2}).T()), {{1, 0}, {0, 1}}), HasElements(0, 0, 0, 3, 1, 0, 2, 0, 0));
  EXPECT_THAT(pad(counting({1, 1}), {{1, 0}, {0, 1}}, {.value = 5}), HasElements(5, 5, 0, 5));
  EXPECT_THAT(pad(zeros({2, 0}), {{1, 0}}, {.value = 5}), HasElements(5, 5));
  EXPECT_FALSE(shares_memory(pad(x, {}, {PadMode::wrap}), x));
  const Array large = counting({70, 150}), expected = zeros({73, 153});
  expected(slice(1, 71), slice(3, 153)) = large;
  EXPECT_THAT(pad(large, {{1, 2}, {3, 0}}), IsIdenticalTo(expected));

  EXPECT_THAT([&] { pad(x, {{-1, 0}}); }, ThrowsWith<ValueError>("pad", "-1"));
  EXPECT_THAT([&] { pad(x, {{1, 1}, {1, 1}}); }, ThrowsWith<ShapeError>("2 widths", "[3]"));
  EXPECT_THAT([&] { pad(zeros({0}), {{1, 1}}, {PadMode::edge}); }, ThrowsWith<ShapeError>("nothing to repeat"));
}

TEST_P(ModelFunctions, SlideWindowsWithNoCopy) {
  EXPECT_THAT(sliding_windows(counting({8}), {2}, {.stride = {2}, .dilation = {3}}), HasElements(0, 3, 2, 5, 4, 7));
  const Array squares = sliding_windows(counting({3, 1, 3}), {2, 2}, {.axes = {2, 0}});
  EXPECT_EQ(squares.shape(), (Shape{2, 1, 2, 2, 2}));
  EXPECT_THAT(squares(1, 0, 1), HasElements(4, 7, 5, 8));
  const Array x = counting({400});
  reset_stats();
  const std::int64_t before = stats().live_bytes;
  EXPECT_THAT(mean(sliding_windows(x, {101}), 1), IsIdenticalTo(x(slice(50, 350))));
  EXPECT_LT(stats().peak_bytes - before, 300 * 101);
  EXPECT_THAT([&] { sliding_windows(x, {401}); }, ThrowsWith<ShapeError>("[401]", "[400]"));
  EXPECT_THAT([&] { sliding_windows(x, {2, 2}); }, ThrowsWith<ShapeError>("[2, 2]", "[400]"));
}

TEST_P(ModelFunctions, SplitIntoViews) {
  const Array x = counting({2, 4});
  EXPECT_THAT(split(x, 2, -1)[1], HasElements(2, 3, 6, 7));
  EXPECT_THAT(split_with_sizes(x, {1, 0, 3}, 1)[2], HasElements(1, 2, 3, 5, 6, 7));
  EXPECT_TRUE(shares_memory(split(x, 2)[1], x));
  EXPECT_THAT([&] { split(x, 3, 1); }, ThrowsWith<ShapeError>("3 equal parts", "[2, 4]"));
  EXPECT_THAT([&] { split_with_sizes(x, {4, 1}, 1); }, ThrowsWith<ShapeError>("[4, 1]", "[2, 4]"));
}

TEST_P(ModelFunctions, SumProductsInEinsteinsNotation) {
  const Array a = counting({2, 3}), b = counting({3, 2}), cube = counting({2, 2, 2});
  EXPECT_THAT(einsum("ij,jk", {a, b}), HasElements(10, 13, 28, 40));
  EXPECT_THAT(einsum("ij, jk -> ki", {a, b}), HasElements(10, 28, 13, 40));
  EXPECT_THAT(einsum("ba", {a}), HasElements(0, 3, 1, 4, 2, 5));
  EXPECT_THAT(einsum("iji->j", {cube}), HasElements(5, 9));
  EXPECT_THAT(einsum("...ii->...i", {cube}), HasElements(0, 3, 4, 7));
  EXPECT_THAT(einsum("i,j", {a(0), b(1)}), HasElements(0, 0, 2, 3, 4, 6));
  EXPECT_THAT(einsum("ij,ij->i", {a, a(slice(1, 2))}), HasElements(14, 50));
  EXPECT_THAT(einsum("i...,...->...", {cube, b(1)}), HasElements(8, 18, 16, 30));
  EXPECT_THAT(einsum("ij,kl,jk,->", {a, a, b, full({}, 2)}), HasElements(2 * (38 * 3 + 53 * 12)));
  EXPECT_THAT(einsum("ij,jk", {zeros({1, 0}), zeros({0, 2})}), HasElements(0, 0));
  EXPECT_THAT(einsum("i,i", {full({3}, 10, i8), full({3}, 5, i8)}), IsIdenticalTo(full({}, 150 - 256, i8)));
  EXPECT_FALSE(shares_memory(einsum("ij->ij", {a}), a));
  EXPECT_TRUE(matches_differences([](const Arrays& in) { return Arrays{einsum("iij,bj,b->bi", in)}; },
                                  {strided({2, 2, 3}, 1), strided({4, 3}, 2), strided({4}, 3)}));

  EXPECT_THAT([&] { einsum("ij,jk", {a, a}); }, ThrowsWith<ShapeError>("[2, 3]", "for j"));
  EXPECT_THAT([&] { einsum("ii", {a}); }, ThrowsWith<ShapeError>("[2, 3]"));
  EXPECT_THAT([&] { einsum("ijk", {a}); }, ThrowsWith<ShapeError>("ijk", "[2, 3]"));
  for (const char* bad : {"ij,j", "i.j", "ij->k", "ij->ii", "ij->i->j", "...j->j", "i\xC3\xA9", "ij>"})
    EXPECT_THAT([&] { einsum(bad, {a}); }, ThrowsWith<ValueError>("einsum")) << bad;
}

// Long lines are searched by blocks. These have many ties, a rest after the last block, and blocks of NaN alone.
TEST(TopK, OfLongLinesAreTheFirstOfTheirSortedOrder) {
  const DeviceScope scope(cpu());
  const Array few = Rng(1).integers(-30, 30, {24, 3001}, i32), noise = Rng(2).normal({24, 3001});
  const Array place = arange(3001), is_late = place >= 2990 && place < 2996;
  const Array odd = where(is_late, HUGE_VAL, where(place < 2999, std::nan(""), noise));
  for (const Array& x : {few, noise + place, odd, where(few > 28, odd, few * 0.0), few > 28}) {
    for (const bool largest : {true, false}) {
      for (const std::int64_t k : {1, 7, 40}) {
        const Array expected = argsort(x, 1, largest)(all(), slice(0, k));
        EXPECT_THAT(top_k(x, k, 1, largest).indices, IsIdenticalTo(expected)) << x.dtype() << largest << k;
        EXPECT_THAT(top_k(x.T(), k, 0, largest).indices, IsIdenticalTo(expected.T())) << x.dtype() << largest << k;
      }
    }
  }
}

TEST_P(ModelFunctions, FindTheLargestAndMarkClasses) {
  const Array x = array_of({1, 5, std::nan(""), 5, -2});
  EXPECT_THAT(top_k(x, 3).indices, HasElements(2, 1, 3));
  EXPECT_THAT(top_k(x(newaxis).T(), 2, 0, false).values, HasElements(-2, 1));
  EXPECT_THAT(value_and_grad([](const Array& v) { return sum(top_k(v, 2).values); }, array_of({3, 1, 2})).second,
              HasElements(1, 0, 1));
  EXPECT_THAT([&] { top_k(x, 6); }, ThrowsWith<ValueError>("[5]", "6"));
  EXPECT_THAT(one_hot(array_of({2, 0}, u8), 3), HasElements(0, 0, 1, 1, 0, 0));
  EXPECT_THAT([&] { one_hot(array_of({-1}, i32), 3).to_vector<float>(); }, ThrowsWith<IndexError>("one_hot"));
}

TEST_P(ModelFunctions, SumExponentialsWithoutOverflow) {
  const double inf = HUGE_VAL;
  const Array x = array_of({1000, 1000, -inf, -inf, inf, 1, 0, -30, std::nan(""), 1}, {5, 2});
  const std::vector<double> found = logsumexp(x, 1).to_vector<double>();
  EXPECT_NEAR(found[0], 1000 + std::numbers::ln2, 1e-4);
  EXPECT_THAT(logsumexp(x, -1, true)(slice(1, 3)), HasElements(-inf, inf));
  EXPECT_NEAR(found[3] / std::exp(-30), 1, 1e-5);
  EXPECT_TRUE(std::isnan(found[4]));
  EXPECT_THAT(logsumexp(zeros({0})), HasElements(-inf));
  EXPECT_THAT(value_and_grad([](const Array& v) { return logsumexp(v); }, array_of({7, -inf, 7})).second,
              HasElements(0.5, 0, 0.5));
}

TEST_P(ModelFunctions, DrawClassesAndSaveTheirGenerator) {
  Rng rng(5);
  rng.uniform({1});
  const Array key = rng.key(), logits = broadcast_to(log(array_of({0.1, 0, 0.6, 0.3})) + 500, {4000, 4});
  const Array drawn = rng.categorical(logits, i32);
  EXPECT_THAT(mean(one_hot(drawn, 4), 0).to_vector<double>(),
              testing::Pointwise(testing::DoubleNear(0.03), {0.1, 0.0, 0.6, 0.3}));
  EXPECT_THAT(any(drawn == 1), HasElements(0));
  EXPECT_THAT(keyed_categorical(key, logits, i32), IsIdenticalTo(drawn));
  EXPECT_THAT(next_key(key), IsIdenticalTo(rng.key()));
  EXPECT_THAT(keyed_normal(next_key(key), {3}), IsIdenticalTo(Rng::from_key(rng.key()).normal({3})));
  EXPECT_THAT(next_key(array_of({0xFFFFFFFF, 1, 2, 3}, u32)), HasElements(0, 2, 2, 3));
  for (const double bad : {std::nan(""), -HUGE_VAL})
    EXPECT_THAT([&] { rng.categorical(full({2}, bad)).item<int>(); },
                ThrowsWith<IndexError>("categorical", "no finite"));
}

TEST_P(ModelFunctions, MultiplyNarrowNumbersInWideSums) {
  for (const std::int64_t rows : {1, 9}) {
    EXPECT_THAT(widening_matmul(full({rows, 300}, -128, i8), full({300, rows}, 255, u8)),
                IsIdenticalTo(full({rows, rows}, -128 * 255 * 300, i32)));
    EXPECT_THAT(widening_matmul(full({rows, 1}, 300, f16), full({1, rows}, 301, f16)),
                IsIdenticalTo(full({rows, rows}, 90300)));
  }
  EXPECT_THAT(widening_matmul(ones({3}, boolean), ones({3}, boolean)), IsIdenticalTo(full({}, 3, i32)));
  const auto squared = [](const Arrays& in) { return Arrays{widening_matmul(in[0], in[0])}; };
  EXPECT_THAT(vmap(squared)({full({2, 3}, 100, i8)})[0], HasElements(30000, 30000));
}

}  // namespace
}  // namespace weft::test
