// The linear systems of the stiff methods, solved with no matrix.
#pragma once

#include "ode/integrate/dynamics.hpp"

namespace weft::ode::large {

/// The systems `x - scale * J x = b`, where J is the Jacobian at one point. A cheap handle.
class Linearization {
 public:
  Linearization(const Dynamics& dynamics, const Array& u, const Array& t, double scale);

  /// To a residual of `goal` times the tolerance, in the root mean square, or as near as rounding lets it if that is 0.
  /// Gives nothing if the iteration does not get there.
  std::optional<Array> solve(const Array& b, double goal) const;

  /// `root`, at which `residual` is 0, with the derivative that keeps it so. The derivative of the residual by the root
  /// must be minus this system's matrix, and `root` itself constant.
  Array follow(const Array& root, const Array& residual) const;

 private:
  struct Task {
    /// Each element of the residual is measured against its own.
    Array unit;
    /// Residuals: one that is enough, one relative to `b` that is enough, and one that must do if the iterations run
    /// out.
    double goal, relative_goal, acceptable;
    int most_iterations;
    bool is_transposed;
  };

  std::optional<Array> gmres(const Array& b, const Task& task) const;
  Array precondition(const Array& b, bool is_transposed) const;
  Array solve_for_derivative(const Array& b, bool is_transposed) const;

  Dynamics dynamics_;
  Array u_, t_;
  double scale_;
};

}  // namespace weft::ode::large
