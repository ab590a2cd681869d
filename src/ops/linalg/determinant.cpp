// Determinants, from an LU factorisation. Powers of two are kept apart until the end, so that nothing leaves the range
// on the way.
#include <cmath>
#include <numbers>
#include <weft/creation.hpp>
#include <weft/elementwise.hpp>
#include <weft/manipulation.hpp>
#include <weft/matrices.hpp>
#include <weft/reduction.hpp>
#include <weft/type_info.hpp>

#include "ops/elementwise/elementwise.hpp"
#include "ops/linalg/derivatives.hpp"
#include "ops/linalg/operands.hpp"
#include "trace/trace.hpp"

namespace weft::linalg {
namespace {

using array::Formula;
using array::Input;
using ops::inexact;

/// In two factors, since the power itself may be out of range.
Value scale(const void* context, const Values& in, DType type) {
  const Value &x = in[0], &exponent = in[1];
  if (is_complex(x.dtype()))
    return make_complex(scale(context, {real(x), exponent}, type), scale(context, {imag(x), exponent}, type));
  const bool narrow = x.dtype() == f32;
  const int bias = narrow ? 127 : 1023;
  const auto power = [&](const Value& k) {
    return ((k + bias).astype(narrow ? u32 : u64) << (narrow ? 23 : 52)).reinterpret(x.dtype());
  };
  const Value within = clip(exponent.astype(i32), 2 - 2 * bias, 2 * bias), half = within >> 1;
  return x * power(half) * power(within - half);
}

/// `x * 2^exponent`, where the exponent is a whole number that broadcasts to the shape of `x`.
Array scaled(const Array& x, const Array& exponent) {
  return ops::elementwise("det", {scale, nullptr, Formula::Cost::small}, {Input::of(x), Input::of(exponent)}, x.shape(),
                          x.dtype(), array::view_of(x).device());
}

Array size_of(const Array& x) { return is_complex(x.dtype()) ? maximum(abs(real(x)), abs(imag(x))) : abs(x); }

/// The logarithm to base 2 of a size that has a finite one, and else 0.
Array finite_log2(const Array& size) { return log2(where(size > 0 && isfinite(size), size, 1)); }

/// The determinant is the product of `values`, times 2^`exponent`.
struct Pivots {
  Pivots(std::string_view operation, const Array& x) {
    const ops::Matrices given = ops::checked_squares(operation, x);
    const runtime::Lock lock = given.device().lock();
    const ops::Workspace space = ops::space_for(operation, given, x.dtype());
    // A tiny row would give multipliers that underflow, and a huge one has no room to grow.
    const Array wide = ops::widened(x);
    const Array largest = x.size() == 0 ? sum(size_of(wide), -1, true) : max(size_of(wide), -1, true);
    const Array shifts = where(largest < 0x1p-40, -round(finite_log2(largest)),
                               where(largest > finfo(largest.dtype()).max * 0x1p-16, -16, 0.0))
                             .eval();
    const ops::Matrices factors = space.copy(scaled(wide, shifts));
    const Array swaps = squeeze(ops::factor_lu(space, factors).swaps.array(), -2), pivots = diagonal(factors.array());
    values = where(swaps == arange(given.rows(), i32, x.device()), pivots, -pivots);
    exponent = -sum(shifts, {-2, -1});
  }

  Array values, exponent;
};

Array determinant(const Array& x) {
  const Pivots pivots("det", x);
  // Each factor is brought within a power of two of 1. Many of those could still drift out of range, so there the
  // running total of the exponents is rounded, and not each one.
  constexpr std::int64_t few = 64;
  const Array logarithms = finite_log2(is_complex(x.dtype()) ? abs(pivots.values) : size_of(pivots.values));
  const Array exponents =
      x.shape().back() <= few ? round(logarithms) : diff(round(cumulative_sum(logarithms, -1, none, true)));
  const Array product = prod(scaled(pivots.values, -exponents), -1);
  return scaled(where(product == 0, 0, product), sum(exponents, -1) + pivots.exponent).astype(inexact(x.dtype()));
}

array::Arrays sign_and_logarithm(graph::Call& call) {
  const Array& x = call.inputs[0];
  const Pivots pivots("slogdet", x);
  const DType type = inexact(x.dtype());
  const Array unit = sign(prod(sign(pivots.values), -1));
  const Array logarithm = sum(log(abs(pivots.values)), -1) + pivots.exponent * std::numbers::ln2;
  return {where(unit == 0, 0, unit).astype(type), logarithm.astype(real_type(type))};
}

graph::Form form_of_determinant(const graph::Call& call) {
  return ops::form_over(ops::checked_squares(call.name(), call.inputs[0]), {}, inexact(call.view(0).type));
}

const graph::Primitive det_primitive({
    .name = "det",
    .infer = [](const graph::Call& call) { return graph::Forms{form_of_determinant(call)}; },
    .run = [](graph::Call& call) { return graph::only(determinant(call.inputs[0])); },
    .vjp = ops::pull_det,
    .keep = graph::Keep::inputs,
    .batch = graph::over_leading_axes,
    .traits = {.replays = true},
});

const graph::Primitive slogdet_primitive({
    .name = "slogdet",
    .infer =
        [](const graph::Call& call) {
          const graph::Form form = form_of_determinant(call);
          return graph::Forms{form, {form.shape, real_type(form.type), form.device}};
        },
    .run = sign_and_logarithm,
    .vjp = ops::pull_slogdet,
    .batch = graph::over_leading_axes,
    .traits = {.replays = true},
});

}  // namespace

Array det(const Array& x) { return graph::apply_one(det_primitive, {}, {x}); }

SlogdetResult slogdet(const Array& x) {
  const array::Arrays made = graph::apply(slogdet_primitive, {}, {x});
  return {made[0], made[1]};
}

}  // namespace weft::linalg
