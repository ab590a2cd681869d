// `cg` and `gmres` as operations. Their derivatives are those of the solution, by the implicit function theorem, and
// not those of the iteration.
#include <cmath>
#include <weft/creation.hpp>
#include <weft/detail/operation.hpp>
#include <weft/elementwise.hpp>
#include <weft/matrices.hpp>
#include <weft/transforms.hpp>
#include <weft/type_info.hpp>

#include "base/text.hpp"
#include "ops/linalg/krylov.hpp"
#include "ops/linalg/operands.hpp"

namespace weft::linalg {
namespace {

using array::Arrays;

/// A linear function of its first input. The arrays that it has captured follow that, and are among a solve's inputs.
struct Closure {
  ArrayFunction f;
  std::size_t first, count;

  Arrays captured(const Arrays& inputs) const {
    const auto begin = inputs.begin() + static_cast<std::ptrdiff_t>(first);
    return {begin, begin + static_cast<std::ptrdiff_t>(count)};
  }

  Array operator()(const Array& x, Arrays held) const {
    held.insert(held.begin(), x);
    return f(held)[0];
  }

  Closure adjoint() const {
    const auto transposed = [self = *this](const Arrays& in) {
      const auto times = [&](const Array& x) { return self(x, {in.begin() + 1, in.end()}); };
      return Arrays{vjp(std::function<Array(const Array&)>(times), zeros_like(in[0])).second(in[0])};
    };
    return {transposed, first, count};
  }
};

/// Its inputs are the right-hand side, the guess, and what the two closures have captured.
struct Solver {
  std::string_view name;
  Closure a, preconditioner;
  double rtol, atol;
  std::int64_t most_iterations, restart;

  Array operator()(Arrays inputs) const {
    const detail::Like like{inputs[0].shape(), inputs[0].dtype(), inputs[0].device()};
    const auto push = [self = *this](const Arrays& in, const Arrays& out, const Arrays& tangents) {
      const auto image = [&](const Arrays& held) { return Arrays{self.a(out[0], held)}; };
      Array change = tangents[0].has_value() ? tangents[0] : zeros_like(in[0]);
      if (self.a.count > 0) change = change - jvp(image, self.a.captured(in), self.a.captured(tangents)).second[0];
      return Arrays{self.for_derivative(in, change, false)};
    };
    const auto pull = [self = *this](const Arrays& in, const Arrays& out, const Arrays& cotangents,
                                     const std::vector<bool>& /*wanted*/) {
      Arrays gradients(in.size());
      gradients[0] = self.for_derivative(in, cotangents[0], self.name != "cg");
      if (self.a.count == 0) return gradients;
      const auto image = [&](const Arrays& held) { return Arrays{self.a(out[0], held)}; };
      std::ranges::copy(vjp(ArrayFunction(image), self.a.captured(in)).second({-gradients[0]}),
                        &gradients[self.a.first]);
      return gradients;
    };
    const auto run = [self = *this](const Arrays& in) { return Arrays{self.iterate(in)}; };
    return detail::apply_operation({name, {like}, run, push, pull}, std::move(inputs))[0];
  }

  /// The guess and `atol` belong to the first right-hand side.
  Array for_derivative(Arrays inputs, const Array& b, bool is_adjoint) const {
    Solver other = *this;
    other.atol = 0;
    if (rtol == 0) other.rtol = default_rtol(b.dtype());
    if (is_adjoint) other.a = a.adjoint();
    if (is_adjoint) other.preconditioner = preconditioner.adjoint();
    inputs[0] = b;
    inputs[1] = zeros_like(b);
    return other(std::move(inputs));
  }

