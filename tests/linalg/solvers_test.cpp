// Exponentials and the iterative solvers, against closed forms.
#include <cmath>

#include "support/quick_devices.hpp"
#include "transforms/differences.hpp"

namespace weft::test {
namespace {

WEFT_QUICK_SUITE(Solvers);

Array square_of(const std::vector<double>& values, DType type = f64) { return array_of(values, {2, 2}, type); }

TEST_P(Solvers, ExponentialsScaleEachMatrixAsItNeeds) {
  const double c = std::cos(30.0), s = std::sin(30.0), e = std::exp(1.0);
  const Array found = expm(stack({square_of({0, -30, 30, 0}), square_of({0, 0, 0, 0}), square_of({1, 1e8, 0, -1})}));
  EXPECT_LE(distance(found(0), square_of({c, -s, s, c})), 1e-13);
  EXPECT_THAT(found(1), HasElements(1, 0, 0, 1));
  EXPECT_LE(distance(diagonal(found(2)), array_of({e, 1 / e}, f64)), 1e-14);
  EXPECT_TRUE(std::isnan(expm(square_of({NAN, 0, 0, 1}))(0, 0).item<double>()));
  EXPECT_EQ(expm(zeros({0, 0})).size(), 0);
  EXPECT_THROW(expm(zeros({2, 3})), ShapeError);
}

/// Minus the second difference, with zeros beyond the ends.
Array laplacian(const Array& x) {
  const Array wide = pad(x, {{1, 1}});
  return 2 * x - wide(slice(0, -2)) - wide(slice(2, none));
}

TEST_P(Solvers, IterationsFindAParabola) {
  const Array i = arange(20, f64) + 1, parabola = i * (21 - i) / 2, b = ones({20}, f64);
  EXPECT_LE(distance(cg(laplacian, b * 1e200) / 1e200, parabola), 1e-9);
  EXPECT_LE(distance(gmres(laplacian, b, {.max_iterations = 2000, .restart = 7}), parabola), 1e-8);
  EXPECT_LE(distance(cg(laplacian, b, {.max_iterations = 1, .guess = parabola}), parabola), 1e-14);
  const auto scaled = [&](const Array& x) { return i * x; };
  const IterativeOptions exact{.max_iterations = 1, .preconditioner = [&](const Array& x) { return x / i; }};
  for (const auto solver : {cg, gmres}) {
    EXPECT_LE(distance(solver(scaled, i, exact), b), 1e-14);
    EXPECT_THAT(solver(laplacian, zeros({2}), {}), HasElements(0, 0));
    EXPECT_THAT([&] { solver(laplacian, b, {.max_iterations = 2}); }, ThrowsWith<LinAlgError>("after 2 iterations"));
    EXPECT_THROW(solver([&](const Array& x) { return (i - 1) * x; }, b, {}), LinAlgError);
    EXPECT_THAT([&] { solver(laplacian, b / 0, {}); }, ThrowsWith<LinAlgError>("infinity"));
    EXPECT_THROW(solver([](const Array& x) { return x(slice(1, none)); }, b, {}), ShapeError);
  }
}

TEST(SolverRules, ReachWhatTheOperatorCaptures) {
  const DeviceScope scope(device("reference"));
  const auto f = [](const Arrays& in) {
    const Array general = in[0] + 4 * eye(3, c128), definite = matmul(general, conj(general).T());
    const IterativeOptions tight{.rtol = 1e-13, .preconditioner = [&](const Array& x) { return x * (3 + abs(in[1])); }};
    return Arrays{gmres([&](const Array& x) { return matmul(general, x); }, in[1], tight),
                  cg([&](const Array& x) { return matmul(definite, x); }, in[1], tight),
                  lstsq(general(all(), slice(0, 2)), in[1])};
  };
  const Arrays inputs{strided({3, 3}, 1, c128), strided({3}, 2, c128)};
  EXPECT_LE(distance(f(inputs)[0], solve(inputs[0] + 4 * eye(3, c128), inputs[1])), 1e-12);
  EXPECT_TRUE(matches_differences(f, inputs));
  EXPECT_TRUE(matches_differences_forward(f, inputs));
  EXPECT_TRUE(matches_differences(gradient_of(f), inputs));
  EXPECT_TRUE(matches_a_loop(f, {inputs, {strided({3, 3}, 3, c128), strided({3}, 4, c128)}}, {true, false}));
  EXPECT_LE(distance(compile(ArrayFunction(f))(inputs)[1], f(inputs)[1]), 1e-12);
}

TEST_P(Solvers, RealEigenvaluesOfARealMatrixAreExactlyReal) {
  for (const std::int64_t n : {5, 21}) {
    if (n > 5 && GetParam() != "cpu") continue;
    // Rotations in pairs, and one real eigenvalue of 7, in another basis.
    const Array blocks = kron(diag(arange(n / 2, f64) + 1), square_of({1, -1, 1, 1}));
    const Array d = pad(blocks, {{0, 1}, {0, 1}}), basis = strided({n, n}, 1) + 3 * eye(n, f64);
    d(-1, -1) = 7;
    const Array a = solve(basis, matmul(d, basis));
    const auto [values, vectors] = eig(a);
    EXPECT_THAT(count_nonzero(imag(values) == 0), HasElements(1));
    EXPECT_THAT(count_nonzero(imag(eigvals(a)) == 0), HasElements(1));
    EXPECT_THAT(count_nonzero(all(imag(vectors) == 0, 0)), HasElements(1));
    EXPECT_LE(distance(matmul(a, vectors), vectors * values), 1e-12);
  }
}

}  // namespace
}  // namespace weft::test
