// Compiling for a target without running on it. The target need not be in this machine.
#pragma once

#include <string>
#include <string_view>

#include "runtime/device.hpp"

namespace weft::runtime {

struct FoundTarget {
  Target target;  // with the spec's restrictions applied
  const Compiler* compiler = nullptr;
  DeviceState* device = nullptr;  // null for an architecture

  /// Compiles `source`, the compiler's own for the lowered `kernel`, and gives what the vendor's tools say of it.
  /// Nothing is known where they are not installed. Throws CompileError.
  Resources measure(const ir::Kernel& kernel, const std::string& source) const;
};

/// `spec` is a device's, or names an architecture in place of the number: "cuda:sm_90", "hip:gfx90a,no-f64",
/// "metal:apple7". Throws DeviceError.
FoundTarget find_target(std::string_view spec);

/// A device that interprets the kernels of that target. Throws DeviceError unless it is a GPU.
DeviceState& simulated_device(std::string_view spec);

}  // namespace weft::runtime
