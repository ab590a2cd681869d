// Problems whose solutions have closed forms. The tests bound each method's error on them, and the benchmark draws its
// work against that error.
#pragma once

#include <cmath>
#include <string>
#include <weft/ode.hpp>

namespace weft::test {

struct KnownProblem {
  std::string name;
  bool is_stiff;
  double t1;
  std::function<std::vector<double>(double t)> exact;
  /// The same equations, for `solve` and for `integrate`.
  ode::Rhs f;
  ode::ArrayRhs of_arrays;

  Array start() const { return asarray(exact(0)); }

  static ode::Options options(double tolerance, double span) {
    return {.abstol = tolerance, .reltol = tolerance, .save_every = span / 97, .max_steps = 10'000'000};
  }

  /// The largest error of any save, over the state's size there or 1. NaN counts as infinite.
  double error_of(const ode::Solution& solution) const {
    const std::vector<double> times = solution.t.to_vector<double>(), found = solution.u.to_vector<double>();
    double worst = 0;
    auto next = found.begin();
    for (const double t : times) {
      for (const double value : exact(t)) {
        const double error = std::abs(*next++ - value) / std::max(std::abs(value), 1.0);
        worst = std::isnan(error) ? HUGE_VAL : std::max(worst, error);
      }
    }
    return worst;
  }
};

/// `f` takes a vector of numbers and the time, which are Values or Arrays, and gives such a vector.
KnownProblem known(std::string name, bool is_stiff, double t1, std::function<std::vector<double>(double)> exact,
                   auto f) {
  return {std::move(name),
          is_stiff,
          t1,
          std::move(exact),
          [f](const Values& u, const Values& /*p*/, const Value& t) { return f(u, t); },
          [f](const Array& u, const Array& t) { return stack(f(unstack(u), t)); }};
}

inline std::vector<KnownProblem> known_problems() {
  using Doubles = std::vector<double>;
  return {
      known(
          "A circular orbit", false, 3,
          [](double t) { return Doubles{std::cos(t), std::sin(t), -std::sin(t), std::cos(t)}; },
          []<class V>(const V& u, const auto& /*t*/) {
            const auto pull = -pow(u[0] * u[0] + u[1] * u[1], -1.5);
            return V{u[2], u[3], pull * u[0], pull * u[1]};
          }),
      known(
          "Logistic growth", false, 10, [](double t) { return Doubles{1 / (1 + 9 * std::exp(-t))}; },
          []<class V>(const V& u, const auto& /*t*/) { return V{u[0] * (1 - u[0])}; }),
      known(
          "Rates that vary", false, 4, [](double t) { return Doubles{1 / (1 + t * t), std::exp(std::sin(t))}; },
          []<class V>(const V& u, const auto& t) { return V{-2 * t * u[0] * u[0], cos(t) * u[1]}; }),
      // Prothero and Robinson (1974), Mathematics of Computation 28, 145-162.
      known(
          "Prothero and Robinson", true, 10, [](double t) { return Doubles{std::sin(t) + std::exp(-1e5 * t)}; },
          []<class V>(const V& u, const auto& t) { return V{-1e5 * (u[0] - sin(t)) + cos(t)}; }),
      // Kaps (1981), in Bericht 9 of the Institut fuer Geometrie und Praktische Mathematik, RWTH Aachen.
      known(
          "Kaps", true, 3, [](double t) { return Doubles{std::exp(-2 * t), std::exp(-t)}; },
          []<class V>(const V& u, const auto& /*t*/) {
            return V{-10002 * u[0] + 1e4 * u[1] * u[1], u[0] - u[1] * (1 + u[1])};
          }),
  };
}

struct KnownMethod {
  ode::Method method;
  const char* name;
  int order;
  bool suits_stiff;
};

inline constexpr KnownMethod known_methods[] = {{ode::Method::tsit5, "tsit5", 5, false},
                                                {ode::Method::vern7, "vern7", 7, false},
                                                {ode::Method::vern9, "vern9", 9, false},
                                                {ode::Method::rosenbrock23, "rosenbrock23", 2, true},
                                                {ode::Method::rodas4, "rodas4", 4, true},
                                                {ode::Method::rodas5p, "rodas5p", 5, true},
                                                {ode::Method::kvaerno3, "kvaerno3", 3, true},
                                                {ode::Method::kvaerno5, "kvaerno5", 5, true},
                                                {ode::Method::rkc, "rkc", 2, true}};

}  // namespace weft::test
