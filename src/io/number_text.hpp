// Elements as text, the way NumPy 2.3 and later shows them.
#pragma once

#include <string>
#include <string_view>
#include <vector>
#include <weft/dtype.hpp>

namespace weft::io {

/// The elements in `bytes`, all in one notation and of one width.
std::vector<std::string> aligned_texts(std::string_view bytes, DType type);

/// The one element in `bytes`, with as many digits as tell it from its neighbours.
std::string scalar_text(std::string_view bytes, DType type);

}  // namespace weft::io
