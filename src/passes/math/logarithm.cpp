// log and what is built on it: x = (1 + fraction) 2^exponent, and a series for the fraction.
#include "passes/math/coefficients.hpp"
#include "passes/math/real.hpp"

namespace weft::passes::math {
namespace {

/// Above this 1 is lost beside x, and up to it x^2 is finite.
constexpr double huge = 0x1p60;

/// `log1p(x) - x` as a product, for the fraction of a Split.
std::array<Value, 2> curvature(const Format& f, const Value& x) {
  if (f.type == f32) return {x * x, f.polynomial(x, f[log_series])};
  // A division is cheaper than the twenty terms that f64 would need: log1p(x) = 2 atanh(s), and 2s = x - sx.
  const Value s = x / (x + 2), square = s * s;
  return {s, f.mad(square + square, f.polynomial(square, f[atanh_series]), -x)};
}

/// `result` where x is positive and finite, and elsewhere what every logarithm gives.
Value with_special_cases(const Value& x, const Value& result) {
  return where(x > 0, where(x < infinity, result, x), where(x == 0, -infinity, not_a_number));
}

/// The logarithm to the base in which 2 and e have the given ones. The small terms are summed first, so that powers of
/// the base come out exactly.
Value log_to_base(const Format& f, const Value& x, std::span<const double> of_two, std::span<const double> of_e) {
  const auto [fraction, exponent] = f.split(x);
  const auto [a, b] = curvature(f, fraction);
  const Value small = f.mad(a * b, of_e[0], f.mad(fraction, of_e[1], exponent * of_two[1]));
  return with_special_cases(x, f.mad(exponent, of_two[0], f.mad(fraction, of_e[0], small)));
}

/// log(x) to about ten bits more than the type has, since pow multiplies its error by up to log(greatest number).
Sum precise_log(const Format& f, const Value& x) {
  const auto [fraction, exponent] = f.split(x);
  const Sum divisor = ordered_sum(f.constant(2), fraction);
  const Value inverse = 1 / divisor.high, s = fraction * inverse;
  const Sum back = f.exact_product(s, divisor.high);
  const Value s_low = f.mad(-s, divisor.low, (fraction - back.high) - back.low) * inverse;

  // atanh(s + s_low) = s + s^3 / 3 + s^5 P(s^2) + s_low / (1 - s^2)
  const Sum square = f.exact_product(s, s), cube = f.exact_product(square.high, s);
  const Value z = square.high;
  const Sum third = f.exact_product(cube.high, f.constant(f[third_parts][0]));
  const Sum series = ordered_sum(s, third.high);
  Value low = f.mad(f.mad(square.low, s, cube.low), f[third_parts][0], f.mad(cube.high, f[third_parts][1], third.low));
  low += f.mad(s_low, f.mad(z, z, z), s_low) + series.low;
  low = f.mad(cube.high * z, f.polynomial(z, f[atanh_tail]), low);

  const Sum total = ordered_sum(exponent * f[ln2_parts][0], series.high + series.high);
  const Sum result = ordered_sum(total.high, f.mad(low, 2, f.mad(exponent, f[ln2_parts][1], total.low)));
  return {with_special_cases(x, result.high), result.low};
}

Value general_power(const Format& f, const Value& x, const Value& y) {
  const Sum logarithm = precise_log(f, abs(x)), product = f.exact_product(y, logarithm.high);
  const Value size = precise_exp(f, {product.high, f.mad(y, logarithm.low, product.low)});
  const Value whole = trunc(y) == y, odd = whole && trunc(y * 0.5) != y * 0.5;
  const Value result =
      where(x < 0 && x > -infinity && !whole, not_a_number, where(odd, f.flip_sign(size, f.bits(x)), size));
  return where(y == 0 || x == 1 || (x == -1 && isinf(y)), 1, result);
}

/// log1p of `usual`, or log(2x) where x is huge.
Value inverse_hyperbolic(const Format& f, const Value& x, const Value& usual) {
  const Value result = log1p(f, where(x > huge, x, usual));
  return where(x > huge, result + ln2, result);
}

}  // namespace

Value log(const Format& f, const Value& x) {
  const auto [fraction, exponent] = f.split(x);
  const auto [a, b] = curvature(f, fraction);
  return with_special_cases(x, f.mad(exponent, ln2, f.mad(a, b, fraction)));
}

Value log2(const Format& f, const Value& x) { return log_to_base(f, x, std::array{1.0, 0.0}, f[log2_e_parts]); }
Value log10(const Format& f, const Value& x) { return log_to_base(f, x, f[log10_2_parts], f[log10_e_parts]); }

Value log1p(const Format& f, const Value& x) {
  const Value sum = 1 + x, lost = (x - (sum - 1)) / sum;
  const auto [fraction, exponent] = f.split_normal(sum);
  const auto [a, b] = curvature(f, fraction);
  return where(x == 0, x, with_special_cases(sum, f.mad(exponent, ln2, fraction + f.mad(a, b, lost))));
}

Value asinh(const Format& f, const Value& x) {
  const Value size = abs(x);
  const Value usual = f.mad(size, size / (1 + sqrt(f.mad(size, size, 1))), size);
  return f.flip_sign(inverse_hyperbolic(f, size, usual), f.bits(x));
}

Value acosh(const Format& f, const Value& x) {
  const Value above = x - 1;
  return where(x < 1, not_a_number, inverse_hyperbolic(f, x, above + sqrt(f.mad(above, above, above + above))));
}

Value atanh(const Format& f, const Value& x) {
  const Value size = abs(x), twice = size + size;
  const Value result = 0.5 * log1p(f, f.mad(twice, size / (1 - size), twice));
  return where(size > 1, not_a_number, f.flip_sign(result, f.bits(x)));
}

Value pow(const Format& f, const Value& x, const Value& y) {
  // The commonest powers need no logarithm. To an array kernel the exponent is no constant.
  Value result = x * x, is_found = y == 2;
  if_(y == 0.5, [&] {
    result = where(x == -infinity, infinity, sqrt(x) + 0.0);
    is_found = true;
  });
  if_(y == 3 || y == 4, [&] {
    const Sum square = f.exact_product(x, x);
    const Value factor = where(y == 3, x, square.high);
    const Sum product = f.exact_product(square.high, factor);
    const Value rest = f.mad(square.low * (y - 2), factor, product.low), size = abs(product.high);
    result = where(x == 0, product.high, product.high + rest);
    // Nearer the ends of the range, the rounding errors would themselves overflow or underflow.
    is_found = x == 0 || (size > f.pick(0x1p-70, 0x1p-900) && size < f.pick(0x1p120, 0x1p1000));
  });
  // It is long, so a kernel's powers share it.
  const auto general = [&](const Values& in) { return Values{general_power(f, in[0], in[1])}; };
  if_(!is_found, [&] { result = trace::call("general_power", {x, y}, general)[0]; });
  return result;
}

}  // namespace weft::passes::math