  Array iterate(const Arrays& inputs) const {
    const double size = vector_norm(inputs[0]).item<double>();
    if (!std::isfinite(size)) fail<LinAlgError>(name, ": a NaN or an infinity is in the right-hand side");
    if (size == 0) return zeros_like(inputs[0]);
    const auto bound = [&](const Closure& closure) {
      return [&closure, held = closure.captured(inputs)](const Array& x) { return closure(x, held); };
    };
    const ops::KrylovProblem problem{
        bound(a), bound(preconditioner), (inputs[0] / size).eval(), std::max(rtol, atol / size), most_iterations,
        restart};
    const auto [x, tracked, iterations] =
        (name == "cg" ? ops::conjugate_gradients : ops::minimal_residuals)(problem, (inputs[1] / size).eval());
    // Rounding lets the true residual drift from the tracked one, but not as far as a singular or nonlinear operator.
    const double residual = vector_norm(problem.b - problem.times(x)).item<double>();
    if (tracked <= problem.goal && residual <= std::max(2 * problem.goal, std::cbrt(finfo(x.dtype()).eps)))
      return x * size;
    fail<LinAlgError>(name, ": it does not converge: after ", iterations, " iterations the residual is ", residual,
                      " times the right-hand side, and the goal is ", problem.goal,
                      "; the operator must be linear and ", name == "cg" ? "positive definite" : "invertible",
                      ", and may need a preconditioner or a larger max_iterations");
  }

  static double default_rtol(DType type) { return real_type(type) == f64 ? 1e-10 : 1e-5; }
};

Closure close(std::string_view name, std::string_view role, const LinearOperator& f, Arrays& inputs) {
  const detail::Like like{inputs[0].shape(), inputs[0].dtype(), inputs[0].device()};
  const auto checked = [&](const Arrays& x) {
    const Array y = f(x[0]);
    array::check_device(name, runtime::state_of(like.device), array::view_of(y, name));
    if (y.shape() != like.shape)
      fail<ShapeError>(name, ": the ", role, " gives shape ", y.shape(), " for ", like.shape);
    if (y.dtype() != like.type)
      fail<TypeError>(name, ": the ", role, " gives ", y.dtype(), " for ", like.type, "; convert the right-hand side");
    return Arrays{y};
  };
  const detail::ClosedFunction closed = detail::close_over(name, checked, {like});
  const std::size_t first = inputs.size();
  inputs.insert(inputs.end(), closed.captured.begin(), closed.captured.end());
  return {closed.f, first, closed.captured.size()};
}

Array solve_by(std::string_view name, const LinearOperator& a, const Array& b, const IterativeOptions& options) {
  const array::View& view = array::view_of(b, name);
  const DType type = ops::computed_type(view.type);
  const double rtol = options.rtol.value_or(Solver::default_rtol(type));
  const std::int64_t most =
      options.max_iterations.value_or(std::max<std::int64_t>(10 * std::min(b.size(), max_array_bytes / 2), 100));
  if (!a) fail<ValueError>(name, ": the operator is empty");
  if (!(rtol >= 0) || !(options.atol >= 0))
    fail<ValueError>(name, ": rtol and atol must be 0 or more, not ", rtol, " and ", options.atol);
  if (most < 1 || options.restart < 1)
    fail<ValueError>(name, ": max_iterations and restart must be positive, not ", most, " and ", options.restart);
  Arrays inputs{ops::widened(b), zeros_like(b, type)};
  if (const Array& guess = options.guess; guess.has_value()) {
    array::check_device(name, view.device(), array::view_of(guess));
    if (guess.shape() != b.shape())
      fail<ShapeError>(name, ": the guess has shape ", guess.shape(), ", not ", b.shape());
    inputs[1] = stop_gradient(guess).astype(type);
  }
  const Closure times = close(name, "operator", a, inputs);
  const Closure precondition = options.preconditioner ? close(name, "preconditioner", options.preconditioner, inputs)
                                                      : Closure{[](const Arrays& x) { return x; }, 0, 0};
  return ops::as_result(Solver{name, times, precondition, rtol, options.atol, most, options.restart}(inputs),
                        view.type);
}

}  // namespace

Array cg(const LinearOperator& a, const Array& b, const IterativeOptions& options) {
  return solve_by("cg", a, b, options);
}

Array gmres(const LinearOperator& a, const Array& b, const IterativeOptions& options) {
  return solve_by("gmres", a, b, options);
}

}  // namespace weft::linalg
