// The steppers for ODEs. tableau.hpp has their formulas.
#include "ode/ensemble/step.hpp"

#include "ode/chebyshev.hpp"

namespace weft::ode {
namespace {

Step begin_step(const Equations& equations, const Value& scale) {
  return {equations.vector(), equations.vectors(equations.tableau.stages), scale, Value(0, f32)};
}

/// For each stage from `begin` up to `end`: sets its point and its time, runs `find`, and then `keep`.
void run_stages(const Origin& from, const Step& step, std::size_t begin, std::size_t end,
                const std::function<void(const Vector& point, const Moment& time)>& find,
                const std::function<void(std::size_t)>& keep) {
  const Equations& equations = from.equations;
  const Tableau& tableau = equations.tableau;
  Vector point = equations.vector();
  Moment time{equations.number(0), equations.number(0)};
  const auto aim = [&](std::size_t i) {
    Sum(tableau.a[i], step.scale, step.k).add_to(from.u, point);
    time = from.at(tableau.c[i]);
  };
  in_turn(equations.unrolls_stages, begin, end, aim, [&] { find(point, time); }, keep);
}

void explicit_stages(const Origin& from, Step& step, std::size_t begin) {
  const Equations& equations = from.equations;
  Vector slope = equations.vector();
  run_stages(
      from, step, begin, step.k.size(),
      [&](const Vector& point, const Moment& time) { equations.slope(point, time, slope); },
      [&](std::size_t i) { step.k[i].assign(slope); });
}

void finish_step(const Origin& from, Step& step) {
  const Equations& equations = from.equations;
  Sum(equations.tableau.b, step.scale, step.k).add_to(from.u, step.next);
  if (!equations.program.adaptive) return;
  const Sum error(equations.tableau.error, step.scale, step.k);
  step.error = equations.error_norm([&](const Index& i) { return error[i]; }, from.u, step.next);
}

/// Improves `k` until it is the slope at `base + scale * k`. Gives whether it is.
/// An adaptive step keeps its first matrix, and shrinks if that fails. A fixed one cannot, so it makes one each round.
Value iterate(const Equations& equations, const std::optional<Linearization>& kept, const Vector& base,
              const Value& scale, const Moment& time, Vector& k) {
  // Norms are squared. A fixed step has no estimate to catch what is left, so it goes on until rounding stops it.
  const bool adaptive = equations.program.adaptive;
  const double goal = adaptive ? 1e-4 : 0, acceptable = adaptive ? goal : 1;
  const int most_rounds = adaptive ? 8 : 40;
  const Value inverse = 1 / scale;
  Value change(infinity, f32), rounds(0, i32), going(true, boolean);
  while_([&] { return going; },
         [&] {
           Vector point = equations.vector(), correction = equations.vector();
           point.fill([&](const Index& i) { return base[i] + scale * k[i]; });
           const auto correct = [&](const Vector& slope, const Lu& by) {
             correction.fill([&](const Index& i) { return slope[i] - k[i]; });
             by.solve(correction);
           };
           if (kept) {
             equations.slope(point, time, correction);
             correct(correction, kept->matrix);
           } else {
             const Linearization fresh = equations.linearize(point, time, scale);
             correct(fresh.slope, fresh.matrix);
           }
           k.fill([&](const Index& i) { return k[i] + correction[i] * inverse; });
           const Value last = change;
           change = equations.error_norm([&](const Index& i) { return correction[i]; }, point, point);
           rounds += 1;
           going = change > goal && (change < last || (adaptive ? rounds < 3 : change > acceptable)) &&
                   rounds < most_rounds;
         });
  return change <= acceptable;
}

/// That of an ESDIRK method is far too large in stiff components. Hairer and Wanner (1996), IV.8, filter it by the
/// matrix.
Vector unfiltered_error(const Step& step, const Equations& equations) {
  const Sum sum(equations.tableau.error, equations.number(1 / equations.tableau.gamma), step.k);
  Vector error = equations.vector();
  error.fill([&](const Index& i) { return sum[i]; });
  return error;
}

/// A stiff method's own estimate trusts the Jacobian at the step's start, and says nothing of stiff or algebraic states
/// within the step. So this takes what the dense output leaves of the equations, and the error that Newton's iteration
/// would infer from that: at the step's end by a new matrix, and within it by both, if the states there are wanted or
/// the two disagree.
void check_defects(const Origin& from, Step& step, const Lu& matrix, const Value& is_interpolated) {
  const Equations& equations = from.equations;
  if (!equations.program.adaptive) return;
  const Dense dense(from, step);
  const auto to_defect = [&](Vector& slope, const Value& fraction) {
    const Vector velocity = dense.velocity(fraction);
    slope.fill([&](const Index& i) { return slope[i] - equations.mass_times(velocity, i); });
  };
  const auto count = [&](const Vector& error, double weight) {
    const Value norm =
        equations.error_norm([&](const Index& i) { return error[i]; }, from.u, step.next) * (weight * weight);
    step.error = maximum(step.error, norm);
  };
  const Value scale = from.h * equations.tableau.gamma;
  Linearization last = equations.linearize(step.next, from.at(1), scale);
  if (const Tableau& tableau = equations.tableau; tableau.family == Family::esdirk) {
    Vector error = unfiltered_error(step, equations);
    last.matrix.solve(error);
    count(error, 1);
    if (const std::optional<std::size_t> stage = tableau.overshoot()) {
      // What a stage that was held back has missed is about what `f` changes in so long before the end.
      const Value held = from.stride.held_back(tableau.c[*stage]);
      if_(held > 0, [&] {
        equations.slope(step.next, from.at(1 - held), error);
        error.fill([&](const Index& i) { return error[i] - last.slope[i]; });
        last.matrix.solve(error);
        count(error, tableau.b[*stage] / tableau.gamma);
      });
    }
  }
  Vector &defect = last.slope, by_old = equations.vector(), by_new = equations.vector();
  to_defect(defect, equations.number(1));
  by_old.assign(defect);
  by_new.assign(defect);
  matrix.solve(by_old);
  last.matrix.solve(by_new);
  count(by_new, 0.1);  // the dense output's slope is of a lower order than the step
  // No linear estimate holds where a state has grown much less stiff and is far from where it is heading, nor where it
  // has passed 0 against the way that it set out, as it does over a pole.
  const Value has_slipped = defect.any([&](const Index& i) {
    const Value change = step.next[i] - from.u[i], tolerance = equations.tolerance(i, from.u[i], step.next[i]);
    return (abs(by_new[i]) > larger(2 * abs(by_old[i]), 0.1 * abs(change)) && abs(scale * defect[i]) > tolerance) ||
           (from.u[i] * step.next[i] < 0 && step.scale * step.k[0][i] * change < 0 && abs(change) > 0.1 * tolerance);
  });
  step.error = where(has_slipped, maximum(step.error, halves_the_step), step.error);

  const Value has_softened = defect.any([&](const Index& i) {
    return abs(by_new[i]) > 8 * abs(by_old[i]) + 0.4 * equations.tolerance(i, from.u[i], step.next[i]);
  });
  if_((is_interpolated || has_softened) && step.error <= 1, [&] {
    for_(0, 2, [&](const Value& which) {
      const Value fraction = equations.number(where(which == 0, 0.3, 0.7));
      Vector error = equations.vector();
      equations.slope(dense.at(fraction), from.at(fraction), error);
      to_defect(error, fraction);
      by_new.assign(error);
      matrix.solve(error);
      last.matrix.solve(by_new);
      count(error, 1);
      count(by_new, 1);
    });
  });
}

Step chebyshev_step(const Origin& from) {
  const Equations& equations = from.equations;
  Step step = begin_step(equations, from.h);
  Chebyshev<Traced> stages({equations.program.type}, from.stages);
  Vector &change = step.k[1], older = equations.vector(), point = equations.vector();  // both over h
  older.clear();
  change.fill([&](const Index& i) { return stages.first() * from.slope[i]; });
  for_(1, from.stages, [&](const Value& /*stage*/) {
    const Chebyshev<Traced>::Stage stage = stages.next();
    point.fill([&](const Index& i) { return from.u[i] + from.h * change[i]; });
    equations.slope(point, from.at(stage.time), point);
    equations.each_state([&](const Index& i) {
      const Value last = change[i];
      change.set(i, stage.last * last + stage.before_last * older[i] + stage.slope * point[i] +
                        stage.first_slope * from.slope[i]);
      older.set(i, last);
    });
  });
  step.k[0].assign(from.slope);
  point.fill([&](const Index& i) { return from.u[i] + from.h * change[i]; });
  equations.slope(point, from.at(1), step.k[2]);
  finish_step(from, step);
  return step;
}

Step explicit_step(const Origin& from) {
  const Equations& equations = from.equations;
  Step step = begin_step(equations, from.h);
  step.k[0].assign(from.slope);
  explicit_stages(from, step, 1);
  finish_step(from, step);
  return step;
}

Step rosenbrock_step(const Origin& from, const std::optional<Value>& is_interpolated) {
  const Equations& equations = from.equations;
  const Tableau& tableau = equations.tableau;
  Step step = begin_step(equations, equations.number(1));
  Linearization linear = equations.linearize(from.u, from.at(0), from.h * tableau.gamma);
  const Value inverse = 1 / from.h;
  Vector coupled = equations.vector();
  const auto solve_stage = [&](std::size_t stage) {
    const Sum earlier(tableau.coupling[stage], inverse, step.k);
    const double weight = tableau.time_weights[stage];
    coupled.fill([&](const Index& i) { return earlier[i]; });
    step.k[stage].fill([&](const Index& i) {
      const Value sum = stage == 0 ? linear.slope[i] : linear.slope[i] + equations.mass_times(coupled, i);
      return weight == 0 ? sum : sum + weight * from.h * linear.time_derivative[i];
    });
    linear.matrix.solve(step.k[stage]);
  };
  solve_stage(0);
  run_stages(
      from, step, 1, tableau.stages,
      [&](const Vector& point, const Moment& time) { equations.slope(point, time, linear.slope); }, solve_stage);
  finish_step(from, step);
  if (is_interpolated) check_defects(from, step, linear.matrix, *is_interpolated);
  return step;
}

Step esdirk_step(const Origin& from, const std::optional<Value>& is_interpolated) {
  const Equations& equations = from.equations;
  const Tableau& tableau = equations.tableau;
  Step step = begin_step(equations, from.h);
  const Value scale = from.h * tableau.gamma;
  std::optional<Linearization> linear;
  if (equations.program.adaptive) linear.emplace(equations.linearize(from.u, from.at(0), scale));
  Vector k = equations.vector();  // each stage starts from the one before
  k.assign(from.slope);
  step.k[0].assign(k);
  Value converged(true, boolean);
  const auto find = [&](const Vector& base, const Moment& time) {
    // A fixed step may be far too long to extrapolate over, which would lead to a false root. It starts from u.
    if (!linear) k.fill([&](const Index& i) { return (from.u[i] - base[i]) / scale; });
    converged = converged && iterate(equations, linear, base, scale, time, k);
  };
  run_stages(from, step, 1, tableau.stages, find, [&](std::size_t i) { step.k[i].assign(k); });
  Sum(tableau.b, step.scale, step.k).add_to(from.u, step.next);
  if (equations.program.adaptive) {
    k.assign(unfiltered_error(step, equations));
    linear->matrix.solve(k);
    step.error = equations.error_norm([&](const Index& i) { return k[i]; }, from.u, step.next);
    if (is_interpolated) check_defects(from, step, linear->matrix, *is_interpolated);
  }
  step.error = where(converged || step.error > halves_the_step || isnan(step.error), step.error, halves_the_step);
  return step;
}

}  // namespace

Origin::Origin(const Equations& its_equations, const Vector& state, const Vector& its_slope,
               const Stride<Traced>& times, const Value& its_stages, const std::optional<Drift>& its_drift)
    : equations(its_equations),
      u(state),
      slope(its_slope),
      stride(times),
      stages(its_stages),
      drift(its_drift),
      h(equations.with_tangent(equations.direction * stride.length, 0)) {
  if (drift) h += drift->h;
}

Moment Origin::at(const Value& fraction) const {
  const Value offset = stride.start.low + fraction * stride.length, seen = stride.seen_at(fraction, equations.program);
  const Value t = equations.with_tangent(equations.direction * seen, 0);
  return {drift ? t + (drift->t + fraction * drift->h) : t,
          equations.with_tangent(equations.direction * ((stride.start.high - seen) + offset), 0)};
}

Step take_step(const Origin& from, const std::optional<Value>& is_interpolated) {
  switch (from.equations.tableau.family) {
    case Family::explicit_:
      return explicit_step(from);
    case Family::rosenbrock:
      return rosenbrock_step(from, is_interpolated);
    case Family::esdirk:
      return esdirk_step(from, is_interpolated);
    case Family::chebyshev:
      return chebyshev_step(from);
    default:
      return stochastic_step(from);
  }
}

Dense::Dense(const Origin& origin, Step& its_step) : from(origin), step(its_step) {
  const Tableau& tableau = from.equations.tableau;
  if (tableau.dense.size() == tableau.stages) return;
  while (step.k.size() < tableau.dense.size()) step.k.push_back(from.equations.vector());
  explicit_stages(from, step, tableau.stages);
}

Dense::~Dense() {
  while (step.k.size() > from.equations.tableau.stages) step.k.pop_back();
}

Vector Dense::at(const Value& fraction) const {
  const Equations& equations = from.equations;
  Sum change;
  for (std::size_t j = 0; j < step.k.size(); ++j) {
    if (!equations.tableau.dense[j].empty()) change.add(equations.tableau.dense_weight(j, fraction).first, step.k[j]);
  }
  Vector out = equations.vector();
  out.fill([&](const Index& i) {
    const Value between = from.u[i] + step.scale * change[i];
    return equations.with_tangent(where(fraction == 1, step.next[i], between), equations.tangent(between));
  });
  return out;
}

Vector Dense::velocity(const Value& fraction) const {
  const Equations& equations = from.equations;
  Sum change;
  for (std::size_t j = 0; j < step.k.size(); ++j) {
    if (!equations.tableau.dense[j].empty()) change.add(equations.tableau.dense_weight(j, fraction).second, step.k[j]);
  }
  const Value factor = step.scale / from.h;
  Vector out = equations.vector();
  out.fill([&](const Index& i) { return factor * change[i]; });
  return out;
}

}  // namespace weft::ode
