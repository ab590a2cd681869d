// The public functions that count small singular values as 0: least squares, the pseudo-inverse and the rank.
#include <weft/creation.hpp>
#include <weft/elementwise.hpp>
#include <weft/manipulation.hpp>
#include <weft/matrices.hpp>
#include <weft/reduction.hpp>
#include <weft/type_info.hpp>

#include "base/text.hpp"
#include "ops/linalg/derivatives.hpp"
#include "ops/linalg/singular.hpp"
#include "ops/linalg/tall_qr.hpp"

namespace weft::linalg {
namespace {

using array::Arrays;
using graph::Call;
using graph::Forms;
using graph::Keep;
using ops::as_result;
using ops::form_over;
using ops::Matrices;
using ops::Scaled;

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

/// Multiplying by an inverse leaves a residual that grows with the condition, which one more step takes away.
Arrays solve_by_pinv(const Call& call) {
  const Array &a = call.inputs[0], &b = call.inputs[1];
  Array inverse = graph::apply_one(pinv_primitive, {.name = "lstsq"}, {upright("lstsq", a), call.inputs[2]});
  if (is_wide("lstsq", a)) inverse = inverse.T();
  const Array first = matmul(inverse, b);
  return graph::only(first + matmul(inverse, b - matmul(a, first)));
}

/// No array unless the columns are sure to be independent: the Frobenius norms of r and its inverse bound its
/// condition.
Array solve_by_qr(const Array& a, const Array& b, const Array& tolerance) {
  const runtime::Lock lock = array::view_of(a).device().lock();
  const ops::TallQR reduced("lstsq", a);
  const Matrices given = Matrices::of(a);
  const std::int64_t n = given.columns(), count = b.shape().back();
  const ops::Workspace space("lstsq", given.device(), a.dtype(), given.batch(), n);
  const Matrices r = space.copy(reduced.r()), both = space.allocate(n, count + n);
  const Array x = both.columns(0, count).array(), inverse = both.columns(count, count + n).array();
  x.assign(reduced.project(b));
  inverse.assign(ops::depth_below_diagonal(inverse) == 0);
  ops::substitute({.matrices = r, .upper = true}, both);
  const double eps = finfo(a.dtype()).eps;
  const Array margin = 2 * maximum(squeeze(tolerance, -1), static_cast<double>(n) * eps);
  const Array is_sure = all(matrix_norm(r.array()) * matrix_norm(inverse) * margin < 1) && all(isfinite(x));
  return is_sure.item<bool>() ? x.copy() : Array();
}

/// It takes the matrices, the right-hand sides as matrices of the same type, and a `checked_tolerance`.
const graph::Primitive lstsq_primitive({
    .name = "lstsq",
    .infer =
        [](const Call& call) {
          const Matrices a = Matrices::of(call.inputs[0]), b = Matrices::of(call.inputs[1]);
          const Shape batch = broadcast_together("lstsq", a.batch(), b.batch());
          return Forms{{ops::with_matrix(batch, a.columns(), b.columns()), a.view.type, &a.device()}};
        },
    .run =
        [](Call& call) {
          const Array &a = call.inputs[0], &b = call.inputs[1];
          const Shape batch = Matrices::of(a).batch();
          if (a.size() == 0 || b.size() == 0 || is_wide("lstsq", a) || !broadcasts_to(Matrices::of(b).batch(), batch))
            return solve_by_pinv(call);
          Array x =
              solve_by_qr(a, broadcast_to(b, ops::with_matrix(batch, b.shape()[-2], b.shape()[-1])), call.inputs[2]);
          return x.has_value() ? graph::only(std::move(x)) : solve_by_pinv(call);
        },
    .expand = solve_by_pinv,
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

Array pinv(const Array& x, std::optional<double> rtol) { return pinv(x, tolerance_array("pinv", x, rtol)); }

Array pinv(const Array& x, const Array& rtol) {
  const Array inverse = graph::apply_one(pinv_primitive, {}, {upright("pinv", x), checked_tolerance("pinv", x, rtol)});
  return as_result(is_wide("pinv", x) ? inverse.T() : inverse, x.dtype());
}

Array lstsq(const Array& a, const Array& b) { return lstsq(a, b, none); }

Array lstsq(const Array& a, const Array& b, std::optional<double> rtol) {
  const Matrices given = ops::checked_matrices("lstsq", a);
  array::check_device("lstsq", given.device(), array::view_of(b, "lstsq"));
  if (b.ndim() == 0 || b.shape()[std::max(b.ndim() - 2, 0)] != given.rows()) {
    fail<ShapeError>("lstsq: shapes ", a.shape(), " and ", b.shape(), " do not fit: the right-hand side needs ",
                     given.rows(), " rows");
  }
  const DType type = result_type(a, b), wide = ops::computed_type(type);
  const Array matrix = astype(a, wide, false), right = astype(b.ndim() == 1 ? expand_dims(b, 1) : b, wide, false);
  ops::checked_for_factoring("lstsq", is_wide("lstsq", a) ? a.T() : a);
  const Array tolerance = checked_tolerance("lstsq", matrix, tolerance_array("lstsq", a, rtol));
  const Array x = graph::apply_one(lstsq_primitive, {}, {matrix, right, tolerance});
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
