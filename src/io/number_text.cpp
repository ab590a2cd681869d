#include "io/number_text.hpp"

#include <algorithm>
#include <array>
#include <charconv>
#include <cmath>
#include <cstring>
#include <limits>

#include "base/bits.hpp"
#include "base/text.hpp"

namespace weft::io {
namespace {

constexpr int most_decimals = 8;

template <class... Arguments>
std::string chars(Arguments... arguments) {
  std::array<char, 64> text;
  return {text.data(), std::to_chars(text.data(), text.data() + text.size(), arguments...).ptr};
}

std::string pad_left(const std::string& text, std::size_t width, char filler = ' ') {
  return std::string(width - std::min(width, text.size()), filler) + text;
}

/// A magnitude as its significant digits, of which the first counts 10^exponent.
struct Decimal {
  /// From "1.25e+03".
  explicit Decimal(const std::string& scientific) {
    const std::size_t mark = scientific.find('e');
    digits = scientific.substr(0, mark);
    std::erase(digits, '.');
    exponent = std::stoi(scientific.substr(mark + 1));
  }

  std::string digits;
  int exponent;
};

Decimal rounded(double magnitude, int decimals) {
  return Decimal(chars(magnitude, std::chars_format::scientific, decimals));
}

/// The fewest digits that no other number of the type rounds to.
Decimal shortest(double magnitude, DType type) {
  if (type == f64) return Decimal(chars(magnitude, std::chars_format::scientific));
  if (type == f32) return Decimal(chars(static_cast<float>(magnitude), std::chars_format::scientific));
  for (int decimals = 0;; ++decimals) {
    Decimal near = rounded(magnitude, decimals);
    // The gap above a power of two is twice the gap below, so the decimal above may serve where the nearest does not.
    for (const int step : {0, 1}) {
      const std::string digits = std::to_string(std::stoi(near.digits) + step);
      const double value = std::stod(cat(digits, "e", near.exponent - decimals));  // no point, so no locale
      if (digits.size() != near.digits.size() || encode_float(value, type) != encode_float(magnitude, type)) continue;
      near.digits = digits;
      return near;
    }
  }
}

/// A finite number's text in parts, by which a column is aligned.
struct Parts {
  std::string whole;  // with the sign
  std::string fraction;
  int exponent = 0;
};

std::string sign_of(double value, bool plus) {
  return std::signbit(value) && !std::isnan(value) ? "-" : plus ? "+" : "";
}

std::string non_finite(double value, bool plus) { return sign_of(value, plus) + (std::isnan(value) ? "nan" : "inf"); }

std::string exponent_text(int exponent, std::size_t width) {
  return (exponent < 0 ? "e-" : "e+") + pad_left(std::to_string(std::abs(exponent)), width, '0');
}

Parts positional(const Decimal& decimal) {
  if (decimal.exponent < 0) return {"0", std::string(-decimal.exponent - 1, '0') + decimal.digits};
  const std::size_t whole = decimal.exponent + 1;
  std::string digits = decimal.digits;
  digits.resize(std::max(digits.size(), whole), '0');
  return {digits.substr(0, whole), digits.substr(whole)};
}

Parts scientific(const Decimal& decimal) {
  return {decimal.digits.substr(0, 1), decimal.digits.substr(1), decimal.exponent};
}

/// The shortest digits, rounded if they have more than `most_decimals` after the point.
Parts brief_parts(double magnitude, DType type, bool with_exponent) {
  const Decimal decimal = shortest(magnitude, type);
  Parts parts = with_exponent ? scientific(decimal) : positional(decimal);
  if (parts.fraction.size() <= most_decimals) return parts;
  parts = with_exponent ? scientific(rounded(magnitude, most_decimals))
                        : positional(rounded(magnitude, most_decimals + decimal.exponent));
  parts.fraction.erase(parts.fraction.find_last_not_of('0') + 1);
  return parts;
}

/// 10 to the number of decimal digits that the type holds.
double precision_limit(DType type) { return type == f64 ? 1e15 : type == f32 ? 1e6 : type == f16 ? 1e3 : 1e2; }

bool needs_exponents(const std::vector<double>& values, DType type) {
  double least = std::numeric_limits<double>::infinity(), most = 0;
  for (const double value : values) {
    if (!std::isfinite(value) || value == 0) continue;
    least = std::min(least, std::abs(value));
    most = std::max(most, std::abs(value));
  }
  const auto in_type = [&](double value) { return decode_float(encode_float(value, type), type); };
  return most >= std::min(1e8, precision_limit(type)) || least < in_type(1e-4) || in_type(most / least) > 1e3;
}

std::vector<std::string> aligned_reals(const std::vector<double>& values, DType type, bool plus) {
  const bool with_exponent = needs_exponents(values, type);
  std::vector<Parts> parts(values.size());
  std::size_t decimals = 0, exponent_width = 2;
  for (std::size_t i = 0; i < values.size(); ++i) {
    if (!std::isfinite(values[i])) continue;
    parts[i] = brief_parts(std::abs(values[i]), type, with_exponent);
    decimals = std::max(decimals, parts[i].fraction.size());
    if (std::abs(parts[i].exponent) >= 100) exponent_width = 3;
  }
  std::vector<std::string> texts;
  for (std::size_t i = 0; i < values.size(); ++i) {
    if (!std::isfinite(values[i])) {
      texts.push_back(non_finite(values[i], plus));
      continue;
    }
    Parts& each = parts[i];
    if (with_exponent && each.fraction.size() < decimals) {
      each = scientific(rounded(std::abs(values[i]), static_cast<int>(decimals)));
    }
    each.fraction.resize(decimals, ' ');
    texts.push_back(sign_of(values[i], plus) + each.whole + "." + each.fraction +
                    (with_exponent ? exponent_text(each.exponent, exponent_width) : ""));
  }
  return texts;
}

std::string scalar_real(double value, DType type, bool plus, std::string_view if_whole) {
  if (!std::isfinite(value)) return non_finite(value, plus);
  const double magnitude = std::abs(value);
  const bool plain = magnitude == 0 || (magnitude >= 1e-4 && magnitude < (type == f64 ? 1e16 : precision_limit(type)));
  const Parts parts = (plain ? positional : scientific)(shortest(magnitude, type));
  const std::string point = parts.fraction.empty() ? std::string(plain ? if_whole : "") : ".";
  return sign_of(value, plus) + parts.whole + point + parts.fraction + (plain ? "" : exponent_text(parts.exponent, 2));
}

/// The bits of each element, or of its real (0) or imaginary (1) part.
std::vector<Bits> bits_of(std::string_view bytes, DType type, int part = 0) {
  const int width = itemsize(real_type(type));
  std::vector<Bits> bits(bytes.size() / itemsize(type));
  for (std::size_t i = 0; i < bits.size(); ++i) std::memcpy(&bits[i], &bytes[i * itemsize(type) + part * width], width);
  return bits;
}

std::vector<double> reals_of(std::string_view bytes, DType type, int part = 0) {
  std::vector<double> values;
  for (const Bits bits : bits_of(bytes, type, part)) values.push_back(decode_float(bits, real_type(type)));
  return values;
}

std::string whole_text(Bits bits, DType type) {
  if (type == boolean) return bits != 0 ? "True" : "False";
  return is_signed(type) ? std::to_string(sign_extend(bits, type)) : std::to_string(bits);
}

std::vector<std::string> to_one_width(std::vector<std::string> texts, std::size_t width = 0) {
  for (const std::string& text : texts) width = std::max(width, text.size());
  for (std::string& text : texts) text = pad_left(text, width);
  return texts;
}

}  // namespace

std::vector<std::string> aligned_texts(std::string_view bytes, DType type) {
  if (!is_inexact(type)) {
    std::vector<std::string> texts;
    for (const Bits bits : bits_of(bytes, type)) texts.push_back(whole_text(bits, type));
    return to_one_width(texts, type == boolean ? whole_text(0, boolean).size() : 0);
  }
  const auto part = [&](int which) {
    return to_one_width(aligned_reals(reals_of(bytes, type, which), real_type(type), which == 1));
  };
  std::vector<std::string> texts = part(0);
  if (!is_complex(type)) return texts;
  std::vector<std::string> imaginary = part(1);
  for (std::size_t i = 0; i < texts.size(); ++i) {
    texts[i] += imaginary[i].insert(imaginary[i].find_last_not_of(' ') + 1, "j");
  }
  return texts;
}

std::string scalar_text(std::string_view bytes, DType type) {
  if (!is_inexact(type)) return whole_text(bits_of(bytes, type)[0], type);
  const double real = reals_of(bytes, type)[0];
  if (!is_complex(type)) return scalar_real(real, type, false, ".0");
  const bool has_real = real != 0 || std::signbit(real);
  const std::string imaginary = scalar_real(reals_of(bytes, type, 1)[0], real_type(type), has_real, "") + "j";
  return has_real ? "(" + scalar_real(real, real_type(type), false, "") + imaginary + ")" : imaginary;
}

}  // namespace weft::io
