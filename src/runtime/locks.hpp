// The locks with which kernels emulate 64-bit atomics. A kernel gives up an update whose lock never opens, and each
// thread that may have lost one gets an error when it next reads an array or synchronises.
#pragma once

#include "runtime/device.hpp"

namespace weft::runtime {

/// Makes the hardware's locks, unless it has them. The caller holds the device's lock.
void make_locks(DeviceState& device);

/// Those locks, for a kernel that this thread is about to launch.
Block locks_for_launch(DeviceState& device);

/// Throws DeviceError if a kernel has given up since this thread took locks, waiting for the kernels if need be.
void throw_if_locks_stuck();

}  // namespace weft::runtime
