#include "nn/checks.hpp"

#include <cmath>

namespace weft::nn {

void check_size(std::string_view where, std::string_view what, std::int64_t size) {
  constexpr std::int64_t most = std::int64_t{1} << 40;  // so that multiples of it cannot overflow
  if (size < 1 || size > most) fail<ValueError>(where, ": ", what, " must be from 1 to 2^40, not ", size);
}

void check_range(std::string_view where, std::string_view what, double value, double least, double most) {
  if (!std::isfinite(value)) fail<ValueError>(where, ": ", what, " must be finite, not ", value);
  if (value < least) fail<ValueError>(where, ": ", what, " must be at least ", least, ", not ", value);
  if (value > most) fail<ValueError>(where, ": ", what, " must be at most ", most, ", not ", value);
}

void check_not_negative(std::string_view where, std::string_view what, double value) {
  check_range(where, what, value, 0, HUGE_VAL);
}

void check_real_floating(std::string_view where, std::string_view what, const Array& array) {
  if (!array.has_value()) fail<ValueError>(where, ": ", what, " holds no array");
  if (!is_real_floating(array.dtype()))
    fail<TypeError>(where, ": ", what, " must have a real floating type, not ", array.dtype());
}

void check_together(std::string_view where, std::initializer_list<const Array*> arrays) {
  for (const Array* each : arrays) {
    if (!each->has_value()) fail<ValueError>(where, ": an operand holds no array");
    const Device device = (*arrays.begin())->device();
    if (each->device() != device)
      fail<DeviceError>(where, ": the operands are on ", device, " and ", each->device(), "; move one with Array::to");
  }
}

void check_gradients(std::string_view where, const Tree& parameters, const Tree& gradients) {
  for (const auto& [name, gradient] : gradients) {
    if (!parameters.contains(name)) fail<ValueError>(where, ": ", named("the gradient", name), " has no parameter");
  }
  for (const auto& [name, parameter] : parameters) {
    const Array gradient = entry_or_none(gradients, name);
    if (parameter.has_value() && is_real_floating(parameter.dtype()) && is_like(gradient, parameter)) continue;
    check_real_floating(where, named("parameter", name), parameter);
    check_array(where, named("the gradient of", name), gradient, parameter.shape(), parameter.dtype(),
                parameter.device());
  }
}

Array saved_number(std::string_view where, const Tree& state, const std::string& name, DType type) {
  Array entry = entry_or_none(state, name);
  check_array(where, named("the state's", name), entry, {}, type, entry.has_value() ? entry.device() : cpu());
  return entry;
}

void check_array(std::string_view where, std::string_view what, const Array& array, const Shape& shape, DType type,
                 Device device) {
  if (!array.has_value())
    fail<ValueError>(where, ": ", what, " is missing; expected ", type, " of shape ", shape, " on ", device);
  if (array.shape() != shape) fail<ShapeError>(where, ": ", what, " has shape ", array.shape(), "; expected ", shape);
  if (array.dtype() != type) fail<TypeError>(where, ": ", what, " is ", array.dtype(), "; expected ", type);
  if (array.device() != device)
    fail<DeviceError>(where, ": ", what, " is on ", array.device(), "; expected ", device, "; move it with Tree::to");
}

}  // namespace weft::nn
