// What the mathematical functions are written in, so that one text serves f32 and f64, with or without a quick fma.
#pragma once

#include <array>
#include <cmath>
#include <limits>
#include <numbers>
#include <span>

#include "passes/target.hpp"
#include "trace/trace.hpp"

namespace weft::passes::math {

inline constexpr double infinity = std::numeric_limits<double>::infinity();
inline constexpr double not_a_number = std::numeric_limits<double>::quiet_NaN();
using std::numbers::ln2;
using std::numbers::pi;

/// Numbers for f32, and for f64.
template <std::size_t narrow_count, std::size_t wide_count>
struct Table {
  std::array<double, narrow_count> narrow;
  std::array<double, wide_count> wide;
};

/// A number with about twice a float's digits, as an unevaluated sum.
struct Sum {
  Value high, low;
};

/// The sum and its rounding error, where `a` is zero or has no lower an exponent than `b`.
Sum ordered_sum(const Value& a, const Value& b);
/// The same for any two numbers.
Sum exact_sum(const Value& a, const Value& b);

/// An integer, as a float and in the lowest bits of an unsigned number of the same size.
struct Whole {
  Value value, bits;
};

/// A positive number as `(1 + fraction) * 2^exponent`, with `1 + fraction` from sqrt(1/2) to sqrt(2). Both are floats.
struct Split {
  Value fraction, exponent;
};

/// f32 or f64 on one target.
struct Format {
  /// An emulated fma is one call where a product and a sum are two.
  Format(DType real, const Target& target)
      : type(real),
        fused(target.fast_fma || (real == f64 && !target.f64)),
        has_ldexp(target.ldexp && (real == f32 || target.f64)) {}

  DType type;
  bool fused, has_ldexp;

  template <class T>
  T pick(T narrow, T wide) const {
    return type == f32 ? narrow : wide;
  }
  template <std::size_t n, std::size_t m>
  std::span<const double> operator[](const Table<n, m>& table) const {
    return pick<std::span<const double>>(table.narrow, table.wide);
  }

  int fraction_bits() const { return pick(23, 52); }
  int bias() const { return pick(127, 1023); }
  Bits fraction_mask() const { return (Bits{1} << fraction_bits()) - 1; }
  double least_normal() const { return std::ldexp(1.0, 1 - bias()); }

  Value constant(double number) const { return trace::constant(number, type); }
  Value bits(const Value& x) const { return x.reinterpret(pick(u32, u64)); }
  Value from_bits(const Value& word) const { return word.reinterpret(type); }
  /// The power of two whose biased exponent is in the lowest bits of `word`.
  Value power_of_two(const Value& word) const { return from_bits(word << fraction_bits()); }
  /// `x`, negated where the highest bit of `word` is set.
  Value flip_sign(const Value& x, const Value& word) const { return from_bits(bits(x) ^ (word & sign_bit(type))); }

  /// `a * b + c`, rounded once or twice.
  Value mad(const Value& a, const Value& b, const Value& c) const { return fused ? fma(a, b, c) : a * b + c; }
  Value polynomial(const Value& x, std::span<const double> coefficients) const;
  /// `x + x^3 P(x^2)`, given `square`, which is x^2.
  Value odd_series(const Value& x, const Value& square, std::span<const double> coefficients) const {
    return mad(x * square, polynomial(square, coefficients), x);
  }

  /// The product and its rounding error. `b` is not close to overflow.
  Sum exact_product(const Value& a, const Value& b) const;

  /// The integer nearest `x * factor`, which is far below 2^fraction_bits. Its bits have `offset` added.
  Whole nearest(const Value& x, double factor, int offset = 0) const;

  Split split_normal(const Value& x) const;
  Split split(const Value& x) const;
};

/// One instruction each on most processors, unlike `minimum` and `maximum`. A NaN in `x` stays.
inline Value at_most(const Value& x, const Value& limit) { return where(limit < x, limit, x); }
inline Value at_least(const Value& x, const Value& limit) { return where(x < limit, limit, x); }

}  // namespace weft::passes::math
