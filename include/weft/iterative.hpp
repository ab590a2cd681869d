// Linear systems whose matrix is known only by what it does to a vector. Both solvers are in weft::linalg and in weft.
#pragma once

#include <cstdint>
#include <functional>
#include <optional>
#include <weft/linalg.hpp>

namespace weft {
namespace linalg {

/// Gives a matrix times its argument, which has the shape and type of the right-hand side, as the result must. It is
/// called once, as by `compile`, so it cannot read arrays on the host.
using LinearOperator = std::function<Array(const Array&)>;

struct IterativeOptions {
  /// The iteration ends once the norm of the residual is at most `atol`, or `rtol` times that of the right-hand side.
  /// By default `rtol` is 1e-5 in single precision and 1e-10 in double.
  std::optional<double> rtol = none;
  double atol = 0;
  /// Applications of the operator. By default ten for each unknown, and 100 at least.
  std::optional<std::int64_t> max_iterations = none;
  /// Where to start. Zeros by default.
  Array guess = {};
  /// Nearly the inverse of the operator. For `cg` it must be positive definite too.
  LinearOperator preconditioner = {};
  /// How many directions `gmres` keeps before it starts afresh.
  std::int64_t restart = 30;
};

/// The `x` of `a(x) = b` by conjugate gradients, for a Hermitian positive definite `a`. `b` has any shape, and is one
/// vector. Derivatives reach `b` and the arrays that `a` captures, at the cost of one more solve. Each iteration waits
/// for the device. Throws LinAlgError unless it converges.
Array cg(const LinearOperator& a, const Array& b, const IterativeOptions& options = {});

/// The same for any invertible `a`, by the restarted generalised minimal residual method.
Array gmres(const LinearOperator& a, const Array& b, const IterativeOptions& options = {});

}  // namespace linalg

using linalg::cg;
using linalg::gmres;
using linalg::IterativeOptions;
using linalg::LinearOperator;

}  // namespace weft
