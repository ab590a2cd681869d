// A method is a table of coefficients for one of a few steppers.
#pragma once

#include <algorithm>
#include <cstddef>
#include <optional>
#include <utility>
#include <vector>

namespace weft::ode {

/// With J the Jacobian and M the mass matrix, stage i of a step of length h from u finds its k from
///   explicit_:   k_i = f(u + h sum a_ij k_j)
///   esdirk:      k_i = f(u + h sum a_ij k_j + h gamma k_i), but for the first
///   rosenbrock:  (M / (h gamma) - J) k_i = f(u + sum a_ij k_j) + M sum coupling_ij k_j / h + h time_weights_i df/dt
/// at the time t + c_i h. In the first two the last stage is the slope at the step's end, and so the next one's first.
/// A step of `chebyshev` has as many stages as stability needs, and its k are the slope at its start, its mean slope
/// and the slope at its end. A step of an SDE has one k, which is its change.
enum class Family { explicit_, esdirk, rosenbrock, chebyshev, euler_maruyama, siea, sriw1 };

struct Tableau {
  /// A row may stop short of its last zeros.
  using Row = std::vector<double>;

  Family family;
  int order = 1;
  int error_order = 0;
  /// Of a step. Any further rows of `c` and `a` serve the dense output alone.
  std::size_t stages = 1;
  Row c = {};
  std::vector<Row> a = {};
  /// The weights of the stages in the solution and in its error's estimate. Like `a`, they are times h or not.
  Row b = {};
  Row error = {};
  /// At the fraction s of a step, stage i has the weight s * sum dense_ik (s - 1/2)^k. About the middle, the terms
  /// cancel far less than plain powers of s do, which f32 needs.
  std::vector<Row> dense = {{1}};
  double gamma = 0;
  std::vector<Row> coupling = {};
  Row time_weights = {};

  bool is_stochastic() const { return family >= Family::euler_maruyama; }
  bool is_implicit() const { return family == Family::esdirk || family == Family::rosenbrock; }
  /// The stage that lies past the step's end, if one does.
  std::optional<std::size_t> overshoot() const {
    const auto found = std::ranges::find_if(c, [](double fraction) { return fraction > 1; });
    return found == c.end() ? std::nullopt : std::optional<std::size_t>(found - c.begin());
  }
  bool reuses_slope() const { return family != Family::rosenbrock && !is_stochastic(); }

  /// The weight of a stage at the fraction `s` of a step, and its derivative by `s`. Its row of `dense` is not empty.
  template <class Real>
  std::pair<Real, Real> dense_weight(std::size_t stage, const Real& s) const {
    const Row& row = dense[stage];
    const Real centred = s - 0.5;
    Real value = row.back(), slope = 0.0;
    for (std::size_t power = row.size() - 1; power-- > 0;) {
      slope = power + 2 == row.size() ? value : slope * centred + value;
      value = value * centred + row[power];
    }
    return {s * value, value + s * slope};
  }
};

namespace tableaus {
Tableau tsit5();
Tableau vern7();
Tableau vern9();
Tableau rosenbrock23();
Tableau rodas4();
Tableau rodas5p();
Tableau kvaerno3();
Tableau kvaerno5();
Tableau rkc();
}  // namespace tableaus

}  // namespace weft::ode
