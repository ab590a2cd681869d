// sqrt and the inverse functions follow Kahan, "Branch cuts for complex elementary functions".
#include "passes/math/complex.hpp"

#include "base/text.hpp"

namespace weft::passes::math {
namespace {

using ir::Op;

/// Above this 1 is lost beside a number, and up to it a sum of two squares is finite.
constexpr double huge = 0x1p60;
constexpr double tiny = 1 / huge;

Complex select(const Value& condition, const Complex& x, const Complex& y) {
  return {where(condition, x.re, y.re), where(condition, x.im, y.im)};
}

Complex product(const Complex& x, const Complex& y) { return {x.re * y.re - x.im * y.im, x.re * y.im + x.im * y.re}; }
Complex times(const Complex& z, double factor) { return {z.re * factor, z.im * factor}; }

/// i conj(z), which turns each odd hyperbolic function into its circular twin.
Complex swapped(const Complex& z) { return {z.im, z.re}; }

Value is_huge(const Complex& z) { return abs(z.re) > huge || abs(z.im) > huge; }

/// `for_huge`, its inverse for a tiny z, and else 1.
Value balance(const Complex& z, double for_huge) {
  return where(is_huge(z), for_huge, where(abs(z.re) < tiny && abs(z.im) < tiny, 1 / for_huge, 1.0));
}

Complex square_root(const Complex& z) {
  const Value x = abs(z.re) * balance(z, tiny), y = z.im * balance(z, tiny);
  const Value large = sqrt((x + hypot(x, y)) * 0.5) * balance(z, std::sqrt(huge));
  const Value small = where(large == 0, large, abs(z.im) / (large + large));
  const Complex root = select(z.re < 0, {small, large}, {large, small});
  return select(isinf(z.im), {abs(z.im), z.im}, {root.re, copysign(root.im, z.im)});
}

/// base^x as `base^rest * first * second`. All three are finite, so a product with a sine overflows only if it must.
struct Growth {
  Growth(const Value& x, double step, double base_to_step)
      : beyond(x > step),
        rest(at_most(x - where(x > 2 * step, 2 * step, where(beyond, step, 0.0)), step)),
        first_(where(beyond, base_to_step, 1.0)),
        second_(where(x > 2 * step, base_to_step, 1.0)) {}

  static Growth natural(const Format& f, const Value& x) {
    return {x, f.pick(88.0, 709.0), f.pick(1.6516362549940018e38, 8.218407461554972e307)};
  }

  Value apply(const Value& factor, const Value& of_rest) const { return factor * first_ * second_ * of_rest; }

  Value beyond, rest;

 private:
  Value first_, second_;
};

/// The number at `angle` whose size grows with `x`, and is `of_rest` for that growth's rest.
Complex polar(const Value& x, const Growth& growth, const Value& of_rest, const Value& angle) {
  const Complex usual{growth.apply(cos(angle), of_rest), where(angle == 0, angle, growth.apply(sin(angle), of_rest))};
  const Complex aimless{at_least(x, 0), where(x < 0, copysign(0, angle), not_a_number)};
  return select(isinf(x) && !isfinite(angle), aimless, usual);
}

Complex exponential(const Format& f, const Complex& z) {
  const Growth growth = Growth::natural(f, z.re);
  return polar(z.re, growth, exp(growth.rest), z.im);
}

Complex binary_exponential(const Format& f, const Complex& z) {
  const Growth growth(z.re, f.bias(), std::ldexp(1.0, f.bias()));
  return polar(z.re, growth, exp2(growth.rest), z.im * ln2);
}

Complex exponential_minus_one(const Format& f, const Complex& z) {
  const Complex plain = exponential(f, z);
  const Value sine = sin(z.im * 0.5);
  return {where(abs(z.re) < 1, expm1(z.re) * cos(z.im) - 2 * sine * sine, plain.re - 1), plain.im};
}

/// `|z|^2 + addend`, however much cancels: two passes that keep every rounding error (Ogita, Rump and Oishi's SumK).
Value norm_plus(const Format& f, const Complex& z, const Value& addend) {
  const Sum x = f.exact_product(z.re, z.re), y = f.exact_product(z.im, z.im);
  Values terms{x.low, y.low, addend, x.high, y.high};
  for (int pass = 0; pass < 2; ++pass) {
    for (std::size_t i = 1; i < terms.size(); ++i) {
      const Sum sum = exact_sum(terms[i - 1], terms[i]);
      terms[i - 1] = sum.low;
      terms[i] = sum.high;
    }
  }
  return terms[0] + terms[1] + terms[2] + terms[3] + terms[4];
}

/// log|z|, for a z that is not near the unit circle.
Value log_size(const Complex& z) {
  const Value scale = balance(z, tiny);
  return log(hypot(z.re * scale, z.im * scale)) + where(scale == 1, 0.0, where(is_huge(z), 60 * ln2, -60 * ln2));
}

/// log(z), given `|z|^2 - 1`.
Complex logarithm_from(const Complex& z, const Value& excess) {
  return {where(excess > -0.75 && excess < 3, 0.5 * log1p(excess), log_size(z)), atan2(z.im, z.re)};
}

Complex logarithm(const Format& f, const Complex& z) { return logarithm_from(z, norm_plus(f, z, f.constant(-1))); }

/// sinh(x) and cosh(x), each to be applied by `growth`.
struct Hyperbolic {
  Hyperbolic(const Format& f, const Value& x) : growth(Growth::natural(f, abs(x))) {
    const Value half = exp(growth.rest) * 0.5;
    sine = where(growth.beyond, copysign(half, x), sinh(x));
    cosine = where(growth.beyond, half, cosh(x));
  }

