// Inputs for floating-point functions, and the size of their errors.
#pragma once

#include <algorithm>
#include <cmath>
#include <cstdio>
#include <limits>
#include <random>
#include <string>
#include <vector>

#include "base/settings.hpp"

namespace weft::test {

/// How many random inputs each function gets: $WEFT_TEST_DRAWS, for a survey, else `usual`.
inline int draws(int usual) {
  static const std::string chosen = environment("WEFT_TEST_DRAWS");
  return chosen.empty() ? usual : std::stoi(chosen);
}

/// In a survey, prints a function's worst error.
inline void report_error(std::string_view name, double error) {
  if (draws(0) != 0) std::printf("%s %.2f\n", std::string(name).c_str(), error);
}

/// The distance between neighbouring `T`s near `x`.
template <class T>
long double ulp(long double x) {
  using Limits = std::numeric_limits<T>;
  return std::ldexp(1.0L,
                    std::clamp(std::ilogb(x), Limits::min_exponent - 1, Limits::max_exponent - 1) + 1 - Limits::digits);
}

/// The error in units of the last place of the truth. It is infinite for a wrong NaN, infinity or sign.
template <class T>
double ulps(T got, long double truth) {
  constexpr double wrong = std::numeric_limits<double>::infinity();
  if (std::isnan(got) || std::isnan(truth)) return std::isnan(got) && std::isnan(truth) ? 0 : wrong;
  if (std::signbit(got) != std::signbit(truth)) return wrong;
  if (std::isinf(got) && got == static_cast<T>(truth)) return 0;
  if (std::isinf(truth)) return wrong;
  const long double beyond = std::ldexp(1.0L, std::numeric_limits<T>::max_exponent);
  return static_cast<double>(std::abs(std::clamp<long double>(got, -beyond, beyond) - truth) / ulp<T>(truth));
}

/// Zeros, infinities, NaN, the type's limits and small numbers, with both signs.
template <class T>
std::vector<T> special_numbers() {
  using Limits = std::numeric_limits<T>;
  std::vector<T> numbers{Limits::quiet_NaN()};
  for (const T each :
       {T(0), Limits::denorm_min(), Limits::min(), T(0.5), T(1), T(2), T(3), Limits::max(), Limits::infinity()}) {
    numbers.insert(numbers.end(), {each, -each});
  }
  return numbers;
}

/// Finite numbers of either sign: of any exponent, of modest size, beside 1, beside multiples of pi / 2, and where exp
/// overflows or underflows.
template <class T>
T draw_number(std::mt19937_64& random) {
  using Limits = std::numeric_limits<T>;
  const auto unit = [&] { return std::ldexp(static_cast<long double>(random() >> 11), -53); };
  const auto power = [&](int low, int high) {
    const int exponent = low + static_cast<int>(random() % static_cast<unsigned>(high - low));
    return std::ldexp(1 + unit(), exponent);
  };
  long double size = 0;
  switch (random() % 8) {
      // clang-format off
    case 0: size = power(Limits::min_exponent - Limits::digits, Limits::max_exponent - 1); break;
    case 1: size = power(-32, 32); break;
    case 2: size = 1 + power(-Limits::digits, -1); break;
    case 3: size = 1 - power(-Limits::digits, -1); break;
    case 4: size = std::floor(power(0, 32)) * std::acos(0.0L); break;
    case 5: size = unit() * (Limits::max_exponent + Limits::digits); break;
    default: size = power(-3, 3);
      // clang-format on
  }
  return static_cast<T>(random() % 2 == 0 ? size : -size);
}

}  // namespace weft::test
