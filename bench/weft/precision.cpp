// Each ODE method's time and error on the problems that the tests use, at a range of tolerances.
// Prints: problem <tab> method <tab> error <tab> seconds for a trajectory. ../precision.py draws them.
#include <chrono>
#include <cstdio>

#include "../../tests/ode/known_problems.hpp"

using namespace weft;

int main() {
  constexpr std::int64_t trajectories = 1024;
  constexpr double longest_seconds = 0.05;
  for (const test::KnownProblem& problem : test::known_problems()) {
    const Array one = problem.start(), many = broadcast_to(one, {trajectories, one.size()}).copy().eval();
    for (const test::KnownMethod& each : test::known_methods) {
      double seconds = 0;
      for (int digits = 3; digits <= 11 && seconds < longest_seconds && (each.suits_stiff || !problem.is_stiff);
           ++digits) {
        const ode::Options options = test::KnownProblem::options(std::pow(10.0, -digits), problem.t1);
        ode::Solution solution;
        seconds = HUGE_VAL;
        for (int round = 0; round < 3; ++round) {  // the first may compile
          const auto start = std::chrono::steady_clock::now();
          solution = ode::solve({problem.f, many, {}, 0, problem.t1}, each.method, options);
          one.device().synchronize();
          seconds = std::min(seconds, std::chrono::duration<double>(std::chrono::steady_clock::now() - start).count());
        }
        solution.u = solution.u(0);
        std::printf("%s\t%s\t%.3g\t%.3g\n", problem.name.c_str(), each.name, problem.error_of(solution),
                    seconds / trajectories);
      }
    }
  }
}
