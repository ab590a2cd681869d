// cbrt, hypot and fmod.
#include "passes/math/coefficients.hpp"
#include "passes/math/real.hpp"

namespace weft::passes::math {

Value cbrt(const Format& f, const Value& x) {
  constexpr double root_of_two = 1.2599210498948732;
  const Value size = f.bits(x) & (sign_bit(f.type) - 1);
  const auto [fraction, exponent] = f.split(f.from_bits(size));
  const Whole third = f.nearest(exponent, 1.0 / 3, f.bias());
  const Value rest = f.mad(third.value, -3, exponent);
  const auto power_of = [&](double base) { return where(rest > 0, base, where(rest < 0, 1 / base, 1.0)); };
  const Value cube = (1 + fraction) * power_of(2);
  Value root = f.polynomial(fraction, f[cbrt_series]) * power_of(root_of_two);
  // Newton's steps. An exact residual makes the roots of perfect cubes exact.
  for (int step = 0; step < f.pick(1, 2); ++step) {
    const Sum square = f.exact_product(root, root), guess = f.exact_product(square.high, root);
    root -= f.mad(square.low, root, (guess.high - cube) + guess.low) / (3 * square.high);
  }
  return where(size != 0 && isfinite(x), f.flip_sign(root * f.power_of_two(third.bits), f.bits(x)), x);
}

Value hypot(const Format& f, const Value& x, const Value& y) {
  const double limit = f.pick(0x1p50, 0x1p450), factor = f.pick(0x1p90, 0x1p600);
  const Value greater = at_least(abs(x), abs(y));
  const auto scale = [&](double up) { return where(greater > limit, 1 / up, where(greater < 1 / limit, up, 1.0)); };
  const Value a = x * scale(factor), b = y * scale(factor);
  return where(isinf(x) || isinf(y), infinity, sqrt(f.mad(a, a, b * b)) * scale(1 / factor));
}

Value fmod(const Format& f, const Value& x, const Value& y) {
  // Long division, by multiples of y that leave a quotient small enough for an fma to give its remainder exactly.
  const double digit = std::ldexp(1.0, f.fraction_bits() - 4);
  // A tiny y is scaled up, and x with it once that cannot overflow, so that no remainder is subnormal and may be
  // flushed.
  constexpr double up = 0x1p60;
  const Value is_tiny = abs(y) < f.least_normal() * up, divisor = where(is_tiny, abs(y) * up, abs(y));
  const Value fraction = f.bits(divisor) & f.fraction_mask();
  Value rest = where(isfinite(x) && divisor > 0, abs(x), not_a_number), lags = is_tiny;
  const auto is_reducible = [&] {
    const Value catches_up = lags && rest < divisor;
    rest = where(catches_up, rest * up, rest);
    lags = lags && !catches_up;
    return rest >= divisor;
  };
  while_(is_reducible, [&] {
    const Value aligned = f.from_bits((f.bits(rest) & (bit_mask(f.type) - f.fraction_mask())) | fraction);
    const Value multiple = at_least(aligned / digit, divisor);
    const Value left = fma(-round(rest / multiple), multiple, rest);
    rest = where(left < 0, left + multiple, left);
  });
  return f.flip_sign(where(is_tiny, rest * (1 / up), rest), f.bits(x));
}

}  // namespace weft::passes::math
