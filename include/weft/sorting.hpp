// Sorting: ascending and stable, with NaN last. Complex numbers sort by real part, then by imaginary part.
#pragma once

#include <concepts>
#include <weft/array.hpp>

namespace weft {

/// A copy in which each line along `axis` is in order.
Array sort(const Array& x, int axis = -1);

/// The indices that sort `x`. Throws ValueError if `type` cannot hold them all.
Array argsort(const Array& x, int axis = -1, DType type = i64);

/// The same if `descending` is false. Else NaN comes first, and equal elements still keep their order.
Array sort(const Array& x, int axis, bool descending);
Array argsort(const Array& x, int axis, bool descending, DType type = i64);

struct TopK {
  Array values;
  Array indices;  ///< i64
};

/// The `k` largest elements of each line along `axis`, from the largest down, or else the least, from the least up. NaN
/// counts as the largest, and equal elements keep their order. Throws ValueError unless the line has so many.
TopK top_k(const Array& x, std::int64_t k, int axis = -1, bool largest = true);

/// The axis comes before `descending`.
Array sort(const Array& x, std::same_as<bool> auto descending) = delete;
Array argsort(const Array& x, std::same_as<bool> auto descending, DType type = i64) = delete;

}  // namespace weft
