// Robertson's stiff chemical kinetics, for three rates of the slow reaction, with conservation as an algebraic
// equation.
#include <cstdlib>
#include <iostream>
#include <weft/ode.hpp>

using namespace weft;

int main() try {
  const ode::Rhs kinetics = [](const Values& u, const Values& p, const Value& /*t*/) {
    const Value slow = p[0] * u[0], fast = 3e7 * u[1] * u[1], back = 1e4 * u[1] * u[2];
    return Values{back - slow, slow - back - fast, u[0] + u[1] + u[2] - 1};
  };
  const ode::Problem problem{.f = kinetics,
                             .u0 = asarray<double>({1, 0, 0}),
                             .p = asarray<double>({0.02, 0.04, 0.06}, {3, 1}),
                             .t0 = 0,
                             .t1 = 4e5,
                             .mass = {1, 0, 0, 0, 1, 0, 0, 0, 0}};
  const ode::Solution solution = ode::solve(
      problem, ode::Method::rodas5p, {.abstol = {1e-8, 1e-12, 1e-8}, .reltol = 1e-6, .saveat = {0.4, 40, 4e3, 4e5}});
  std::cout << "t = " << solution.t << "\n";
  for (int i = 0; i < 3; ++i) {
    std::cout << "rate " << problem.p(i, 0) << ", in " << solution.steps(i) << " steps:\n" << solution.u(i) << "\n";
  }
} catch (const Error& error) {
  std::cerr << error.what() << "\n";
  return EXIT_FAILURE;
}
