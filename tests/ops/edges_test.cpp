// Values on which array libraries have gone wrong. The answers are NumPy's, or exact.
#include <cmath>
#include <limits>
#include <random>
#include <utility>

#include "support/arrays.hpp"
#include "support/philox.hpp"

namespace weft::test {
namespace {

constexpr double not_a_number = std::numeric_limits<double>::quiet_NaN(), inf = INFINITY;
using testing::DoubleNear;
using testing::Each;

WEFT_SUITE(Edges);

TEST(Promotion, IsNumPysButNeverBringsInF64) {
  const std::vector<std::array<DType, 3>> rows{{boolean, u8, u8}, {i8, u8, i16},    {u32, i8, i64},  {u64, i64, f32},
                                               {i32, f32, f32},   {i8, f16, f16},   {i16, f16, f32}, {f16, bf16, f32},
                                               {i64, c64, c64},   {f64, c64, c128}, {u8, f64, f64}};
  for (const auto& [a, b, both] : rows) {
    EXPECT_EQ((ones({1}, a) + ones({1}, b)).dtype(), both) << a << " + " << b;
    EXPECT_EQ(result_type(b, a), both);
  }
  EXPECT_EQ((ones({1}, f16) * 0.5).dtype(), f16);
  EXPECT_EQ((3 - ones({1}, u8)).dtype(), u8);
  EXPECT_EQ((ones({1}, i64) * 0.5).dtype(), f32);
  EXPECT_EQ((ones({1}, i32) / 2).dtype(), f32);
  EXPECT_EQ(sqrt(ones({1}, i64)).dtype(), f32);
}

TEST_P(Edges, Creation) {
  EXPECT_THAT(arange(10, 0, -3, i32), HasElements(10, 7, 4, 1));
  EXPECT_EQ(arange(5, 2).size(), 0);
  EXPECT_THAT(linspace(-1, 1, 5), HasElements(-1, -0.5, 0, 0.5, 1));
  EXPECT_THAT(linspace(0.1, 0.7, 1001)(slice(none, none, 1000)), HasElements(0.1F, 0.7F));
  EXPECT_THAT(linspace(3, 9, 1), HasElements(3));
  EXPECT_THAT(linspace(-0x1.8p127, 0x1.8p127, 2), HasElements(-0x1.8p127, 0x1.8p127));
  EXPECT_EQ(arange(0x1p1023, 0x1.8p1023, 0x1p1021, f64).size(), 2);
  EXPECT_THAT(eye(2, i8), HasElements(1, 0, 0, 1));
  EXPECT_THAT(full({2}, -0.0), HasElements(-0.0, -0.0));
  EXPECT_EQ(full({}, ~std::uint64_t{0}, u64).item<std::uint64_t>(), ~std::uint64_t{0});
  EXPECT_THAT([] { arange(0, 5, 0); }, ThrowsWith<ValueError>("arange"));
  EXPECT_THAT([] { full({1}, 300, u8); }, ThrowsWith<ValueError>("300", "u8", "0 to 255"));
}

TEST_P(Edges, NothingReducesToTheIdentityAndLaunchesNothing) {
  EXPECT_THAT(prod(zeros({0})), HasElements(1));
  EXPECT_THAT(mean(zeros({0})), HasElements(not_a_number));
  EXPECT_THAT([] { max(zeros({0})); }, ThrowsWith<ShapeError>("max"));
  EXPECT_THAT([] { argmin(zeros({3, 0}), 1); }, ThrowsWith<ShapeError>("argmin"));
  const Array nothing = counting({0, 3}), matrix = counting({3, 2});
  reset_stats();
  EXPECT_EQ(matmul(nothing, matrix).eval().shape(), (Shape{0, 2}));
  EXPECT_EQ(max(nothing, 1).eval().shape(), (Shape{0}));
  EXPECT_EQ(sort(cumulative_sum(exp(nothing), 0)).eval().shape(), (Shape{0, 3}));
  EXPECT_EQ(nonzero(zeros({0, std::int64_t{1} << 40}))[1].eval().shape(), (Shape{0}));
  EXPECT_EQ(stats().launches, 0);
}

/// Divisors of every width, under numbers of every width and next to their multiples.
template <class T>
void check_long_division() {
  std::mt19937_64 bits(5);
  std::vector<T> xs, ys, quotients, remainders;
  for (int top = 0; top < 64; top += 3) {
    for (int bottom = 0; bottom < 64; ++bottom) {
      const std::uint64_t x = bottom % 2 == 0 ? ~0ULL >> top : bits() >> top;
      const std::uint64_t y = (top % 2 == 0 ? (1ULL << 63) + bits() % 2 * bits() / 2 : ~0ULL) >> bottom;
      for (const std::uint64_t near : {x, x - x % y, x - x % y - 1, 0 - x, std::uint64_t{1} << 63}) {
        const T a = static_cast<T>(near), b = static_cast<T>(std::is_signed_v<T> && bits() % 2 == 0 ? 0 - y : y);
        if (std::is_signed_v<T> && b == static_cast<T>(-1)) continue;  // the host may trap
        const bool rounds_down = a % b != 0 && std::cmp_less(a, 0) != std::cmp_less(b, 0);
        xs.push_back(a), ys.push_back(b);
        quotients.push_back(a / b - rounds_down), remainders.push_back(a % b + (rounds_down ? b : 0));
      }
    }
  }
  const Array x = asarray(xs), y = asarray(ys);
  EXPECT_EQ(floor_divide(x, y).to_vector<T>(), quotients);
  EXPECT_EQ((x % y).to_vector<T>(), remainders);
}

TEST_P(Edges, WideIntegersDivideExactly) {
  check_long_division<std::uint64_t>();
  check_long_division<std::int64_t>();
}

TEST_P(Edges, IntegersWrapAndNeverTrap) {
  const Array x = array_of({INT32_MIN, -7, 7, 5}, i32), y = array_of({-1, 3, -3, 0}, i32);
  EXPECT_THAT(abs(x), HasElements(INT32_MIN, 7, 7, 5));
  EXPECT_THAT(floor_divide(x, y), HasElements(INT32_MIN, -3, -3, 0));
  EXPECT_THAT(x % y, HasElements(0, 2, -2, 0));
  EXPECT_THAT(x >> array_of({31, 32, -1, 1}, i32), HasElements(-1, -1, 0, 2));
  EXPECT_THAT(2 - array_of({3, 0}, u8), HasElements(255, 2));
  EXPECT_THAT(sum(ones({300}, u8)), HasElements(300));
  EXPECT_EQ(sum(asarray<std::int64_t>({INT64_MAX, 2, std::int64_t{1} << 40})).item<std::int64_t>(),
            INT64_MIN + 1 + (std::int64_t{1} << 40));
  EXPECT_THAT(asarray<std::int64_t>({-1}) < asarray<std::uint64_t>({0}), HasElements(1));
  EXPECT_THAT([] { ones({1}, u8) + 300; }, ThrowsWith<ValueError>("300", "u8"));
  EXPECT_THAT(array_of({-1e20, -2.9, 3e9, not_a_number}).astype(i32), HasElements(INT32_MIN, -2, INT32_MAX, 0));
}

TEST_P(Edges, NaNInfinityAndNegativeZeroPassThrough) {
  const Array x = array_of({2.5, not_a_number, -0.0, -inf, not_a_number, 0.0, -0.0});
  EXPECT_THAT(minimum(x, 1), HasElements(1, not_a_number, -0.0, -inf, not_a_number, 0.0, -0.0));
  EXPECT_THAT(1 / x(slice(2, 4)), HasElements(-inf, -0.0));
  EXPECT_THAT(round(x), HasElements(2, not_a_number, -0.0, -inf, not_a_number, 0.0, -0.0));
  EXPECT_THAT(where(isnan(x), inf, x * 0), HasElements(0, inf, -0.0, not_a_number, inf, 0.0, -0.0));
  EXPECT_THAT(max(x), HasElements(not_a_number));
  EXPECT_THAT(argmin(x, 0), HasElements(1));
  EXPECT_THAT(sort(x), HasElements(-inf, -0.0, 0.0, -0.0, 2.5, not_a_number, not_a_number));
  EXPECT_THAT(argsort(-x), HasElements(0, 2, 5, 6, 3, 1, 4));
  EXPECT_THAT(max(full({100}, -inf).eval()), HasElements(-inf));
  EXPECT_THAT(argmin(full({100}, inf).eval(), 0), HasElements(0));
  EXPECT_THAT(sum(array_of({1, inf, 2})), HasElements(inf));
  EXPECT_THAT(matmul(array_of({inf, 1, 2, 3}, {2, 2}), array_of({1, 0, 1, 1}, {2, 2})),
              HasElements(inf, not_a_number, 5, 3));
}

TEST_P(Edges, ReductionsAreAccurateOnEveryAxis) {
  EXPECT_NEAR(var(array_of({1e4, 1e4 + 1, 1e4 + 2})).item<double>(), 2.0 / 3, 1e-6);
  EXPECT_THAT(var(array_of({1, 3, 2, 6}, {2, 2}), 1, false, 1), HasElements(2, 8));
  EXPECT_THAT(argmax(array_of({5, 5}), 0), HasElements(0));
  EXPECT_THAT(sum(array_of(std::vector<double>(5000, 1), f16)), HasElements(5000));
  EXPECT_THAT(mean(array_of(std::vector<double>(5000, 100), f16)), HasElements(100));

  // Summed one by one, these are wrong in the fourth digit, or in the second.
  const std::int64_t n = GetParam().starts_with("reference") ? 1 << 16 : 1 << 21;
  const Array tenths = array_of(std::vector<double>(3 * n, 0.1));
  const double exact = static_cast<double>(n) * 0.1F;
  EXPECT_THAT(sum(tenths.reshape({n, 3}), 0).to_vector<double>(), Each(DoubleNear(exact, 2e-6 * exact)));
  EXPECT_THAT(sum(tenths.reshape({3, n}), 1).to_vector<double>(), Each(DoubleNear(exact, 2e-6 * exact)));
}

TEST_P(Edges, MathHoldsAtTheEndsOfItsRange) {
  EXPECT_NEAR(sin(array_of({1e10})).item<double>(), -0.48750603, 1.2e-7);
  EXPECT_FLOAT_EQ(expm1(array_of({1e-10})).item<float>(), 1e-10F);
  EXPECT_THAT(pow(array_of({-2}), 3.0), HasElements(-8));
  const Array from = array_of({1, 0, 2}, i8);
  EXPECT_THAT(nextafter(from + 0, array_of({2, -1, 2})), HasElements(1 + 0x1p-23, -0x1p-149, 2));
}

TEST_P(Edges, ABadIndexOnTheDeviceIsThrownOnceAndTheDeviceWorksOn) {
  const Array x = counting({3}) + 1;
  for (const std::int64_t bad : {std::int64_t{3}, std::int64_t{-4}, std::int64_t{1} << 32, INT64_MIN}) {
    const Array taken = take(x, asarray<std::int64_t>({-1, bad}), 0);
    EXPECT_THAT([&] { taken.to_vector<float>(); }, ThrowsWith<IndexError>("take")) << bad;
    EXPECT_THAT(taken, HasElements(3, 0));
  }
  EXPECT_THROW(take(x, asarray<std::uint64_t>({~std::uint64_t{0}}), 0).item<float>(), IndexError);
  EXPECT_THROW(take(counting({0}), array_of({0}, i64), 0).item<float>(), IndexError);
  EXPECT_THAT([&] { take(x, x, 0); }, ThrowsWith<TypeError>("take", "f32"));
}

TEST_P(Edges, FiveHundredOperands) {
  std::vector<Array> parts;
  parts.reserve(500);
  for (int i = 0; i < 500; ++i) parts.push_back(array_of({2.0 * i, 2.0 * i + 1}));
  EXPECT_THAT(concat(parts), IsIdenticalTo(counting({1000})));
  EXPECT_THAT(stack(parts, -1).T(), IsIdenticalTo(counting({500, 2})));
  Array total = parts[0];
  for (int i = 1; i < 500; ++i) total = total + parts[i];
  EXPECT_THAT(total, HasElements(249'500, 250'000));
}

TEST_P(Edges, MoreRowsThanAGridAxisHolds) {
  const Array tall = counting({70'000, 3})(all(), slice(0, 2));
  EXPECT_THAT((tall + 1).eval()(-1), HasElements(209'998, 209'999));
  EXPECT_THAT(sum(tall, 1).eval()(-1), HasElements(419'995));
  const Array batch = tall.reshape({70'000, 1, 2});
  EXPECT_THAT(matmul(batch, broadcast_to(array_of({1, -2}, {2, 1}), {70'000, 2, 1}))(-1), HasElements(-209'999));
}

TEST_P(Edges, SixteenAxes) {
  // Reversing 16 axes of extent 2 reverses the bits of each position.
  Axes reversed(16, 0);
  for (int axis = 0; axis < 16; ++axis) reversed[axis] = 15 - axis;
  const Array turned = counting(Shape(16, 2), i32).permute(reversed);
  EXPECT_THAT(turned.reshape({-1})(slice(0, 4)), HasElements(0, 1 << 15, 1 << 14, 3 << 14));
  EXPECT_THAT(max(turned, {0, 2, 4, 6, 8, 10, 12, 14}).reshape({-1})(slice(0, 2)), HasElements(0x5555, 0xD555));
}

TEST_P(Edges, CountsAndOffsetsPast31Bits) {
  constexpr std::int64_t n = (std::int64_t{1} << 31) + 8;
  // These are never stored.
  EXPECT_THAT(arange(4 * n)(slice(-2, none)).copy(), HasElements(4 * n - 2, 4 * n - 1));
  EXPECT_EQ(broadcast_to(array_of({1}), {n, n >> 8}).size(), n * (n >> 8));
  EXPECT_THAT([] { zeros({1 << 30, 1 << 30, 1 << 30}); }, ThrowsWith<ShapeError>("too large"));

  Array bytes;
  try {
    bytes = empty({n}, u8).eval();
  } catch (const OutOfMemory& error) {
    GTEST_SKIP() << error.what();
  }
  const Array ends = bytes(slice(7, none, n - 8));
  ends.assign(array_of({1, 2}, u8));
  EXPECT_THAT(bytes(-1) + 1, HasElements(3));
  EXPECT_THAT(sum(ends), HasElements(3));
  EXPECT_THAT(take(bytes, asarray<std::int64_t>({n - 1, 7}), 0), HasElements(2, 1));
  if (GetParam() != "cpu") return;  // the rest touches every byte
  bytes.assign(1);
  bytes(n - 3) = 9;
  EXPECT_THAT(sum(bytes), HasElements(n + 8));
  EXPECT_THAT(argmax(bytes, 0), HasElements(n - 3));
}

TEST_P(Edges, RandomNumbersArePhilox) {
  // The known answers that its authors publish with Random123.
  ASSERT_EQ(philox({0, 0, 0, 0}, 0, 0), (Words{0x6627e8d5, 0xe169c58d, 0xbc57ac4c, 0x9b00dbd8}));
  ASSERT_EQ(philox({0x243f6a88, 0x85a308d3, 0x13198a2e, 0x03707344}, 0xa4093822, 0x299f31d0),
            (Words{0xd16cfe09, 0x94fdcceb, 0x5001e420, 0x24126ea1}));
  Rng rng(0x299f31d0'a4093822);
  for (std::uint32_t draw = 0; draw < 3; ++draw) {
    const std::int64_t first = draw < 2 ? 0 : std::int64_t{5} << 34;  // only the numbers that are read are made
    std::vector<double> expected;
    for (std::uint32_t block = 0; block < 9; ++block) {
      for (const std::uint32_t word : philox({block, draw < 2 ? 0U : 5U, draw, 0}, 0xa4093822, 0x299f31d0)) {
        expected.push_back((word >> 8) * 0x1p-24);
      }
    }
    EXPECT_THAT(rng.uniform({first + 36})(slice(first, none)).copy(), HasElements(expected)) << draw;
  }
}

TEST_P(Edges, RandomNumbersAreTheSameEverywhereAndNeverRepeat) {
  Rng here(7), there(7);
  const Array first = here.uniform({33, 5});
  EXPECT_THAT(first, IsIdenticalTo(there.uniform({33, 5}, f32, device("reference"))));
  const std::vector<double> normal = here.normal({99}).to_vector<double>();
  EXPECT_THAT(normal, testing::Pointwise(DoubleNear(3e-6), there.normal({99}, f32, cpu()).to_vector<double>()));
  EXPECT_THAT(here.uniform({33, 5}), testing::Not(IsIdenticalTo(first)));
  EXPECT_THAT(Rng(7 + (std::uint64_t{1} << 32)).uniform({33, 5}), testing::Not(IsIdenticalTo(first)));
  // A view of numbers that are still pending shows the same ones.
  EXPECT_THAT(Rng(7).uniform({33, 5}).T()(3), IsIdenticalTo(first.T()(3)));
  EXPECT_THAT([&] { here.uniform({1}, i32); }, ThrowsWith<TypeError>("i32"));
}

TEST_P(Edges, ABlockOfRandomNumbersIsThatPartOfTheWhole) {
  Rng whole(3), blocks(3);
  EXPECT_THAT(blocks.uniform_block({5, 7}, {1, 3}, {3, 2}),
              IsIdenticalTo(whole.uniform({5, 7})(slice(1, 4), slice(3, 5))));
  EXPECT_THAT(blocks.normal_block({9}, {3}, {5}), IsIdenticalTo(whole.normal({9})(slice(3, 8))));
  const Shape vast{1 << 20, 1 << 20};
  const Array row = Rng(3).uniform_block(vast, {1 << 19, 0}, {1, 4});
  EXPECT_THAT(Rng(3).uniform_block({1LL << 40}, {1LL << 39}, {4}), IsIdenticalTo(row(0)));
  EXPECT_FALSE(any(row == Rng(3).uniform({4})).item<bool>());
  EXPECT_THAT([&] { blocks.uniform_block({4}, {3}, {2}); }, ThrowsWith<IndexError>("not within [4]"));
}

TEST_P(Edges, RandomNumbersStayInRangeAndHaveTheRightMoments) {
  const std::int64_t n = GetParam() == "cpu" ? 1 << 26 : 1 << 14;
  const double noise = 5 / std::sqrt(n);
  Rng rng(1);
  for (const DType type : {f32, bf16}) {
    const Array uniform = rng.uniform({n}, type).astype(f32);
    EXPECT_LT(max(uniform).item<double>(), 1) << type;
    EXPECT_NEAR(mean(uniform).item<double>(), 0.5, noise + (type == bf16 ? 0.004 : 0)) << type;
  }
  const Array normal = rng.normal({n}).eval();
  EXPECT_LT(max(abs(normal)).item<double>(), 7);
  EXPECT_NEAR(mean(normal).item<double>(), 0, noise);
  EXPECT_NEAR(mean(normal * normal).item<double>(), 1, 2 * noise);
}

}  // namespace
}  // namespace weft::test
