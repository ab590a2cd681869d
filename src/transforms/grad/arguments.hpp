// What the functions that differentiate do with their arguments.
#pragma once

#include <string>

#include "array/storage.hpp"
#include "base/text.hpp"
#include "base/types.hpp"

namespace weft::transforms {

/// A pending copy, so that a listener has a storage of its own to follow, and a captured alias stays constant.
inline Array tracked_input(std::string_view operation, const Array& x) {
  return x.astype(array::view_of(x, operation).type).read_only();
}

/// Throws unless `given` can be a tangent, a cotangent or a gradient of an array of that form.
inline void check_like(const std::string& what, const Array& given, const array::Form& of) {
  if (!given.has_value() || !is_inexact(of.type)) return;
  if (given.shape() != of.shape) fail<ShapeError>(what, " has shape ", given.shape(), ", and must have ", of.shape);
  if (&array::view_of(given).device() != of.device)
    fail<DeviceError>(what, " is on ", given.device().spec(), ", and must be on ", of.device->spec());
  if (is_complex(given.dtype()) && !is_complex(of.type))
    fail<TypeError>(what, " is ", given.dtype(), ", and must be real like ", of.type);
}

}  // namespace weft::transforms
