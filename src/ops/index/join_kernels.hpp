// Kernels that copy the parts of a concatenation. `result` is new, and in row-major order. A function that returns a
// bool gives false, and does nothing, if the parts do not suit it.
#pragma once

#include <span>
#include <weft/array.hpp>

namespace weft::ops {

/// So many small arrays of one form share a launch.
inline constexpr std::size_t join_batch = 16;

/// Copies a batch of parts into the result, from the element `start` on.
bool copy_batch(std::span<const Array> parts, const Array& result, std::size_t axis, std::int64_t start);

/// Copies a part that is not empty to the result's start. One kernel serves every length, so a growing array can move
/// without compiling another.
void copy_first_part(const Array& part, const Array& result, std::size_t axis);

/// Fills all of a CPU's result, if its rows are so short that each part alone would write with gaps.
bool join_short_rows(std::span<const Array> parts, const Array& result, std::size_t axis);

}  // namespace weft::ops
