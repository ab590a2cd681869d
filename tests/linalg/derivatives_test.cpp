// The derivatives of the factorisations and solves, against differences.
#include "transforms/differences.hpp"

namespace weft::test {
namespace {

/// The rules are array code, which is the same on every device, and the interpreter compiles nothing.
class LinalgDerivatives : public testing::TestWithParam<DType> {
 protected:
  static Array any(const Shape& shape, int seed = 1) { return strided(shape, seed, GetParam()); }
  /// Far from singular, and positive definite by either triangle.
  static Array dominant(const Shape& shape) { return (any(shape, 2) + 6 * eye(shape.back(), GetParam())).eval(); }

 private:
  DeviceScope scope_{device("reference")};
};

INSTANTIATE_TEST_SUITE_P(Of, LinalgDerivatives, testing::Values(f64, c128),
                         [](const auto& info) { return info.param == f64 ? "reals" : "complex_numbers"; });

TEST_P(LinalgDerivatives, CholeskyDependsOnOneTriangle) {
  for (const bool upper : {false, true}) {
    const ArrayFunction f = [upper](const Arrays& x) { return Arrays{cholesky(x[0], upper)}; };
    EXPECT_TRUE(matches_differences(f, {dominant({2, 3, 3})}));
    EXPECT_TRUE(matches_differences(gradient_of(f), {dominant({3, 3})}));
  }
}

TEST_P(LinalgDerivatives, LuAndQrTakeAnyShape) {
  const ArrayFunction by_lu = [](const Arrays& x) {
    const LUResult factors = lu(x[0]);
    return Arrays{factors.l, factors.u};
  };
  const ArrayFunction by_qr = [](const Arrays& x) {
    const auto [q, r] = qr(x[0]);
    return Arrays{q, r};
  };
  for (const Shape& shape : {Shape{2, 3, 3}, Shape{4, 2}, Shape{2, 4}}) {
    EXPECT_TRUE(matches_differences(by_lu, {any(shape)})) << shape;
    EXPECT_TRUE(matches_differences(by_qr, {any(shape)})) << shape;
  }
  EXPECT_TRUE(matches_differences(gradient_of(by_lu), {any({3, 2})}));
  EXPECT_TRUE(matches_differences(gradient_of(by_qr), {any({2, 3})}));
}

TEST_P(LinalgDerivatives, TheFurtherColumnsOfACompleteQHaveNone) {
  const ArrayFunction f = [](const Arrays& x) { return Arrays{qr(x[0], QRMode::complete).q}; };
  EXPECT_THAT([&] { gradient_of(f)({any({3, 2})}); }, ThrowsWith<Error>("qr"));
}

TEST_P(LinalgDerivatives, SolvesBroadcastAndTakeVectors) {
  for (unsigned turn = 0; turn < 8; ++turn) {
    const TriangularOptions options{(turn & 1) != 0, (turn & 2) != 0, (turn & 4) != 0};
    const ArrayFunction f = [&](const Arrays& x) { return Arrays{solve_triangular(x[0], x[1], options)}; };
    EXPECT_TRUE(matches_differences(f, {dominant({3, 3}), turn % 3 == 0 ? any({3}) : any({2, 3, 3})})) << turn;
  }
  const ArrayFunction f = [](const Arrays& x) { return Arrays{solve(x[0], x[1])}; };
  EXPECT_TRUE(matches_differences(f, {dominant({2, 3, 3}), any({3})}));
  EXPECT_TRUE(matches_differences(gradient_of(f), {dominant({3, 3}), any({2, 3, 2})}));
}

TEST_P(LinalgDerivatives, InversesAndDeterminants) {
  const ArrayFunction f = [](const Arrays& x) {
    const auto [sign, logarithm] = slogdet(x[0]);
    return Arrays{inv(x[0]), det(x[0]), sign, logarithm};
  };
  EXPECT_TRUE(matches_differences(f, {any({2, 3, 3})}));
}

TEST_P(LinalgDerivatives, ASingularMatrixsDeterminantHasOne) {
  const ArrayFunction f = [](const Arrays& x) { return Arrays{det(x[0])}; };
  const Array singular = array_of(
      {1, 2, 3, 2, 4, 6, 1, 0, 1, /**/ 0, 1, 2, 0, 3, 5, 0, 7, 4, /**/ 1, 1, 1, 2, 2, 2, 4, 4, 4}, {3, 3, 3}, f64);
  EXPECT_TRUE(matches_differences(f, {singular.astype(GetParam()).eval()}));
  EXPECT_TRUE(matches_differences(gradient_of(f), {any({3, 3})}));
}

/// The projection on the span of orthonormal columns, which does not depend on their phases.
Array projection(const Array& columns) { return matmul(columns, conj(columns).T()); }

TEST_P(LinalgDerivatives, EighDependsOnOneTriangle) {
  const ArrayFunction values = [](const Arrays& x) { return Arrays{eigvalsh(x[0])}; };
  const ArrayFunction both = [](const Arrays& x) {
    const auto [w, v] = eigh(x[0]);
    return Arrays{w, projection(v(ellipsis, slice(0, 1))), projection(v * w(ellipsis, newaxis, all()))};
  };
  EXPECT_TRUE(matches_differences(both, {any({2, 3, 3})}));
  EXPECT_TRUE(matches_differences(gradient_of(values), {any({3, 3})}));
}

TEST_P(LinalgDerivatives, EigHasOneThroughValuesAndVectors) {
  // Sums over the eigenvalues, whose order is any.
  const ArrayFunction values = [](const Arrays& x) { return Arrays{sum(exp(eigvals(x[0])), -1)}; };
  const ArrayFunction both = [](const Arrays& x) {
    const auto [w, v] = eig(x[0]);
    return Arrays{matmul(v * w(ellipsis, newaxis, all()), conj(v).T())};
  };
  EXPECT_TRUE(matches_differences(both, {any({2, 3, 3})}));
  EXPECT_TRUE(matches_differences(values, {any({3, 3})}));
  EXPECT_TRUE(matches_differences(gradient_of(values), {any({3, 3})}));
}

TEST_P(LinalgDerivatives, SvdTakesAnyShape) {
  const ArrayFunction reduced = [](const Arrays& x) {
    const auto [u, s, vh] = svd(x[0], false);
    return Arrays{s, matmul(u, vh), projection(u(ellipsis, slice(0, 1))), projection(vh.T()(ellipsis, slice(1, 2)))};
  };
  for (const Shape& shape : {Shape{2, 3, 3}, Shape{4, 2}, Shape{2, 3}})
    EXPECT_TRUE(matches_differences(reduced, {any(shape)})) << shape;
  const ArrayFunction complete = [](const Arrays& x) { return Arrays{projection(svd(x[0]).u(all(), slice(1, none)))}; };
  EXPECT_TRUE(matches_differences(complete, {any({4, 2})}));
  const ArrayFunction norms = [](const Arrays& x) {
    return Arrays{matrix_norm(x[0], false, 2), matrix_norm(x[0], true, -2), matrix_norm(x[0], false, MatrixNorm::nuc)};
  };
  EXPECT_TRUE(matches_differences(norms, {any({2, 3})}));
  EXPECT_TRUE(matches_differences(gradient_of(norms), {any({3, 2})}));
}

TEST_P(LinalgDerivatives, ValuesMayRepeatIfTheirVectorsAreNotUsed) {
  const ArrayFunction f = [](const Arrays& x) {
    return Arrays{projection(eigh(x[0]).eigenvectors(all(), slice(2, 3))), projection(svd(x[0]).u(all(), slice(0, 1))),
                  sum(square(svdvals(x[0])))};
  };
  for (const double repeated : {0, 1}) {
    const Array x = array_of({repeated, 0, 0, 0, 3, 0, 0, 0, repeated}, {3, 3}, f64);
    EXPECT_TRUE(matches_differences(f, {x.astype(GetParam()).eval()})) << repeated;
  }
  const auto nuclear = [](const Array& x) { return matrix_norm(x, false, MatrixNorm::nuc); };
  EXPECT_EQ(distance(vjp(nuclear, zeros({2, 2}, GetParam())).second(ones({}, f64)), zeros({2, 2})), 0);
}

TEST_P(LinalgDerivatives, PinvHasOneWhereValuesRepeatOrAreDropped) {
  const ArrayFunction f = [](const Arrays& x) { return Arrays{pinv(x[0]), pinv(x[0], 0.9) * sum(matrix_rank(x[0]))}; };
  for (const Array& x : {any({2, 4, 3}), any({2, 3}), eye(3, 2, 0, GetParam()).eval()})
    EXPECT_TRUE(matches_differences(f, {x})) << x.shape();
  const ArrayFunction of_rank_one = [](const Arrays& x) { return Arrays{pinv(outer(x[0], x[1]), 1e-9)}; };
  EXPECT_TRUE(matches_differences(of_rank_one, {any({4}), any({3}, 2)}));
  EXPECT_TRUE(matches_differences(gradient_of(f), {any({3, 2})}));
}

TEST_P(LinalgDerivatives, AProductInPlaceIsAWrite) {
  const ArrayFunction f = [](const Arrays& x) {
    const Array c = x[0].copy();
    matmul_into(c(slice(1, none)), x[1], x[2], -2, 3);
    return Arrays{c};
  };
  EXPECT_TRUE(matches_differences(f, {any({3, 2}), any({2, 4}, 2), any({4, 2}, 3)}));
}

}  // namespace
}  // namespace weft::test
