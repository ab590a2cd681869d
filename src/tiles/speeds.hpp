// How fast a rank's devices are, beside each other.
#pragma once

#include <vector>
#include <weft/device.hpp>

namespace weft::tiles::detail {

/// Only their ratios mean anything. Devices of one name get the same, so nothing is measured if all are alike.
std::vector<double> measured_speeds(const std::vector<Device>& devices);

}  // namespace weft::tiles::detail
