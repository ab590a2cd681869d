// From a traced kernel to one that a device can run.
#pragma once

#include "passes/passes.hpp"
#include "runtime/device.hpp"

namespace weft::runtime {

/// Lowers the kernel, and takes its program from memory, from the disk cache or from the device's compiler.
/// The caller holds the device's lock.
Executable compile(DeviceState& device, const ir::Kernel& kernel, const passes::Geometry& geometry);

}  // namespace weft::runtime
