// The 8-bit floats of Micikevicius and others, "FP8 formats for deep learning" (2022), and their relatives. Weft only
// reads them.
#pragma once

#include <array>
#include <cstdint>
#include <limits>

namespace weft::io {

/// A format's value for each byte.
using Float8 = std::array<float, 256>;

namespace float8 {

/// Which bytes are no finite numbers.
enum class Specials : std::uint8_t {
  as_ieee,       // the highest exponent
  all_ones,      // NaN has every bit but the sign set
  negative_zero  // NaN stands in its place
};

constexpr float not_a_number = std::numeric_limits<float>::quiet_NaN();

constexpr float power_of_two(int exponent) {
  double power = 1;
  for (int i = 0; i < (exponent < 0 ? -exponent : exponent); ++i) power *= exponent < 0 ? 0.5 : 2;
  return static_cast<float>(power);
}

constexpr Float8 with_sign(int fraction_bits, int bias, Specials specials) {
  Float8 values{};
  const int one = 1 << fraction_bits;
  for (int byte = 0; byte < 128; ++byte) {
    const int exponent = byte / one, fraction = byte % one;
    float value = static_cast<float>(exponent == 0 ? 2 * fraction : one + fraction) *
                  power_of_two(exponent - bias - fraction_bits);
    if (specials == Specials::as_ieee && exponent == 127 / one)
      value = fraction == 0 ? std::numeric_limits<float>::infinity() : not_a_number;
    if (specials == Specials::all_ones && byte == 127) value = not_a_number;
    values[byte] = value;
    values[byte + 128] = -value;
  }
  if (specials == Specials::negative_zero) values[128] = not_a_number;
  return values;
}

inline constexpr Float8 e4m3 = with_sign(3, 7, Specials::all_ones), e5m2 = with_sign(2, 15, Specials::as_ieee),
                        e4m3_fnuz = with_sign(3, 8, Specials::negative_zero),
                        e5m2_fnuz = with_sign(2, 16, Specials::negative_zero);

/// An exponent alone, which scales a block of other numbers.
inline constexpr Float8 e8m0 = [] {
  Float8 values{};
  for (int byte = 0; byte < 255; ++byte) values[byte] = power_of_two(byte - 127);
  values[255] = not_a_number;
  return values;
}();

}  // namespace float8
}  // namespace weft::io
