// Questions about element types.
#pragma once

#include <array>
#include <weft/dtype.hpp>
#include <weft/scalar.hpp>

namespace weft {

using detail::Kind;

inline constexpr std::array all_dtypes{boolean, i8, i16, i32, i64, u8, u16, u32, u64, f16, bf16, f32, f64, c64, c128};

constexpr bool is_signed(DType type) { return type >= i8 && type <= i64; }
constexpr bool is_unsigned(DType type) { return type >= u8 && type <= u64; }
constexpr bool is_integer(DType type) { return type >= i8 && type <= u64; }
constexpr bool is_half(DType type) { return type == f16 || type == bf16; }
/// A real floating type.
constexpr bool is_float(DType type) { return type >= f16 && type <= f64; }
constexpr bool is_complex(DType type) { return type >= c64; }
constexpr bool is_inexact(DType type) { return type >= f16; }
constexpr int bit_width(DType type) { return 8 * itemsize(type); }

constexpr Kind kind_of(DType type) {
  if (type == boolean) return Kind::truth;
  if (is_integer(type)) return Kind::integer;
  return is_float(type) ? Kind::real : Kind::complex;
}

/// The type of a complex type's parts, and any other type itself.
constexpr DType real_type(DType type) {
  if (!is_complex(type)) return type;
  return type == c64 ? f32 : f64;
}

constexpr DType complex_type(DType part) { return real_type(part) == f64 ? c128 : c64; }

constexpr DType unsigned_type(int bytes) {
  return static_cast<DType>(static_cast<int>(u8) + int{bytes > 1} + int{bytes > 2} + int{bytes > 4});
}

constexpr DType signed_type(int bytes) {
  return static_cast<DType>(static_cast<int>(i8) + int{bytes > 1} + int{bytes > 2} + int{bytes > 4});
}

/// The type in which sums of `type` are kept: f32 for the 16-bit floats.
constexpr DType accumulator_type(DType type) { return is_half(type) ? f32 : type; }

/// The type of a weak number that meets no other. `integer` is i64 for arrays and i32 in kernels.
DType default_type(Kind kind, DType integer);

/// The type in which a value of `type` and a weak number meet.
DType promote_with_weak(DType type, Kind weak, DType integer);

}  // namespace weft
