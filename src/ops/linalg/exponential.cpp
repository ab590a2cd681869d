// The matrix exponential, by scaling and squaring a Padé approximant of degree 13: Higham, "The scaling and squaring
// method for the matrix exponential revisited" (2005).
#include <weft/creation.hpp>
#include <weft/elementwise.hpp>
#include <weft/gradient.hpp>
#include <weft/linalg.hpp>
#include <weft/manipulation.hpp>
#include <weft/reduction.hpp>

#include "ops/linalg/operands.hpp"

namespace weft::linalg {
namespace {

using array::Arrays;

/// How often each matrix must be halved. The norm alone would scale a nearly triangular one too far, and lose digits:
/// Al-Mohy and Higham, "A new scaling and squaring algorithm for the matrix exponential" (2009). So this takes the
/// roots of the norms of the fifth and sixth powers, or of bounds on them that cost a product with a vector each.
Array halvings(const Array& x) {
  constexpr double log2_of_reach = 2;  // within which the approximant is exact to rounding in f64
  const Array sizes = abs(x).eval();
  Array sums = ones_like(sizes(ellipsis, slice(0, 1), all())), growth = zeros_like(sums(ellipsis, slice(0, 1))), root;
  for (int power = 1; power <= 6; ++power) {
    sums = matmul(sums, sizes);
    const Array largest = max(sums, -1, true);
    sums = sums / where(largest > 0, largest, 1);
    growth = growth + log2(largest);
    if (power >= 5) root = power == 5 ? growth / 5 : maximum(root, growth / 6);
  }
  return where(isfinite(root), maximum(ceil(root - log2_of_reach), 0), 0).eval();
}

Array approximant(const Array& a) {
  constexpr std::size_t degree = 13;
  std::array<double, degree + 1> c{1};
  for (std::size_t k = 0; k < degree; ++k)
    c[k + 1] = c[k] * static_cast<double>(degree - k) / static_cast<double>((2 * degree - k) * (k + 1));
  const Array a2 = matmul(a, a), a4 = matmul(a2, a2), a6 = matmul(a2, a4);
  const Array identity = eye(a.shape().back(), a.dtype(), a.device());
  const auto every_other = [&](std::size_t k) {
    return matmul(a6, c[k + 12] * a6 + c[k + 10] * a4 + c[k + 8] * a2) + c[k + 6] * a6 + c[k + 4] * a4 + c[k + 2] * a2 +
           c[k] * identity;
  };
  const Array even = every_other(0), odd = matmul(a, every_other(1));
  return identity + solve(even - odd, 2 * odd);
}

Arrays run_expm(graph::Call& call) {
  const Array& x = call.inputs[0];
  if (x.size() == 0) return graph::only(x.copy());
  const Array counts = halvings(x);
  Array result = approximant((x * exp2(-counts)).eval());
  for (int done = 0, most = max(counts).item<int>(); done < most; ++done)
    result = where(done < counts, matmul(result, result), result).eval();
  return graph::only(std::move(result));
}

/// The derivative at `x` along `direction` is a corner of the exponential of a block matrix: Mathias, "A chain rule for
/// matrix functions and applications" (1996). The direction is scaled, so that it does not decide the halvings.
Array along(const Array& x, const Array& direction) {
  if (x.size() == 0) return direction;
  const Array largest = stop_gradient(max(abs(direction), {-2, -1}, true));
  const Array unit = where(largest > 0 && isfinite(largest), largest, 1);
  const std::int64_t n = x.shape().back();
  const Array block = concat({concat({x, direction / unit}, -1), concat({zeros_like(x), x}, -1)}, -2);
  return expm(block)(ellipsis, slice(0, n), slice(n, none)) * unit;
}

const graph::Primitive expm_primitive({
    .name = "expm",
    .infer = graph::like_input,
    .run = run_expm,
    .jvp =
        [](const graph::Forward& forward) { return graph::only(along(forward.call.inputs[0], forward.tangents[0])); },
    .vjp =
        [](const graph::Backward& back) {
          return graph::only(along(ops::adjoint(back.inputs[0]), back.cotangents[0]));
        },
    .keep = graph::Keep::inputs,
    .batch = graph::over_leading_axes,
});

}  // namespace

Array expm(const Array& x) {
  ops::checked_squares("expm", x);
  return ops::as_result(graph::apply_one(expm_primitive, {}, {ops::widened(x)}), x.dtype());
}

}  // namespace weft::linalg
