// Sweeps rho in the Lorenz system and plots where z peaks, which shows the onset of chaos. Usage: ode_lorenz [PLOT.svg]
#include <cstdlib>
#include <fstream>
#include <iostream>
#include <weft/ode.hpp>

using namespace weft;

namespace {

constexpr int count = 4000;
constexpr double highest_rho = 200, highest_z = 300;

Values lorenz(const Values& u, const Values& p, const Value& /*t*/) {
  return {10 * (u[1] - u[0]), u[0] * (p[0] - u[2]) - u[1], u[0] * u[1] - 8.0 / 3 * u[2]};
}

void plot(std::ostream& svg, const std::vector<double>& rho, const std::vector<double>& z) {
  constexpr double left = 60, top = 20, width = 800, height = 480;
  const auto x_of = [](double value) { return left + width * value / highest_rho; };
  const auto y_of = [](double value) { return top + height * (1 - value / highest_z); };
  const auto label = [&](double x, double y, const auto& text) {
    svg << "<text x='" << x << "' y='" << y << "'>" << text << "</text>\n";
  };
  svg << "<svg xmlns='http://www.w3.org/2000/svg' width='890' height='550' font-family='sans-serif' "
         "text-anchor='middle'>\n"
      << "<rect width='100%' height='100%' fill='white'/>\n"
      << "<path d='M" << left << ' ' << top << 'v' << height << 'h' << width << "' fill='none' stroke='black'/>\n";
  for (int tick = 0; tick <= highest_rho; tick += 50) label(x_of(tick), y_of(0) + 20, tick);
  for (int tick = 0; tick <= highest_z; tick += 100) label(left - 20, y_of(tick) + 5, tick);
  label(x_of(highest_rho / 2), y_of(0) + 42, "rho");
  label(left + 80, top + 10, "a late peak of z");
  for (std::size_t i = 0; i < rho.size(); ++i) {
    svg << "<circle cx='" << x_of(rho[i]) << "' cy='" << y_of(z[i]) << "' r='1' fill='navy'/>\n";
  }
  svg << "</svg>\n";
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
  std::ofstream file(path);
  plot(file, rho.to_vector<double>(), solution.u_final(all(), 2).to_vector<double>());
  if (!file.flush()) throw FileError("cannot write " + path);
  std::cout << count << " trajectories took " << sum(solution.steps) << " steps; the plot is in " << path << "\n";
} catch (const Error& error) {
  std::cerr << error.what() << "\n";
  return EXIT_FAILURE;
}
