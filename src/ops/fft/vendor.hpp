// The shortcut through a vendor's library.
#pragma once

#include "ops/fft/axes.hpp"
#include "ops/fft/lines.hpp"

namespace weft::ops::fourier {

/// Queues the transform without its scale, unless the device has no library that takes it with a workspace of at most
/// `most_bytes`. `lines` is merged.
bool transform_by_vendor(const Lines& lines, const Transform& transform, std::int64_t most_bytes);

/// Queues the job's first stages as one plan, if they are along the last axes of dense arrays, and gives their number.
std::size_t transform_axes_by_vendor(const array::View& out, const array::View& x, const Job& job);

}  // namespace weft::ops::fourier
