// What the stand-in for NVIDIA's driver lends to those for its libraries.
#pragma once

#include <cuda.h>

#include "gpu.hpp"

namespace stand_in::cuda {

/// The GPU of the thread's context.
Gpu& current();
/// The stream, which must be that GPU's.
Stream& own(CUstream handle);

}  // namespace stand_in::cuda
