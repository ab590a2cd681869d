// Singular values and vectors, for the primitives that need them.
#pragma once

#include <weft/linalg.hpp>

#include "ops/linalg/spectrum.hpp"

namespace weft::linalg {

bool is_wide(std::string_view operation, const Array& x);

/// `x` or its transpose, whichever has no more columns than rows, in the type that it is computed in.
Array upright(std::string_view operation, const Array& x);

/// From the largest down. `tall` is upright, and `Scaled`.
Array singular_values(std::string_view operation, const Array& tall);

/// Of such matrices, with a square u if it is to be `complete`.
SVDResult decompose(std::string_view operation, const Array& tall, bool complete);

}  // namespace weft::linalg
