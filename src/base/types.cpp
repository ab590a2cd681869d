#include "base/types.hpp"

#include <algorithm>
#include <ostream>
#include <utility>

namespace weft {
namespace {

DType promote_integers(DType a, DType b) {
  if (is_signed(a) == is_signed(b)) return std::max(a, b);
  if (is_unsigned(a)) std::swap(a, b);
  if (b == u64) return f32;  // no integer type holds both
  return signed_type(std::max(itemsize(a), 2 * itemsize(b)));
}

}  // namespace

std::string_view to_string(DType type) {
  constexpr std::array<std::string_view, all_dtypes.size()> names{
      "boolean", "i8", "i16", "i32", "i64", "u8", "u16", "u32", "u64", "f16", "bf16", "f32", "f64", "c64", "c128"};
  const auto index = static_cast<std::size_t>(type);
  return index < names.size() ? names[index] : "an unknown type";
}

std::ostream& operator<<(std::ostream& out, DType type) { return out << to_string(type); }

DType result_type(DType a, DType b) {
  if (a > b) std::swap(a, b);
  if (a == b || a == boolean) return b;
  if (is_integer(b)) return promote_integers(a, b);
  if (is_half(b)) return itemsize(a) == 1 ? b : f32;
  return a == f64 ? c128 : b;
}

DType default_type(Kind kind, DType integer) {
  const std::array types{boolean, integer, f32, c64};
  return types[static_cast<std::size_t>(kind)];
}

DType promote_with_weak(DType type, Kind weak, DType integer) {
  if (weak <= kind_of(type)) return type;
  return weak == Kind::complex ? complex_type(type) : default_type(weak, integer);
}

}  // namespace weft
