// The kernels that compute a fusion at every point of its shape and store the result.
#pragma once

#include "schedule/fused_code.hpp"

namespace weft::ops {

/// What is stored at a point. Whatever it depends on beside the fusion is already in the launch's key.
using PointValue = FunctionRef<Value(FusedCode::Point&)>;

/// `output` is the stream that is written. The fusion's shape is not empty. If `value` has a loop, `rounds` is about
/// how often it goes round, which helps to decide how many threads the kernel is worth.
void run_map(Launch& launch, Fusion& fusion, std::size_t output, PointValue value, DType least_index = i32,
             std::int64_t rounds = 1);

/// The same for a kernel that stores some of the fusion's steps.
void run_map(Launch& launch, Fusion& fusion, std::span<const Fusion::Output> outputs);

}  // namespace weft::ops
