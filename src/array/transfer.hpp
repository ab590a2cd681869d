// Copies between devices.
#pragma once

#include "array/storage.hpp"

namespace weft::array {

/// A row-major copy of `x` on another device. The caller holds no lock.
Array copy_to(const Array& x, DeviceState& destination);

}  // namespace weft::array
