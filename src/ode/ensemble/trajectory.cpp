#include "ode/ensemble/trajectory.hpp"

#include "ode/chebyshev.hpp"

namespace weft::ode {
namespace {

/// From -1 to 1, with no pattern that a Jacobian is likely to share.
Value irregular(const Equations& equations, const Index& i) {
  const Value turns = equations.number(i.value()) * 0.6180339887 + 0.3;
  return 2 * (turns - floor(turns)) - 1;
}

}  // namespace

Passage::Passage(const Equations& equations)
    : program(equations.program),
      stride{equations.bounds.t0, equations.bounds.t0, equations.number(0), equations.number(0), equations.number(0),
             equations.number(0), Value(0, i32),       Value(0, i32),       Value(0, i32)},
      stages(0, i32),
      stop(-1, i32),
      fraction(equations.number(1)),
      crossing(-1, i32),
      fired(program.events.size(), Value(false, boolean)),
      event_time(equations.number(0)),
      settled(false, boolean),
      settled_at{event_time, event_time} {}

void Passage::visit(const std::function<void(Value&)>& each) {
  const auto visit_if = [&](bool is_used, std::initializer_list<Value*> fields) {
    for (Value* field : fields) {
      if (is_used) each(*field);
    }
  };
  visit_if(true,
           {&stride.start.high, &stride.start.low, &stride.length, &stride.earliest, &stride.latest, &stride.share});
  visit_if(!program.saves_at_end || program.has_crossings(), {&stride.end.high, &stride.end.low});
  visit_if(program.tableau->is_stochastic(), {&stride.root, &stride.level, &stride.index});
  visit_if(program.tableau->family == Family::chebyshev, {&stages});
  visit_if(program.has_stops, {&stop});
  visit_if(program.has_crossings(), {&fraction, &crossing});
  visit_if(!fired.empty(), {&event_time});
  visit_if(program.mass == Mass::singular, {&settled, &settled_at.t, &settled_at.rest});
  for (Value& flag : fired) each(flag);
}

void affect(Equations& equations, std::size_t event, Vector& u, const Value& t) {
  const Program::Handler& handler = equations.program.handlers[event];
  const Values state = u.values(), p = equations.parameters();
  if (handler.affect) u.assign(equations.function(*handler.affect)(state, p, {t, 0}));
  if (handler.affect_parameters)
    *equations.held_parameters = equations.function(*handler.affect_parameters)(state, p, {t, 0});
}

Trajectory::Trajectory(Equations& equations)
    : numbers{equations.program.type},
      scheme(equations.program),
      bounds(equations.bounds),
      u(equations.vector()),
      saves(equations),
      stops(equations, Slot::stops),
      events_fired(0, i32),
      last(equations),
      equations_(equations),
      program_(equations.program),
      slope_(equations.vector()),
      drift_(equations.number(0)),
      radius_(drift_) {
  if (equations.tableau.family == Family::chebyshev) stiffest_.emplace(equations.vector());
}

void Trajectory::load() {
  u.fill([&](const Index& i) { return equations_.input(Slot::u0, {i.value()}); });
  saves.start();
  stops.go_to(0);
  events_fired = 0;
  drift_ = equations_.tangent(equations_.input(Slot::span, {0, 0}));
  radius_ = 0;
  if (stiffest_) stiffest_->fill([&](const Index& i) { return irregular(equations_, i); });
}

Value Trajectory::is_limited_by_stop() const {
  return program_.has_stops ? stops.due().since(bounds.t1) < 0 : Value(false, boolean);
}

Value Trajectory::drift_at_end(const Stride<Traced>& stride) const {
  const auto of_span = [&](int end) { return equations_.tangent(equations_.input(Slot::span, {end, 0})); };
  Value of_limit = of_span(1);
  if_(is_limited_by_stop(), [&] { of_limit = stops.drift(); });
  const Value otherwise = program_.is_dyadic() ? drift_ : program_.adaptive ? numbers.real(0) : of_span(0);
  return otherwise + stride.share * (of_limit - otherwise);
}

Origin Trajectory::origin(const Stride<Traced>& stride) const {
  std::optional<Origin::Drift> drift;
  if (equations_.has_tangents()) {
    const Value zero = numbers.real(0);
    drift.emplace(Origin::Drift{equations_.with_tangent(zero, drift_),
                                equations_.with_tangent(zero, drift_at_end(stride) - drift_)});
  }
  const Value stages =
      stiffest_ ? Chebyshev<Traced>::stages_for(stride.length * radius_, Chebyshev<Traced>::most_stages(program_))
                : Value(0, i32);
  return {equations_, u, slope_, stride, stages, drift};
}

Moment Trajectory::moment(const Instant<Value>& time, const Value& drift) const {
  return {equations_.with_tangent(equations_.direction * time.high, drift),
          equations_.with_tangent(equations_.direction * time.low, 0)};
}

void Trajectory::settle(const Stride<Traced>& here) {
  if (program_.mass != Mass::singular) return;
  last.settled = true;
  last.settled_at = origin(here).at(0);
  equations_.settle(u, last.settled_at);
}

Value Trajectory::refresh(const Stride<Traced>& here) {
  equations_.slope(u, origin(here).at(0), slope_);
  return slope_.is_finite();
}

std::pair<Value, Value> Trajectory::norms() const {
  const auto of = [&](const Vector& x) { return equations_.error_norm([&](const Index& i) { return x[i]; }, u, u); };
  return {of(u), of(equations_.tableau.is_stochastic() ? u : slope_)};
}

/// The power method, which goes on from where it last stopped, with a little of every direction mixed in.
void Trajectory::estimate_radius(const Moment& at) {
  constexpr int most_rounds = 50;
  Vector& x = *stiffest_;
  Value rounds(0, i32), going(true, boolean);
  while_([&] { return going; },
         [&] {
           x.fill([&](const Index& i) { return x[i] + 1e-2 / std::sqrt(x.size()) * irregular(equations_, i); });
           const auto length = [&] { return sqrt(x.dot([&](const Index& i) { return x[i]; })); };
           const Value before = length();
           x.assign(Equations::along(equations_.function(*program_.f), u.values(), equations_.parameters(), at,
                                     x.values(), 0)
                        .second);
           const Value after = length(), is_usable = after > 0 && isfinite(after);
           x.fill([&](const Index& i) { return equations_.with_tangent(where(is_usable, x[i] / after, 0), 0); });
           const Value estimate =
               equations_.with_tangent(where(is_usable, Chebyshev<Traced>::margin * after / before, 0), 0);
           rounds += 1;
           going = abs(estimate - radius_) > 0.01 * estimate && rounds < most_rounds;
           radius_ = estimate;
         });
}

Value Trajectory::longest_step(const Stride<Traced>& here) {
  const Moment at = origin(here).at(0);
  Value longest = equations_.arguments.tables.empty() ? numbers.real(infinity) : equations_.time_to_next_point(u, at);
  if (stiffest_) {
    estimate_radius(at);
    longest = smaller(Chebyshev<Traced>::reach(Chebyshev<Traced>::most_stages(program_)) / radius_, longest);
  }
  return equations_.with_tangent(longest, 0);
}

Step Trajectory::attempt(const Stride<Traced>& stride, const Value& is_interpolated) {
  return take_step(origin(stride), is_interpolated);
}

void Trajectory::interpolate(const Stride<Traced>& stride, Step& step,
                             const std::function<void(const Dense&)>& use) const {
  const Origin from = origin(stride);
  use(Dense(from, step));
}

void Trajectory::take(const Stride<Traced>& stride, const Step& step) {
  last.stride = stride;
  last.stages = origin(stride).stages;
  last.stop = where(is_limited_by_stop(), stops.position(stops.passed()), -1);
  last.settled = false;
  for (Value& flag : last.fired) flag = false;
  drift_ = drift_at_end(stride);
  u.assign(step.next);
  if (equations_.tableau.reuses_slope()) slope_.assign(step.k[equations_.tableau.stages - 1]);
}

// The time of a crossing moves so that its condition stays 0.
void Trajectory::take(const Stride<Traced>& stride, const Step& step, const Dense& dense,
                      const Crossings<Traced>::Search& search) {
  const Value h = dense.from.h;
  const Value still = equations_.with_tangent(search.fraction, -(drift_ + search.fraction * equations_.tangent(h)) / h);
  Vector there = dense.at(still);
  last.fraction = search.fraction;
  last.crossing = -1;
  Value delay = numbers.real(0);
  for (auto watch = search.watches.rbegin(); watch != search.watches.rend(); ++watch)
    last.crossing = where(watch->crossed, static_cast<int>(watch->event), last.crossing);
  if (equations_.has_tangents()) {
    if_(search.found, [&] {
      const Vector velocity = dense.velocity(search.fraction);
      const Moment at = moment(stride.at(search.fraction), 0);
      for (const Crossings<Traced>::Watch& watch : search.watches) {
        if_(last.crossing == watch.event, [&] {
          const auto [value, rate] =
              Equations::along(equations_.function(program_.handlers[watch.event].condition), there.values(),
                               equations_.parameters(), at, velocity.values(), 1);
          const Value change = equations_.tangent(value[0]);
          delay = where(change == 0, 0, -change / rate[0]);
        });
      }
      there.fill([&](const Index& i) {
        return equations_.with_tangent(there[i], equations_.tangent(there[i]) + velocity[i] * delay);
      });
    });
  }
  take(stride, step);
  if_(search.found, [&] {
    u.assign(there);
    drift_ = equations_.with_tangent(delay, 0);
  });
}

// Its loop is the same in every work item, and its weights are the same in every round.
Value Trajectory::burst(int count, const std::function<Stride<Traced>(const Value&)>& stride_of) {
  Vector state = equations_.vector(), slope = equations_.vector();
  state.assign(u);
  slope.assign(slope_);
  for_(0, count, [&](const Value& i) {
    const Stride<Traced> stride = stride_of(i);
    const Step step = take_step({equations_, state, slope, stride, 0}, std::nullopt);
    state.assign(step.next);
    if (equations_.tableau.reuses_slope()) slope.assign(step.k.back());
  });
  const Value is_healthy = state.is_finite();
  if_(is_healthy, [&] {
    u.assign(state);
    slope_.assign(slope);
  });
  return is_healthy;
}

void Trajectory::save(const Dense& dense, const Value& fraction) {
  const Value h = dense.from.h;
  saves.record(
      dense.at(equations_.with_tangent(fraction, (saves.drift() - drift_ - fraction * equations_.tangent(h)) / h)));
}

std::vector<Value> Trajectory::conditions(const Stride<Traced>& stride, const Dense& dense,
                                          const Value& fraction) const {
  const Values state = dense.at(fraction).values(), p = equations_.parameters();
  const Moment at = moment(stride.at(fraction), 0);
  std::vector<Value> all;
  for (std::size_t i = 0; i < program_.events.size(); ++i) {
    if (!program_.events[i].is_discrete)
      all.push_back(equations_.with_tangent(equations_.function(program_.handlers[i].condition)(state, p, at)[0], 0));
  }
  return all;
}

Value Trajectory::rate(std::size_t event, const Stride<Traced>& stride, const Dense& dense) const {
  const Function condition = equations_.function(program_.handlers[event].condition);
  const Values velocity = dense.velocity(numbers.real(0)).values();
  return Equations::along(condition, u.values(), equations_.parameters(), moment(stride.start, 0), velocity, 1)
             .second[0] *
         dense.from.h;
}

Value Trajectory::condition(std::size_t event, const Value& time) const {
  return equations_.function(program_.handlers[event].condition)(u.values(), equations_.parameters(),
                                                                 moment({time, numbers.real(0)}, 0))[0];
}

void Trajectory::apply(std::size_t event, const Value& time) {
  const Value t = moment({time, numbers.real(0)}, drift_).t;
  last.fired[event] = true;
  last.event_time = t;
  affect(equations_, event, u, t);
  const Arguments& given = equations_.arguments;
  if (const std::optional<Ref>& times =
          given[Slot::event_times] ? given[Slot::event_times] : given.derivative(Slot::event_times)) {
    if_(events_fired < times->extent(1), [&] {
      equations_.output(Slot::event_times, {events_fired}, t);
      equations_.output(Slot::event_indices, {events_fired}, static_cast<int>(event));
    });
  }
  events_fired += 1;
}

void Trajectory::finish(const Solver<Trajectory>& solver) {
  saves.finish();
  equations_.output(Slot::status, {}, solver.status());
  equations_.output(Slot::steps, {}, solver.steps());
  equations_.output(Slot::event_count, {}, events_fired);
  equations_.output(Slot::t_final, {}, moment(solver.now(), drift_).t);
  equations_.each_state([&](const Index& i) { equations_.output(Slot::u_final, {i.value()}, u[i]); });
}

void Trajectory::visit(const std::function<void(Value&)>& each_value, const std::function<void(Vector&)>& each_vector) {
  each_vector(u);
  if (equations_.tableau.reuses_slope()) each_vector(slope_);
  if (stiffest_) each_vector(*stiffest_);
  for (Value* field : {&events_fired, &radius_}) each_value(*field);
  for (Value& each : saves.folded) each_value(each);
  for (std::size_t i = 0; program_.changes_parameters() && i < equations_.held_parameters->size(); ++i)
    each_value((*equations_.held_parameters)[i]);
}

}  // namespace weft::ode
