// Single systems of ODEs, large and small, and gradients through the solvers.
#include <numbers>
#include <weft/nn.hpp>
#include <weft/ode.hpp>

#include "side.hpp"

using namespace weft;

namespace {

using In = const Values&;
using ode::Method;

Array laplacian(const Array& a) {
  return roll(a, 1, {0}) + roll(a, -1, {0}) + roll(a, 1, {1}) + roll(a, -1, {1}) - 4 * a;
}

void neural_ode(const std::string& workload) {
  const nn::Layer model = nn::chain({nn::dense(2, 32, weft::tanh), nn::dense(32, 32, weft::tanh), nn::dense(32, 2)});
  Rng rng(1);
  const Tree parameters = drawn(nn::setup(rng, model).parameters);
  const Array u0 = input(1, {256, 2}), target = input(2, {20, 256, 2});
  const ode::Options options{
      .dt = 0.1, .abstol = 1e-6, .reltol = 1e-5, .saveat = linspace(0.25, 5, 20).to_vector<double>()};
  const auto loss = [&](const Tree& p) {
    const auto f = [&](const Array& u, const Array&) { return nn::apply(model, u, p, {}).y; };
    return nn::mean_squared_error(ode::integrate({f, u0, 0, 5}, Method::tsit5, options).u, target);
  };
  time_weft(workload, [&] { return value_and_grad(loss, parameters).second.at("1.weight"); });
}

// The parameters are four rates, the volume and the three times of doses.
void population_fit(const std::string& workload) {
  const auto unit = [](std::uint32_t seed, std::int64_t columns) {
    return (input(seed, {1000, columns}, f64) + 1) / 2;
  };
  const Array parameters = ((0.5 + unit(1, 5)) * asarray<double>({1.5, 0.2, 0.5, 0.3, 10})).eval();
  const Array doses = (8 * arange(3, f64) + unit(2, 3)).eval(), times = (3 * (arange(8, f64) + unit(3, 8))).eval();
  const Array seen = (10 * unit(4, 8)).eval(), u0 = zeros({3}, f64);
  const ode::Rhs f = [](In u, In p, const Value&) {
    const Value absorbed = p[0] * u[0], exchanged = p[2] * u[1] - p[3] * u[2];
    return Values{-absorbed, absorbed - p[1] * u[1] - exchanged, exchanged};
  };
  const ode::Event dose{.condition = [](In, In p, const Value& t) { return t == p[5] || t == p[6] || t == p[7]; },
                        .affect = [](In u, In, const Value&) { return Values{u[0] + 100, u[1], u[2]}; }};
  const ode::Options options{
      .dt = 0.1, .abstol = 1e-8, .reltol = 1e-6, .events = {dose}, .saveat_each = times, .tstops_each = doses};
  const auto loss = [&](const Array& p) {
    const Array u = ode::solve({f, u0, concat({p, doses}, 1), 0, 24}, Method::tsit5, options).u;
    return sum(square(u(ellipsis, 1) / p(all(), 4, newaxis) - seen));
  };
  time_weft(workload, [&] { return value_and_grad(loss, parameters).second; });
}

void gray_scott(const std::string& workload) {
  const auto f = [](const Array& state, const Array&) {
    const Array u = state(0), v = state(1), reaction = u * v * v;
    return stack({0.16 * laplacian(u) - reaction + 0.04 * (1 - u), 0.08 * laplacian(v) + reaction - 0.1 * v});
  };
  const Array wave = sin(std::numbers::pi / 32 * arange(256, f32));
  const Array s = square(wave(all(), newaxis) * wave) + input(1, {256, 256}) / 10;
  const ode::System system{f, stack({1 - s / 2, s / 4}).eval(), 0, 200};
  time_weft(workload,
            [&] { return ode::integrate(system, Method::tsit5, {.dt = 0.1, .abstol = 1e-6, .reltol = 1e-4}).u_final; });
}

void brusselator(const std::string& workload) {
  constexpr double diffusion = 10 * 63 * 63;
  const std::vector<Array> grid = meshgrid({linspace(0, 1, 64, f64), linspace(0, 1, 64, f64)}, Indexing::ij);
  const Array &x = grid[0], &y = grid[1];
  const Array source = (5 * (square(x - 0.3) + square(y - 0.6) <= 0.01).astype(f64)).eval();
  const auto f = [&](const Array& state, const Array& t) {
    const Array u = state(0), v = state(1), reaction = u * u * v;
    return stack({diffusion * laplacian(u) + 1 + reaction - 4.4 * u + where(t >= 1.1, source, 0),
                  diffusion * laplacian(v) + 3.4 * u - reaction});
  };
  const ode::System system{f, stack({22 * pow(y * (1 - y), 1.5), 27 * pow(x * (1 - x), 1.5)}).eval(), 0, 11.5};
  time_weft(workload, [&] { return ode::integrate(system, Method::rkc, {.abstol = 1e-6, .reltol = 1e-5}).u_final; });
}

void one_solve(const std::string& workload) {
  const ode::Rhs f = [](In u, In p, const Value&) {
    return Values{u[0] * (p[0] - p[1] * u[1]), u[1] * (p[3] * u[0] - p[2])};
  };
  const ode::Problem problem{f, asarray<double>({1, 1}), asarray<double>({1.5, 1, 3, 1}), 0, 10};
  const ode::Options options{.dt = 0.1, .abstol = 1e-8, .reltol = 1e-6};
  time_weft(workload, [&] { return ode::solve(problem, Method::tsit5, options).u_final; });
}

}  // namespace

int main(int argc, char** argv) {
  const std::map<std::string, void (*)(const std::string&)> workloads{{"neural_ode", neural_ode},
                                                                      {"population_fit", population_fit},
                                                                      {"gray_scott", gray_scott},
                                                                      {"brusselator", brusselator},
                                                                      {"one_solve", one_solve}};
  const auto found = workloads.find(argc > 1 ? argv[1] : "");
  if (found == workloads.end()) return 2;
  found->second(found->first);
}
