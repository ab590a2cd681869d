// Several elementwise results from few launches. Those of one shape that share pending work get one kernel with several
// outputs, and dense ones of any shapes share a launch, on a CPU if they are small.
#pragma once

#include <vector>

#include "array/storage.hpp"

namespace weft::ops {

/// A source, and an array of its shape and type.
struct Store {
  Array target, source;
  /// Nothing has read the target, and nothing will before it is written.
  bool is_fresh;
};

/// Writes each target as if all sources were read first. The targets overlap nowhere, and none of their pending readers
/// is needed afterwards. The caller holds the device's lock.
void store_together(runtime::DeviceState& device, std::vector<Store> stores);

/// Computes those of the arrays that are pending. They may be on any devices, whose locks it takes itself.
void compute_together(const std::vector<Array>& arrays);

/// Whether `store_together` would compute the array along the way. The caller holds the lock.
bool is_pending_elementwise(const Array& array);

}  // namespace weft::ops
