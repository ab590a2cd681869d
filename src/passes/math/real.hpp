// The mathematical functions of f32 and f64, in arithmetic and bit operations. docs/math.md gives their errors.
#pragma once

#include "passes/math/format.hpp"

namespace weft::passes::math {

// exponential.cpp
Value exp(const Format& f, const Value& x);
Value exp2(const Format& f, const Value& x);
Value expm1(const Format& f, const Value& x);
Value sinh(const Format& f, const Value& x);
Value cosh(const Format& f, const Value& x);
Value tanh(const Format& f, const Value& x);
Value erf(const Format& f, const Value& x);
Value erfc(const Format& f, const Value& x);
/// exp of a sum, so closely that a result which the type can hold comes out exactly.
Value precise_exp(const Format& f, const Sum& x);

// logarithm.cpp
Value log(const Format& f, const Value& x);
Value log2(const Format& f, const Value& x);
Value log10(const Format& f, const Value& x);
Value log1p(const Format& f, const Value& x);
Value asinh(const Format& f, const Value& x);
Value acosh(const Format& f, const Value& x);
Value atanh(const Format& f, const Value& x);
Value pow(const Format& f, const Value& x, const Value& y);

// trigonometric.cpp
Value sin(const Format& f, const Value& x);
Value cos(const Format& f, const Value& x);
Value tan(const Format& f, const Value& x);
Value asin(const Format& f, const Value& x);
Value acos(const Format& f, const Value& x);
Value atan(const Format& f, const Value& x);
Value atan2(const Format& f, const Value& y, const Value& x);

// algebraic.cpp
Value cbrt(const Format& f, const Value& x);
Value hypot(const Format& f, const Value& x, const Value& y);
Value fmod(const Format& f, const Value& x, const Value& y);

}  // namespace weft::passes::math
