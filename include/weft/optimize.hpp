// Fitting a Tree of parameters with no rate to tune. For noisy losses over batches, see the optimizers of
// <weft/nn.hpp>.
#pragma once

#include <cstdint>
#include <functional>
#include <weft/weft.hpp>

namespace weft::optimize {

struct Options {
  std::int64_t max_iterations = 500;
  /// It has converged when an iteration lowers the loss by no more than this part of it, or changes no parameter by
  /// more than this part of it. 0: about 4e-11 in f64, and 2e-5 in f32.
  double tolerance = 0;
  /// Or when no element of the gradient is larger than this.
  double gradient_tolerance = 0;
  /// The steps that L-BFGS remembers.
  int history = 10;
  /// Called after each iteration. Returning false stops the fit.
  std::function<bool(std::int64_t iteration, double loss)> progress = {};
};

/// `stalled`: no step lowered the loss, as happens where its noise is larger than the tolerance. `not_finite`: the loss
/// or its derivative is infinite or NaN at the result.
enum class Status : std::uint8_t { converged, stalled, max_iterations, not_finite, cancelled };

struct Result {
  /// The best that were found, each with the shape, type and device that it started with.
  Tree parameters;
  double loss;
  Status status;
  std::int64_t iterations;
};

// The parameters are of real floating types. A trial step at which the function is not finite is shortened, so a model
// may answer NaN where it fails.

/// Minimises a smooth `loss` by limited-memory BFGS, with a line search for the strong Wolfe conditions.
Result lbfgs(const std::function<Array(const Tree&)>& loss, const Tree& start, const Options& options = {});

/// Minimises half the sum of the squares of `residuals`, a real array of any shape. Each iteration forms and factors
/// their Jacobian, so it suits up to some hundreds of parameters.
Result levenberg_marquardt(const std::function<Array(const Tree&)>& residuals, const Tree& start,
                           const Options& options = {});

}  // namespace weft::optimize
