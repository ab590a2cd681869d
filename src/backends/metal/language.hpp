// The Metal Shading Language, and how much of it each family of GPUs has.
#pragma once

#include "backends/metal/layer.hpp"
#include "backends/source/dialect.hpp"
#include "passes/target.hpp"

namespace weft::backends::metal {

extern const source::Dialect dialect;

Target target_of(const Facts& facts);

}  // namespace weft::backends::metal
