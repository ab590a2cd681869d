#include "ode/integrate/step.hpp"

#include "ode/chebyshev.hpp"

namespace weft::ode::large {
namespace {

Step explicit_step(const Origin& from, Scrutiny scrutiny) {
  const Dynamics& dynamics = from.dynamics;
  const Setting& setting = dynamics.setting();
  const bool judges = scrutiny != Scrutiny::none;
  const Routine routine = dynamics.routine(judges ? "judged step" : "step", 5, [&] {
    return [f = setting.f, &tableau = dynamics.tableau(), judges](const Arrays& x, const Arrays& held) {
      Arrays out = explicit_stages(f, tableau, x, held);
      if (judges) out.push_back(explicit_error(tableau, x, out));
      return out;
    };
  });
  Arrays out = routine({from.u, from.slope, from.clock(), setting.abstol, setting.reltol}, dynamics.captured);
  const double error = judges ? dynamics.total(out.back()) / setting.size : 0;
  out.resize(dynamics.tableau().stages);
  const Array next = std::exchange(out[0], from.slope);
  return {next, std::move(out), from.h(), error};
}

/// `x` is the point, the last two changes, the step's state and slope, and a row of numbers for each stage. Gives the
/// next point and the changes that are new, the last one first.
Arrays chebyshev_stages(const Routine& f, const Arrays& x, const Arrays& held) {
  const Array &u = x[3], &slope = x[4], &table = x[5];
  Array point = x[0], change = x[1], older = x[2];
  for (std::int64_t i = 0; i < table.shape()[0]; ++i) {
    const Array row = table(i);
    const Array next = row(0) * change + row(1) * older + row(2) * f({point, row(5)}, held)[0] + row(3) * slope;
    older = std::exchange(change, next);
    point = u + row(4) * next;
    eval_together({point, next});
  }
  return table.shape()[0] > 1 ? Arrays{point, change, older} : Arrays{point, change};
}

Step chebyshev_step(const Origin& from, Scrutiny scrutiny) {
  const Dynamics& dynamics = from.dynamics;
  const double h = from.h();
  Chebyshev<OnHost> stages({}, from.stages);
  Array change = (stages.first() * from.slope).eval(), older = zeros_like(change);  // both over h
  Array point = (from.u + h * change).eval();
  std::vector<double> numbers;
  for (std::int64_t i = 1; i < from.stages; ++i) {
    const Chebyshev<OnHost>::Stage stage = stages.next();
    numbers.insert(numbers.end(),
                   {stage.last, stage.before_last, stage.slope, stage.first_slope, h, from.time(stage.time)});
  }
  const Array table = dynamics.numbers(numbers).reshape({-1, 6});
  const Routine advance = dynamics.routine("stages", 6, [&] {
    return [f = dynamics.setting().f](const Arrays& x, const Arrays& held) { return chebyshev_stages(f, x, held); };
  });
  // A call costs a good part of what a small system's stage does, and a step may have hundreds.
  constexpr std::int64_t together = 8;
  for (std::int64_t done = 0, left = from.stages - 1; left > 0;) {
    const std::int64_t count = left >= together ? together : 1;
    Arrays out =
        advance({point, change, older, from.u, from.slope, table(slice(done, done + count))}, dynamics.captured);
    point = std::move(out[0]);
    older = count > 1 ? std::move(out[2]) : std::move(change);
    change = std::move(out[1]);
    done += count;
    left -= count;
  }
  Step step{point, {from.slope, change, dynamics.slope(point, dynamics.number(from.time(1)))}, h};
  if (scrutiny != Scrutiny::none)
    step.error = dynamics.error_norm(h * weighted(dynamics.tableau().error, step.k), from.u, step.next);
  return step;
}

}  // namespace

double Origin::time(double fraction) const {
  return dynamics.setting().direction * stride.seen_at(fraction, dynamics.setting().scheme);
}

Array Origin::clock() const {
  std::vector<double> numbers{h()};
  for (const double fraction : dynamics.tableau().c) numbers.push_back(time(fraction));
  return dynamics.numbers(numbers);
}

Array weighted(const Tableau::Row& weights, const Arrays& terms) {
  Array total;
  for (std::size_t i = 0; i < weights.size(); ++i) {
    if (weights[i] != 0) total = total.has_value() ? total + weights[i] * terms[i] : weights[i] * terms[i];
  }
  return total;
}

Arrays explicit_stages(const Routine& f, const Tableau& tableau, const Arrays& given, const Arrays& captured) {
  const Array &u = given[0], &clock = given[2];
  Arrays k{given[1]};
  Array point;
  for (std::size_t i = 1; i < tableau.stages; ++i) {
    point = (u + clock(0) * weighted(tableau.a[i], k)).eval();
    k.push_back(f({point, clock(i + 1)}, captured)[0].eval());
  }
  k[0] = point;
  return k;
}

Array explicit_error(const Tableau& tableau, const Arrays& given, const Arrays& stages) {
  Arrays k = stages;
  k[0] = given[1];
  return sum_of_squares(given[2](0) * weighted(tableau.error, k) /
                        tolerance_of(given[3], given[4], given[0], stages[0]));
}

Step take_step(const Origin& from, Scrutiny scrutiny) {
  const Tableau& tableau = from.dynamics.tableau();
  return tableau.is_implicit()                 ? implicit_step(from, scrutiny)
         : tableau.family == Family::chebyshev ? chebyshev_step(from, scrutiny)
                                               : explicit_step(from, scrutiny);
}

Array Dense::combine(double fraction, bool is_derivative, double factor) const {
  const Dynamics& dynamics = from.dynamics;
  const Tableau& tableau = dynamics.tableau();
  for (std::size_t i = k_.size(); i < tableau.dense.size(); ++i) {
    const Array point = (from.u + step.scale * weighted(tableau.a[i], k_)).eval();
    k_.push_back(dynamics.slope(point, dynamics.number(from.time(tableau.c[i]))));
  }
  Array total;
  for (std::size_t i = 0; i < k_.size(); ++i) {
    if (tableau.dense[i].empty()) continue;
    const auto [weight, rate] = tableau.dense_weight(i, fraction);
    const Array term = factor * (is_derivative ? rate : weight) * k_[i];
    total = total.has_value() ? total + term : term;
  }
  return total;
}

Array Dense::at(double fraction) const {
  return fraction == 1 ? step.next : from.u + combine(fraction, false, step.scale);
}

Array Dense::velocity(double fraction) const { return combine(fraction, true, step.scale / from.h()); }

}  // namespace weft::ode::large
