// The iterations of `cg` and `gmres`, with no derivatives.
#pragma once

#include <weft/iterative.hpp>

namespace weft::ops {

/// A system whose right-hand side has norm 1.
struct KrylovProblem {
  LinearOperator times, precondition;
  Array b;
  double goal;  // for the norm of the residual
  std::int64_t most_iterations, restart;
};

struct KrylovOutcome {
  Array x;
  /// As the iteration has tracked it. NaN if it broke down.
  double residual;
  std::int64_t iterations;
};

KrylovOutcome conjugate_gradients(const KrylovProblem& problem, Array x);
KrylovOutcome minimal_residuals(const KrylovProblem& problem, Array x);

}  // namespace weft::ops
