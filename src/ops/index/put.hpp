// Writing elements at places that an array gives.
#pragma once

#include <weft/array.hpp>

namespace weft::ops {

/// With `in_order` one work item writes everything, so places may be repeated, and the last wins.
enum class Writes : std::uint8_t { at_once, in_order };

/// The inverse of `take`, along `count` axes from `first` that count as one in row-major order. `values` broadcast to
/// the shape that `take` would give. `places` are not negative, and none within the axes is repeated: the others are
/// skipped in silence. Nothing may be recording the operands.
void put(const Array& target, std::size_t first, std::size_t count, const Array& places, const Array& values,
         Writes writes = Writes::at_once);

/// The vector of `size` elements that has `values` at `places`, which cover it, under the same rules. It has no
/// derivative.
Array placed(std::int64_t size, const Array& places, const Array& values);

/// The row-major places of the elements of a mask that are true, as i32 if they fit. It waits for their count.
Array true_places(const Array& mask);

/// For each of `total` places, the number of the run that holds it. `ends` is a new vector of the runs' running totals.
Array run_numbers(const Array& ends, std::int64_t total);

}  // namespace weft::ops
