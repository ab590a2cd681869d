// Fits a drug's absorption and clearance to a simulated trial, in which each subject has their own weight, doses and
// samples. Usage: ode_population [PLOT.svg]
#include <array>
#include <cmath>
#include <cstdlib>
#include <iostream>
#include <weft/ode.hpp>
#include <weft/optimize.hpp>

#include "../plot.hpp"

using namespace weft;

namespace {

constexpr int subjects = 200;
constexpr double hours = 36, dose_in_mg = 100;

/// A row for each subject. NaN pads the rows of those with fewer doses or samples.
struct Trial {
  Array weight, doses, samples;
};

Trial plan(Rng& rng) {
  const Array subject = arange(subjects, i32).reshape({-1, 1});
  return {50 + 50 * rng.uniform({subjects, 1}),
          where(arange(3) < 2 + subject % 2, 10 * arange(3, f32) + 3 * rng.uniform({subjects, 3}), NAN),
          where(arange(12) < 8 + subject % 5, 3 * (arange(12, f32) + rng.uniform({subjects, 12})), NAN)};
}

/// In mg/l. The states are the amounts in the gut and the blood, and the parameters two rates and the times of doses.
Array concentration(const Tree& model, const Trial& trial, const Array& times) {
  using In = const Values&;
  const ode::Rhs f = [](In u, In p, const Value&) { return Values{-p[0] * u[0], p[0] * u[0] - p[1] * u[1]}; };
  const ode::Event dose{.condition = [](In, In p, const Value& t) { return t == p[2] || t == p[3] || t == p[4]; },
                        .affect = [](In u, In, const Value&) { return Values{u[0] + dose_in_mg, u[1]}; }};
  const Array size = trial.weight / 70, volume = exp(model.at("volume")) * size;
  const Array clearance = exp(model.at("clearance")) * pow(size, 0.75);
  const Array p = concat({exp(model.at("absorption")) * ones_like(size), clearance / volume, trial.doses}, 1);
  const ode::Options options{.reltol = 1e-5, .events = {dose}, .saveat_each = times, .tstops_each = trial.doses};
  return ode::solve({f, zeros({2}), p, 0, hours}, ode::Method::tsit5, options).u(ellipsis, 1) / volume;
}

/// The parameters are logarithms, which keeps them positive.
Tree model_of(double absorption, double clearance, double volume) {
  return {{"absorption", log(full({}, absorption))},
          {"clearance", log(full({}, clearance))},
          {"volume", log(full({}, volume))}};
}

}  // namespace

int main(int argc, char** argv) try {
  Rng rng(1);
  const Trial trial = plan(rng);
  const Array truth = concentration(model_of(1.2, 4, 30), trial, trial.samples);
  const Array measured = (truth + 0.1 * rng.normal(truth.shape())).eval();

  const auto misfit = [&](const Tree& model) {
    return where(isnan(measured), 0, concentration(model, trial, trial.samples) - measured);
  };
  // The two rates could swap and fit nearly as well, so the guess has absorption as the faster.
  const optimize::Result fit = optimize::levenberg_marquardt(misfit, model_of(2, 10, 50));
  std::cout.precision(2);
  for (const auto& [name, value] : fit.parameters) std::cout << name << ' ' << exp(value).item<double>() << '\n';
  std::cout << "after " << fit.iterations << " iterations; the data came from 1.2, 4 and 30\n";

  const Array times = linspace(0, hours, 300);
  const Array curves = concentration(fit.parameters, trial, broadcast_to(times, {subjects, times.size()}));
  Plot plot({"hours", 0, hours, 6}, {"mg/l in four subjects: measured, and fitted", 0, 4, 1});
  const std::array colours{"navy", "firebrick", "seagreen", "darkorange"};
  for (std::size_t i = 0; i < colours.size(); ++i) {
    plot.points(trial.samples(i), measured(i), colours[i]);
    plot.curve(times, curves(i), colours[i]);
  }
  plot.save(argc > 1 ? argv[1] : "population.svg");
} catch (const Error& error) {
  std::cerr << error.what() << "\n";
  return EXIT_FAILURE;
}
