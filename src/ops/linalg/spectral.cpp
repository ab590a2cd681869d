// The public functions that need singular values or eigenvalues.
#include <cmath>
#include <weft/creation.hpp>
#include <weft/elementwise.hpp>
#include <weft/indexing.hpp>
#include <weft/linalg.hpp>
#include <weft/manipulation.hpp>
#include <weft/matrices.hpp>
#include <weft/reduction.hpp>
#include <weft/sorting.hpp>
#include <weft/type_info.hpp>

#include "base/text.hpp"
#include "ops/linalg/by_library.hpp"
#include "ops/linalg/derivatives.hpp"
#include "ops/linalg/operands.hpp"
#include "ops/linalg/spectrum.hpp"

namespace weft::linalg {
namespace {

using array::Arrays;
using graph::Call;
using graph::Forms;
using graph::Keep;
using ops::as_real_result;
using ops::as_result;
using ops::form_over;
using ops::Matrices;
using ops::Spectrum;
using ops::widened;

/// Matrices whose largest elements have been brought near 1, so that squares stay in range. One that was not finite is
/// all NaN.
struct Scaled {
  explicit Scaled(const Array& x) {
    const DType type = real_type(x.dtype());
    const Array sizes = is_complex(x.dtype()) ? maximum(abs(real(x)), abs(imag(x))) : abs(x);
    const Array largest = x.size() == 0 ? sum(sizes, {-2, -1}, true) : max(sizes, {-2, -1}, true);
    const double limit = -std::log2(finfo(type).smallest_normal);
    factor = where(isfinite(largest), exp2(clip(-floor(log2(largest)), -limit, limit)), NAN);
    matrices = x * factor;
  }

  /// Singular values or eigenvalues of `matrices`, as those of the operand.
  Array unscaled(const Array& values) const { return values / squeeze(factor, -1); }

