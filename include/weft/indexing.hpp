// Reading and writing elements at places that an array gives.
//
// Negative indices count from the end. One out of range is skipped, as in `take`, and throws IndexError at this
// thread's next read of an array or `synchronize`.
#pragma once

#include <cstdint>
#include <string_view>
#include <weft/array.hpp>

namespace weft {

/// For each line of `x` along `axis`, its elements at the same line of `indices`, such as `argsort` gives. Both have
/// one rank, and their other axes broadcast.
Array take_along_axis(const Array& x, const Array& indices, int axis = -1);

/// `x` with `updates` added at `indices` along `axis`: the adjoint of `take`, to whose shape `updates` must broadcast.
/// Those for one place are summed as accurately as by `sum`, in an order that depends on the indices alone, so every
/// run and every device gives the same bits.
Array scatter_add(const Array& x, const Array& indices, const Array& updates, int axis);

/// The indices as i32, or as i64 if `extent` needs it, for code in which a negative one is a mistake. One outside
/// [0, extent) gives 0, and an IndexError that starts with `what`: from this call on a CPU, else as for `take`.
Array checked_indices(const Array& indices, std::int64_t extent, std::string_view what);

/// A new last axis of `classes` elements, which is 1 at each index and 0 elsewhere. An index outside [0, classes) is an
/// IndexError, as for `checked_indices`.
Array one_hot(const Array& indices, std::int64_t classes, DType type = f32);

}  // namespace weft
