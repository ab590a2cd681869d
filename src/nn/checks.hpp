// The checks and messages that the library's parts share.
#pragma once

#include <cstdint>
#include <iomanip>
#include <string>
#include <string_view>
#include <weft/array.hpp>
#include <weft/detail/text.hpp>
#include <weft/tree.hpp>

namespace weft::nn {

using weft::detail::cat;
using weft::detail::fail;

inline bool is_real_floating(DType type) { return type == f16 || type == bf16 || type == f32 || type == f64; }

/// The type in which statistics and updates of `type` are computed.
inline DType working_type(DType type) { return type == f64 ? f64 : f32; }

/// `x` itself if it has that type.
inline Array converted(const Array& x, DType type) { return x.dtype() == type ? x : x.astype(type); }
inline Array widened(const Array& x) { return converted(x, working_type(x.dtype())); }

/// Whether `x` is an array of the other's shape and type, on its device. It spares a caller the making of a message.
inline bool is_like(const Array& x, const Array& other) {
  return x.has_value() && x.shape() == other.shape() && x.dtype() == other.dtype() && x.device() == other.device();
}

inline Array entry_or_none(const Tree& tree, const std::string& name) {
  return tree.contains(name) ? tree.at(name) : Array();
}

inline std::string named(std::string_view what, const std::string& name) {
  return std::string(what) + " \"" + name + '"';
}

/// Whether the name is the prefix, or continues it after a dot. Every name lies under the empty prefix.
inline bool lies_under(std::string_view name, std::string_view prefix) {
  if (prefix.empty() || prefix.ends_with('.')) return name.starts_with(prefix);
  return name.starts_with(prefix) && (name.size() == prefix.size() || name[prefix.size()] == '.');
}

// Each of these throws an error that starts with `where` and names `what`.

void check_size(std::string_view where, std::string_view what, std::int64_t size);
/// Refuses NaN and infinity too.
void check_range(std::string_view where, std::string_view what, double value, double least, double most);
void check_not_negative(std::string_view where, std::string_view what, double value);
void check_real_floating(std::string_view where, std::string_view what, const Array& array);

/// Each must hold an array, and all must be on one device.
void check_together(std::string_view where, std::initializer_list<const Array*> arrays);

/// Each parameter must have a gradient like itself, and each gradient a parameter.
void check_gradients(std::string_view where, const Tree& parameters, const Tree& gradients);

/// The one number that a saved state has under this name.
Array saved_number(std::string_view where, const Tree& state, const std::string& name, DType type);

/// `array` must be an array of this shape and type on this device.
void check_array(std::string_view where, std::string_view what, const Array& array, const Shape& shape, DType type,
                 Device device);

}  // namespace weft::nn