  Array matrices;
  Array factor;  // a power of two, as a matrix of one element
};

Spectrum sorted(const Spectrum& found, bool descending) {
  const Array order = argsort(found.values, -1, descending, i32);
  return {take_along_axis(found.values, order, -1), take_along_axis(found.vectors, expand_dims(order, -1), -2)};
}

/// What is read of Hermitian matrices, with zeros in place of the rest. Its columns are dense, as a library wants.
Array lower_triangle(const Array& x) {
  return triu(is_complex(x.dtype()) ? where(ops::depth_below_diagonal(x) == 0, real(x.T()), x.T()) : x.T()).T();
}

/// The whole matrices from that.
Array mirrored(const Array& lower) { return where(ops::depth_below_diagonal(lower) >= 0, lower, ops::adjoint(lower)); }

bool is_wide(std::string_view operation, const Array& x) {
  const Matrices given = ops::checked_matrices(operation, x);
  return given.rows() < given.columns();
}

/// `x` or its transpose, whichever has no more columns than rows, in the type that it is computed in.
Array upright(std::string_view operation, const Array& x) {
  const Array tall = is_wide(operation, x) ? x.T() : x;
  ops::checked_for_factoring(operation, tall);
  return widened(tall);
}

ops::QRFactors reflected(std::string_view operation, const Array& x, std::int64_t q_columns) {
  const Matrices given = Matrices::of(x);
  const runtime::Lock lock = given.device().lock();
  return ops::factor_qr(ops::space_for(operation, given, x.dtype()), x, q_columns);
}

/// The memory is taken first, so that matrices which do not fit are refused before they are read.
Array stored(std::string_view operation, const Array& x) {
  const Matrices given = Matrices::of(x);
  const runtime::Lock lock = given.device().lock();
  return ops::space_for(operation, given, x.dtype()).copy(x).array();
}

/// The rows of r are fewer than those of `tall`, and nearer to orthogonal, above all if the larger columns come first:
/// Drmač and Veselić, "New fast and accurate Jacobi SVD algorithm" (2008). Few columns are not worth sorting.
Spectrum singular_rows(std::string_view operation, const Array& tall) {
  const auto by_triangle = [&](const Array& x) {
    return ops::orthogonalise_rows(operation, reflected(operation, x, 0).r.array());
  };
  if (tall.shape().back() <= 24 || tall.size() == 0) return by_triangle(tall);
  const Array x = stored(operation, tall), order = argsort(max(abs(x), -2, true), -1, true, i32);
  const Spectrum found = by_triangle(take_along_axis(x, order, -1));
  return {found.values, take_along_axis(found.vectors, argsort(order, -1, i32), -1)};
}

/// From the largest down.
Array singular_values(std::string_view operation, const Array& tall) {
  if (const auto found = ops::svd_by_library(operation, tall, 0)) return found->s;
  return sort(singular_rows(operation, tall).values, -1, true);
}

/// The columns of v s, and then those of `tall` v = u s, are orthogonal but for rounding and grow shorter. Reflections
/// give their directions, and make up others where a length is 0 or the basis is to be complete.
SVDResult decompose(std::string_view operation, const Array& tall, bool complete) {
  const Matrices given = Matrices::of(tall);
  const std::int64_t u_columns = complete ? given.rows() : given.columns();
  if (auto found = ops::svd_by_library(operation, tall, u_columns)) return *std::move(found);
  const Spectrum rows = sorted(singular_rows(operation, tall), true);
  const Array vh = reflected(operation, rows.vectors.T(), given.columns()).q.array().T();
  const auto [u, r] = reflected(operation, matmul(tall, ops::adjoint(vh)), u_columns);
  return {u.array(), rows.values, where(expand_dims(real(diagonal(r.array())), -1) < 0, -vh, vh)};
}

/// Real matrices are iterated on in complex numbers, which leaves rounding errors in the imaginary parts. An eigenvalue
/// is real if no other is nearer to its conjugate, or if it is a repeated one whose part is no more than such an error.
Spectrum with_real_ones_real(const Spectrum& found) {
  const Array &values = found.values, off = abs(imag(values));
  if (values.size() == 0) return found;
  const double eps = finfo(values.dtype()).eps;
  const Array gaps = abs(expand_dims(values, -2) - expand_dims(conj(values), -1));
  const Array is_single =
      (count_nonzero(gaps <= 3 * expand_dims(off, -1), -1, false, i32) == 1 && off <= std::sqrt(eps)).eval();
  const Array is_real = is_single || off <= 8 * eps * std::sqrt(values.shape().back()) * abs(values);
  Spectrum made{where(is_real, real(values), values), found.vectors};
  if (!found.vectors.has_value()) return made;
  const Array largest = take_along_axis(found.vectors, argmax(abs(found.vectors), -1, true, i32), -1);
  made.vectors = where(expand_dims(is_single, -1), real(found.vectors * conj(sign(largest))), found.vectors);
  return made;
}

/// Of the complex matrices of a call whose number says whether they are real.
EigResult eigensystem(const Call& call, bool wants_vectors) {
  const bool is_real = call.attributes.numbers[0] != 0;
  const Scaled scaled(is_real ? real(call.inputs[0]) : call.inputs[0]);
  if (const auto found = ops::eig_by_library(call.name(), scaled.matrices, wants_vectors))
    return {scaled.unscaled(found->eigenvalues), found->eigenvectors};
  Spectrum found = ops::triangularise(call.name(), astype(scaled.matrices, call.view(0).type, false), wants_vectors);
  if (is_real) found = with_real_ones_real(found);
  const Array& rows = found.vectors;
  return {scaled.unscaled(found.values), wants_vectors ? (rows / vector_norm(rows, -1, true)).T().copy() : Array()};
}

Arrays apply_to_complex(const graph::Primitive& primitive, const Array& x) {
  ops::checked_squares(primitive.name, x);
  const DType type = complex_type(ops::computed_type(x.dtype()));
  return graph::apply(primitive, {{!is_complex(x.dtype())}}, {astype(x, type, false)});
}

/// `rtol` for each matrix of `x`, with a further axis.
Array checked_tolerance(std::string_view operation, const Array& x, const Array& rtol) {
  const Matrices given = ops::checked_matrices(operation, x);
  array::check_device(operation, given.device(), array::view_of(rtol, operation));
  if (is_complex(rtol.dtype())) fail<TypeError>(operation, ": rtol must be real, not ", rtol.dtype());
  if (broadcast_together(operation, rtol.shape(), given.batch()) != given.batch())
    fail<ShapeError>(operation, ": rtol of shape ", rtol.shape(), " does not broadcast to the batch ", given.batch());
  return expand_dims(rtol, -1).astype(real_type(ops::computed_type(x.dtype())));
}

Array tolerance_array(std::string_view operation, const Array& x, std::optional<double> rtol) {
  const Matrices given = ops::checked_matrices(operation, x);
  if (rtol && !(*rtol >= 0)) fail<ValueError>(operation, ": rtol must be 0 or more, not ", *rtol);
  const DType type = real_type(ops::computed_type(x.dtype()));
  const auto longer = static_cast<double>(std::max(given.rows(), given.columns()));
  return full({}, rtol.value_or(longer * finfo(type).eps), type, x.device());
}

// The primitives take matrices of the type that they are computed in, and those of singular values upright ones. None
// replays, since an iteration looks whether it has converged.

Forms infer_real_values(const Call& call) {
  const Matrices x = Matrices::of(call.inputs[0]);
  return {form_over(x, {x.columns()}, real_type(x.view.type))};
}

Forms infer_complex_values(const Call& call) {
  const Matrices x = Matrices::of(call.inputs[0]);
  return {form_over(x, {x.columns()}, x.view.type)};
}

/// Its number says whether u is complete.
const graph::Primitive svd_primitive({
    .name = "svd",
    .infer =
        [](const Call& call) {
          const Matrices x = Matrices::of(call.inputs[0]);
          const std::int64_t m = x.rows(), n = x.columns();
          return Forms{form_over(x, {m, call.attributes.numbers[0] != 0 ? m : n}, x.view.type),
                       infer_real_values(call)[0], form_over(x, {n, n}, x.view.type)};
        },
    .run =
        [](Call& call) {
          const Scaled scaled(call.inputs[0]);
          const auto [u, s, vh] = decompose("svd", scaled.matrices, call.attributes.numbers[0] != 0);
          return Arrays{u, scaled.unscaled(s), vh};
        },
    .vjp = ops::pull_svd,
    .keep = Keep::outputs,
    .batch = graph::over_leading_axes,
    .traits = {.checks = true},
});

const graph::Primitive svdvals_primitive({
    .name = "svdvals",
    .infer = infer_real_values,
    .run =
        [](Call& call) {
          const Scaled scaled(call.inputs[0]);
          return graph::only(scaled.unscaled(singular_values("svdvals", scaled.matrices)));
        },
    .batch = graph::over_leading_axes,
    .expand = [](const Call& call) { return graph::only(svd(call.inputs[0], false).s); },
    .traits = {.checks = true},
});

const graph::Primitive eigh_primitive({
    .name = "eigh",
    .infer = [](const Call& call) { return Forms{infer_real_values(call)[0], graph::like_input(call)[0]}; },
    .run =
        [](Call& call) {
          const Scaled scaled(lower_triangle(call.inputs[0]));
          if (const auto found = ops::eigh_by_library("eigh", scaled.matrices, true))
            return Arrays{scaled.unscaled(found->eigenvalues), found->eigenvectors};
          const auto [values, vectors] = sorted(ops::diagonalise("eigh", mirrored(scaled.matrices)), false);
          return Arrays{scaled.unscaled(values), where(isnan(expand_dims(values, -2)), NAN, vectors.T())};
        },
    .vjp = ops::pull_eigh,
    .keep = Keep::outputs,
    .batch = graph::over_leading_axes,
    .traits = {.checks = true},
});

const graph::Primitive eigvalsh_primitive({
    .name = "eigvalsh",
    .infer = infer_real_values,
    .run =
        [](Call& call) {
          const Scaled scaled(lower_triangle(call.inputs[0]));
          const auto found = ops::eigh_by_library("eigvalsh", scaled.matrices, false);
          return graph::only(scaled.unscaled(
              found ? found->eigenvalues : sort(ops::diagonalise("eigvalsh", mirrored(scaled.matrices)).values)));
        },
    .batch = graph::over_leading_axes,
    .expand = [](const Call& call) { return graph::only(eigh(call.inputs[0]).eigenvalues); },
    .traits = {.checks = true},
});

const graph::Primitive eig_primitive({
    .name = "eig",
    .infer = [](const Call& call) { return Forms{infer_complex_values(call)[0], graph::like_input(call)[0]}; },
    .run =
        [](Call& call) {
          const auto [values, vectors] = eigensystem(call, true);
          return Arrays{values, vectors};
        },
    .vjp = ops::pull_eig,
    .keep = Keep::outputs,
    .batch = graph::over_leading_axes,
    .traits = {.checks = true},
});

const graph::Primitive eigvals_primitive({
    .name = "eigvals",
    .infer = infer_complex_values,
    .run = [](Call& call) { return graph::only(eigensystem(call, false).eigenvalues); },
    .batch = graph::over_leading_axes,
    .expand =
        [](const Call& call) { return graph::only(graph::apply_one(eig_primitive, call.attributes, call.inputs)); },
    .traits = {.checks = true},
});

/// For matrices and their `checked_tolerance`.
Arrays batch_with_tolerance(const graph::Batched& batch) {
  return graph::apply(*batch.call.primitive, batch.call.attributes,
                      {batch.spread(0), batch.aligned(1, batch.call.view(0).layout.rank() - 1)});
}

const graph::Primitive pinv_primitive({
    .name = "pinv",
    .infer =
        [](const Call& call) {
          const Matrices x = Matrices::of(call.inputs[0]);
          return Forms{form_over(x, {x.columns(), x.rows()}, x.view.type)};
        },
    .run =
        [](Call& call) {
          const Scaled scaled(call.inputs[0]);
          const auto [u, s, vh] = decompose(call.name(), scaled.matrices, false);
          const Array inverses = ops::inverses_above(s, call.inputs[1]);
          return graph::only(matmul(ops::adjoint(vh) * expand_dims(inverses, -2), ops::adjoint(u)) * scaled.factor);
        },
    .vjp = ops::pull_pinv,
    .keep = Keep::inputs,
    .batch = batch_with_tolerance,
    .traits = {.checks = true},
});

const graph::Primitive rank_primitive({
    .name = "matrix_rank",
    .infer = [](const Call& call) { return Forms{form_over(Matrices::of(call.inputs[0]), {}, call.attributes.type)}; },
    .run =
        [](Call& call) {
          const Array s = singular_values("matrix_rank", Scaled(call.inputs[0]).matrices);
          return graph::only(count_nonzero(ops::inverses_above(s, call.inputs[1]), -1, false, call.attributes.type));
        },
    .batch = batch_with_tolerance,
    .traits = {.checks = true},
});

}  // namespace

SVDResult svd(const Array& x, bool full_matrices) {
  const Arrays made = graph::apply(svd_primitive, {{full_matrices}}, {upright("svd", x)});
  const Array &u = made[0], &s = made[1], &vh = made[2];
  const bool turned = is_wide("svd", x);
  const DType type = x.dtype();
  return {as_result(turned ? vh.T() : u, type), as_real_result(s, type), as_result(turned ? u.T() : vh, type)};
}

Array svdvals(const Array& x) {
  const Array values = graph::apply_one(svdvals_primitive, {}, {upright("svdvals", x)});
  return as_real_result(values, x.dtype());
}

EighResult eigh(const Array& x) {
  ops::checked_squares("eigh", x);
  const Arrays made = graph::apply(eigh_primitive, {}, {widened(x)});
  return {as_real_result(made[0], x.dtype()), as_result(made[1], x.dtype())};
}

Array eigvalsh(const Array& x) {
  ops::checked_squares("eigvalsh", x);
  return as_real_result(graph::apply_one(eigvalsh_primitive, {}, {widened(x)}), x.dtype());
}

EigResult eig(const Array& x) {
  const Arrays made = apply_to_complex(eig_primitive, x);
  return {made[0], made[1]};
}

Array eigvals(const Array& x) { return apply_to_complex(eigvals_primitive, x)[0]; }

Array pinv(const Array& x, std::optional<double> rtol) { return pinv(x, tolerance_array("pinv", x, rtol)); }

Array pinv(const Array& x, const Array& rtol) {
  const Array inverse = graph::apply_one(pinv_primitive, {}, {upright("pinv", x), checked_tolerance("pinv", x, rtol)});
  return as_result(is_wide("pinv", x) ? inverse.T() : inverse, x.dtype());
}

Array lstsq(const Array& a, const Array& b) { return lstsq(a, b, none); }

// Multiplying by an inverse leaves a residual that grows with the condition, which one more step takes away.
Array lstsq(const Array& a, const Array& b, std::optional<double> rtol) {
  const Matrices given = ops::checked_matrices("lstsq", a);
  array::check_device("lstsq", given.device(), array::view_of(b, "lstsq"));
  if (b.ndim() == 0 || b.shape()[std::max(b.ndim() - 2, 0)] != given.rows()) {
    fail<ShapeError>("lstsq: shapes ", a.shape(), " and ", b.shape(), " do not fit: the right-hand side needs ",
                     given.rows(), " rows");
  }
  const DType type = result_type(a, b), wide = ops::computed_type(type);
  const Array matrix = astype(a, wide, false), right = astype(b.ndim() == 1 ? expand_dims(b, 1) : b, wide, false);
  broadcast_together("lstsq", given.batch(), Matrices::of(right).batch());
  const Array tolerance = checked_tolerance("lstsq", matrix, tolerance_array("lstsq", a, rtol));
  Array inverse = graph::apply_one(pinv_primitive, {.name = "lstsq"}, {upright("lstsq", matrix), tolerance});
  if (is_wide("lstsq", a)) inverse = inverse.T();
  const Array first = matmul(inverse, right), x = first + matmul(inverse, right - matmul(matrix, first));
  return as_result(b.ndim() == 1 ? squeeze(x, -1) : x, type);
}

Array matrix_rank(const Array& x, std::optional<double> rtol, DType type) {
  return matrix_rank(x, tolerance_array("matrix_rank", x, rtol), type);
}

Array matrix_rank(const Array& x, const Array& rtol, DType type) {
  return graph::apply_one(rank_primitive, {.type = type},
                          {upright("matrix_rank", x), checked_tolerance("matrix_rank", x, rtol)});
}

}  // namespace weft::linalg
