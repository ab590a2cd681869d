// A running total along a fusion's last axis that reads each element once.
#pragma once

#include "schedule/choice.hpp"
#include "schedule/fused_code.hpp"

namespace weft::ops {

/// For totals of `type`, where a line is too long for one group.
Candidate single_pass_candidate(const Target& target, const Fusion& fusion, std::size_t axis, DType type, bool is_long);

/// For both, the fusion has room for one more buffer.
void scan_once_on_cpu(DeviceState& device, const array::Reducer& reducer, const Scalar& neutral, const Fusion& fusion,
                      Fusion::Use element, std::size_t output);
void scan_once_on_gpu(DeviceState& device, const array::Reducer& reducer, const Scalar& neutral, const Fusion& fusion,
                      Fusion::Use element, std::size_t output);

}  // namespace weft::ops
