// Indices whose number depends on an array's elements.
#pragma once

#include <weft/array.hpp>

namespace weft::ops {

/// The row-major places of the elements of a mask that are true, as i32 if they fit. It waits for their count.
Array true_places(const Array& mask);

/// For each of `total` places, the number of the run that holds it. `ends` is a new vector of the runs' running totals.
Array run_numbers(const Array& ends, std::int64_t total);

}  // namespace weft::ops
