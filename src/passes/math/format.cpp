// The exact sums and products are those of Dekker, "A floating-point technique for extending the available precision".
#include "passes/math/format.hpp"

namespace weft::passes::math {

Sum ordered_sum(const Value& a, const Value& b) {
  const Value high = a + b;
  return {high, b - (high - a)};
}

Sum exact_sum(const Value& a, const Value& b) {
  const Value high = a + b, from_b = high - a;
  return {high, (a - (high - from_b)) + (b - from_b)};
}

Value Format::polynomial(const Value& x, std::span<const double> coefficients) const {
  Value sum = constant(coefficients.back());
  for (std::size_t i = coefficients.size() - 1; i-- > 0;) sum = mad(sum, x, coefficients[i]);
  return sum;
}

Sum Format::exact_product(const Value& a, const Value& b) const {
  const Value high = a * b;
  if (fused) return {high, fma(a, b, -high)};
  // Cutting with a mask, rather than with a product, cannot overflow. Rounding one cut saves the bit that f64 lacks.
  const Bits unit = Bits{1} << pick(12, 27);
  const auto halves = [&](const Value& x, Bits rounding) {
    const Value upper = from_bits((bits(x) + rounding) & (bit_mask(type) - (unit - 1)));
    return Sum{upper, x - upper};
  };
  const Sum x = halves(a, 0), y = halves(b, unit / 2);
  return {high, (x.high * y.high - high) + x.high * y.low + x.low * y.high + x.low * y.low};
}

Whole Format::nearest(const Value& x, double factor, int offset) const {
  const double shift = std::ldexp(1.5, fraction_bits()) + offset;  // its last place is 1
  const Value shifted = factor == 1 ? x + shift : mad(x, factor, shift);
  return {shifted - shift, bits(shifted)};
}

Split Format::split_normal(const Value& x) const {
  const Bits least = encode_float(std::numbers::sqrt2 / 2, type);
  const Value above = bits(x) - least;
  const Value exponent = above.astype(pick(i32, i64)) >> fraction_bits();
  return {from_bits((above & fraction_mask()) + least) - 1, exponent.astype(i32).astype(type)};
}

Split Format::split(const Value& x) const {
  const Value subnormal = x < least_normal();
  const Value scaled =
      from_bits(bits(x) | encode_float(1, type)) - 1;  // a product would be 0 where subnormals are flushed
  const Split parts = split_normal(where(subnormal, scaled, x));
  return {parts.fraction, where(subnormal, parts.exponent - (bias() - 1), parts.exponent)};
}

}  // namespace weft::passes::math
