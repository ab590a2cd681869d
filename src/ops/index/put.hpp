// Writing elements at places that an array gives.
#pragma once

#include <weft/array.hpp>

namespace weft::ops {

enum class Places : std::uint8_t { distinct, may_repeat };

/// The inverse of `take`, along `count` axes from `first` that count as one in row-major order. `values` broadcast to
/// the shape that `take` would give. `places` are not negative. Of those that repeat the last wins, and those past the
/// axes are skipped in silence.
void put(const Array& target, std::size_t first, std::size_t count, const Array& places, const Array& values,
         Places kind);

/// The vector of `size` elements that has `values` at distinct `places`, which cover it.
Array placed(std::int64_t size, const Array& places, const Array& values);

}  // namespace weft::ops
