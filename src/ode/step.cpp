// The Runge-Kutta and Rosenbrock steppers. tableau.hpp has their formulas.
#include "ode/step.hpp"

#include <limits>

namespace weft::ode {
namespace {

constexpr double infinity = std::numeric_limits<double>::infinity();

Step begin_step(const System& system, const Value& scale) {
  return {system.vector(), system.vectors(system.plan.tableau.stages), scale, Value(0, f32)};
}

/// For each stage from `begin` up to `end`: sets its point and its time, runs `find`, and then `keep`.
void run_stages(const System& system, const Origin& from, const Step& step, std::size_t begin, std::size_t end,
                const std::function<void(const Vector& point, const Value& time)>& find,
                const std::function<void(std::size_t)>& keep) {
  const Tableau& tableau = system.plan.tableau;
  Vector point = system.vector();
  Value time = from.t;
  const auto aim = [&](std::size_t i) {
    Sum(tableau.a[i], step.scale, step.k).add_to(from.u, point);
    time = from.t + tableau.c[i] * from.h;
  };
  in_turn(system.unrolled, begin, end, aim, [&] { find(point, time); }, keep);
}

void explicit_stages(const System& system, const Origin& from, Step& step, std::size_t begin) {
  Vector slope = system.vector();
  run_stages(
      system, from, step, begin, step.k.size(),
      [&](const Vector& point, const Value& time) { system.slope(point, time, slope); },
      [&](std::size_t i) { step.k[i].assign(slope); });
}

void finish_step(const System& system, const Origin& from, Step& step) {
  Sum(system.plan.tableau.b, step.scale, step.k).add_to(from.u, step.next);
  if (!system.plan.adaptive) return;
  const Sum error(system.plan.tableau.error, step.scale, step.k);
  step.error = system.error_norm([&](const Index& i) { return error[i]; }, from.u, step.next);
}

/// Improves `k` until it is the slope at `base + scale * k`. Gives whether it is.
/// An adaptive step keeps its first matrix, and shrinks if that fails. A fixed one cannot, so it makes one each round.
Value iterate(const System& system, const std::optional<Linearization>& kept, const Vector& base, const Value& scale,
              const Value& time, Vector& k) {
  // Norms are squared. A fixed step has no estimate to catch what is left, so it goes on until rounding stops it.
  const bool adaptive = system.plan.adaptive;
  const double goal = adaptive ? 1e-4 : 0, acceptable = adaptive ? goal : 1;
  const int most_rounds = adaptive ? 8 : 40;
  const Value inverse = 1 / scale;
  Value change(infinity, f32), rounds(0, i32), going(true, boolean);
  while_([&] { return going; },
         [&] {
           Vector point = system.vector(), correction = system.vector();
           point.fill([&](const Index& i) { return base[i] + scale * k[i]; });
           const auto correct = [&](const Vector& slope, const Lu& by) {
             correction.fill([&](const Index& i) { return slope[i] - k[i]; });
             by.solve(correction);
           };
           if (kept) {
             system.slope(point, time, correction);
             correct(correction, kept->matrix);
           } else {
             const Linearization fresh = system.linearize(point, time, scale);
             correct(fresh.slope, fresh.matrix);
           }
           k.fill([&](const Index& i) { return k[i] + correction[i] * inverse; });
           const Value last = change;
           change = system.error_norm([&](const Index& i) { return correction[i]; }, point, point);
           rounds += 1;
           going = change > goal && (change < last || (adaptive ? rounds < 3 : change > acceptable)) &&
                   rounds < most_rounds;
         });
  return change <= acceptable;
}

Step explicit_step(const System& system, const Origin& from) {
  Step step = begin_step(system, from.h);
  step.k[0].assign(from.slope);
  explicit_stages(system, from, step, 1);
  finish_step(system, from, step);
  return step;
}

Step rosenbrock_step(const System& system, const Origin& from) {
  const Tableau& tableau = system.plan.tableau;
  Step step = begin_step(system, system.number(1));
  Linearization linear = system.linearize(from.u, from.t, from.h * tableau.gamma);
  const Value inverse = 1 / from.h;
  Vector coupled = system.vector();
  const auto solve_stage = [&](std::size_t stage) {
    const Sum earlier(tableau.coupling[stage], inverse, step.k);
    const double weight = tableau.time_weights[stage];
    coupled.fill([&](const Index& i) { return earlier[i]; });
    step.k[stage].fill([&](const Index& i) {
      const Value sum = stage == 0 ? linear.slope[i] : linear.slope[i] + system.mass_times(coupled, i);
      return weight == 0 ? sum : sum + weight * from.h * linear.time_derivative[i];
    });
    linear.matrix.solve(step.k[stage]);
  };
  solve_stage(0);
  run_stages(
      system, from, step, 1, tableau.stages,
      [&](const Vector& point, const Value& time) { system.slope(point, time, linear.slope); }, solve_stage);
  finish_step(system, from, step);
  return step;
}

Step esdirk_step(const System& system, const Origin& from) {
  const Tableau& tableau = system.plan.tableau;
  Step step = begin_step(system, from.h);
  const Value scale = from.h * tableau.gamma;
  std::optional<Linearization> linear;
  if (system.plan.adaptive) linear.emplace(system.linearize(from.u, from.t, scale));
  Vector k = system.vector();  // each stage starts from the one before
  k.assign(from.slope);
  step.k[0].assign(k);
  Value converged(true, boolean);
  const auto find = [&](const Vector& base, const Value& time) {
    // A fixed step may be far too long to extrapolate over, which would lead to a false root. It starts from u.
    if (!linear) k.fill([&](const Index& i) { return (from.u[i] - base[i]) / scale; });
    converged = converged && iterate(system, linear, base, scale, time, k);
  };
  run_stages(system, from, step, 1, tableau.stages, find, [&](std::size_t i) { step.k[i].assign(k); });
  Sum(tableau.b, step.scale, step.k).add_to(from.u, step.next);
  if (system.plan.adaptive) {
    // The plain estimate is far too large in stiff components. Hairer and Wanner (1996), IV.8, filter it so.
    const Sum error(tableau.error, system.number(1 / tableau.gamma), step.k);
    k.fill([&](const Index& i) { return error[i]; });
    linear->matrix.solve(k);
    step.error = system.error_norm([&](const Index& i) { return k[i]; }, from.u, step.next);
  }
  constexpr double halves_the_step = 1e3;
  step.error = where(converged || step.error > halves_the_step || isnan(step.error), step.error, halves_the_step);
  return step;
}

}  // namespace

Step take_step(const System& system, const Origin& from) {
  switch (system.plan.tableau.family) {
    case Family::explicit_:
      return explicit_step(system, from);
    case Family::rosenbrock:
      return rosenbrock_step(system, from);
    case Family::esdirk:
      return esdirk_step(system, from);
    default:
      return stochastic_step(system, from);
  }
}

Dense::Dense(const System& system, const Origin& from, Step& step) : system_(system), from_(from), step_(step) {
  const Tableau& tableau = system.plan.tableau;
  if (tableau.dense.size() == tableau.stages) return;
  while (step.k.size() < tableau.dense.size()) step.k.push_back(system.vector());
  explicit_stages(system, from, step, tableau.stages);
}

Dense::~Dense() {
  while (step_.k.size() > system_.plan.tableau.stages) step_.k.pop_back();
}

Vector Dense::at(const Value& fraction) const {
  const std::vector<Tableau::Row>& polynomials = system_.plan.tableau.dense;
  const Value centred = fraction - 0.5, factor = fraction * step_.scale;
  Sum change;
  for (std::size_t j = 0; j < polynomials.size(); ++j) {
    if (polynomials[j].empty()) continue;
    Value weight = system_.number(polynomials[j].back());
    for (std::size_t power = polynomials[j].size() - 1; power-- > 0;) weight = weight * centred + polynomials[j][power];
    change.add(weight, step_.k[j]);
  }
  Vector out = system_.vector();
  out.fill([&](const Index& i) { return where(fraction < 1, from_.u[i] + factor * change[i], step_.next[i]); });
  return out;
}

}  // namespace weft::ode
