// Special functions of f32 and f64, as expressions in the elementary ones. Their derivatives are the expressions'.
#pragma once

#include <weft/value.hpp>

namespace weft::trace::special {

Value inverse_erf(const Value& x);
Value log_gamma(const Value& x);
Value log_gamma_slope(const Value& x);

}  // namespace weft::trace::special
