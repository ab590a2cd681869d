// The scaling is More's (1978), in Lecture Notes in Mathematics 630, 105-116. The damping is Nielsen's (1999), in the
// report IMM-REP-1999-05 of the Technical University of Denmark.
#include <algorithm>
#include <cmath>
#include <weft/detail/text.hpp>

#include "optimize/fit.hpp"

namespace weft::optimize {

Result levenberg_marquardt(const std::function<Array(const Tree&)>& residuals, const Tree& start,
                           const Options& options) {
  constexpr std::string_view name = "optimize::levenberg_marquardt";
  constexpr double most_damping = 1e16;
  Fit fit(name, residuals != nullptr, start, options);
  const auto misfit = [&](const Array& flat) {
    const Array given = residuals(fit.tree_of(flat));
    if (!given.has_value() || given.size() == 0) weft::detail::fail<ValueError>(name, ": there are no residuals");
    if (!isdtype(given.dtype(), DTypeKind::real_floating))
      weft::detail::fail<TypeError>(name, ": the residuals must be of a real floating type, not ", given.dtype());
    return given.reshape({-1}).to(flat.device()).astype(flat.dtype());
  };
  Array x = fit.flat_start(), r = misfit(x).eval(), scale = zeros_like(x);
  double loss = dot(r, r) / 2, damping = 1e-3;
  while (true) {
    const Array slopes = jacobian(misfit, x).eval();
    if (const std::optional<Status> end = fit.check(loss, matmul(r, slopes))) return fit.result(x, loss, *end);
    scale = maximum(scale, sqrt(sum(square(slopes), 0))).eval();
    const Array unit = where(scale > 0, scale, 1);
    // One factorisation serves every damping, and does not square the condition as the normal equations would.
    const auto [u, s, vh] = svd(slopes / unit, false);
    const Array parts = matmul(r, u).eval();
    for (double growth = 2;; damping *= growth, growth *= 2) {
      const Array left = damping / (square(s) + damping);  // the part of each that a linear model would keep
      const double foreseen = dot(square(parts), 1 - square(left)) / 2;
      const Array step = (-matmul(s * parts / (square(s) + damping), vh) / unit).eval(), trial = (x + step).eval();
      const Array found = misfit(trial).eval();
      const double lowered = dot(found, found) / 2;
      if (lowered < loss) {
        damping *= std::max(1.0 / 3, 1 - std::pow(2 * std::min((loss - lowered) / foreseen, 1.0) - 1, 3));
        const std::optional<Status> end = fit.count(std::exchange(loss, lowered), lowered, step, trial);
        x = trial;
        r = found;
        if (end) return fit.result(x, loss, *end);
        break;
      }
      const bool is_at_minimum = growth == 2 && (fit.is_negligible(foreseen, loss) || all(trial == x).item<bool>());
      if (is_at_minimum || damping > most_damping)
        return fit.result(x, loss, is_at_minimum ? Status::converged : Status::stalled);
    }
  }
}

}  // namespace weft::optimize
