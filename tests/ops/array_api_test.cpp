// The array API standard's options, special values, errors and derivatives. The random programs cover layouts and
// types.
#include <cfloat>
#include <numbers>

#include "support/quick_devices.hpp"
#include "transforms/differences.hpp"

namespace weft::test {
namespace {

using testing::ElementsAre;

Array ints(const std::vector<double>& values) { return array_of(values, i32); }

WEFT_SUITE(Searching);

TEST_P(Searching, BisectsInTheOrderOfSort) {
  const Array sorted = array_of({-INFINITY, -0.0, 0, 2, 2, NAN}), values = array_of({0, 2, 3, NAN, -INFINITY});
  EXPECT_THAT(searchsorted(sorted, values), HasElements(1, 3, 5, 5, 0));
  EXPECT_THAT(searchsorted(sorted, values, Side::right), HasElements(3, 5, 5, 6, 1));
}

WEFT_QUICK_SUITE(ArrayApi);

TEST_P(ArrayApi, ElementwiseFunctionsHaveTheirSpecialCases) {
  EXPECT_THAT(logaddexp(array_of({-INFINITY, INFINITY, INFINITY, NAN, 1000, 0}),
                        array_of({-INFINITY, INFINITY, -INFINITY, 0, 0, 0})),
              HasElements(-INFINITY, INFINITY, INFINITY, NAN, 1000, std::numbers::ln2_v<float>));
  const Array from = array_of({1, 1, 0, -0.0, INFINITY, NAN, 1}), to = array_of({2, 0, -1, 0, 0, 0, NAN});
  EXPECT_THAT(nextafter(from, to), HasElements(1 + 0x1p-23, 1 - 0x1p-24, -0x1p-149, 0, 0x1.fffffep127, NAN, NAN));
  EXPECT_THAT(nextafter(array_of({1, 65504}, f16), INFINITY), HasElements(1 + 0x1p-10, INFINITY));
  EXPECT_THAT(signbit(array_of({-0.0, 0, -INFINITY, 2})), HasElements(1, 0, 1, 0));
  EXPECT_THAT(copysign(array_of({0, -2}), array_of({-1, 0})), HasElements(-0.0, 2));
  EXPECT_THAT(clip(array_of({-3, NAN, 3}), none, 1), HasElements(-3, NAN, 1));
  EXPECT_THAT(clip(ints({-3, 0, 3}), ints({-1, 1, 0})), IsIdenticalTo(ints({-1, 1, 3})));
}

TEST_P(ArrayApi, CreatesRangesGridsAndTriangles) {
  EXPECT_THAT(arange(1, 4, f32), IsIdenticalTo(array_of({1, 2, 3})));
  EXPECT_THAT(arange(1, -0.25, -0.5), IsIdenticalTo(array_of({1, 0.5, 0})));
  EXPECT_THAT(arange(2.5), HasElements(0, 1, 2));
  EXPECT_EQ(arange(1.0, 0.0).shape(), Shape{0});
  EXPECT_THAT(linspace(0, 1, 4, false), HasElements(0, 0.25, 0.5, 0.75));
  EXPECT_THAT(linspace({0, 2}, {1, 0}, 3).reinterpret(f32), HasElements(0, 2, 0.5, 1, 1, 0));
  EXPECT_THAT(eye(2, 3, 1), HasElements(0, 1, 0, 0, 0, 1));
  EXPECT_THAT(eye(2, 2, INT64_MIN), HasElements(0, 0, 0, 0));
  EXPECT_THAT(tril(array_of({1, NAN, 3, 4}, {2, 2})), HasElements(1, 0, 3, 4));
  EXPECT_THAT(full_like(zeros({2}), 7, i8), IsIdenticalTo(array_of({7, 7}, i8)));
  const std::vector<Array> vectors{ints({1, 2, 3}), ints({4, 5})};
  EXPECT_THAT(meshgrid(vectors)[0], IsIdenticalTo(array_of({1, 2, 3, 1, 2, 3}, {2, 3}, i32)));
  EXPECT_THAT(meshgrid(vectors, Indexing::ij)[1], IsIdenticalTo(array_of({4, 5, 4, 5, 4, 5}, {3, 2}, i32)));
}

TEST_P(ArrayApi, Rearranges) {
  const Array x = counting({2, 3});
  EXPECT_EQ(broadcast_shapes({{2, 1}, {3}, {}}), (Shape{2, 3}));
  EXPECT_EQ(broadcast_arrays({x(0), x(all(), slice(0, 1))})[0].shape(), (Shape{2, 3}));
  EXPECT_EQ(moveaxis(zeros({2, 3, 4, 5}), {0, -1}, {2, 0}).shape(), (Shape{5, 3, 2, 4}));
  EXPECT_EQ(expand_dims(x, {-1, 1}).shape(), (Shape{2, 1, 3, 1}));
  EXPECT_THAT(flip(x), HasElements(5, 4, 3, 2, 1, 0));
  EXPECT_THAT(concat({x.T(), x(1, 1)}, none), HasElements(0, 3, 1, 4, 2, 5, 4));
  EXPECT_THAT(roll(x, -7), IsIdenticalTo(array_of({1, 2, 3, 4, 5, 0}, {2, 3})));
  EXPECT_THAT(roll(x, {1, 2}, {0, 1}), HasElements(4, 5, 3, 1, 2, 0));
  Array turned = x.copy().eval();
  turned += roll(turned, 1, {1});  // it reads what it overwrites
  EXPECT_THAT(turned, HasElements(2, 1, 3, 8, 7, 9));
  EXPECT_THAT(repeat(x(0), ints({2, 0, 1})), HasElements(0, 0, 2));
  EXPECT_THAT(repeat(x.T()(0), ints({2})), HasElements(0, 0, 3, 3));
  EXPECT_TRUE(shares_memory(reshape(x, {3, 2}, false), x));
  EXPECT_FALSE(shares_memory(reshape(x, {3, 2}, true), x));
}

TEST_P(ArrayApi, TreatsEachNaNAsDistinctAndBothZerosAsOne) {
  const Array x = array_of({NAN, 2, 0, NAN, -0.0, 2}, {2, 3});
  const UniqueAllResult found = unique_all(x);
  EXPECT_THAT(found.values, HasElements(0, 2, NAN, NAN));
  EXPECT_THAT(found.indices, HasElements(2, 1, 0, 3));
  EXPECT_THAT(found.inverse_indices, IsIdenticalTo(array_of({2, 1, 0, 3, 0, 1}, {2, 3}, i64)));
  EXPECT_THAT(found.counts, HasElements(2, 2, 1, 1));
  EXPECT_THAT(isin(x, array_of({NAN, -0.0})), HasElements(0, 0, 1, 0, 1, 0));
  EXPECT_THAT(isin(2, x, true), HasElements(0));
  EXPECT_THAT(count_nonzero(x), HasElements(4));
  EXPECT_THAT(sort(x(0), -1, true), HasElements(NAN, 2, 0));
}

TEST_P(ArrayApi, SearchesAcrossTypes) {
  EXPECT_THAT(isin(array_of({-1, 255, 511}, i32), array_of({255}, u8)), HasElements(0, 1, 0));
  EXPECT_THAT(isin(asarray<std::int64_t>({-1, 5}), asarray<std::uint64_t>({UINT64_MAX, 5})), HasElements(0, 1));
  EXPECT_THAT(searchsorted(ints({30, 10, 20}), 20.5, Side::left, ints({1, 2, 0})), HasElements(2));
  const Array large = asarray<std::uint64_t>({1 << 30, (1 << 30) + 1, UINT64_MAX}), small = ints({-1, (1 << 30) + 1});
  EXPECT_THAT(searchsorted(large, small), HasElements(0, 1));
  EXPECT_THAT(searchsorted(small, large), HasElements(1, 1, 2));
  EXPECT_THAT(searchsorted(array_of({1, 200}, u8), 300), HasElements(2));
  EXPECT_THAT(searchsorted(ints({}), ints({1})), HasElements(0));
}

TEST_P(ArrayApi, TakesTheStatisticalOptions) {
  const Array x = array_of({1, 3, 8, 2}, {2, 2});
  EXPECT_THAT(weft::std(x, 1), HasElements(1, 3));
  EXPECT_THAT(weft::std(array_of({-1000, 0, 1000}, f16), none, true, 1), IsIdenticalTo(array_of({1000}, f16)));
  EXPECT_THAT(argmax(x, none, true), IsIdenticalTo(array_of({2}, {1, 1}, i64)));
  EXPECT_THAT(cumulative_sum(x, 1, none, true), HasElements(0, 1, 4, 0, 8, 10));
  EXPECT_THAT(cumulative_prod(zeros({0}), 0, none, true), HasElements(1));
  EXPECT_THAT(diff(ints({1, 4, 9, 16}), -1, 2), HasElements(2, 2));
  EXPECT_THAT(diff(x, 0, 1, zeros({}), x(slice(0, 1))), HasElements(1, 3, 7, -1, -7, 1));
  EXPECT_EQ(diff(x, 0, INT64_MAX).shape(), (Shape{0, 2}));
}

TEST_P(ArrayApi, ContractsAndMeasures) {
  const Array x = array_of({1, -2, 2, 4}, {2, 2}), v = array_of({3, 0, -4});
  EXPECT_THAT(tensordot(x, x), HasElements(25));
  EXPECT_THAT(tensordot(x, x, {0, 1}, {1, 0}), HasElements(9));
  EXPECT_EQ(tensordot(x, v, 0).shape(), (Shape{2, 2, 3}));
  EXPECT_THAT(linalg::trace(x, -1), HasElements(2));
  EXPECT_THAT(matrix_power(x, 5), HasElements(-271, -178, 178, -4));  // 89 x - 360, by Cayley and Hamilton
  EXPECT_LT(distance(matrix_power(x, -2), array_of({12, 10, -10, -3}, {2, 2}) / 64), 1e-7);
  const std::vector<std::pair<double, double>> norms{{2, 5},         {1, 7},         {0, 2}, {INFINITY, 4},
                                                     {-INFINITY, 0}, {3, 4.4979414}, {-1, 0}};
  for (const auto& [order, norm] : norms) EXPECT_NEAR(vector_norm(v, none, false, order).item<double>(), norm, 1e-6);
  EXPECT_THAT(vector_norm(array_of({3000, 4000}, f16)), IsIdenticalTo(full({}, 5000, f16)));
  EXPECT_THAT(matrix_norm(x), HasElements(5));
  EXPECT_THAT(matrix_norm(x, true, 1), IsIdenticalTo(full({1, 1}, 6)));
  EXPECT_THAT(matrix_norm(x + 1, false, -INFINITY), HasElements(3));
}

TEST_P(ArrayApi, NamesWhatIsWrong) {
  const Array x = zeros({2, 3}), v = zeros({3});
  EXPECT_THAT([] { arange(0, 1, 0.0); }, ThrowsWith<ValueError>("arange", "step"));
  EXPECT_THAT([] { arange(0, NAN); }, ThrowsWith<ValueError>("arange"));
  EXPECT_THAT([&] { meshgrid({v, x}); }, ThrowsWith<ShapeError>("meshgrid", "array 1"));
  EXPECT_THAT([&] { triu(v); }, ThrowsWith<ShapeError>("triu", "[3]"));
  EXPECT_THAT([&] { reshape(x.T(), {6}, false); }, ThrowsWith<ValueError>("no view"));
  EXPECT_THAT([&] { moveaxis(x, {0, 1}, {1, 1}); }, ThrowsWith<IndexError>("moveaxis"));
  EXPECT_THAT([&] { roll(x, 1, 2); }, ThrowsWith<IndexError>("roll"));
  EXPECT_THAT([&] { tile(x, {INT64_MAX}); }, ThrowsWith<ShapeError>("tile"));
  EXPECT_THAT([&] { repeat(v, ints({1, -2, 1})); }, ThrowsWith<ValueError>("repeat", "-2"));
  EXPECT_THAT([&] { repeat(v, full({3}, INT64_MAX, i64)); }, ThrowsWith<ShapeError>("too many"));
  EXPECT_THAT([&] { nonzero(v(0)); }, ThrowsWith<ShapeError>("nonzero", "rank 0"));
  EXPECT_THAT([&] { unique_counts(zeros({300}), u8); }, ThrowsWith<ValueError>("u8", "300"));
  EXPECT_THAT([&] { searchsorted(x, v); }, ThrowsWith<ShapeError>("searchsorted", "[2, 3]"));
  EXPECT_THAT([&] { take_along_axis(x, ints({0})); }, ThrowsWith<ShapeError>("take_along_axis", "one rank"));
  EXPECT_THAT([&] { take_along_axis(x, full({1, 1}, 3, i32)).to_vector<float>(); }, ThrowsWith<IndexError>("axis 1"));
  EXPECT_THAT([&] { cumulative_sum(x); }, ThrowsWith<ShapeError>("needs an axis"));
  EXPECT_THAT([&] { diff(x, 0, -1); }, ThrowsWith<ValueError>("diff", "negative"));
  EXPECT_THAT([&] { tensordot(x, x, 1); }, ThrowsWith<ShapeError>("tensordot", "[2, 3]"));
  EXPECT_THAT([&] { vecdot(x, zeros({1})); }, ThrowsWith<ShapeError>("vecdot", "[1]"));
  EXPECT_THAT([&] { cross(x, x, -2); }, ThrowsWith<ShapeError>("cross", "extent 3"));
  EXPECT_THAT([&] { matrix_power(x, 2); }, ThrowsWith<ShapeError>("square"));
  EXPECT_THAT([&] { matrix_norm(x, false, 3); }, ThrowsWith<ValueError>("matrix_norm", "3"));
}

TEST_P(ArrayApi, DrawsIntegersWithoutBias) {
  // A remainder of 32 random bits would give the lowest third half of the time.
  const Array thirds = Rng(1).integers(0, 3LL << 30, {3000}, u32) >> 30;
  const UniqueCountsResult found = unique_counts(thirds);
  EXPECT_THAT(found.values, HasElements(0, 1, 2));
  EXPECT_THAT(found.counts.to_vector<double>(), testing::Each(testing::DoubleNear(1000, 100)));
  EXPECT_THAT(unique_values(Rng(1).integers(-128, -125, {50}, i8)), HasElements(-128, -127, -126));
  EXPECT_THAT(Rng(2).integers(-5, 5, {20}, i8), HasElements(Rng(2).integers(-5, 5, {20}).to_vector<double>()));
  EXPECT_THAT([] { Rng(1).integers(3, 3, {1}); }, ThrowsWith<ValueError>("none"));
  EXPECT_THAT([] { Rng(1).integers(0, 257, {1}, u8); }, ThrowsWith<ValueError>("u8"));
}

// Philox's published words for a key and a counter of zeros are 6627e8d5 e169c58d bc57ac4c 9b00dbd8.
TEST_P(ArrayApi, ScalesABlockOfPhiloxToAnInteger) {
  EXPECT_EQ(Rng(0).integers(0, 1LL << 60, {}).item<std::int64_t>(), 0x9b00dbd8bc57ac4);
  EXPECT_EQ(Rng(0).integers(INT64_MIN, INT64_MAX, {}).item<std::int64_t>(), 0x1b00dbd8bc57ac4c);
}

TEST_P(ArrayApi, DrawsEveryPermutationAlike) {
  Rng rng(1);
  EXPECT_THAT(sort(rng.permutation(256, u8)), IsIdenticalTo(counting({256}, u8)));
  EXPECT_EQ(rng.permutation(0).shape(), Shape{0});
  std::map<std::vector<int>, int> counts;
  for (int i = 0; i < 120; ++i) ++counts[rng.permutation(3, i32).to_vector<int>()];
  EXPECT_EQ(counts.size(), 6);
  for (const auto& [order, count] : counts) EXPECT_NEAR(count, 20, 14);
}

TEST(ArrayApiDerivatives, MatchDifferences) {
  const DeviceScope scope(device("reference"));
  const auto check = [](const std::string& name, DType type,
                        const std::function<Array(const Array&, const Array&)>& f) {
    const ArrayFunction whole = [&](const Arrays& in) { return Arrays{f(in[0], in[1])}; };
    EXPECT_TRUE(matches_differences(whole, {strided({2, 3, 3}, 1, type), strided({3}, 2, type)}))
        << name << ", " << type;
  };
#define CHECK(...)          \
  check(#__VA_ARGS__, type, \
        []([[maybe_unused]] const Array& x, [[maybe_unused]] const Array& y) { return __VA_ARGS__; })
  for (const DType type : {f64, c128}) {
    CHECK(tril(x, -1) + triu(x));
    CHECK(meshgrid({y, x(0, 0)})[0] * meshgrid({y, x(0, 0)})[1]);
    CHECK(moveaxis(x, 0, -1) * unstack(x, 1)[2].T());
    CHECK(roll(x, 1, {0, 2}) * roll(y, 2));
    CHECK(tile(y, {2, 2}));
    CHECK(repeat(x, 2, 1));
    CHECK(repeat(x, ints({0, 3, 1}), 1));
    CHECK(take_along_axis(x, array_of({2, 2, 0, 1}, {2, 1, 2}, i32)));
    CHECK(unique_values(y));
    CHECK(unique_all(x).values);
    CHECK(sort(x, 1, true));
    CHECK(weft::std(x, {0, 2}, false, 1));
    CHECK(diff(x, -1, 2, y(0)));
    CHECK(cumulative_prod(x, 1, none, true));
    CHECK(diagonal(x, 1) * linalg::trace(x));
    CHECK(tensordot(x, x, {0, 2}, {0, 1}));
    CHECK(vecdot(x, y, -1));
    CHECK(cross(x, y));
    CHECK(outer(y, x(1, 1)));
    CHECK(matrix_power(x, 3) + matrix_power(x + 3 * eye(3), -2));
    CHECK(vector_norm(x, 1) + vector_norm(y, none, false, 3) + vector_norm(y, none, false, -1.5));
    CHECK(matrix_norm(x) + matrix_norm(x, false, 1) + vector_norm(y, none, false, INFINITY));
    CHECK(logaddexp(real(x), real(y)) + logaddexp(real(y), real(y)));
    CHECK(clip(real(x), -0.5, real(y)));
    CHECK(y * isin(y, x) + y * searchsorted(sort(y), x) + y * nonzero(y)[0] * count_nonzero(x));
  }
#undef CHECK
  for (const auto norm : {+[](const Array& x) { return vector_norm(x); }, +[](const Array& x) { return weft::std(x); }})
    EXPECT_THAT(vjp(norm, zeros({2})).second(ones({})).to_vector<float>(), ElementsAre(0, 0));
}

TEST(TypeInfo, DescribesTheTypes) {
  const auto limits = [](DType type) {
    const FloatInfo info = finfo(type);
    return std::vector<double>{1.0 * info.bits, info.eps, info.max, info.smallest_normal};
  };
  EXPECT_THAT(limits(f16), ElementsAre(16, 0x1p-10, 65504, 0x1p-14));
  EXPECT_THAT(limits(bf16), ElementsAre(16, 0x1p-7, 0x1.fep127, 0x1p-126));
  EXPECT_THAT(limits(c64), ElementsAre(32, FLT_EPSILON, FLT_MAX, FLT_MIN));
  EXPECT_THAT(limits(f64), ElementsAre(64, DBL_EPSILON, DBL_MAX, DBL_MIN));
  EXPECT_EQ(iinfo(i8).min, -128);
  EXPECT_EQ(iinfo(u64).max, UINT64_MAX);
  EXPECT_THROW(finfo(i32), TypeError);
  EXPECT_THROW(iinfo(boolean), TypeError);
  EXPECT_TRUE(can_cast(u8, i16) && can_cast(i16, f32) && can_cast(i64, f64) && can_cast(f32, c64));
  EXPECT_FALSE(can_cast(i8, u64) || can_cast(i32, f32) || can_cast(u64, i64) || can_cast(f16, bf16) ||
               can_cast(f64, c64));
  EXPECT_TRUE(isdtype(u16, DTypeKind::integral) && isdtype(c64, {DTypeKind::boolean, c64}));
  EXPECT_FALSE(isdtype(boolean, DTypeKind::numeric) || isdtype(c64, DTypeKind::real_floating));
  EXPECT_EQ(result_type({u8, 1, i8}), i16);
  EXPECT_EQ(result_type({f64, std::complex(1.0F, 0.0F)}), c128);
}

}  // namespace
}  // namespace weft::test
