// Least squares against closed forms, and against the normal equations multiplied out on the host.
#include "base/text.hpp"
#include "linalg/on_host.hpp"
#include "support/quick_devices.hpp"

namespace weft::test {
namespace {

using Host = HostMatrices;

WEFT_QUICK_SUITE(LeastSquares);

double error_of(const Array& found, const std::vector<double>& known) {
  return distance(Host::of(expand_dims(found, 0)), Host::of(expand_dims(array_of(known, f64), 0)));
}

Array ones_and_counts() { return array_of({1, 0, 1, 1, 1, 2, 1, 3}, {4, 2}, f64); }

TEST_P(LeastSquares, TakeAnyShapeAndRank) {
  const Array tall = ones_and_counts();
  EXPECT_LE(error_of(lstsq(tall, array_of({1, 3, 4, 8}, f64)), {0.7, 2.2}), 1e-14);
  EXPECT_LE(error_of(lstsq(tall.T(), array_of({4, 6}, f64)), {1, 1, 1, 1}), 1e-14);
  EXPECT_LE(error_of(lstsq(array_of({1, 2, 2, 4}, {2, 2}, f64), array_of({5, 10}, f64)), {1, 2}), 1e-14);
  EXPECT_THAT([&] { lstsq(tall, ones({3})); }, ThrowsWith<ShapeError>("lstsq", "4 rows"));
}

TEST_P(LeastSquares, LeaveAResidualThatIsOrthogonalToTheColumns) {
  struct Case {
    std::int64_t count, sides, m, n, width;
    DType type;
    Lay lay;
  };
  std::vector<Case> all{{1, 1, 9, 9, 2, f64, Lay::rows},
                        {3, 1, 7, 2, 1, c128, Lay::stepped},
                        {1, 3, 7, 2, 3, f32, Lay::rows},
                        {1, 1, 2101, 2, 1, f64, Lay::columns}};
  if (!GetParam().starts_with("reference")) {
    all.insert(all.end(), {{18, 18, 12, 3, 2, f32, Lay::rows},
                           {17, 1, 2050, 2, 1, f64, Lay::rows},
                           {2, 2, 3100, 7, 9, c64, Lay::reversed},
                           {1, 1, 300, 131, 2, f64, Lay::rows}});
  }
  for (const auto& [count, sides, m, n, width, type, lay] : all) {
    SCOPED_TRACE(cat(count, " x ", m, " x ", n, " of ", type));
    const Host a = Host::random(count, m, n, type), b = Host::random(sides, m, width, type, 2);
    const Array found = lstsq(laid(a, type, lay), laid(b, type, lay));
    EXPECT_EQ(found.dtype(), type);
    const Host x = Host::of(found);
    EXPECT_EQ(x.count, std::max(count, sides));
    EXPECT_LE(distance(a.H() * (a * x), a.H() * b), 4 * epsilon_of(type) * static_cast<double>(m) * (1 + largest(x)));
  }
}

TEST_P(LeastSquares, DropWhatTheToleranceSaysInEachMatrix) {
  const Array a = array_of({4, 0, 0, 1, 0, 0}, {3, 2}, f64), b = array_of({8, 3, 5}, f64);
  EXPECT_LE(error_of(lstsq(a, b, 0.01), {2, 3}), 1e-14);
  EXPECT_LE(error_of(lstsq(a, b, 0.24), {2, 3}), 1e-14);
  EXPECT_LE(error_of(lstsq(a, b, 0.26), {2, 0}), 1e-14);
  const Array each = lstsq(stack({a, a * array_of({1, 0}, f64), ones_like(a)}), b);
  EXPECT_LE(error_of(each.reshape({6}), {2, 3, 2, 0, 8.0 / 3, 8.0 / 3}), 1e-14);
}

TEST_P(LeastSquares, ReachTheEndsOfTheRange) {
  const Array a = ones_and_counts().astype(f32), b = array_of({1, 3, 4, 8});
  for (int exponent = -120; exponent <= 120; exponent += 4) {
    const double scale = std::ldexp(1.1, exponent);
    EXPECT_LE(error_of(lstsq(a * scale, b * scale), {0.7, 2.2}), 3e-6) << exponent;
    EXPECT_LE(error_of(lstsq(a * scale, b) * scale, {0.7, 2.2}), 3e-6) << exponent;
    EXPECT_LE(error_of(lstsq(a, b * scale) / scale, {0.7, 2.2}), 3e-6) << exponent;
  }
}

TEST_P(LeastSquares, NameAMatrixThatIsNotFiniteAndPassOnANaNOfTheRightSide) {
  const Array a = ones_and_counts(), b = array_of({1, 3, 4, 8}, f64);
  for (const double bad : {NAN, INFINITY}) {
    EXPECT_THAT([&] { lstsq(stack({a, where(a == 2, bad, a)}), b).to_vector<double>(); },
                ThrowsWith<LinAlgError>("lstsq", "infinity", "matrix 1"));
  }
  const Array found = lstsq(a, stack({b, where(b == 3, NAN, b)}, 1));
  EXPECT_LE(error_of(found(all(), 0), {0.7, 2.2}), 1e-14);
  EXPECT_TRUE(all(isnan(found(all(), 1))).item<bool>());
}

TEST_P(LeastSquares, OfNothingAreZeroOrEmpty) {
  EXPECT_THAT(lstsq(zeros({0, 2}), zeros({0})), HasElements(0, 0));
  EXPECT_EQ(lstsq(zeros({3, 0}), ones({3, 2})).shape(), (Shape{0, 2}));
  EXPECT_EQ(lstsq(ones_and_counts(), zeros({4, 0})).shape(), (Shape{2, 0}));
  EXPECT_EQ(lstsq(zeros({0, 4, 2}), ones({4})).shape(), (Shape{0, 2}));
  EXPECT_THAT([] { lstsq(ones({2, 4, 2}), ones({3, 4, 1})); }, ThrowsWith<ShapeError>("lstsq", "[2]", "[3]"));
}

}  // namespace
}  // namespace weft::test