  /// The product with a circular function, in which an exact zero outweighs a NaN.
  Value times(const Value& hyperbolic, const Value& circular) const {
    const Value result = growth.apply(circular, hyperbolic);
    return where(isnan(result), where(hyperbolic == 0, hyperbolic, where(circular == 0, circular, result)), result);
  }

  Growth growth;
  Value sine, cosine;
};

Complex hyperbolic_sine(const Format& f, const Complex& z) {
  const Hyperbolic h(f, z.re);
  return {where(isinf(z.re) && !isfinite(z.im), z.re, h.times(h.sine, cos(z.im))), h.times(h.cosine, sin(z.im))};
}

Complex hyperbolic_cosine(const Format& f, const Complex& z) {
  const Hyperbolic h(f, z.re);
  return {where(isinf(z.re) && !isfinite(z.im), infinity, h.times(h.cosine, cos(z.im))), h.times(h.sine, sin(z.im))};
}

Complex hyperbolic_tangent(const Complex& z) {
  const Value cosine = cos(z.im), turn = sin(z.im) * cosine, sine = sinh(z.re);
  const Value divisor = sine * sine + cosine * cosine;
  const Complex near{sine * cosh(z.re) / divisor, turn / divisor};
  const Complex far{copysign(1, z.re), 4 * where(isfinite(z.im), turn, copysign(0, z.im)) * exp(-2 * abs(z.re))};
  const Complex result = select(abs(z.re) > 22 && (isfinite(z.im) || isinf(z.re)), far, near);
  return {where(z.re == 0, z.re, result.re), where(z.im == 0, z.im, result.im)};
}

/// asin(z) is `sine + i im`, and acos(z) is `cosine - i im`.
struct Arcs {
  Value sine, cosine, im;
};

Arcs arcs(const Complex& z) {
  const Complex below = square_root({1 - z.re, -z.im}), above = square_root({1 + z.re, z.im});
  const Value far = is_huge(z), upright = z.re == 0;
  const Value sine = atan2(z.re, where(far, abs(z.im), below.re * above.re - below.im * above.im));
  const Value cosine = atan2(where(far, abs(z.im), below.re), where(far, z.re, above.re)) * where(far, 1.0, 2.0);
  const Value im = where(far, log_size(z) + ln2, asinh(below.re * above.im - below.im * above.re));
  return {where(upright, z.re, sine), where(upright, pi / 2, cosine), copysign(im, z.im)};
}

Complex inverse_function(Op op, const Complex& z) {
  const Arcs a = arcs(op == Op::asinh ? swapped(z) : z);
  if (op == Op::asin) return {a.sine, a.im};
  if (op == Op::asinh) return {a.im, a.sine};
  return op == Op::acos ? Complex{a.cosine, -a.im} : Complex{abs(a.im), copysign(a.cosine, z.im)};
}

Complex inverse_hyperbolic_tangent(const Complex& z) {
  const Value x = abs(z.re), y = abs(z.im), gap = 1 - x;
  const Value at_pole = 0.5 * (ln2 - log(y));  // where y^2 may underflow
  const Complex near{where(x == 1 && y < tiny, at_pole, 0.25 * log1p(4 * x / (gap * gap + y * y))),
                     0.5 * atan2(y + y, gap * (1 + x) - y * y)};
  const Value half = hypot(x * 0.5, y * 0.5);
  const Complex far{where(isinf(half), 0, x * 0.25 / half / half),
                    where(isnan(y) || (isnan(x) && !isinf(y)), x + y, pi / 2)};
  const Complex result = select(is_huge(z), far, near);
  return {copysign(where(x == 0, x, result.re), z.re), copysign(result.im, z.im)};
}

Complex power(const Format& f, const Complex& x, const Complex& y) {
  // As in NumPy, small whole powers are products, so that i^2 is exactly -1.
  const Value whole = y.im == 0 && abs(y.re) < 100 && trunc(y.re) == y.re;
  const Complex one{f.constant(1), f.constant(0)};
  Value count = where(whole, abs(y.re), 0).astype(i32), started = trace::constant(false, boolean);
  Complex result = one, base = x;
  while_([&] { return count != 0; },
         [&] {
           const Value taken = (count & 1) != 0;
           result = select(taken, select(started, product(result, base), base), result);
           started = started || taken;
           base = product(base, base);
           count >>= 1;
         });
  const Value done = whole && ((y.re >= 0 && y.re <= 1) || (isfinite(result.re) && isfinite(result.im)));
  if_(done && y.re < 0, [&] { result = quotient(f, one, result); });
  const Value at_zero = x.re == 0 && x.im == 0 && (y.re != 0 || y.im != 0);
  if_(!done || (y.re < 0 && isnan(result.re + result.im)),
      [&] { result = exponential(f, product(y, logarithm(f, x))); });
  const Value of_zero = where(y.re > 0, 0.0, not_a_number);
  return select(at_zero, {of_zero, of_zero}, result);
}

}  // namespace

// Smith's method (CACM 5(8), Algorithm 116), which squares nothing.
Complex quotient(const Format& f, const Complex& x, const Complex& y) {
  const Value by_real = abs(y.re) >= abs(y.im);
  const Value large = where(by_real, y.re, y.im), small = where(by_real, y.im, y.re), ratio = small / large;
  // Scaling both numbers keeps the sums from overflowing, and subnormal products from losing digits.
  const Value greatest = at_least(abs(large), at_least(abs(x.re), abs(x.im)));
  const Value scale = where(greatest > std::ldexp(1.0, f.bias() - 1), 0.5, where(greatest < huge, huge, 1.0));
  const Value a = x.re * scale, b = x.im * scale, divisor = large * scale + small * scale * ratio;
  const Value by_zero = y.re == 0 && y.im == 0;
  const Complex sum =
      select(by_zero, x, select(by_real, {a + b * ratio, b - a * ratio}, {a * ratio + b, b * ratio - a}));
  return {sum.re / where(by_zero, 0, divisor), sum.im / where(by_zero, 0, divisor)};
}

Complex complex_function(const Format& f, Op op, const Complex& x, const Complex& y) {
  switch (op) {
      // clang-format off
    case Op::sqrt: return square_root(x);
    case Op::exp: return exponential(f, x);
    case Op::exp2: return binary_exponential(f, x);
    case Op::expm1: return exponential_minus_one(f, x);
    case Op::log: return logarithm(f, x);
    case Op::log2: return times(logarithm(f, x), std::numbers::log2e);
    case Op::log10: return times(logarithm(f, x), std::numbers::log10e);
    case Op::log1p: return logarithm_from({1 + x.re, x.im}, norm_plus(f, x, x.re + x.re));
    case Op::sinh: return hyperbolic_sine(f, x);
    case Op::cosh: return hyperbolic_cosine(f, x);
    case Op::tanh: return hyperbolic_tangent(x);
    case Op::sin: return swapped(hyperbolic_sine(f, swapped(x)));
    case Op::cos: return hyperbolic_cosine(f, {-x.im, x.re});
    case Op::tan: return swapped(hyperbolic_tangent(swapped(x)));
    case Op::asin: case Op::acos: case Op::asinh: case Op::acosh: return inverse_function(op, x);
    case Op::atanh: return inverse_hyperbolic_tangent(x);
    case Op::atan: return swapped(inverse_hyperbolic_tangent(swapped(x)));
    case Op::pow: return power(f, x, y);
    default: internal_error(cat(ir::info(op).name, " is no function of complex numbers"));
      // clang-format on
  }
}

}  // namespace weft::passes::math
