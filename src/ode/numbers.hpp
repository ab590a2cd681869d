// The logic of a solve is written once, for the Values of a kernel and for the host's own numbers.
#pragma once

#include <algorithm>
#include <cmath>
#include <concepts>
#include <cstdint>
#include <limits>
#include <type_traits>
#include <weft/weft.hpp>

namespace weft::ode {

inline constexpr double infinity = std::numeric_limits<double>::infinity();
inline constexpr double not_a_number = std::numeric_limits<double>::quiet_NaN();
/// The squared error of a step that has failed, and has no estimate.
inline constexpr double halves_the_step = 1e3;

/// Those of `solve`. Each function makes one of a fixed type; `rough` ones need only a few digits.
struct Traced {
  using Real = Value;
  using Int = Value;
  using Bool = Value;

  Value real(const Value& x) const { return x.astype(type); }
  static Value rough(const Value& x) { return x.astype(f32); }
  static Value integer(const Value& x) { return x.astype(i32); }
  static Value truth(bool x) { return {x, boolean}; }

  DType type;
};

/// Those of `integrate`.
struct OnHost {
  using Real = double;
  using Int = std::int64_t;
  using Bool = bool;

  static double real(auto x) { return static_cast<double>(x); }
  static double rough(double x) { return x; }
  static Int integer(auto x) { return static_cast<Int>(x); }
  static bool truth(bool x) { return x; }
};

using std::abs, std::ceil, std::exp2, std::isfinite, std::isnan, std::log2, std::sqrt;
using weft::if_, weft::where, weft::while_;

void if_(std::same_as<bool> auto holds, const auto& then) {
  if (holds) then();
}

void if_(std::same_as<bool> auto holds, const auto& then, const auto& otherwise) { holds ? then() : otherwise(); }

template <class Condition>
  requires std::same_as<std::invoke_result_t<Condition>, bool>
void while_(const Condition& holds, const auto& body) {
  while (holds()) body();
}

template <class X, class Y>
  requires std::is_arithmetic_v<X> && std::is_arithmetic_v<Y>
auto where(std::same_as<bool> auto holds, X x, Y y) {
  using Both = std::common_type_t<X, Y>;
  return holds ? static_cast<Both>(x) : static_cast<Both>(y);
}

/// Both give `b` if `a` is NaN.
auto larger(const auto& a, const auto& b) { return where(a > b, a, b); }
auto smaller(const auto& a, const auto& b) { return where(a < b, a, b); }

// The controller needs two digits, and each step waits for it. An f32's bits are a piecewise linear logarithm of it
// (Blinn 1997, IEEE Computer Graphics and Applications 17(4), 80-84), and a parabola mends the pieces.
inline Value bend(const Value& x) {
  const Value fraction = x - floor(x);
  return 0.3431 * fraction * (1 - fraction);
}

/// From -127 for 0, to 128 or more for infinity and NaN.
inline Value rough_log2(const Value& x) {
  const Value linear = abs(x).reinterpret(i32).astype(f32) * 0x1p-23 - 127;
  return linear + bend(linear);
}
inline double rough_log2(double x) { return larger(smaller(log2(x), 128), -127); }

inline Value rough_exp2(const Value& x) { return ((x + 127 - bend(x)) * 0x1p23).astype(i32).reinterpret(f32); }
inline double rough_exp2(double x) { return exp2(x); }

/// A time as a rounded number and what rounding lost, so that a short step counts however far from 0 it lies. It is
/// multiplied by the direction of the solve, and so always grows.
template <class Real>
struct Instant {
  Real high, low;

  Instant after(const Real& length) const {
    const Real rest = low + length, sum = high + rest;
    return {sum, rest - (sum - high)};
  }
  Real since(const Instant& earlier) const { return (high - earlier.high) + (low - earlier.low); }
};

template <class Real>
Instant<Real> choose(const auto& first, const Instant<Real>& a, const Instant<Real>& b) {
  return {where(first, a.high, b.high), where(first, a.low, b.low)};
}

}  // namespace weft::ode
