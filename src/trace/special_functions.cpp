// The formulas' numbers are those of Abramowitz and Stegun, "Handbook of mathematical functions" (1964).
#include "trace/special_functions.hpp"

#include <array>
#include <cmath>
#include <limits>
#include <numbers>

#include "base/function_ref.hpp"
#include "trace/trace.hpp"

namespace weft::trace::special {
namespace {

using std::numbers::pi;
constexpr double infinity = std::numeric_limits<double>::infinity();

/// The Bernoulli numbers of even index, from 2 on.
constexpr std::array bernoulli{1.0 / 6,  -1.0 / 30,     1.0 / 42, -1.0 / 30,
                               5.0 / 66, -691.0 / 2730, 7.0 / 6,  -3617.0 / 510};

/// The sum of `n^-k` for n from 2 on. Its tail is by Euler and Maclaurin's formula, 23.2.3.
double zeta_less_one(int k) {
  constexpr double first = 32;
  double term = k * std::pow(first, -k - 1) / 2, sum = std::pow(first, 1 - k) / (k - 1) + std::pow(first, -k) / 2;
  for (int j = 1; j <= 5; ++j) {
    sum += bernoulli[j - 1] * term;
    term *= (k + 2 * j - 1) * (k + 2 * j) / (first * first * (2 * j + 1) * (2 * j + 2));
  }
  for (int n = static_cast<int>(first) - 1; n >= 2; --n) sum += std::pow(n, -k);
  return sum;
}

Value polynomial(const Value& x, int terms, FunctionRef<double(int)> coefficient) {
  Value sum = constant(coefficient(terms - 1), x.dtype());
  for (int power = terms - 2; power >= 0; --power) sum = fma(sum, x, coefficient(power));
  return sum;
}

/// An argument of the gamma function, reflected if it is negative. Below `far` it is a whole number and a rest.
struct Argument {
  explicit Argument(const Value& x)
      : is_double(x.dtype() == f64),
        far(is_double ? 10 : 6),
        is_reflected(x < -0.5),
        y(where(is_reflected, 1 - x, x)),
        is_near(y < far),
        whole(round(where(is_near, y, 0))),
        rest(where(is_near, y, 0) - whole),
        large(where(is_near, far, y)),
        turn(where(is_reflected, x - round(x), 0.25) * pi) {}

  /// The coefficient of `rest^power` in digamma(2 + rest), 6.3.15.
  static double series(int power) {
    return power == 0 ? 1 - std::numbers::egamma : zeta_less_one(power + 1) * (power % 2 == 0 ? -1 : 1);
  }
  int series_terms() const { return is_double ? 28 : 13; }
  int asymptotic_terms() const { return is_double ? 8 : 3; }

  bool is_double;
  int far;
  Value is_reflected, y, is_near, whole, rest, large, turn;
};

}  // namespace

// Halley's method, from the first terms of the series or else from Winitzki, "A handy approximation for the error
// function and its inverse" (2008). In the tail it meets erfc, which has all its digits there.
Value inverse_erf(const Value& x) {
  constexpr double a = 0.147, root_pi_over_2 = 0.5 / std::numbers::inv_sqrtpi;
  const Value size = where(x < 0, -x, x), is_small = size < 0.5, inside = where(size < 1, size, 0.5);
  const Value large = where(is_small, 0.5, inside), level = log((1 - large) * (1 + large));
  const Value shift = 2 / (pi * a) + level * 0.5;
  Value y = where(is_small, size * root_pi_over_2 * (1 + size * size * (pi / 12)),
                  sqrt(sqrt(shift * shift - level / a) - shift));
  for (int step = 0; step < (x.dtype() == f64 ? 3 : 2); ++step) {
    const Value miss = where(is_small, erf(y) - inside, (1 - inside) - erfc(y)) * root_pi_over_2 * exp(y * y);
    y = y - miss / (1 + y * miss);
  }
  y = where(size < 1, y, -log(1 - where(size < 1, 0, size)));
  return where(x < 0, -y, y);
}

// The series about 2, 6.1.33, with the recurrence 6.1.15; Stirling's, 6.1.40; and the reflection, 6.1.17.
Value log_gamma(const Value& x) {
  const Argument of(x);
  Value product = where(of.whole >= 2, 1, where(of.whole == 1, of.y, of.rest * (1 + of.rest)));
  for (int j = 2; j < of.far; ++j) product = product * where(j < of.whole, of.rest + j, 1);
  const Value logarithm = log(where(of.is_near, abs(product), of.large)), inverse = 1 / of.large;
  const Value near =
      of.rest * polynomial(of.rest, of.series_terms(), [](int k) { return Argument::series(k) / (k + 1); }) +
      where(of.whole >= 2, logarithm, -logarithm);
  const Value tail = polynomial(inverse * inverse, of.asymptotic_terms(),
                                [](int k) { return bernoulli[k] / ((2 * k + 2) * (2 * k + 1)); });
  const Value far = (of.large - 0.5) * (logarithm - 1) + ((std::log(2 * pi) - 1) / 2 + tail * inverse);
  const Value value = where(of.is_near, near, far);
  return where(isinf(x), infinity, where(of.is_reflected, log(pi / abs(sin(of.turn))) - value, value));
}

// The derivatives of those: 6.3.15, 6.3.5, 6.3.18 and 6.3.7.
Value log_gamma_slope(const Value& x) {
  const Argument of(x);
  Value near = polynomial(of.rest, of.series_terms(), [](int k) { return Argument::series(k); });
  for (int j = 0; j < of.far; ++j) {
    const Value counts = j < 2 ? of.is_near && j >= of.whole : j < of.whole;
    near = near + where(counts, (j < 2 ? -1 : 1) / where(counts, j == 0 ? of.y : of.rest + j, 1), 0);
  }
  const Value inverse = 1 / of.large, squared = inverse * inverse;
  const Value tail = polynomial(squared, of.asymptotic_terms(), [](int k) { return bernoulli[k] / (2 * k + 2); });
  const Value value = where(of.is_near, near, log(of.large) - (0.5 * inverse + tail * squared));
  const Value reflected = where(of.turn == 0, std::numeric_limits<double>::quiet_NaN(), value - pi / tan(of.turn));
  return where(of.is_reflected, reflected, value);
}

}  // namespace weft::trace::special
