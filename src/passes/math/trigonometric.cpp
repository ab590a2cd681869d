// The circular functions and their inverses.
#include <bit>

#include "passes/math/coefficients.hpp"
#include "passes/math/real.hpp"

namespace weft::passes::math {
namespace {

/// A long unsigned integer as u32s, the highest first.
using Words = Values;

/// `count` words of two_over_pi_words from bit `offset` on. Functions have no memory, so selects do the indexing.
Words two_over_pi_from(const Value& offset, int greatest_offset, std::size_t count) {
  Words words;
  for (const std::uint32_t word : two_over_pi_words) words.push_back(trace::constant(word, u32));
  for (unsigned step = std::bit_floor(static_cast<unsigned>(greatest_offset) / 32); step > 0; step /= 2) {
    const Value taken = (offset & (32 * step)) != 0;
    for (std::size_t i = 0; i < count + step && i + step < words.size(); ++i) {
      words[i] = where(taken, words[i + step], words[i]);
    }
  }
  const Value shift = offset & 31;
  Words window;
  for (std::size_t i = 0; i < count; ++i) window.push_back(words[i] << shift | (words[i + 1] >> 1) >> (31 - shift));
  return window;
}

/// The product, cut to as many words as `a` has.
Words wrapping_product(const Words& a, const Words& b) {
  Words sum(a.size(), trace::constant(0, u32));
  for (std::size_t place = 0; place < b.size(); ++place) {
    const Value& factor = b[b.size() - 1 - place];
    Value carry = trace::constant(0, u32);
    for (std::size_t i = a.size(); i-- > place;) {
      const Value low = a[i] * factor + carry, total = sum[i - place] + low;
      carry = multiply_high(a[i], factor) + (low < carry).astype(u32) + (total < low).astype(u32);
      sum[i - place] = total;
    }
  }
  return sum;
}

/// The angle and the u32 quadrant of a large x, by Payne and Hanek's "Radian reduction for trigonometric functions":
/// only the bits of 2 / pi near x's exponent matter to x * 2 / pi modulo 4.
Values reduce_large(const Format& f, const Value& x) {
  const Value significand = (f.bits(x) & f.fraction_mask()) | (f.fraction_mask() + 1);
  Words factor{significand.astype(u32)};
  if (f.type == f64) factor = {(significand >> 32).astype(u32), significand.astype(u32)};
  const int to_offset = 62 - f.bias() - f.fraction_bits();
  const Value offset = ((f.bits(x) >> f.fraction_bits()).astype(i32) + to_offset).astype(u32);
  // The window covers the significand, the result, and the most that any number of the type cancels.
  const Words turns = wrapping_product(two_over_pi_from(offset, 2 * f.bias() + to_offset, f.pick(3, 6)), factor);

  // The highest two bits count quadrants. From half of one on, the angle is measured back from the next.
  const Value backwards = ((turns[0] << 2).astype(i32) >> 31).astype(u32);
  const int piece_bits = f.pick(16, 32);
  Value high = f.constant(0), low = f.constant(0);
  for (int bit = 0; bit < 32 * std::ssize(turns); bit += piece_bits) {
    const Value word = (turns[bit / 32] ^ backwards) & (bit < 32 ? 0x3FFFFFFFU : 0xFFFFFFFFU);
    const Value piece = (word << (bit % 32)) >> (32 - piece_bits);
    const Sum sum = ordered_sum(high, piece.astype(f.type) * std::ldexp(1.0, 2 - bit - piece_bits));
    high = sum.high;
    low += sum.low;
  }
  const std::span<const double> half_pi = f[half_pi_parts];
  const Sum product = f.exact_product(high, f.constant(half_pi[0]));
  const Value angle = product.high + f.mad(low, half_pi[0], f.mad(high, half_pi[1], product.low));
  return {where(x == infinity, not_a_number, where(backwards != 0, -angle, angle)), (turns[0] >> 30) - backwards};
}

/// |x| is `quadrant` right angles, modulo 4, and an angle of about pi / 4 at most that has this sine and cosine.
struct Reduced {
  Value sine, cosine, quadrant;
};

Reduced reduce(const Format& f, const Value& x) {
  const Value size = abs(x);
  const Whole n = f.nearest(size, 2 / pi);
  Value angle = size, quadrant = n.bits;
  for (const double part : f.fused ? f[half_pi_parts] : f[half_pi_short_parts]) angle = f.mad(n.value, -part, angle);
  if_(size > (f.fused ? f.pick(0x1p18, 0x1p30) : f.pick(0x1.8p8, 0x1.8p20)), [&] {
    const Values large = trace::call("reduce_angle", {size}, [&](const Values& in) { return reduce_large(f, in[0]); });
    angle = large[0];
    quadrant = large[1];
  });
  const Value square = angle * angle;
  return {f.odd_series(angle, square, f[sin_series]), f.mad(square, f.polynomial(square, f[cos_series]), 1), quadrant};
}

/// Bit `bit` of the quadrant, where a float has its sign.
Value as_sign(const Value& quadrant, int bit) { return quadrant << (bit_width(quadrant.dtype()) - 1 - bit); }

/// asin(|x|) where |x| is at most a half, and beyond that acos(|x|) / 2.
Value folded_asin(const Format& f, const Value& x) {
  const Value size = abs(x), far = size > 0.5;
  const Value square = where(far, f.mad(size, -0.5, 0.5), x * x);
  return f.odd_series(where(far, sqrt(square), size), square, f[asin_series]);
}

/// atan2 of two numbers that are not negative.
Value first_quadrant(const Format& f, const Value& y, const Value& x) {
  const Value steep = y > x, ratio = where(steep, x, y) / where(steep, y, x);
  const Value angle = f.odd_series(ratio, ratio * ratio, f[atan_series]);
  return where(y == x, where(x == 0, x, pi / 4), where(steep, pi / 2 - angle, angle));
}

}  // namespace

Value sin(const Format& f, const Value& x) {
  const auto [sine, cosine, quadrant] = reduce(f, x);
  return f.flip_sign(where((quadrant & 1) == 0, sine, cosine), as_sign(quadrant, 1) ^ f.bits(x));
}

Value cos(const Format& f, const Value& x) {
  const auto [sine, cosine, quadrant] = reduce(f, x);
  return f.flip_sign(where((quadrant & 1) == 0, cosine, sine), as_sign(quadrant + 1, 1));
}

Value tan(const Format& f, const Value& x) {
  const auto [sine, cosine, quadrant] = reduce(f, x);
  const Value even = (quadrant & 1) == 0;
  return f.flip_sign(where(even, sine, cosine) / where(even, cosine, sine), as_sign(quadrant, 0) ^ f.bits(x));
}

Value asin(const Format& f, const Value& x) {
  const Value angle = folded_asin(f, x);
  return f.flip_sign(where(abs(x) > 0.5, f.mad(angle, -2, pi / 2), angle), f.bits(x));
}

Value acos(const Format& f, const Value& x) {
  const Value angle = f.flip_sign(folded_asin(f, x), f.bits(x));
  return where(abs(x) > 0.5, f.mad(angle, 2, where(x < 0, pi, 0.0)), pi / 2 - angle);
}

Value atan(const Format& f, const Value& x) { return f.flip_sign(first_quadrant(f, abs(x), f.constant(1)), f.bits(x)); }

Value atan2(const Format& f, const Value& y, const Value& x) {
  const Value angle = first_quadrant(f, abs(y), abs(x));
  return f.flip_sign(where(signbit(x), pi - angle, angle), f.bits(y));
}

}  // namespace weft::passes::math
