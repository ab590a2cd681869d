#include "ops/fft/roots.hpp"

#include <bit>
#include <limits>
#include <numbers>

namespace weft::ops::fourier {

namespace {

/// Where it is not, as on Apple silicon, a product of two roots would lose digits.
constexpr bool is_long_double_wider = std::numeric_limits<long double>::digits > std::numeric_limits<double>::digits;

std::complex<long double> root_of(std::int64_t angle, std::int64_t n) {
  return std::polar(1.0L, std::numbers::pi_v<long double> / 4 * angle / n);
}

}  // namespace

Roots::Roots(std::int64_t n) : n_(n), fine_bits_(static_cast<int>(std::bit_width(static_cast<std::uint64_t>(n)) / 2)) {
  const std::int64_t fine_count = std::int64_t{1} << fine_bits_;
  for (std::int64_t angle = 0; angle < fine_count; ++angle) fine_.push_back(root_of(angle, n));
  for (std::int64_t angle = 0; angle <= n; angle += fine_count) coarse_.push_back(root_of(angle, n));
}

std::complex<double> Roots::operator[](std::int64_t k) const {
  std::int64_t angle = k % n_ * 8;
  const bool below = angle > 4 * n_;
  if (below) angle = 8 * n_ - angle;
  const bool left = angle > 2 * n_;
  if (left) angle = 4 * n_ - angle;
  const bool steep = angle > n_;
  if (steep) angle = 2 * n_ - angle;

  const auto whole = static_cast<std::size_t>(angle);
  const std::complex<long double> root =
      is_long_double_wider ? coarse_[whole >> fine_bits_] * fine_[whole & (fine_.size() - 1)] : root_of(angle, n_);
  const auto cosine = static_cast<double>(steep ? root.imag() : root.real());
  const auto sine = static_cast<double>(steep ? root.real() : root.imag());
  return {left ? -cosine : cosine, below ? sine : -sine};
}

}  // namespace weft::ops::fourier
