// Each schedule, forced on small inputs, against sums and sorts on the host. The numbers are whole, so all is exact.
#include <algorithm>
#include <numeric>

#include "runtime/device.hpp"
#include "schedule/choice.hpp"
#include "support/quick_devices.hpp"

namespace weft::test {
namespace {

using ops::Schedule;
using Numbers = std::vector<double>;

/// A matrix whose elements the host knows.
struct Known {
  Known(std::int64_t height, std::int64_t width, int seed) : rows(height), columns(width) {
    for (std::int64_t i = 0; i < rows * columns; ++i)
      values.push_back(static_cast<double>((i * i * 7 + i * seed) % 23 - 11));
  }

  double at(std::int64_t row, std::int64_t column) const { return values[row * columns + column]; }
  Array by_rows(DType type = f32) const { return array_of(values, {rows, columns}, type); }
  Array by_columns() const {
    return array_of(table(columns, rows, [&](auto j, auto i) { return at(i, j); }), {columns, rows}).T();
  }

  static Numbers table(std::int64_t height, std::int64_t width,
                       const std::function<double(std::int64_t, std::int64_t)>& f) {
    Numbers out;
    for (std::int64_t i = 0; i < height * width; ++i) out.push_back(f(i / width, i % width));
    return out;
  }

  std::int64_t rows, columns;
  Numbers values;
};

double total(std::int64_t count, const std::function<double(std::int64_t)>& term) {
  double sum = 0;
  for (std::int64_t i = 0; i < count; ++i) sum += term(i);
  return sum;
}

void check_maps(std::int64_t m, std::int64_t n) {
  const Known a(m, n, 1), b(m, n, 2), row(1, n, 3);
  const auto expect = [&](const Array& got, const std::function<double(std::int64_t, std::int64_t)>& f) {
    EXPECT_THAT(got, HasElements(Known::table(m, n, f)));
  };
  expect(a.by_rows() - row.by_rows(), [&](auto i, auto j) { return a.at(i, j) - row.at(0, j); });
  expect(a.by_rows() + b.by_columns(), [&](auto i, auto j) { return a.at(i, j) + b.at(i, j); });
  const Array x = a.by_rows();
  expect(x - sum(x, 1, true),
         [&](auto i, auto j) { return a.at(i, j) - total(n, [&](auto k) { return a.at(i, k); }); });
  const Array backwards = array_of(Known::table(m, 1, [&](auto i, auto) { return m - 1 - i; }), i32);
  expect(take(x, backwards, 0), [&](auto i, auto j) { return a.at(m - 1 - i, j); });
  x(all(), slice(0, n)) += row.by_rows();
  expect(x, [&](auto i, auto j) { return a.at(i, j) + row.at(0, j); });
}

/// On `m` matrices of `p` x `q`, in two batches.
void check_small_matrices(std::int64_t m, std::int64_t p, std::int64_t q, DType type) {
  const Known a(2 * m, p * q, 1), b(2 * m, p * q, 2), left(2 * m, p, 3), right(2 * m, q, 4);
  const auto expect = [&](const Array& got, const std::function<double(std::int64_t, std::int64_t, std::int64_t)>& f) {
    EXPECT_THAT(got, HasElements(Known::table(2 * m, p * q, [&](auto k, auto at) { return f(k, at / q, at % q); })));
  };
  const Array x = a.by_rows(type).reshape({2, m, p, q}), turned = b.by_rows(type).reshape({2, m, q, p}).T();
  const Array column = left.by_rows(type).reshape({2, m, p, 1}), row = right.by_rows(type).reshape({2, m, 1, q});
  expect(x + turned, [&](auto k, auto i, auto j) { return a.at(k, i * q + j) + b.at(k, j * p + i); });
  expect(column * row + 1, [&](auto k, auto i, auto j) { return left.at(k, i) * right.at(k, j) + 1; });
  expect(flip(x, {0, 2}) - row(all(), slice(0, 1)),
         [&](auto k, auto i, auto j) { return a.at((k + m) % (2 * m), (p - 1 - i) * q + j) - right.at(k / m * m, j); });
  const Array wider = zeros({2, m, p + 1, q}, type);
  wider(ellipsis, slice(1, none), all()) = turned;
  expect(wider(ellipsis, slice(1, none), all()), [&](auto k, auto i, auto j) { return b.at(k, j * p + i); });
  EXPECT_EQ(count_nonzero(wider(ellipsis, 0, all())).item<int>(), 0);
}

void check_sweeps(std::int64_t m, std::int64_t n) {
  const Known a(m, n, 4);
  const auto down = [&](auto i, auto j) { return total(i + 1, [&](auto k) { return a.at(k, j); }); };
  const auto across = [&](auto i, auto j) { return total(j + 1, [&](auto k) { return a.at(i, k); }); };
  EXPECT_THAT(sum(a.by_rows(), 0), HasElements(Known::table(1, n, [&](auto, auto j) { return down(m - 1, j); })));
  EXPECT_THAT(sum(a.by_rows(), 1), HasElements(Known::table(m, 1, [&](auto i, auto) { return across(i, n - 1); })));
  const auto first_greatest = [&](auto i, auto) {
    const auto row = a.values.begin() + i * n;
    return static_cast<double>(std::max_element(row, row + n) - row);
  };
  EXPECT_THAT(argmax(a.by_rows(), 1, i32), HasElements(Known::table(m, 1, first_greatest)));
  EXPECT_THAT(cumulative_sum(a.by_rows(), 0), HasElements(Known::table(m, n, down)));
  EXPECT_THAT(cumulative_sum(a.by_rows(), 1), HasElements(Known::table(m, n, across)));
}

void check_products(std::int64_t m, std::int64_t k) {
  for (const std::int64_t n : {1, 3}) {
    const Known a(m, k, 5), b(k, n, 6);
    const Numbers expected =
        Known::table(m, n, [&](auto i, auto j) { return total(k, [&](auto d) { return a.at(i, d) * b.at(d, j); }); });
    EXPECT_THAT(matmul(a.by_rows(), b.by_columns()), HasElements(expected));
    EXPECT_THAT(matmul(a.by_columns(), b.by_rows()), HasElements(expected));
  }
  const Known a(m, k, 7), b(m, k, 8);  // a batch of dot products
  const Array dots = empty({m, 1, 1});
  matmul_into(dots, a.by_rows()(all(), newaxis), b.by_columns()(ellipsis, newaxis));
  EXPECT_THAT(dots, HasElements(Known::table(m, 1, [&](auto i, auto) {
                return total(k, [&](auto d) { return a.at(i, d) * b.at(i, d); });
              })));
}

void check_sorts(std::int64_t m, std::int64_t n) {
  const Known a(m, n, 9);
  Numbers order = Known::table(m, n, [](auto, auto j) { return j; });
  for (std::int64_t i = 0; i < m; ++i) {
    std::ranges::stable_sort(order.begin() + i * n, order.begin() + (i + 1) * n, {},
                             [&](double j) { return a.at(i, static_cast<std::int64_t>(j)); });
  }
  const Numbers sorted =
      Known::table(m, n, [&](auto i, auto j) { return a.at(i, static_cast<std::int64_t>(order[i * n + j])); });
  EXPECT_THAT(sort(a.by_rows()), HasElements(sorted));
  EXPECT_THAT(argsort(a.by_rows(), -1, i32), HasElements(order));
  EXPECT_THAT(argsort(a.by_rows(i64), -1, i32), HasElements(order));
}

bool is_for_cpus(Schedule schedule) {
  constexpr std::array some{Schedule::lines,           Schedule::long_lines,       Schedule::narrow_lines,
                            Schedule::short_rows,      Schedule::sweep_strips,     Schedule::product_by_dots,
                            Schedule::product_by_rows, Schedule::product_in_tiles, Schedule::sort_by_words,
                            Schedule::merge_sort,      Schedule::small_matrices};
  return std::ranges::count(some, schedule) > 0;
}

WEFT_QUICK_SUITE(Schedules);

TEST_P(Schedules, AreRightWhereverTheyAreLegal) {
  for (int number = 0; number <= static_cast<int>(Schedule::radix_sort); ++number) {  // tests/nn forces the others
    const auto schedule = static_cast<Schedule>(number);
    const ops::ForcedSchedule forced(schedule);
    for (const auto& [m, n] : {std::pair(1, 1), {5, 2}, {19, 3}, {9, 8}, {2, 67}, {37, 41}, {67, 66}}) {
      SCOPED_TRACE(testing::Message() << "schedule " << number << " on " << m << " x " << n);
      if (schedule <= Schedule::short_rows) check_maps(m, n);
      if (schedule == Schedule::small_matrices) check_small_matrices(m, 2, 2 + n % 3, f32);
      if (schedule >= Schedule::short_rows && schedule <= Schedule::sweep_flat) check_sweeps(m, n);
      if (schedule >= Schedule::product_interleaved && schedule <= Schedule::product_in_tiles) check_products(m, n);
      if (schedule >= Schedule::sort_by_words) check_sorts(m, n);
    }
    const bool is_legal =
        runtime::state_of(default_device()).target.is_cpu ? schedule != Schedule::tile_sort : !is_for_cpus(schedule);
    EXPECT_EQ(forced.uses() > 0, is_legal) << number;
  }
}

TEST(ShortRows, AreTakenApartAndPutTogetherAtEveryWidth) {
  const DeviceScope scope(cpu());
  for (std::int64_t width = 2; width <= 16; ++width) {
    SCOPED_TRACE(width);
    const DType type = std::array{f32, f64, i16, c64, f16}[width % 5];
    const Known a(37, width, 5);
    const ops::ForcedSchedule forced(Schedule::short_rows);
    const auto across = [&](auto i, auto j) { return total(j + 1, [&](auto k) { return a.at(i, k); }); };
    EXPECT_THAT(real(cumulative_sum(a.by_rows(type), 1)), HasElements(Known::table(a.rows, width, across)));
    EXPECT_GT(forced.uses(), 0);
  }
}

TEST(ShortRows, MayBeSmallMatrices) {
  const DeviceScope scope(cpu());
  for (const auto& [p, q, type] : {std::tuple(3, 3, f64), {4, 4, f32}, {5, 3, i16}, {2, 7, f32}}) {
    SCOPED_TRACE(testing::Message() << p << " x " << q);
    const ops::ForcedSchedule forced(Schedule::small_matrices);
    check_small_matrices(19, p, q, type);
    EXPECT_GE(forced.uses(), 4);
  }
}

TEST(ShortRows, AreJoinedInOnePass) {
  const DeviceScope scope(cpu());
  const std::vector<std::pair<Shape, DType>> cases{{{3, 3}, f32},  {{3, 1}, f64},    {{1, 2, 4}, i8}, {{6, 10}, f32},
                                                   {{2, 3}, c128}, {{5, 7, 1}, f16}, {{2, 1}, u64}};
  for (const auto& [widths, type] : cases) {
    for (const std::int64_t rows : {16, 131}) {
      SCOPED_TRACE(testing::Message() << rows << " rows of " << widths);
      const Known whole(rows + 1, std::accumulate(widths.begin(), widths.end(), std::int64_t{0}), 1);
      const Array expected = abs(whole.by_rows()).astype(type);
      std::vector<Array> parts;
      for (std::int64_t start = 0; const std::int64_t width : widths) {
        parts.push_back(expected(all(), slice(start, start + width)).copy()(slice(1, none)));
        start += width;
      }
      const ops::ForcedSchedule forced(Schedule::join_by_rows);
      EXPECT_THAT(concat(parts, 1), IsIdenticalTo(expected(slice(1, none))));
      EXPECT_EQ(forced.uses(), 1);
    }
  }
  const ops::ForcedSchedule forced(Schedule::join_by_rows);
  const Array pairs = counting({50, 2, 3}) > 7;
  EXPECT_THAT(stack({pairs(all(), 0).copy(), pairs(all(), 1).copy()}, 1), IsIdenticalTo(pairs));
  EXPECT_EQ(forced.uses(), 1);
}

// A lane takes a whole row of these, and must add in the order of a team that shares one.
TEST(ShortRows, GiveTheBitsOfUnfusedReductions) {
  const DeviceScope scope(cpu());
  const Target& target = runtime::state_of(cpu()).target;
  for (const auto& [width, type] : {std::pair(7, f32), {8, f32}, {10, f32}, {15, f32}, {5, f64}, {11, f64}}) {
    SCOPED_TRACE(width);
    const Array x = (sin(arange(37 * width, type)) * 99).reshape({37, width}).eval();
    Array total, centred, squares, largest;
    {
      const ops::ForcedSchedule plain(Schedule::sweep_along);
      total = sum(x, 1, true).eval();
      centred = (x - total).eval();
      squares = sum((centred * centred).eval(), 1).eval();
      largest = argmax(centred, 1).eval();
    }
    const ops::ForcedSchedule forced(Schedule::short_rows);
    EXPECT_THAT(x - sum(x, 1, true), IsIdenticalTo(centred));
    EXPECT_THAT(sum(square(x - sum(x, 1, true)), 1), IsIdenticalTo(squares));
    EXPECT_THAT(argmax(x - sum(x, 1, true), 1), IsIdenticalTo(largest));
    EXPECT_EQ(forced.uses() >= 2, width * itemsize(type) < 2 * target.vector_bytes);
  }
}

TEST(ShortRows, FindPositionsAndSumNarrowTypesAsATeamDoes) {
  const DeviceScope scope(cpu());
  for (const std::int64_t width : {8, 11, 15}) {
    SCOPED_TRACE(width);
    const Known a(1100, width, 3);
    const auto first_least = [&](auto i, auto) {
      const auto row = a.values.begin() + i * width;
      return static_cast<double>(std::min_element(row, row + width) - row);
    };
    const auto sums = [&](auto i, auto) { return total(width, [&](auto k) { return a.at(i, k); }); };
    EXPECT_THAT(argmin(a.by_rows(), 1), HasElements(Known::table(a.rows, 1, first_least)));
    EXPECT_THAT(sum(a.by_rows(i8), 1), HasElements(Known::table(a.rows, 1, sums)));
    // So few rows go to a team.
    const Array halves = exp(a.by_rows() * 0.7).astype(f16).eval();
    EXPECT_THAT(sum(halves, 1, f32).eval()(slice(0, 20)), IsIdenticalTo(sum(halves(slice(0, 20)), 1, f32)));
  }
}

// A CPU's team folds a band of rows together. The last band is short, and the rows end within a vector.
TEST(Bands, FoldTwoAxesInOneOrderWhateverIsFused) {
  const DeviceScope scope(cpu());
  for (const std::int64_t width : {33, 190, 511}) {
    SCOPED_TRACE(width);
    const Known a(2 * 150, width, 7);
    const Array x = a.by_rows().reshape({2, 150, width}), thirds = (x / 3).eval(), one = ones({width}).eval();
    const auto half = [&](auto i, auto) {
      return total(150 * width, [&](auto k) { return a.values[i * 150 * width + k]; });
    };
    EXPECT_THAT(sum(x, {1, 2}), HasElements(Known::table(2, 1, half)));
    EXPECT_THAT(sum(thirds, {1, 2}), IsIdenticalTo(sum(thirds * one, {1, 2})));
    // The first of many equal extremes is not the first in memory.
    const auto first = static_cast<double>(std::ranges::max_element(a.values) - a.values.begin());
    EXPECT_THAT(argmax(a.by_columns()), HasElements(first));
    EXPECT_THAT(argmax(a.by_rows() * one), HasElements(first));
  }
}

TEST(FewColumns, AreTransposedAndSummedInWholeVectors) {
  const DeviceScope scope(cpu());
  for (const auto& [width, type] : {std::pair(5, f32), {7, f64}, {6, i8}, {13, f32}}) {
    SCOPED_TRACE(width);
    const Known a(2003, width, 5);
    const Array x = a.by_rows(type);
    Array into = x.T().copy().eval();
    EXPECT_THAT(into, HasElements(Known::table(width, a.rows, [&](auto j, auto i) { return a.at(i, j); })));
    into += x.T();
    EXPECT_THAT(into, HasElements(Known::table(width, a.rows, [&](auto j, auto i) { return 2 * a.at(i, j); })));
    const auto down = [&](auto, auto j) { return total(a.rows, [&](auto i) { return a.at(i, j); }); };
    EXPECT_THAT(sum(x, 0), HasElements(Known::table(1, width, down)));
  }
}

// A CPU reads one large operand eight rows at a time, and two four at a time. The last chunk has 8 + 4 + 3 rows.
TEST(ColumnSums, AddInOneOrderHoweverManyRowsAreReadAtOnce) {
  const DeviceScope scope(cpu());
  const Known a(8 * 128 + 15, 1030, 12);
  const Array x = a.by_rows(), thirds = (x / 3).eval(), one = ones_like(x).eval();
  EXPECT_THAT(sum(x, 0), HasElements(Known::table(1, a.columns, [&](auto, auto j) {
                return total(a.rows, [&](auto i) { return a.at(i, j); });
              })));
  EXPECT_THAT(sum(thirds, 0), IsIdenticalTo(sum(thirds * one, 0)));
}

// On a CPU the longest line has 8 tiles, the last of them short, and its totals make a tree of four levels.
TEST_P(Schedules, LongRunningTotalsAreRightInEachLine) {
  for (const auto& [lines, length, type] : {std::tuple(3, 16384, f32), {2, 16385, i32}, {2, 7 * 16384 + 5, f32}}) {
    const Known a(lines, length, 10);
    Numbers totals = a.values;
    for (auto line = totals.begin(); line != totals.end(); line += length) std::partial_sum(line, line + length, line);
    EXPECT_THAT(cumulative_sum(a.by_rows(type), 1, type), HasElements(totals)) << length;
  }
  const Array x = Known(1, 40000, 11).by_rows() / 8;
  EXPECT_THAT(cumulative_sum(exp(x), 1), IsIdenticalTo(cumulative_sum(exp(x).eval(), 1)));
}

}  // namespace
}  // namespace weft::test
