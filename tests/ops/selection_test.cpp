// Subscripts with new axes, an ellipsis, masks and arrays of indices. The expected values are NumPy's.
#include "support/quick_devices.hpp"
#include "transforms/differences.hpp"

namespace weft::test {
namespace {

Array ints(const std::vector<double>& values) { return array_of(values, i32); }

WEFT_SUITE(Selections);

TEST_P(Selections, ReadAndWriteThroughAMask) {
  const Array x = array_of({1, -2, 3, -4, -5, 6}, {2, 3}).T();
  EXPECT_THAT(x(x < 0), HasElements(-4, -2, -5));
  x(x < 0) = array_of({7, 8, 9});
  EXPECT_THAT(x.T(), HasElements(1, 8, 3, 7, 9, 6));
}

WEFT_QUICK_SUITE(Subscripts);

TEST_P(Subscripts, WithNewAxesAndAnEllipsisGiveViews) {
  const Array x = counting({2, 3, 4});
  EXPECT_EQ(x(newaxis, ellipsis, none, 1).shape(), (Shape{1, 2, 3, 1}));
  EXPECT_EQ(x(0, 1, ellipsis, 2).shape(), Shape());
  EXPECT_THAT(x(ellipsis, 1, -1), HasElements(7, 19));
  x(ellipsis, newaxis, 0) = -1;
  EXPECT_THAT(x(1, 2), HasElements(-1, 21, 22, 23));
  EXPECT_THAT([&] { x(ellipsis, 0, ellipsis); }, ThrowsWith<IndexError>("one ellipsis"));
  EXPECT_THAT([&] { x(0, 0, newaxis, 0, 0); }, ThrowsWith<IndexError>("too many"));
}

TEST_P(Subscripts, PutTheShapeOfTheirArraysWhereNumPyDoes) {
  const Array x = counting({2, 3, 4}), pair = ints({1, -2}), column = array_of({0, 2, 1}, {3, 1}, u8);
  EXPECT_THAT(x(pair, pair, pair), IsIdenticalTo(array_of({17, 6})));
  EXPECT_THAT(x(1, column, pair), IsIdenticalTo(array_of({13, 14, 21, 22, 17, 18}, {3, 2})));
  EXPECT_THAT(x(pair, slice(0, 3), pair), IsIdenticalTo(array_of({13, 17, 21, 2, 6, 10}, {2, 3})));
  EXPECT_THAT(x(0, all(), pair), IsIdenticalTo(array_of({1, 5, 9, 2, 6, 10}, {2, 3})));
  EXPECT_EQ(x(all(), column, pair).shape(), (Shape{2, 3, 2}));
  EXPECT_EQ(x(all(), column, newaxis, pair).shape(), (Shape{3, 2, 2, 1}));
  EXPECT_EQ(x(newaxis, ellipsis, column).shape(), (Shape{1, 2, 3, 3, 1}));
  EXPECT_EQ(x(ints({})).shape(), (Shape{0, 3, 4}));
  EXPECT_FALSE(shares_memory(x(full({}, 1, i32)), x));
}

TEST_P(Subscripts, TakeMasksOfAnyRank) {
  const Array x = counting({2, 3, 2}), mask = array_of({0, 1, 0, 0, 1, 1}, {2, 3}, boolean);
  EXPECT_THAT(x(mask), IsIdenticalTo(array_of({2, 3, 8, 9, 10, 11}, {3, 2})));
  EXPECT_THAT(x(all(), mask.T()), IsIdenticalTo(array_of({2, 3, 5, 8, 9, 11}, {2, 3})));
  EXPECT_THAT(x(ints({1, 0}), mask(1)), IsIdenticalTo(array_of({8, 9, 4, 5}, {2, 2})));
  EXPECT_EQ(x(mask(0, 1)).shape(), (Shape{1, 2, 3, 2}));
  EXPECT_EQ(x(mask(0, 0)).shape(), (Shape{0, 2, 3, 2}));
  EXPECT_EQ(zeros({0, 3})(zeros({0}, boolean)).shape(), (Shape{0, 3}));
  x(x > 100) = 1;
  x(mask(0, 0)) = 1;
  x(mask) = array_of({-1, -2});
  EXPECT_THAT(x, HasElements(0, 1, -1, -2, 4, 5, 6, 7, -1, -2, -1, -2));
}

TEST_P(Subscripts, WriteTheLastOfRepeatedIndices) {
  const Array x = zeros({4}), at = ints({1, 3, -3, 1});
  x(at) = array_of({5, 6, 7, 8});
  EXPECT_THAT(x, HasElements(0, 8, 0, 6));
  x(at) += 1;
  EXPECT_THAT(x, HasElements(0, 9, 0, 7));
}

// A CPU writes short rows in order, and sorts the places of long ones, which it cuts into strips.
TEST_P(Subscripts, WriteTheLastOfRepeatedRows) {
  for (const std::int64_t width : {7, 8, 37, 257, 1100}) {
    const Array x = full({2, 4, width}, -1, i32), rows = counting({2, 3, width}, i32);
    x(all(), ints({2, 0, 2})) = rows;
    const Array expected = full({2, 4, width}, -1, i32);
    expected(all(), 0) = rows(all(), 1);
    expected(all(), 2) = rows(all(), 2);
    EXPECT_THAT(x, IsIdenticalTo(expected)) << width;
  }
}

TEST_P(Subscripts, ReadTheirSourcesAndIndicesBeforeWriting) {
  const Array x = ints({1, 2, 3, 0}), doubled = 2 * x;
  x(x) = x;
  EXPECT_THAT(x, HasElements(0, 1, 2, 3));
  x(flip(x)) = x;
  EXPECT_THAT(x, HasElements(3, 2, 1, 0));
  EXPECT_THAT(doubled, HasElements(2, 4, 6, 0));
}

TEST_P(Subscripts, GiveACopyThatStandsAloneOnceNamed) {
  const Array x = counting({3});
  Array picked = x(ints({2, 0}));
  picked += 10;
  picked(0) = 1;
  x(0) = 7;
  EXPECT_THAT(picked, HasElements(1, 10));
  EXPECT_THAT(x, HasElements(7, 1, 2));
}

TEST_P(Subscripts, ReadNothingThatIsOnlyOverwritten) {
  const Array x = counting({100, 50}).eval(), row = ints({1}).eval();
  reset_stats();
  x(row) = -1;
  EXPECT_EQ(stats().launches, 2);  // the check and the write
  EXPECT_THAT(x(slice(0, 4), 1), HasElements(1, -1, 101, 151));
}

TEST_P(Subscripts, KeepWhatTheyReadWhenEitherArrayChanges) {
  const Array x = counting({3}).eval(), order = ints({2, 0, 1});
  const Array picked = x(order), twice = picked(order);
  order.assign(0);
  x.assign(x(ints({1, 1, 0})));
  EXPECT_THAT(twice, HasElements(1, 2, 0));
  EXPECT_THAT(picked, HasElements(2, 0, 1));
  EXPECT_THAT(x, HasElements(1, 1, 0));
  Array turned = counting({3});
  for (int i = 0; i < 1000; ++i) turned = turned(ints({1, 2, 0}));
  EXPECT_THAT(turned, HasElements(1, 2, 0));
}

TEST_P(Subscripts, ReportABadIndexOnce) {
  const Array picked = (counting({3}) + 1)(ints({1, 3}));
  EXPECT_THAT([&] { picked.device().synchronize(); }, ThrowsWith<IndexError>("axis 0", "3"));
  EXPECT_THAT(picked, HasElements(2, 0));
}

TEST_P(Subscripts, SkipAndReportAnIndexOutOfRange) {
  const Array x = counting({2, 3});
  const auto reading = [&] { x(ints({0, 0}), ints({1, 3})).to_vector<float>(); };  // place 3 exists, in the next row
  EXPECT_THAT(reading, ThrowsWith<IndexError>("axis 1", "3"));
  const auto writing = [&] {
    x(ints({-3, 1}), 0) = 9;
    x.device().synchronize();
  };
  EXPECT_THAT(writing, ThrowsWith<IndexError>("axis 0", "-3"));
  EXPECT_THAT(x, HasElements(0, 1, 2, 9, 4, 5));
  EXPECT_THAT([] { zeros({0, 2})(ints({0})).to_vector<float>(); }, ThrowsWith<IndexError>("axis 0"));
}

TEST_P(Subscripts, RefuseWhatDoesNotFit) {
  const Array x = counting({2, 3}), first = ints({0});
  EXPECT_THAT([&] { x(ones({3}, boolean)); }, ThrowsWith<IndexError>("mask", "[3]", "[2]"));
  EXPECT_THAT([&] { x(zeros({1})); }, ThrowsWith<TypeError>("integers", "f32"));
  EXPECT_THAT([&] { x(ints({0, 1}), ints({0, 1, 2})); }, ThrowsWith<ShapeError>("[2]", "[3]"));
  EXPECT_THAT([&] { x(first.to(restricted("no-f64"))); }, ThrowsWith<DeviceError>("no-f64"));
  EXPECT_THAT([&] { x(first) = zeros({2}); }, ThrowsWith<ShapeError>("[2]", "[1, 3]"));
  EXPECT_THAT([&] { x.read_only()(first) = 1; }, ThrowsWith<ValueError>("read-only"));
  EXPECT_THAT([&] { (x + 1)(first) = 1; }, ThrowsWith<ValueError>("lost"));
  EXPECT_THAT([&] { x(first)(0) = 1; }, ThrowsWith<ValueError>("lost"));
  EXPECT_THAT([&] { x(first)(first) = 1; }, ThrowsWith<ValueError>("lost"));
  EXPECT_THAT([&] { first(first) += 0.5; }, ThrowsWith<TypeError>("f32"));
  EXPECT_THAT(x, HasElements(0, 1, 2, 3, 4, 5));
}

TEST_P(Subscripts, HaveDerivativesForReadingAndWriting) {
  const auto f = [](const Arrays& in) {
    const Array &x = in[0], &y = in[1], rows = ints({2, 0, 2});
    const Array changed = sin(x), filled = zeros({4, 2}, f64), cut = x.copy();
    changed(rows, ints({1, 1, 1})) = y;
    changed(changed < 0) *= 3;
    filled(rows, 1) += y;
    cut(all(), rows(slice(0, 1))) = 0;
    return Arrays{x(x > 0), x(rows, all()), changed, filled, cut};
  };
  EXPECT_TRUE(matches_differences(f, {strided({3, 4}, 1), strided({3}, 2)}));
}

}  // namespace
}  // namespace weft::test
