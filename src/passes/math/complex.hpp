// Division and the mathematical functions of complex numbers, in terms of real ones.
#pragma once

#include "passes/math/format.hpp"

namespace weft::passes::math {

struct Complex {
  Value re, im;
};

Complex quotient(const Format& f, const Complex& x, const Complex& y);

/// sqrt, or an operation from exp to pow, with the branch cuts and special values of C's Annex G. Only pow reads `y`.
Complex complex_function(const Format& f, ir::Op op, const Complex& x, const Complex& y);

}  // namespace weft::passes::math
