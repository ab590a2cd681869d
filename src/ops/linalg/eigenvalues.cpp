// The public functions that find eigenvalues.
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

#include "ops/linalg/by_library.hpp"
#include "ops/linalg/derivatives.hpp"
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
using ops::infer_real_values;
using ops::Matrices;
using ops::Scaled;
using ops::Spectrum;
using ops::widened;

/// What is read of Hermitian matrices, with zeros in place of the rest. Its columns are dense, as a library wants.
Array lower_triangle(const Array& x) {
  return triu(is_complex(x.dtype()) ? where(ops::depth_below_diagonal(x) == 0, real(x.T()), x.T()) : x.T()).T();
}

/// The whole matrices from that.
Array mirrored(const Array& lower) { return where(ops::depth_below_diagonal(lower) >= 0, lower, ops::adjoint(lower)); }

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

// The primitives take matrices of the type that they are computed in. None replays, since an iteration looks
// whether it has converged.

Forms infer_complex_values(const Call& call) {
  const Matrices x = Matrices::of(call.inputs[0]);
  return {form_over(x, {x.columns()}, x.view.type)};
}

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

}  // namespace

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

}  // namespace weft::linalg
