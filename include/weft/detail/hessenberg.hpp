// The small least squares problem of one cycle of GMRES, which Givens rotations keep triangular.
#pragma once

#include <complex>
#include <type_traits>
#include <utility>
#include <vector>

namespace weft::detail {

/// `Number` is double, or complex.
template <class Number>
class Hessenberg {
 public:
  /// For a residual of this length.
  explicit Hessenberg(double length) : right_{length} {}

  /// Takes the parts of the operator's newest image along the basis, and last the length of what is left of it.
  void add(std::vector<Number> column) {
    const std::size_t last = columns_.size();
    for (std::size_t i = 0; i < last; ++i) rotate(rotations_[i], column[i], column[i + 1]);
    const double length = std::hypot(std::abs(column[last]), std::abs(column[last + 1]));
    rotations_.emplace_back(column[last] / length, column[last + 1] / length);
    column[last] = length;
    right_.push_back(0);
    rotate(rotations_[last], right_[last], right_[last + 1]);
    columns_.push_back(std::move(column));
  }

  int size() const { return static_cast<int>(columns_.size()); }
  double residual() const { return std::abs(right_.back()); }

  std::vector<Number> solution() const {
    std::vector<Number> y(right_.begin(), right_.end() - 1);
    for (std::size_t j = y.size(); j-- > 0;) {
      y[j] /= columns_[j][j];
      for (std::size_t i = 0; i < j; ++i) y[i] -= columns_[j][i] * y[j];
    }
    return y;
  }

 private:
  static Number conjugate(Number x) {
    if constexpr (std::is_floating_point_v<Number>) {
      return x;
    } else {
      return std::conj(x);
    }
  }

  static void rotate(const std::pair<Number, Number>& by, Number& a, Number& b) {
    const Number first = conjugate(by.first) * a + conjugate(by.second) * b;
    b = by.first * b - by.second * a;
    a = first;
  }

  std::vector<std::vector<Number>> columns_;
  std::vector<std::pair<Number, Number>> rotations_;
  std::vector<Number> right_;
};

}  // namespace weft::detail
