// The elementwise functions, which exist for arrays (elementwise.hpp) and for values in kernels (value.hpp).
// Names and meanings are those of the Python array API standard. The includer defines WEFT_UNARY and WEFT_BINARY.

// Arithmetic. Integers wrap, and dividing one by zero gives 0.
WEFT_UNARY(negative)
WEFT_UNARY(positive)
WEFT_UNARY(abs)
WEFT_UNARY(sign)
WEFT_UNARY(square)
WEFT_UNARY(reciprocal)
WEFT_BINARY(add)
WEFT_BINARY(subtract)
WEFT_BINARY(multiply)
WEFT_BINARY(divide)        // true division: integers give f32
WEFT_BINARY(floor_divide)  // rounds down
WEFT_BINARY(remainder)     // has the sign of the divisor
WEFT_BINARY(fmod)          // has the sign of the dividend
WEFT_BINARY(pow)           // a negative power of an integer other than 1 and -1 is 0
WEFT_BINARY(maximum)       // NaN if either is
WEFT_BINARY(minimum)
WEFT_BINARY(copysign)
WEFT_BINARY(nextafter)

// Comparisons and tests give booleans.
WEFT_BINARY(equal)
WEFT_BINARY(not_equal)
WEFT_BINARY(less)
WEFT_BINARY(less_equal)
WEFT_BINARY(greater)
WEFT_BINARY(greater_equal)
WEFT_UNARY(isnan)
WEFT_UNARY(isinf)
WEFT_UNARY(isfinite)
WEFT_UNARY(signbit)

// Logic takes anything but zero as true.
WEFT_UNARY(logical_not)
WEFT_BINARY(logical_and)
WEFT_BINARY(logical_or)
WEFT_BINARY(logical_xor)

// Bits. A shift by a negative count, or by the type's width or more, shifts everything out.
WEFT_UNARY(bitwise_invert)
WEFT_BINARY(bitwise_and)
WEFT_BINARY(bitwise_or)
WEFT_BINARY(bitwise_xor)
WEFT_BINARY(bitwise_left_shift)
WEFT_BINARY(bitwise_right_shift)

// Rounding keeps the type.
WEFT_UNARY(floor)
WEFT_UNARY(ceil)
WEFT_UNARY(trunc)
WEFT_UNARY(round)  // ties go to even

// Complex numbers.
WEFT_UNARY(real)
WEFT_UNARY(imag)
WEFT_UNARY(conj)

// Mathematical functions. Integers give f32.
WEFT_UNARY(sqrt)
WEFT_UNARY(rsqrt)  // 1 / sqrt(x) of real numbers, which a GPU has one instruction for
WEFT_UNARY(cbrt)
WEFT_UNARY(exp)
WEFT_UNARY(exp2)
WEFT_UNARY(expm1)
WEFT_UNARY(log)
WEFT_UNARY(log2)
WEFT_UNARY(log10)
WEFT_UNARY(log1p)
WEFT_UNARY(sin)
WEFT_UNARY(cos)
WEFT_UNARY(tan)
WEFT_UNARY(asin)
WEFT_UNARY(acos)
WEFT_UNARY(atan)
WEFT_UNARY(sinh)
WEFT_UNARY(cosh)
WEFT_UNARY(tanh)
WEFT_UNARY(asinh)
WEFT_UNARY(acosh)
WEFT_UNARY(atanh)
WEFT_UNARY(erf)
WEFT_UNARY(erfc)  // 1 - erf, with all its digits
WEFT_UNARY(erfinv)
WEFT_UNARY(lgamma)   // the logarithm of the gamma function's magnitude
WEFT_UNARY(digamma)  // its derivative
WEFT_BINARY(atan2)
WEFT_BINARY(hypot)
WEFT_BINARY(logaddexp)

#undef WEFT_UNARY
#undef WEFT_BINARY
