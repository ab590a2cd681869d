#include "ops/linalg/singular.hpp"

#include <weft/elementwise.hpp>
#include <weft/indexing.hpp>
#include <weft/manipulation.hpp>
#include <weft/matrices.hpp>
#include <weft/reduction.hpp>
#include <weft/sorting.hpp>

#include "ops/linalg/by_library.hpp"
#include "ops/linalg/derivatives.hpp"
#include "ops/linalg/tall_qr.hpp"

namespace weft::linalg {
namespace {

using array::Arrays;
using graph::Call;
using graph::Forms;
using graph::Keep;
using ops::as_real_result;
using ops::as_result;
using ops::form_over;
using ops::infer_real_values;
using ops::Matrices;
using ops::Scaled;
using ops::Spectrum;
using ops::widened;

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

/// Whether it pays to decompose the triangle of a QR factorisation instead. A GPU's library sees to that itself.
bool is_very_tall(const Array& tall) {
  constexpr std::int64_t least_elements = 1 << 12, most_columns_on_gpu = 32;
  const Matrices x = Matrices::of(tall);
  return tall.size() > 0 && 2 * x.rows() > 3 * x.columns() && x.rows() * x.columns() >= least_elements &&
         (x.device().target.is_cpu || x.columns() <= most_columns_on_gpu);
}

// The primitives take upright matrices of the type that they are computed in. None replays, since an iteration looks
// whether it has converged.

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

}  // namespace

bool is_wide(std::string_view operation, const Array& x) {
  const Matrices given = ops::checked_matrices(operation, x);
  return given.rows() < given.columns();
}

Array upright(std::string_view operation, const Array& x) {
  const Array tall = is_wide(operation, x) ? x.T() : x;
  ops::checked_for_factoring(operation, tall);
  return widened(tall);
}

Array singular_values(std::string_view operation, const Array& tall) {
  if (is_very_tall(tall)) return singular_values(operation, ops::TallQR(operation, tall).r());
  if (const auto found = ops::svd_by_library(operation, tall, 0)) return found->s;
  return sort(singular_rows(operation, tall).values, -1, true);
}

/// The columns of v s, and then those of `tall` v = u s, are orthogonal but for rounding and grow shorter. Reflections
/// give their directions, and make up others where a length is 0 or the basis is to be complete.
SVDResult decompose(std::string_view operation, const Array& tall, bool complete) {
  const Matrices given = Matrices::of(tall);
  if (!complete && is_very_tall(tall)) {
    const ops::TallQR reduced(operation, tall);
    const auto [u, s, vh] = decompose(operation, reduced.r(), false);
    return {reduced.expand(u), s, vh};
  }
  const std::int64_t u_columns = complete ? given.rows() : given.columns();
  if (auto found = ops::svd_by_library(operation, tall, u_columns)) return *std::move(found);
  const Spectrum rows = sorted(singular_rows(operation, tall), true);
  const Array vh = reflected(operation, rows.vectors.T(), given.columns()).q.array().T();
  const auto [u, r] = reflected(operation, matmul(tall, ops::adjoint(vh)), u_columns);
  return {u.array(), rows.values, where(expand_dims(real(diagonal(r.array())), -1) < 0, -vh, vh)};
}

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

}  // namespace weft::linalg
