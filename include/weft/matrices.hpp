// Linear algebra beside the factorisations: contractions, diagonals, powers and norms. Each function is in
// weft::linalg, and all but `trace` are in weft as well. A matrix is the last two axes of an array, and any axes before
// them are a batch. They throw ShapeError for operands that do not fit.
#pragma once

#include <concepts>
#include <cstdint>
#include <optional>
#include <string_view>
#include <vector>
#include <weft/array.hpp>

namespace weft {
namespace linalg {

/// `x.T()`, but it needs a matrix.
Array matrix_transpose(const Array& x);

/// A view of each matrix's diagonal, which can be written through. A positive `offset` is above the main one.
Array diagonal(const Array& x, std::int64_t offset = 0);

/// As NumPy's: the matrix that has a vector on that diagonal and zeros elsewhere, or else the `diagonal` of a matrix.
Array diag(const Array& x, std::int64_t offset = 0);

/// The sum of a diagonal, in `type` or as `sum` chooses.
Array trace(const Array& x, std::int64_t offset = 0, std::optional<DType> type = none);

/// The sum of products over the last `count` axes of `a` and the first of `b`, or over these pairs of axes. The result
/// has the other axes of `a`, and then those of `b`.
Array tensordot(const Array& a, const Array& b, int count = 2);
Array tensordot(const Array& a, const Array& b, const Axes& a_axes, const Axes& b_axes);

/// A sum of products in NumPy's notation, as in `einsum("bij,bjk->bik", {a, b})`. Each operand has a letter for each
/// axis, and `...` stands for axes that broadcast. Letters that do not follow `->` are summed. Without `->` the result
/// has those that occur once, in the order of their codes. Pairs of operands go through `matmul`, the cheapest first.
/// Throws ValueError for bad notation.
Array einsum(std::string_view subscripts, const std::vector<Array>& operands);

/// The sum of `conj(a) * b` along `axis` of each. Their other axes broadcast.
Array vecdot(const Array& a, const Array& b, int axis = -1);

/// The cross product of the vectors of three elements along `axis` of each. Their other axes broadcast.
Array cross(const Array& a, const Array& b, int axis = -1);

/// The matrix of the products of two vectors' elements.
Array outer(const Array& a, const Array& b);

/// The Kronecker product: a block `a[i] * b` for each element of `a`. The operand of lower rank gets leading axes.
Array kron(const Array& a, const Array& b);

/// Each square matrix to the power `n`. A negative one starts from `inv(x)`.
Array matrix_power(const Array& x, std::int64_t n);

/// `sum(abs(x)^ord)^(1 / ord)` over all axes or over `axes`, as a real floating type. An `ord` of 0 counts what is not
/// zero, and plus or minus infinity gives the largest or the least magnitude. The derivative at 0 is 0.
Array vector_norm(const Array& x, std::nullopt_t axes = none, bool keepdims = false, double ord = 2);
Array vector_norm(const Array& x, const Axes& axes, bool keepdims = false, double ord = 2);

/// Frobenius's norm, and the nuclear one: the sum of the singular values.
enum class MatrixNorm : std::uint8_t { fro, nuc };

/// Frobenius's norm of each matrix. With an `ord` of 1 or -1, the largest or least sum of a column's magnitudes; with
/// plus or minus infinity, of a row's; with 2 or -2, the largest or least singular value. Throws ValueError for any
/// other number. Those that need singular values throw as `svdvals` does.
Array matrix_norm(const Array& x, bool keepdims = false, std::optional<double> ord = none);
Array matrix_norm(const Array& x, bool keepdims, MatrixNorm ord);
/// `keepdims` comes before `ord`.
template <class Number>
  requires(!std::same_as<Number, bool>)
Array matrix_norm(const Array& x, Number ord) = delete;

}  // namespace linalg

using linalg::cross;
using linalg::diag;
using linalg::diagonal;
using linalg::einsum;
using linalg::kron;
using linalg::matrix_norm;
using linalg::matrix_power;
using linalg::matrix_transpose;
using linalg::MatrixNorm;
using linalg::outer;
using linalg::tensordot;
using linalg::vecdot;
using linalg::vector_norm;

}  // namespace weft
