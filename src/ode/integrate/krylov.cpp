// Restarted GMRES, preconditioned from the right: Saad and Schultz (1986), SIAM Journal on Scientific and Statistical
// Computing 7(3), 856-869. A complex vector counts as a real one of twice the length, since `f` need not be analytic.
#include "ode/integrate/krylov.hpp"

#include <weft/detail/hessenberg.hpp>

#include "ode/refuse.hpp"

namespace weft::ode::large {
namespace {

constexpr int restart = 40;

/// Orthonormal states, as the rows of a real matrix.
class Basis {
 public:
  Basis(const Dynamics& dynamics, const Array& like)
      : dynamics_(dynamics),
        shape_(like.shape()),
        states_(empty({restart + 1, like.size()}, like.dtype(), like.device())),
        rows_(states_.reinterpret(dynamics.setting().scheme.type).reshape({restart + 1, -1})) {}

  Array operator[](int i) const { return states_(i).reshape(shape_); }

  /// Makes `x` the row `i`, and gives its parts along the rows up to that. Two passes of Gram and Schmidt's classical
  /// method are as exact as the modified one, and each asks the device once.
  std::vector<double> set(int i, const Array& x) const {
    (*this)[i].assign(x);
    const Array row = rows_(i);
    std::vector<double> parts(i + 1);
    for (int pass = 0; pass < 2; ++pass) {
      std::vector<double> found = dynamics_.totals(matmul(rows_(slice(0, i + 1)), row));
      double left = found[i];
      for (int j = 0; j < i; ++j) {
        parts[j] += found[j];
        left -= found[j] * found[j];
      }
      const bool is_enough = pass == 1 || left > 0.01 * found[i];
      parts[i] = std::sqrt(std::max(left, 0.0));
      const double factor = is_enough && parts[i] > 0 ? 1 / parts[i] : 1;
      for (double& each : found) each *= -factor;
      found[i] = factor;
      row.assign(matmul(dynamics_.numbers(found), rows_(slice(0, i + 1))));
      if (is_enough) break;
    }
    return parts;
  }

  Array combine(const std::vector<double>& weights) const {
    rows_(restart).assign(matmul(dynamics_.numbers(weights), rows_(slice(0, std::ssize(weights)))));
    return (*this)[restart];
  }

 private:
  const Dynamics& dynamics_;
  Shape shape_;
  Array states_, rows_;
};

}  // namespace

Linearization::Linearization(const Dynamics& dynamics, const Array& u, const Array& t, double scale)
    : dynamics_(dynamics.frozen()), u_(stop_gradient(u).eval()), t_(t), scale_(scale) {}

Array Linearization::precondition(const Array& b, bool is_transposed) const {
  const Routine& given = dynamics_.setting().precondition;
  if (!given) return b;
  return dynamics_.routine(is_transposed ? "precondition transposed" : "precondition", 4, [&]() -> Routine {
    if (!is_transposed) return given;
    return [given](const Arrays& x, const Arrays& held) {
      return Arrays{vjp([&](const Array& of) { return given({of, x[1], x[2], x[3]}, held)[0]; }, x[0]).second(x[0])};
    };
  })({b, u_, t_, dynamics_.number(scale_)}, dynamics_.captured)[0];
}

std::optional<Array> Linearization::gmres(const Array& b, const Task& task) const {
  const auto times = [&](const Array& x) {
    return x - scale_ * (task.is_transposed ? dynamics_.against(u_, t_, x) : dynamics_.along(u_, t_, x));
  };
  const Basis basis(dynamics_, u_);
  const double first = basis.set(0, b / task.unit)[0], root = std::sqrt(dynamics_.setting().size);
  const double goal = std::max(std::min(task.goal * root, 0.1 * first), task.relative_goal * first);
  Array x = zeros_like(b);
  double left = first;
  for (int iterations = 0; left > goal && iterations < task.most_iterations;) {
    weft::detail::Hessenberg<double> problem(left);
    while (problem.size() < restart && problem.residual() > goal) {
      const Array direction = precondition((basis[problem.size()] * task.unit).eval(), task.is_transposed);
      problem.add(basis.set(problem.size() + 1, times(direction) / task.unit));
    }
    iterations += problem.size();
    x = (x + precondition(basis.combine(problem.solution()) * task.unit, task.is_transposed)).eval();
    left = problem.residual() > goal ? basis.set(0, (b - times(x)) / task.unit)[0] : problem.residual();
  }
  return isfinite(first) && left <= std::max(goal, task.acceptable * root) ? std::optional(x) : std::nullopt;
}

std::optional<Array> Linearization::solve(const Array& b, double goal) const {
  const double epsilon = dynamics_.setting().scheme.epsilon();
  const Array unit = dynamics_.tolerance(u_, u_).eval();
  // A step that can shrink does better to, than to iterate for long.
  return goal > 0 ? gmres(b, {unit, goal, 8 * epsilon, 10 * goal, 10 * restart, false})
                  : gmres(b, {unit, 0, std::pow(epsilon, 2.0 / 3), 1e-2, 100 * restart, false});
}

Array Linearization::solve_for_derivative(const Array& b, bool is_transposed) const {
  if (b.size() == 0 || !dynamics_.is_finite(b)) return b;
  const Setting& setting = dynamics_.setting();
  const double goal = std::max(1e-3 * setting.finest_reltol, 64 * setting.scheme.epsilon());
  // The residual's units make the matrix as well scaled as the state. Its transpose has their inverses.
  const Array tolerance = dynamics_.tolerance(u_, u_), unit = maximum(tolerance / max(tolerance), 1e-4);
  const Array largest = maximum(max(weft::abs(b)), least_normal(setting.scheme.type));
  const Task task{((is_transposed ? 1 / unit : unit) * largest).eval(), 0, goal, 0, 100 * restart, is_transposed};
  const std::optional<Array> x = gmres(b, task);
  if (!x)
    refuse<ValueError>("GMRES does not converge for the derivative of a stiff step; give a precondition or max_dt");
  return *x;
}

Array Linearization::follow(const Array& root, const Array& residual) const {
  const Linearization self = *this;
  return weft::detail::apply_operation(
      {"a stiff stage",
       {dynamics_.setting().state},
       [root](const Arrays& /*residual*/) { return Arrays{root.copy()}; },
       [self](const Arrays& /*inputs*/, const Arrays& /*outputs*/, const Arrays& tangents) {
         return Arrays{self.solve_for_derivative(tangents[0], false)};
       },
       [self](const Arrays& /*inputs*/, const Arrays& /*outputs*/, const Arrays& cotangents,
              const std::vector<bool>& /*wanted*/) { return Arrays{self.solve_for_derivative(cotangents[0], true)}; }},
      {residual})[0];
}

}  // namespace weft::ode::large
