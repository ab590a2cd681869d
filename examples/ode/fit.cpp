// Recovers two rates of a predator-prey model from noisy counts, by Gauss-Newton steps on the sensitivities.
#include <cstdlib>
#include <iostream>
#include <weft/ode.hpp>

using namespace weft;

int main() try {
  const ode::Rhs lotka_volterra = [](const Values& u, const Values& p, const Value& /*t*/) {
    return Values{u[0] * (p[0] - u[1]), u[1] * (u[0] - p[1])};
  };
  const ode::Options options{.abstol = 1e-6, .reltol = 1e-5, .save_every = 0.1};
  ode::Problem problem{lotka_volterra, asarray<float>({1, 1}), asarray<float>({1.5, 3}), 0, 3};
  const Array truth = ode::solve(problem, ode::Method::tsit5, options).u;
  const Array counts = truth + 0.05 * Rng(1).normal(truth.shape());

  problem.p = asarray<float>({1.2F, 2.5F});
  for (int round = 0; round < 6; ++round) {
    const auto [solution, du] = ode::sensitivities(problem, ode::Method::tsit5, ode::By::parameters, options);
    const Array misfit = (counts - solution.u).reshape({-1, 1}), jacobian = du.reshape({-1, 2});
    std::cout << "rates " << problem.p << " miss by " << sqrt(mean(square(misfit))) << "\n";
    const std::vector<float> a = matmul(jacobian.T(), jacobian).to_vector<float>();
    const std::vector<float> b = matmul(jacobian.T(), misfit).to_vector<float>();
    problem.p += asarray<float>({a[3] * b[0] - a[1] * b[1], a[0] * b[1] - a[2] * b[0]}) / (a[0] * a[3] - a[1] * a[2]);
  }
  std::cout << "fitted " << problem.p << "; the data came from 1.5 and 3\n";
} catch (const Error& error) {
  std::cerr << error.what() << "\n";
  return EXIT_FAILURE;
}
