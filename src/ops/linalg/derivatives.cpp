// Giles, "Collected matrix derivative results for forward and reverse mode algorithmic differentiation" (2008).
#include "ops/linalg/derivatives.hpp"

#include <weft/creation.hpp>
#include <weft/elementwise.hpp>
#include <weft/indexing.hpp>
#include <weft/manipulation.hpp>
#include <weft/matrices.hpp>
#include <weft/reduction.hpp>

#include "ops/linalg/operands.hpp"

namespace weft::ops {
namespace {

using array::Arrays;
using graph::Backward;

std::int64_t rows(const Array& x) { return x.shape()[x.shape().size() - 2]; }
std::int64_t columns(const Array& x) { return x.shape().back(); }

/// The first `count` columns, and the others.
std::array<Array, 2> split_columns(const Array& x, std::int64_t count) {
  return {x(ellipsis, slice(0, count)), x(ellipsis, slice(count, none))};
}

std::array<Array, 2> split_rows(const Array& x, std::int64_t count) {
  const std::array<Array, 2> parts = split_columns(x.T(), count);
  return {parts[0].T(), parts[1].T()};
}

/// The lower triangle, with half the real part of the diagonal.
Array lower_half(const Array& x) {
  const Array depth = depth_below_diagonal(x);
  return where(depth > 0, x, where(depth == 0, real(x) / 2, 0));
}

/// `x` times the inverse of the adjoint of an upper triangle.
Array over_adjoint(const Array& x, const Array& upper) { return solve_triangular(adjoint(upper), x, {.right = true}); }

Array as_matrices(const Array& numbers) { return expand_dims(expand_dims(numbers, -1), -1); }

// Murray, "Differentiation of the Cholesky decomposition" (2016).
Array cholesky_gradient(const Array& l, const Array& cotangent) {
  const Array u = adjoint(l), half = lower_half(matmul(u, cotangent));
  const Array whole = solve_triangular(l, solve_triangular(u, half, {.upper = true}), {.right = true});
  return lower_half(whole + adjoint(whole));
}

/// Of the permuted matrix. What lies beyond the leading square depends on that square's factors alone.
Array lu_gradient(const Array& l, const Array& u, const Array& l_cotangent, const Array& u_cotangent) {
  const std::int64_t k = columns(l);
  const auto [l_square, l_rest] = split_rows(l, k);
  const auto [u_square, u_rest] = split_columns(u, k);
  const auto under_l = [u = adjoint(l_square)](const Array& x) {
    return solve_triangular(u, x, {.upper = true, .unit_diagonal = true});
  };
  if (rows(l) > k) {
    const auto [square, rest] = split_rows(l_cotangent, k);
    const Array below = over_adjoint(rest, u);
    return concat({lu_gradient(l_square, u, square, u_cotangent - matmul(adjoint(l_rest), below)), below}, -2);
  }
  if (columns(u) > k) {
    const auto [square, rest] = split_columns(u_cotangent, k);
    const Array beside = under_l(rest);
    return concat({lu_gradient(l, u_square, l_cotangent - matmul(beside, adjoint(u_rest)), square), beside}, -1);
  }
  const Array inner =
      where(depth_below_diagonal(l) > 0, matmul(adjoint(l), l_cotangent), matmul(u_cotangent, adjoint(u)));
  return over_adjoint(under_l(inner), u);
}

/// Row i of each matrix of `x` becomes its row `permutation(i)`.
Array scatter_rows(const Array& x, const Array& permutation) {
  if (x.size() == 0) return x;
  const Array flat = x.reshape({-1, columns(x)}), orders = permutation.reshape({-1, rows(x)});
  const Array firsts = arange(0, rows(flat), rows(x), array::index_type(rows(flat)), x.device());
  return scatter_add(zeros_like(flat), (orders + expand_dims(firsts, 1)).reshape({-1}), flat, 0).reshape(x.shape());
}

/// The determinant times the inverse, as an adjoint. That has a limit at a singular matrix, so a pivot of 0 is given
/// the size of a rounding error.
Array adjoint_of_adjugate(const Array& x) {
  if (x.size() == 0) return zeros_like(x);
  const DType type = accumulator_type(x.dtype());
  const auto [order, l, u] = lu(x.astype(type));
  const Array depth = depth_below_diagonal(u), size = max(abs(u), {-2, -1}, true);
  const Array rounding = where(size == 0, 1, size) * (real_type(type) == f32 ? 0x1p-24 : 0x1p-53);
  const Array regular = adjoint(where(depth == 0 && u == 0, u + rounding, u));
  const Array inverse = solve_triangular(adjoint(l), solve_triangular(regular, eye(rows(x), type, x.device())),
                                         {.upper = true, .unit_diagonal = true});
  const Array exchanges = sum(depth > 0 && expand_dims(order, -1) < expand_dims(order, -2), {-2, -1}, i32);
  return scatter_rows(as_matrices((1 - exchanges % 2 * 2) * prod(diagonal(regular), -1)) * inverse, order);
}

// Seeger et al., "Auto-differentiating linear algebra" (2017).
Array qr_gradient(const Array& q, const Array& r, const Array& q_cotangent, const Array& r_cotangent) {
  if (columns(r) > rows(r)) {
    const auto [r_square, r_rest] = split_columns(r, rows(r));
    const auto [square, rest] = split_columns(r_cotangent, rows(r));
    const Array through_rest = matmul(q, matmul(r_rest, adjoint(rest)));
    return concat({qr_gradient(q, r_square, q_cotangent + through_rest, square), matmul(q, rest)}, -1);
  }
  const Array half = lower_half(matmul(r, adjoint(r_cotangent)) - matmul(adjoint(q_cotangent), q));
  return over_adjoint(q_cotangent + matmul(q, half + adjoint(half)), r);
}

/// `solve_adjoint` solves with the adjoint of the matrix, on the same side.
Arrays solve_gradients(const Backward& back, bool right, FunctionRef<Array(const Array&)> solve_adjoint) {
  const bool is_vector = back.inputs[1].ndim() == 1;
  const int axis = right ? -2 : -1;
  const auto lifted = [&](const Array& x) { return is_vector ? expand_dims(x, axis) : x; };
  const Array of_b = solve_adjoint(lifted(back.cotangents[0])), x = adjoint(lifted(back.outputs[0]));
  Arrays gradients{Array(), is_vector ? squeeze(of_b, axis) : of_b};
  if (back.wanted[0]) gradients[0] = right ? -matmul(x, of_b) : -matmul(of_b, x);
  return gradients;
}

/// Element (i, j) is element i of the vector, or element j.
Array down(const Array& vectors) { return expand_dims(vectors, -1); }
Array across(const Array& vectors) { return expand_dims(vectors, -2); }

Array hermitian_part(const Array& x) { return (x + adjoint(x)) * 0.5; }
Array skew_part(const Array& x) { return (x - adjoint(x)) * 0.5; }

/// With 0 for 0 over 0, so that values which coincide do no harm if their vectors are not used.
Array quotient(const Array& x, const Array& divisor) { return x / where(divisor == 0 && x == 0, 1, divisor); }

/// The cotangent of a diagonal matrix, given those of its `values` and of the `turns` that keep it diagonal.
Array diagonal_gradient(const Array& values, const Array& cotangent, const Array& turns) {
  const Array is_diagonal = depth_below_diagonal(turns) == 0;
  const Array gaps = where(is_diagonal, 1, across(values) - down(values));
  return where(is_diagonal, across(cotangent), quotient(turns, gaps));
}

Array eigh_gradient(const Backward& back) {
  const Array &values = back.outputs[0], &v = back.outputs[1];
  const Array left =
      back.reached[1] ? matmul(v, diagonal_gradient(values, back.cotangents[0], matmul(adjoint(v), back.cotangents[1])))
                      : v * across(back.cotangents[0]);
  return lower_half(2 * hermitian_part(matmul(left, adjoint(v))));
}

// Boeddeker et al., "On the computation of complex-valued gradients with application to statistically optimum
// beamforming" (2017).
Array eig_gradient(const Backward& back) {
  const Array &v = back.outputs[1], vh = adjoint(v);
  if (!back.reached[1]) return solve(vh, down(back.cotangents[0]) * vh);
  // The vectors keep their length.
  const Array given = matmul(vh, back.cotangents[1]), turns = given - matmul(vh, v) * across(real(diagonal(given)));
  return solve(vh, matmul(diagonal_gradient(conj(back.outputs[0]), back.cotangents[0], turns), vh));
}

// Townsend, "Differentiating the singular value decomposition" (2016), in partial fractions. The further columns of a
// complete u turn no more than they must.
Array svd_gradient(const Backward& back) {
  const Array &s = back.outputs[1], &vh = back.outputs[2];
  const auto [u, further] = split_columns(back.outputs[0], rows(vh));
  if (!back.reached[0] && !back.reached[2]) return matmul(u * across(back.cotangents[1]), vh);
  const auto [of_u, of_further] = split_columns(back.cotangents[0], rows(vh));
  const Array left = matmul(adjoint(u), of_u), right = matmul(vh, adjoint(back.cotangents[2]));
  // A real vector has no phase to turn.
  const Array apart = is_complex(u.dtype()) ? left - right : where(depth_below_diagonal(vh) == 0, 0, left - right);
  Array whole = matmul(u, hermitian_part(diagonal_gradient(s, back.cotangents[1], left + right)) +
                              skew_part(quotient(apart, across(s) + down(s))));
  if (rows(u) > columns(u)) {
    const Array outside = of_u - matmul(u, left) - matmul(further, matmul(adjoint(of_further), u));
    whole = whole + quotient(outside, across(s));
  }
  return matmul(whole, vh);
}

// By divided differences of the function that is applied to the singular values, so that it holds where they repeat,
// and where some that are not 0 are dropped: Noferini, "A formula for the Fréchet derivative of a generalized matrix
// function" (2017).
Array pinv_gradient(const Array& x, const Array& tolerance, const Array& cotangent) {
  const auto [u, s, vh] = svd(x, false);
  const Array f = inverses_above(s, tolerance), products = down(f) * across(f),
              both_kept = down(f != 0) && across(f != 0);
  const Array slopes =
      where(both_kept, -products, quotient(down(f) - across(f), where(both_kept, 1, down(s) - across(s))));
  const Array given = adjoint(matmul(vh, cotangent)), inner = matmul(adjoint(u), given);
  Array whole =
      matmul(u, hermitian_part(inner) * slopes + skew_part(inner) * quotient(down(f) + across(f), down(s) + across(s)));
  if (rows(u) > columns(u)) whole = whole + (given - matmul(u, inner)) * across(square(f));
  return matmul(whole, vh);
}

}  // namespace

Arrays pull_cholesky(const Backward& back) {
  const Array &factor = back.outputs[0], &cotangent = back.cotangents[0];
  const bool upper = back.attributes.numbers[0] != 0;
  return {upper ? cholesky_gradient(factor.T(), cotangent.T()).T() : cholesky_gradient(factor, cotangent)};
}

Arrays pull_lu(const Backward& back) {
  const Array permuted = lu_gradient(back.outputs[1], back.outputs[2], back.cotangents[1], back.cotangents[2]);
  return {scatter_rows(permuted, back.outputs[0])};
}

Arrays pull_qr(const Backward& back) {
  // The further columns of a complete q are any that fit.
  if (columns(back.outputs[0]) > columns(back.outputs[1])) graph::fail_no_derivative("qr");
  return {qr_gradient(back.outputs[0], back.outputs[1], back.cotangents[0], back.cotangents[1])};
}

Arrays pull_solve_triangular(const Backward& back) {
  const TriangularOptions options = triangular_options(back.attributes);
  Arrays gradients = solve_gradients(back, options.right, [&](const Array& x) {
    return solve_triangular(adjoint(back.inputs[0]), x, {!options.upper, options.unit_diagonal, options.right});
  });
  if (!back.wanted[0]) return gradients;
  const Array depth = depth_below_diagonal(gradients[0]);
  gradients[0] = where((options.upper ? -depth : depth) >= (options.unit_diagonal ? 1 : 0), gradients[0], 0);
  return gradients;
}

Arrays pull_solve(const Backward& back) {
  return solve_gradients(back, false, [&](const Array& x) { return solve(adjoint(back.inputs[0]), x); });
}

Arrays pull_inv(const Backward& back) {
  const Array y = adjoint(back.outputs[0]);
  return {-matmul(y, matmul(back.cotangents[0], y))};
}

Arrays pull_det(const Backward& back) {
  return {as_matrices(back.cotangents[0]) * adjoint_of_adjugate(back.inputs[0])};
}

Arrays pull_slogdet(const Backward& back) {
  // A complex sign turns with the imaginary part of the logarithm.
  const Array turn = back.cotangents[0] * conj(back.outputs[0]);
  const Array factor = is_complex(turn.dtype()) ? back.cotangents[1] + (turn - real(turn)) : back.cotangents[1];
  return {as_matrices(factor) * adjoint(inv(back.inputs[0]))};
}

Arrays pull_svd(const Backward& back) { return {svd_gradient(back)}; }
Arrays pull_eigh(const Backward& back) { return {eigh_gradient(back)}; }
Arrays pull_eig(const Backward& back) { return {eig_gradient(back)}; }
Arrays pull_pinv(const Backward& back) {
  return {pinv_gradient(back.inputs[0], back.inputs[1], back.cotangents[0]), Array()};
}

}  // namespace weft::ops
