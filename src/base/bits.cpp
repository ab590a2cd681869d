#include "base/bits.hpp"

#include <algorithm>
#include <bit>
#include <cmath>
#include <cstring>
#include <limits>

#include "base/float_mode.hpp"
#include "base/text.hpp"

namespace weft {
namespace {

static_assert(std::endian::native == std::endian::little, "elements and arguments are laid out little-endian");

/// The layout of a 16-bit float.
struct HalfFormat {
  int fraction_bits;
  int bias;

  static HalfFormat of(DType type) { return type == f16 ? HalfFormat{10, 15} : HalfFormat{7, 127}; }
  Bits infinity() const { return Bits{0x7FFF} >> fraction_bits << fraction_bits; }
};

double decode_half(Bits bits, HalfFormat format) {
  const Bits magnitude = bits & 0x7FFF;
  double value = std::numeric_limits<double>::quiet_NaN();
  if (magnitude == format.infinity()) {
    value = std::numeric_limits<double>::infinity();
  } else if (magnitude < format.infinity()) {
    const int exponent = std::max(1, static_cast<int>(magnitude >> format.fraction_bits));
    const Bits significand = magnitude - (static_cast<Bits>(exponent - 1) << format.fraction_bits);
    value = std::ldexp(static_cast<double>(significand), exponent - format.bias - format.fraction_bits);
  }
  return (bits & 0x8000) != 0 ? -value : value;
}

Bits encode_half(double value, HalfFormat format) {
  const Bits sign = std::signbit(value) ? 0x8000 : 0;
  if (std::isnan(value)) return sign | format.infinity() | Bits{1} << (format.fraction_bits - 1);
  if (std::isinf(value)) return sign | format.infinity();
  if (value == 0) return sign;
  const int exponent = std::max(std::ilogb(value), 1 - format.bias);
  // A significand that rounds up to the next power of two carries into the exponent.
  const auto significand = static_cast<Bits>(std::rint(std::ldexp(std::abs(value), format.fraction_bits - exponent)));
  const Bits magnitude = (static_cast<Bits>(exponent + format.bias - 1) << format.fraction_bits) + significand;
  return sign | std::min(magnitude, format.infinity());
}

Bits saturate(double value, DType to) {
  if (std::isnan(value)) return 0;
  if (value <= static_cast<double>(lowest_integer(to))) return static_cast<Bits>(lowest_integer(to)) & bit_mask(to);
  if (value >= static_cast<double>(highest_integer(to))) return highest_integer(to);
  return (value < 0 ? static_cast<Bits>(static_cast<std::int64_t>(value)) : static_cast<Bits>(value)) & bit_mask(to);
}

Bits integer_to_float(Bits magnitude, bool negative, DType to) {
  // Folding the bits that a double would drop into a sticky one keeps the second rounding from being a double one.
  if (to != f64 && magnitude >> 53 != 0 && (magnitude & 0x7FF) != 0) magnitude = (magnitude & ~Bits{0x7FF}) | 0x800;
  const auto value = static_cast<double>(magnitude);
  return encode_float(negative ? -value : value, to);
}

}  // namespace

double decode_float(Bits bits, DType type) {
  if (type == f64) return std::bit_cast<double>(bits);
  if (type == f32) return static_cast<double>(std::bit_cast<float>(static_cast<std::uint32_t>(bits)));
  return decode_half(bits, HalfFormat::of(type));
}

Bits encode_float(double value, DType type) {
  if (type == f64) return std::bit_cast<Bits>(value);
  if (type == f32) return std::bit_cast<std::uint32_t>(static_cast<float>(value));
  return encode_half(value, HalfFormat::of(type));
}

Bits convert(Bits bits, DType from, DType to) {
  if (from == boolean) bits = Bits{bits != 0};
  if (from == to) return bits;
  if (is_float(from)) {
    const double value = decode_float(bits, from);
    if (to == boolean) return Bits{value != 0};
    return is_float(to) ? encode_float(value, to) : saturate(value, to);
  }
  if (to == boolean) return Bits{bits != 0};
  const bool negative = is_signed(from) && sign_extend(bits, from) < 0;
  const Bits wide = negative ? static_cast<Bits>(sign_extend(bits, from)) : bits;
  return is_float(to) ? integer_to_float(negative ? 0 - wide : wide, negative, to) : wide & bit_mask(to);
}

void convert_elements(const void* source, DType from, void* target, DType to, std::size_t count) {
  const DefaultFloatMode mode;
  const DType from_part = real_type(from), to_part = real_type(to);
  const auto from_size = static_cast<std::size_t>(itemsize(from_part));
  const auto to_size = static_cast<std::size_t>(itemsize(to_part));
  const auto* in = static_cast<const std::byte*>(source);
  auto* out = static_cast<std::byte*>(target);
  for (std::size_t i = 0; i < count; ++i, in += itemsize(from), out += itemsize(to)) {
    std::array<Bits, 2> parts{};
    std::memcpy(parts.data(), in, from_size);
    if (is_complex(from)) std::memcpy(&parts[1], in + from_size, from_size);
    parts[0] = convert(parts[0], from_part, to_part);
    if (is_complex(from)) parts[1] = convert(parts[1], from_part, to_part);
    if (to == boolean) parts[0] |= parts[1];
    std::memcpy(out, parts.data(), to_size);
    if (is_complex(to)) std::memcpy(out + to_size, &parts[1], to_size);
  }
}

bool fits(const Scalar& number, DType type) {
  const detail::ScalarParts& parts = number.detail_parts();
  if (parts.kind != Kind::integer || !is_integer(type)) return true;
  if (parts.negative) return static_cast<std::int64_t>(parts.bits) >= lowest_integer(type);
  return parts.bits <= highest_integer(type);
}

void check_fits(std::string_view operation, const Scalar& number, DType type) {
  if (fits(number, type)) return;
  fail<ValueError>(operation, ": the number ", spelling_of(number), " does not fit in ", type, ", which holds ",
                   lowest_integer(type), " to ", highest_integer(type), "; use a type that holds it");
}

std::array<Bits, 2> encode(const Scalar& number, DType type) {
  const DefaultFloatMode mode;
  const detail::ScalarParts& parts = number.detail_parts();
  const DType part = real_type(type);
  if (parts.kind <= Kind::integer) return {convert(parts.bits, parts.negative ? i64 : u64, part), 0};
  if (type == boolean) return {Bits{parts.real != 0 || parts.imag != 0}, 0};
  return {convert(std::bit_cast<Bits>(parts.real), f64, part), is_complex(type) ? encode_float(parts.imag, part) : 0};
}

std::string spelling_of(const Scalar& number) {
  const detail::ScalarParts& parts = number.detail_parts();
  if (parts.kind == Kind::complex) return cat('(', parts.real, ", ", parts.imag, ')');
  if (parts.kind == Kind::real) return cat(parts.real);
  return parts.negative ? cat(static_cast<std::int64_t>(parts.bits)) : cat(parts.bits);
}

}  // namespace weft
