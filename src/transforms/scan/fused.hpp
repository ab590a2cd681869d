#pragma once

#include "transforms/scan/step.hpp"

namespace weft::transforms::fused {

/// The scan as one operation with a derivative of its own. Nothing if its step cannot be fused on this device.
std::optional<ScanResult> run_fused(const graph::Captured& captured, const Arrays& carry, const Arrays& inputs,
                                    bool reverse);

}  // namespace weft::transforms::fused
