// exp and what is built on it: x = n log(2) + r, a polynomial for r, and n goes into the exponent.
#include "passes/math/coefficients.hpp"
#include "passes/math/real.hpp"

namespace weft::passes::math {
namespace {

using std::numbers::log2e;

/// Well past overflow and underflow, yet each half of 2^n is a normal number.
double exp_limit(const Format& f) { return f.pick(150.0, 1200.0); }

Value clamped(const Value& x, double limit) { return at_least(at_most(x, limit), -limit); }

Value reduced(const Format& f, const Value& x, const Whole& n) {
  return f.mad(n.value, -f[ln2_parts][1], f.mad(n.value, -f[ln2_parts][0], x));
}

Value small_exp(const Format& f, const Value& r) { return f.mad(f.mad(f.polynomial(r, f[exp_series]), r, 1), r, 1); }
Value small_expm1(const Format& f, const Value& r) { return f.mad(r * r, f.polynomial(r, f[exp_series]), r); }

/// `x * 2^(n + shift)`, where n's bits carry the shift and twice the bias. Two factors reach the subnormals and
/// infinity with one rounding, as `ldexp` does.
Value scaled(const Format& f, const Value& x, const Whole& n, int shift = 0) {
  if (f.has_ldexp) return trace::emit(ir::Op::ldexp, f.type, {x, shift == 0 ? n.value : n.value + shift});
  const Value half = n.bits >> 1;
  return x * f.power_of_two(half) * f.power_of_two(n.bits - half);
}

/// `exp(x) * 2^shift`, for x within exp_limit.
Value shifted_exp(const Format& f, const Value& x, int shift) {
  const Whole n = f.nearest(x, log2e, 2 * f.bias() + shift);
  return scaled(f, small_exp(f, reduced(f, x, n)), n, shift);
}

/// `expm1(x) / 4`, which is finite for as long as sinh is. x is neither tiny nor far below zero.
Value quarter_expm1(const Format& f, const Value& x) {
  const Value within = at_most(x, (f.bias() + 2.4) * ln2);
  const Whole n = f.nearest(within, log2e, f.bias() - 2);
  const Value scale = f.power_of_two(n.bits);
  return f.mad(scale, small_expm1(f, reduced(f, within, n)), scale - 0.25);
}

Value small_erf(const Format& f, const Value& x) { return f.mad(x, f.polynomial(x * x, f[erf_series]), x); }

/// Whether x^2 is lost beside x.
Value is_tiny(const Value& x) { return abs(x) < 0x1p-60; }

}  // namespace

Value exp(const Format& f, const Value& x) { return shifted_exp(f, clamped(x, exp_limit(f)), 0); }

Value exp2(const Format& f, const Value& x) {
  const Value within = clamped(x, exp_limit(f) * log2e);
  const Whole n = f.nearest(within, 1, 2 * f.bias());
  return scaled(f, small_exp(f, (within - n.value) * ln2), n);
}

Value precise_exp(const Format& f, const Sum& x) {
  const Value high = clamped(x.high, exp_limit(f)), low = where(high == x.high, x.low, 0);
  const Whole n = f.nearest(high, log2e, 2 * f.bias());
  const Sum r = exact_sum(f.mad(n.value, -f[ln2_parts][0], high), f.mad(n.value, -f[ln2_parts][1], low));
  const Sum linear = ordered_sum(f.constant(1), r.high);
  const Value rest = f.mad(r.low, linear.high, linear.low);
  return scaled(f, linear.high + f.mad(r.high * r.high, f.polynomial(r.high, f[exp_series]), rest), n);
}

Value expm1(const Format& f, const Value& x) { return where(is_tiny(x), x, 4 * quarter_expm1(f, at_least(x, -64))); }

Value sinh(const Format& f, const Value& x) {
  const Value q = quarter_expm1(f, abs(x));  // with e = expm1, sinh is (e + e / (e + 1)) / 2
  return where(is_tiny(x), x, f.flip_sign(f.mad(q / (q + 0.25), 0.5, q + q), f.bits(x)));
}

Value cosh(const Format& f, const Value& x) {
  const Value half = shifted_exp(f, at_most(abs(x), exp_limit(f)), -1);
  return half + 0.25 / half;
}

Value tanh(const Format& f, const Value& x) {
  // With e = expm1(2x), tanh is e / (e + 2). It flattens faster than the error of a one-part log(2) grows.
  const Value size = at_most(abs(x), 20), twice = size + size;
  const Whole n = f.nearest(size, 2 * log2e, f.bias());
  const Value scale = f.power_of_two(n.bits);
  const Value e = f.mad(scale, small_expm1(f, f.mad(n.value, -ln2, twice)), scale - 1);
  return f.flip_sign(e / (e + 2), f.bits(x));
}

Value erf(const Format& f, const Value& x) {
  const Value size = at_most(abs(x), f.pick(4, 6));
  const Value near = small_erf(f, size);
  const Value far = 1 - shifted_exp(f, f.polynomial(size - 1, f[erfc_series]), 0);
  return f.flip_sign(where(size > 1, far, near), f.bits(x));
}

Value erfc(const Format& f, const Value& x) {
  const Value size = at_most(abs(x), f.pick(10.25, 27.5));  // past these the result is 0
  const Value half = 0.5 / (size + 0.5),
              scaled_tail = f.mad(f.polynomial((size - 3) / (size + 3), f[erfc_tail]), half, half);
  // The square's rounding error would be multiplied by the square itself, so it is put back.
  const Sum square = f.exact_product(size, size);
  const Value tail = f.mad(scaled_tail, -square.low, scaled_tail) * shifted_exp(f, -square.high, 0);
  return where(size < 0.5, 1 - small_erf(f, x), where(x < 0, 2 - tail, tail));
}

}  // namespace weft::passes::math
