// Dense linear algebra: products, factorisations, solves and spectra. Each function is in weft::linalg, and in weft as
// well.
//
// A matrix is the last two axes of an array, and any axes before them are a batch. All but the products work in f32,
// f64, c64 or c128: integers give f32, and f16 and bf16 are computed in f32 and rounded at the end. They throw
// ShapeError for an operand with too few axes, or one that must be square and is not.
#pragma once

#include <cstdint>
#include <optional>
#include <weft/array.hpp>

namespace weft {

/// A matrix is singular, is not positive definite or is not finite where its spectrum is wanted, or an iteration does
/// not converge. A CPU throws it from the call itself. A GPU does not stop to ask: the result holds NaN, and the error
/// comes at the calling thread's next read of an array or `synchronize`.
struct LinAlgError : ValueError {
  using ValueError::ValueError;
};

/// The matrix product over the last two axes; the others broadcast. A vector is a row on the left and a column on the
/// right. Integers wrap, and f16 and bf16 accumulate in f32. Throws ShapeError if the inner extents differ.
Array matmul(const Array& a, const Array& b);

/// The same product in the type of its sums: i32 for booleans and for integers of 8 or 16 bits, and f32 for f16 and
/// bf16. The operands are read as they are, with no wider copy.
Array widening_matmul(const Array& a, const Array& b);

/// Writes `alpha * matmul(a, b) + beta * c` into `c`, as if `a` and `b` were read in full first. With `beta` 0, what
/// `c` held is not read. Any view of the product's type is written in place, with no temporary. Throws ShapeError
/// unless `c` has the product's shape, and TypeError where a float would become an integer, or a complex number a real
/// one.
void matmul_into(const Array& c, const Array& a, const Array& b, Scalar alpha = 1, Scalar beta = 0);

namespace linalg {

/// The lower triangular `l` for which `x` is `l` times its conjugate transpose, with zeros above the diagonal. Only the
/// lower triangle of `x` is read. With `upper`, the conjugate transpose of `l`, read from the upper triangle.
/// Throws LinAlgError unless `x` is positive definite.
Array cholesky(const Array& x, bool upper = false);

/// For `x` of shape [m, n], and k the less of the two.
struct LUResult {
  Array permutation;  // [m], i32: row i of `matmul(l, u)` is row `permutation(i)` of `x`
  Array l;            // [m, k], lower triangular with ones on the diagonal
  Array u;            // [k, n], upper triangular
};

/// Gaussian elimination with partial pivoting. A singular matrix is no error: `u` then has a 0 on its diagonal.
LUResult lu(const Array& x);

/// For `x` of shape [m, n], `q` has the less of m and n columns, or all m.
enum class QRMode : std::uint8_t { reduced, complete };

struct QRResult {
  Array q;  // with orthonormal columns
  Array r;  // upper triangular, with a real diagonal of either sign
};

/// The factors of `x = matmul(q, r)`, by Householder reflections.
QRResult qr(const Array& x, QRMode mode = QRMode::reduced);

struct TriangularOptions {
  bool upper = false;          // which triangle of `a` is read
  bool unit_diagonal = false;  // the diagonal is taken to be ones, and is not read
  bool right = false;          // solves `matmul(x, a) = b` instead
};

/// The `x` of `matmul(a, x) = b` for a triangular `a`. `b` is one vector, or matrices whose batch axes broadcast with
/// those of `a`. Throws LinAlgError for a 0 on the diagonal.
Array solve_triangular(const Array& a, const Array& b, const TriangularOptions& options = {});

/// The same for any square `a`. Throws LinAlgError if elimination meets a pivot that is exactly 0. A matrix that is
/// only nearly singular gives large numbers and no error, as in LAPACK.
Array solve(const Array& a, const Array& b);

/// The inverse. Throws as `solve` does.
Array inv(const Array& x);

/// The determinant, which is 1 for a matrix with no rows.
Array det(const Array& x);

struct SlogdetResult {
  Array sign;       // of magnitude 1, or 0 for a singular matrix
  Array logabsdet;  // real; minus infinity for a singular matrix
};

/// The determinant as `sign * exp(logabsdet)`, which does not overflow.
SlogdetResult slogdet(const Array& x);

/// For `x` of shape [m, n], and k the less of the two.
struct SVDResult {
  Array u;   // [m, m], or without `full_matrices` [m, k], with orthonormal columns
  Array s;   // [k], real, from the largest down
  Array vh;  // [n, n], or without `full_matrices` [k, n], with orthonormal rows
};

/// The singular value decomposition: `x` is the first k columns of `u`, each times its value in `s`, times the first k
/// rows of `vh`. Throws LinAlgError for an element that is NaN or infinite.
SVDResult svd(const Array& x, bool full_matrices = true);

/// Its `s` alone.
Array svdvals(const Array& x);

struct EighResult {
  Array eigenvalues;   // real, from the least up
  Array eigenvectors;  // orthonormal columns in the same order, each with any sign or phase
};

/// Of a symmetric or Hermitian matrix, of which only the lower triangle and the real part of the diagonal are read.
/// Throws LinAlgError for an element there that is NaN or infinite.
EighResult eigh(const Array& x);

/// Its `eigenvalues` alone.
Array eigvalsh(const Array& x);

/// Both are c128 for an operand of f64 or c128, and else c64.
struct EigResult {
  Array eigenvalues;   // in no certain order
  Array eigenvectors;  // columns of length 1 in the same order, each with any phase
};

/// Of any square matrix. The real eigenvalues of a real one are exactly real, and the others are conjugate in pairs to
/// within their errors. Throws LinAlgError for an element that is NaN or infinite.
EigResult eig(const Array& x);

/// Its `eigenvalues` alone.
Array eigvals(const Array& x);

/// The pseudo-inverse. Singular values up to `rtol` times the largest count as 0. By default that is the larger extent
/// times the epsilon of the type that is computed in, and an array of them broadcasts to the batch. Throws as `svd`
/// does, and ValueError for a number that is negative or NaN.
Array pinv(const Array& x, std::optional<double> rtol = none);
Array pinv(const Array& x, const Array& rtol);

/// How many singular values `pinv` would keep, as `type`.
Array matrix_rank(const Array& x, std::optional<double> rtol = none, DType type = i64);
Array matrix_rank(const Array& x, const Array& rtol, DType type = i64);

/// The `x` of least norm among those that make `matmul(a, x) - b` least, for `a` of any shape and rank. `b` is as for
/// `solve`, and `rtol` and the errors are as for `pinv`.
Array lstsq(const Array& a, const Array& b);
Array lstsq(const Array& a, const Array& b, std::optional<double> rtol);

/// The matrix exponential. It waits for the device, to learn how often it must square.
Array expm(const Array& x);

using weft::LinAlgError;
using weft::matmul;
using weft::matmul_into;

}  // namespace linalg

using linalg::cholesky;
using linalg::det;
using linalg::eig;
using linalg::eigh;
using linalg::EighResult;
using linalg::EigResult;
using linalg::eigvals;
using linalg::eigvalsh;
using linalg::expm;
using linalg::inv;
using linalg::lstsq;
using linalg::lu;
using linalg::LUResult;
using linalg::matrix_rank;
using linalg::pinv;
using linalg::qr;
using linalg::QRMode;
using linalg::QRResult;
using linalg::slogdet;
using linalg::SlogdetResult;
using linalg::solve;
using linalg::solve_triangular;
using linalg::svd;
using linalg::SVDResult;
using linalg::svdvals;
using linalg::TriangularOptions;

}  // namespace weft
