// C++ numbers as operands.
#pragma once

#include <complex>
#include <cstdint>
#include <type_traits>

namespace weft {
namespace detail {

/// The families of element types, each of which can hold the values of those before it.
enum class Kind : std::uint8_t { truth, integer, real, complex };

struct ScalarParts {
  Kind kind = Kind::integer;
  bool negative = false;   // of an integer
  std::uint64_t bits = 0;  // of an integer or truth value, in two's complement
  double real = 0;         // of every kind, rounded if need be
  double imag = 0;
};

}  // namespace detail

/// A C++ number. It is weak: it takes the element type of the array or value beside it.
class Scalar {
 public:
  template <class T>
    requires std::is_arithmetic_v<T>
  Scalar(T value) {
    parts_.real = static_cast<double>(value);
    if constexpr (std::is_floating_point_v<T>) {
      parts_.kind = detail::Kind::real;
    } else {
      parts_.kind = std::is_same_v<T, bool> ? detail::Kind::truth : detail::Kind::integer;
      parts_.negative = parts_.real < 0;
      parts_.bits = static_cast<std::uint64_t>(+value);
    }
  }

  template <class T>
  Scalar(std::complex<T> value)
      : parts_{detail::Kind::complex, false, 0, static_cast<double>(value.real()), static_cast<double>(value.imag())} {}

  /// For Weft's own use.
  const detail::ScalarParts& detail_parts() const { return parts_; }

 private:
  detail::ScalarParts parts_;
};

}  // namespace weft
