// Linear algebra.
#pragma once

#include <weft/array.hpp>

namespace weft {

/// The matrix product over the last two axes; the others broadcast. A vector is a row on the left and a column on the
/// right. Integers wrap, and f16 and bf16 accumulate in f32. Throws ShapeError if the inner extents differ.
Array matmul(const Array& a, const Array& b);

}  // namespace weft
