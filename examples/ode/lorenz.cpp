// Sweeps rho in the Lorenz system and plots where z peaks, which shows the onset of chaos. Usage: ode_lorenz [PLOT.svg]
#include <cstdlib>
#include <iostream>
#include <weft/ode.hpp>

#include "../plot.hpp"

using namespace weft;

namespace {

constexpr int count = 4000;
constexpr double highest_rho = 200, highest_z = 300;

Values lorenz(const Values& u, const Values& p, const Value& /*t*/) {
  return {10 * (u[1] - u[0]), u[0] * (p[0] - u[2]) - u[1], u[0] * u[1] - 8.0 / 3 * u[2]};
}

}  // namespace

int main(int argc, char** argv) try {
  const Array rho = linspace(1, highest_rho, count).reshape({count, 1});
  // Each trajectory ends at its first peak after t = 30. One that has settled has no more, and runs to the end.
  const ode::Event peak{.condition = [](const Values& u, const Values& p,
                                        const Value& t) { return where(t > 30, lorenz(u, p, t)[2], -1); },
                        .direction = -1,
                        .terminate = true};
  const ode::Solution solution = ode::solve({lorenz, asarray<float>({1, 0, 0}), rho, 0, 35}, ode::Method::tsit5,
                                            {.reltol = 1e-5, .events = {peak}});

  const std::string path = argc > 1 ? argv[1] : "lorenz.svg";
  Plot plot({"rho", 0, highest_rho, 50}, {"a late peak of z", 0, highest_z, 100});
  plot.points(rho, solution.u_final(all(), 2), "navy", 1);
  plot.save(path);
  std::cout << count << " trajectories took " << sum(solution.steps) << " steps; the plot is in " << path << "\n";
} catch (const Error& error) {
  std::cerr << error.what() << "\n";
  return EXIT_FAILURE;
}
