// A neural ODE learns the cycle of lynxes and snowshoe hares. Usage: ode_lynx_and_hare [PLOT.svg]
#include <cstdlib>
#include <iostream>
#include <weft/nn.hpp>
#include <weft/ode.hpp>
#include <weft/optimize.hpp>

#include "../plot.hpp"

using namespace weft;

namespace {

constexpr int first_year = 1900, years = 21;

/// Thousands of pelts that the Hudson's Bay Company took in each year from 1900 to 1920, as P. Howard gives them in
/// Modeling Basics (Texas A&M University, 2009).
Array pelts() {
  const Array hare = asarray<float>({30.0, 47.2, 70.2, 77.4, 36.3, 20.6, 18.1, 21.4, 22.0, 25.4, 27.1,
                                     40.3, 57.0, 76.6, 52.3, 19.5, 11.2, 7.6,  14.6, 16.2, 24.7});
  const Array lynx = asarray<float>({4.0, 6.1,  9.8,  35.2, 59.4, 41.7, 19.0, 13.0, 8.3,  9.1, 7.4,
                                     8.0, 12.3, 19.5, 45.7, 51.1, 29.7, 15.8, 9.7,  10.1, 8.6});
  return stack({hare, lynx}, 1);
}

}  // namespace

int main(int argc, char** argv) try {
  const Array counts = pelts(), centre = mean(log(counts), 0), series = (log(counts) - centre).eval();
  const nn::Layer field = nn::chain({nn::dense(2, 8, weft::tanh), nn::dense(8, 2)});
  Rng rng(1);
  const nn::Setup net = nn::setup(rng, field);
  const auto predict = [&](const Tree& p, const Array& start, double span, double every) {
    const ode::ArrayRhs f = [&](const Array& u, const Array&) { return nn::apply(field, u, p, net.state).y; };
    return ode::integrate({f, start, 0, span}, ode::Method::tsit5,
                          {.abstol = 1e-4, .reltol = 1e-4, .save_every = every})
        .u;
  };

  // A long cycle that starts out of phase leads a fit astray. So it first learns to see three years ahead, from each
  // year.
  constexpr int ahead = 3;
  const Array windows = take(series, arange(ahead + 1).reshape({-1, 1}) + arange(years - ahead), 0);
  const auto short_loss = [&](const Tree& p) {
    return nn::mean_squared_error(predict(p, windows(0), ahead, 1), windows);
  };
  Tree p = optimize::lbfgs(short_loss, net.parameters, {.max_iterations = 40}).parameters;

  p["start"] = series(slice(0, 1));
  const auto loss = [&](const Tree& q) {
    return nn::mean_squared_error(predict(q, q.at("start"), years - 1, 1)(all(), 0), series);
  };
  const optimize::Result fit = optimize::lbfgs(loss, p, {.max_iterations = 100});
  const auto explained = static_cast<int>(100 * (1 - fit.loss / mean(square(series)).item<double>()));
  std::cout << "one trajectory explains " << explained << "% of the variance of the counts' logarithms\n";

  const Array curves = exp(predict(fit.parameters, fit.parameters.at("start"), years - 1, 0.1)(all(), 0) + centre);
  Plot plot({"year", first_year, first_year + years - 1, 5},
            {"thousands of hares (blue) and lynxes (red)", 0, 100, 20});
  for (const int kind : {0, 1}) {
    const std::string colour = kind == 0 ? "navy" : "firebrick";
    plot.points(first_year + arange(years), counts(all(), kind), colour);
    plot.curve(first_year + linspace(0, years - 1, curves.shape()[0]), curves(all(), kind), colour);
  }
  plot.save(argc > 1 ? argv[1] : "lynx_and_hare.svg");
} catch (const Error& error) {
  std::cerr << error.what() << "\n";
  return EXIT_FAILURE;
}
