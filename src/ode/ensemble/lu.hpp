#pragma once

#include "ode/ensemble/vector.hpp"

namespace weft::ode {

/// Gaussian elimination with partial pivoting. A singular matrix gives solutions that are not finite.
class Lu {
 public:
  /// `matrix` is n by n, in row-major order.
  Lu(Vector matrix, int n);

  /// Replaces a right-hand side by its solution.
  void solve(Vector& x) const;
  void solve_transposed(Vector& x) const;

 private:
  Value at(const Index& row, const Index& column) const { return factors_[row * n_ + column]; }
  void exchange_rows(Vector& rows, int width, const Index& k) const;
  void eliminate_below(const Index& k);

  int n_;
  bool unrolled_;
  Vector factors_;  // the diagonal holds the pivots' reciprocals
  Vector pivots_;
};

}  // namespace weft::ode
