// A step's start and end are times that may move, so its cotangents include those of its time and its length.
#include "ode/ensemble/adjoint.hpp"

#include "ode/lists.hpp"

namespace weft::ode {
namespace {

int parameter_count(const Equations& equations) {
  const bool is_wanted = equations.arguments.derivative(Slot::p) || equations.program.changes_parameters();
  return is_wanted ? equations.program.parameters : 0;
}

bool can_times_move(const Equations& equations) {
  const auto is_wanted = [&](Slot slot) { return equations.arguments.derivative(slot).has_value(); };
  return equations.program.has_crossings() || is_wanted(Slot::span) || is_wanted(Slot::saves) || is_wanted(Slot::stops);
}

}  // namespace

Adjoint::Adjoint(Equations& equations, const Recorder& saves)
    : equations_(equations),
      program_(equations.program),
      arguments_(equations.arguments),
      saves_(saves),
      u_(equations.vector()),
      p_(parameter_count(equations), program_.type, equations.held_parameters.has_value()),
      folded_(saves.folded.size(), equations.number(0)),
      time_(equations.number(0)),
      t0_(time_),
      t1_(time_),
      events_(0, i32) {}

void Adjoint::start(const Value& events_fired) {
  const auto given = [&](Slot slot, const Values& index) {
    return equations_.element_or_zero(arguments_.derivative(slot), index);
  };
  u_.fill([&](const Index& i) { return given(Slot::u_final, {i.value()}); });
  p_.clear();
  for (std::size_t i = 0; i < folded_.size(); ++i) folded_[i] = given(Slot::reduced, {i});
  time_ = given(Slot::t_final, {});
  events_ = events_fired;
}

Values Adjoint::moving_parameters() const { return p_.size() > 0 ? equations_.parameters() : Values(); }

void Adjoint::add_to_parameters(Values::const_iterator first) { p_.add(Values(first, first + p_.size())); }

std::pair<Values, Value> Adjoint::pull(const Function& f, const Values& u, const Moment& at, const Values& cotangent) {
  const Values fixed = p_.size() > 0 ? Values() : equations_.parameters();
  const auto of_all = [&](const Values& x) {
    return f(part_of(x, 0, u.size()), p_.size() > 0 ? part_of(x, u.size(), p_.size()) : fixed, {x.back(), at.rest});
  };
  const Values gradient = vjp(of_all, joined(joined(u, moving_parameters()), {at.t}), cotangent).second;
  add_to_parameters(gradient.begin() + std::ssize(u));
  return {part_of(gradient, 0, u.size()), gradient.back()};
}

void Adjoint::add_to_time(Slot slot, const Value& position, const Value& cotangent) {
  if (slot == Slot::span) {
    t1_ += cotangent;
  } else if (arguments_.derivative(slot)) {
    equations_.element(arguments_.derivative(slot), {position, 0}) += cotangent;
  }
}

Value Adjoint::cotangent_of_event_time(const Value& number) const {
  Value found = equations_.number(0);
  if (const std::optional<Ref>& times = arguments_.derivative(Slot::event_times))
    if_(number < times->extent(1), [&] { found = equations_.element(times, {number}); });
  return found;
}

/// A step that has none is passed over, so that what is not finite in it spoils nothing.
Value Adjoint::has_cotangent(const Passage& passage, const SavesPassed& saves) const {
  const auto is_set = [](const Vector& x) { return x.any([&](const Index& i) { return x[i] != 0; }); };
  Value found = is_set(u_), number = events_;
  // Otherwise nothing reads the time's cotangent, and the compiler drops all the work on it.
  if (can_times_move(equations_)) found = found || time_ != 0;
  if (program_.changes_parameters()) found = found || is_set(p_);
  for (const Value& fired : passage.fired) {
    if_(fired, [&] {
      number -= 1;
      found = found || cotangent_of_event_time(number) != 0;
    });
  }
  for (const Value& each : folded_) found = found || (each != 0 && saves.after > saves.before);
  if (const std::optional<Ref>& given = arguments_.derivative(Slot::u); given && !program_.reduce) {
    for_(saves.before, where(found, saves.before, saves.after), [&](const Value& passed) {
      found = found ||
              u_.any([&](const Index& i) { return equations_.element(given, {saves_.place(passed), i.value()}) != 0; });
    });
  }
  return found;
}

// With Q the projection on the constraints, (mass - Q J) du' = mass du + Q df.
void Adjoint::undo_settling(const Vector& u, const Moment& at) {
  Vector settled = equations_.vector(), weights = equations_.vector();
  settled.assign(u);
  equations_.settle(settled, at);
  weights.assign(u_);
  equations_.linearize(settled, at, equations_.number(1), true).matrix.solve_transposed(weights);
  if_(weights.is_finite(), [&] {
    u_.fill([&](const Index& i) { return equations_.mass_times(weights, i, true); });
    equations_.project_on_constraints(weights);
    time_ += pull(equations_.function(*program_.f), settled.values(), at, weights.values()).second;
  });
}

void Adjoint::undo_events(const Vector& before, const Passage& passage) {
  const std::vector<std::size_t> order = program_.firing_order();
  std::vector<Vector> states = equations_.vectors(order.size() + 1);
  std::vector<Values> parameters;
  states[0].assign(before);
  for (std::size_t k = 0; k < order.size(); ++k) {
    parameters.push_back(program_.changes_parameters() ? equations_.parameters() : Values());
    states[k + 1].assign(states[k]);
    if_(passage.fired[order[k]], [&] { affect(equations_, order[k], states[k + 1], passage.event_time); });
  }
  if (program_.mass == Mass::singular) if_(passage.settled, [&] { undo_settling(states.back(), passage.settled_at); });
  for (std::size_t k = order.size(); k-- > 0;) {
    if (program_.changes_parameters()) *equations_.held_parameters = parameters[k];
    if_(passage.fired[order[k]], [&] {
      events_ -= 1;
      time_ += cotangent_of_event_time(events_);
      if (!program_.events[order[k]].acts) return;
      const Program::Handler& handler = program_.handlers[order[k]];
      const Function both = [&](const Values& u, const Values& p, const Moment& at) {
        return joined(handler.affect ? equations_.function(*handler.affect)(u, p, at) : u,
                      handler.affect_parameters ? equations_.function(*handler.affect_parameters)(u, p, at) : Values());
      };
      const Values cotangent = joined(u_.values(), handler.affect_parameters ? p_.values() : Values());
      if (handler.affect_parameters) p_.clear();
      const auto [of_state, of_time] = pull(both, states[k].values(), {passage.event_time, 0}, cotangent);
      u_.assign(of_state);
      time_ += of_time;
    });
  }
}

/// The time of a crossing moves so that its condition stays 0. Afterwards the state's cotangent is for a fixed time.
void Adjoint::undo_crossing(const Dense& dense, const Vector& there, const Passage& passage) {
  const Vector velocity = dense.velocity(passage.fraction);
  const Instant<Value> time = passage.stride.at(passage.fraction);
  const Moment at{equations_.direction * time.high, equations_.direction * time.low};
  const Value of_time = time_ + u_.dot([&](const Index& i) { return velocity[i]; });
  for (std::size_t event = 0; event < program_.events.size(); ++event) {
    if (program_.events[event].is_discrete) continue;
    if_(passage.crossing == event && of_time != 0, [&] {
      const Function condition = equations_.function(program_.handlers[event].condition);
      const Value rate =
          Equations::along(condition, there.values(), equations_.parameters(), at, velocity.values(), 1).second[0];
      u_.add(pull(condition, there.values(), at, {-of_time / rate}).first);
    });
  }
}

std::pair<Vector, Value> Adjoint::undo_save(const Value& passed, const Vector& u) {
  Vector cotangent = equations_.vector();
  if (!program_.reduce) {
    cotangent.fill([&](const Index& i) {
      return equations_.element_or_zero(arguments_.derivative(Slot::u), {saves_.place(passed), i.value()});
    });
    return {std::move(cotangent), equations_.number(0)};
  }
  Values so_far;
  for (std::size_t i = 0; i < folded_.size(); ++i) so_far.push_back((*arguments_[Slot::folds])(passed, i, global_id()));
  const Instant<Value> time = saves_.time(passed);
  const auto [gradient, of_time] = pull(equations_.function(*program_.reduce), joined(so_far, u.values()),
                                        {equations_.direction * time.high, equations_.direction * time.low}, folded_);
  folded_ = part_of(gradient, 0, folded_.size());
  cotangent.assign(part_of(gradient, folded_.size(), u.size()));
  return {std::move(cotangent), of_time};
}

Value Adjoint::gather(Gathered& to, const Dense& dense, const Value& fraction, const Vector& cotangent) const {
  to.u.add(1, cotangent);
  for (std::size_t j = 0; j < to.k.size(); ++j) {
    if (!equations_.tableau.dense[j].empty())
      to.k[j].add(equations_.tableau.dense_weight(j, fraction).first, cotangent);
  }
  const Vector velocity = dense.velocity(fraction);
  const Value of_time = cotangent.dot([&](const Index& i) { return velocity[i]; });
  to.t -= of_time;
  to.h -= fraction * of_time;
  return of_time;
}

/// The stages of tableau.hpp, from the last to the first. An implicit one has the derivative of its exact solution.
void Adjoint::undo_stages(Gathered& given, const Origin& from, const Step& step) {
  const Tableau& tableau = equations_.tableau;
  const Family family = tableau.family;
  const Function f = equations_.function(*program_.f);
  std::optional<Linearization> linear;
  if (family == Family::rosenbrock) linear.emplace(equations_.linearize(from.u, from.at(0), from.h * tableau.gamma));
  Vector point = equations_.vector(), weights = equations_.vector(), k = equations_.vector(),
         gradient = equations_.vector();
  Value fraction = equations_.number(0), time_weight = fraction, is_implicit(false, boolean);
  const auto stage_of = [&](std::size_t turn) { return given.k.size() - 1 - turn; };

  const auto before = [&](std::size_t turn) {
    const std::size_t stage = stage_of(turn);
    Sum(tableau.a[stage], step.scale, step.k).add_to(from.u, point);
    k.assign(step.k[stage]);
    weights.assign(given.k[stage]);
    fraction = tableau.c[stage];
    is_implicit = stage > 0;
    if (family == Family::esdirk && stage > 0) point.add(from.h * tableau.gamma, k);
    if (linear) time_weight = tableau.time_weights[stage];
  };
  const auto shared = [&] {
    if (family == Family::esdirk) {
      if_(is_implicit, [&] {
        const Value scale = from.h * tableau.gamma;
        equations_.linearize(point, from.at(fraction), scale).matrix.solve_transposed(weights);
        weights.fill([&](const Index& i) { return weights[i] / scale; });
      });
    }
    if (linear) {
      linear->matrix.solve_transposed(weights);
      // The stage also depends on the start through the Jacobian and the derivative by time there.
      const Function linear_part = [&](const Values& u, const Values& p, const Moment& at) {
        return Equations::along(f, u, p, at, k.values(), time_weight * from.h).second;
      };
      const auto [of_state, of_time] = pull(linear_part, from.u.values(), from.at(0), weights.values());
      for (int i = 0; i < given.u.size(); ++i)
        given.u.set(i, given.u[i] + where(isfinite(of_state[i]), of_state[i], 0));
      given.t += of_time;
      given.h += weights.dot([&](const Index& i) {
        return equations_.mass_times(k, i) / (tableau.gamma * from.h * from.h) +
               time_weight * linear->time_derivative[i];
      });
    } else {
      given.h += weights.dot([&](const Index& i) { return k[i]; });
      weights.fill([&](const Index& i) { return weights[i] * from.h; });
    }
    const auto [of_point, of_time] = pull(f, point.values(), from.at(fraction), weights.values());
    gradient.assign(of_point);
    given.u.add(1, gradient);
    given.t += of_time;
    given.h += fraction * of_time;
  };
  const auto after = [&](std::size_t turn) {
    const std::size_t stage = stage_of(turn);
    for (std::size_t j = 0; j < tableau.a[stage].size(); ++j) {
      if (tableau.a[stage][j] != 0) given.k[j].add(tableau.a[stage][j], gradient);
    }
    if (!linear) return;
    gradient.fill([&](const Index& i) { return equations_.mass_times(weights, i, true) / from.h; });
    for (std::size_t j = 0; j < stage; ++j) {
      given.k[j].add(tableau.coupling[stage][j], gradient);
      given.h -= tableau.coupling[stage][j] / from.h * gradient.dot([&](const Index& i) { return step.k[j][i]; });
    }
  };
  in_turn(equations_.unrolls_stages && !tableau.is_implicit(), 0, given.k.size(), before, shared, after);
}

/// A step with no implicit part is just a function of its start.
void Adjoint::undo_whole(Gathered& given, const Origin& from) {
  const std::size_t n = static_cast<std::size_t>(program_.states);
  const Values fixed = p_.size() > 0 ? Values() : equations_.parameters();
  const auto stages = [&](const Values& x) {
    const Equations unrolled = equations_.unrolled_with(p_.size() > 0 ? part_of(x, n + 2, p_.size()) : fixed);
    Vector u = unrolled.vector(), slope = unrolled.vector();
    u.assign(x);
    const Origin again(unrolled, u, slope, from.stride, from.stages, Origin::Drift{x[n], x[n + 1]});
    if (unrolled.tableau.reuses_slope()) unrolled.slope(u, again.at(0), slope);
    const Step step = take_step(again, std::nullopt);
    Values all;
    for (const Vector& k : step.k) {
      for (const Value& each : k.values()) all.push_back(each * step.scale);
    }
    return all;
  };
  Values cotangent;
  for (const Vector& k : given.k) cotangent = joined(cotangent, k.values());
  const Value zero = equations_.number(0);
  const Values gradient =
      vjp(stages, joined(joined(from.u.values(), {zero, zero}), moving_parameters()), cotangent).second;
  given.u.add(gradient);
  given.t += gradient[n];
  given.h += gradient[n + 1];
  add_to_parameters(gradient.begin() + static_cast<std::ptrdiff_t>(n) + 2);
}

void Adjoint::undo_step(const Vector& u, const Passage& passage, const SavesPassed& saves) {
  const auto pass_over = [&] {
    for (const Value& fired : passage.fired) events_ -= fired.astype(i32);
  };
  const auto undo = [&] {
    const Tableau& tableau = equations_.tableau;
    const Stride<Traced>& stride = passage.stride;
    Vector slope = equations_.vector();
    const Origin from(equations_, u, slope, stride, passage.stages);
    if (tableau.reuses_slope()) equations_.slope(u, from.at(0), slope);
    Step step = take_step(from, std::nullopt);
    std::optional<Dense> dense;
    if (program_.has_crossings() || !program_.saves_at_end) dense.emplace(from, step);
    Gathered given{equations_.vector(), equations_.vectors(step.k.size()), equations_.number(0), equations_.number(0)};
    given.u.clear();
    for (Vector& k : given.k) k.clear();

    Vector there = equations_.vector();
    program_.has_crossings() ? there.assign(dense->at(passage.fraction)) : there.assign(step.next);
    undo_events(there, passage);
    if (program_.saves_at_end) {
      if_(saves.after > saves.before, [&] {
        const auto [cotangent, of_time] = undo_save(0, there);
        u_.add(1, cotangent);
        time_ += of_time;
      });
    }
    Value of_end = time_;
    if (program_.has_crossings()) {
      if_(passage.crossing >= 0, [&] { undo_crossing(*dense, there, passage); });
      const Value of_fraction = gather(given, *dense, passage.fraction, u_);
      of_end = where(passage.crossing >= 0, 0, of_end + of_fraction);
    } else {
      given.u.assign(u_);
      for (std::size_t j = 0; j < tableau.b.size(); ++j) given.k[j].add(tableau.b[j], u_);
    }
    if (!program_.saves_at_end) {
      for_(saves.after - 1, saves.before - 1, -1, [&](const Value& passed) {
        const Instant<Value> due = saves_.time(passed);
        const Value fraction = where(due.since(stride.end) == 0, 1, due.since(stride.start) / stride.length);
        const auto [cotangent, of_time] = undo_save(passed, dense->at(fraction));
        add_to_time(Slot::saves, saves_.position(passed), of_time + gather(given, *dense, fraction, cotangent));
      });
    }
    tableau.family == Family::chebyshev || tableau.is_stochastic() ? undo_whole(given, from)
                                                                   : undo_stages(given, from, step);

    u_.assign(given.u);
    of_end += given.h;
    time_ = given.t - given.h;
    if_(stride.share != 0, [&] {
      if_(
          passage.stop >= 0, [&] { add_to_time(Slot::stops, passage.stop, stride.share * of_end); },
          [&] { t1_ += stride.share * of_end; });
    });
    if (program_.is_dyadic()) time_ += (1 - stride.share) * of_end;
    if (!program_.adaptive) t0_ += (1 - stride.share) * of_end;
  };
  if_(has_cotangent(passage, saves), undo, pass_over);
}

void Adjoint::finish(const Passage& passage, const Moment& at, const Value& saves_passed, const Value& is_known) {
  if (program_.changes_parameters()) *equations_.held_parameters = equations_.load_parameters();
  if_(has_cotangent(passage, {0, saves_passed}), [&] {
    Vector given = equations_.vector(), settled = equations_.vector();
    given.fill([&](const Index& i) { return equations_.input(Slot::u0, {i.value()}); });
    settled.assign(given);
    equations_.settle(settled, at);
    undo_events(settled, passage);
    for_(saves_passed - 1, -1, -1, [&](const Value& passed) {
      if_(saves_.time(passed).since(equations_.bounds.t0) == 0, [&] {
        const auto [cotangent, of_time] = undo_save(passed, settled);
        u_.add(1, cotangent);
        add_to_time(saves_.slot(), saves_.position(passed), of_time);
      });
    });
    if (program_.mass == Mass::singular) undo_settling(given, at);
  });
  const auto store = [&](Slot slot, const Values& index, const Value& gradient) {
    if (arguments_.derivative(slot))
      equations_.element(arguments_.derivative(slot), index) = where(is_known, gradient, not_a_number);
  };
  equations_.each_state([&](const Index& i) { store(Slot::u0, {i.value()}, u_[i]); });
  each(p_.unrolled(), 0, p_.size(), [&](const Index& i) { store(Slot::p, {i.value()}, p_[i]); });
  store(Slot::span, {0, 0}, t0_ + time_);
  store(Slot::span, {1, 0}, t1_);
}

}  // namespace weft::ode
