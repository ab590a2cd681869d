// A trajectory's state in the kernel: the Model of solver.hpp.
#pragma once

#include "ode/ensemble/recorder.hpp"
#include "ode/ensemble/step.hpp"
#include "ode/solver.hpp"

namespace weft::ode {

/// What a step did, beside changing the state. Reverse mode keeps it.
struct Passage {
  explicit Passage(const Equations& equations);

  void visit(const std::function<void(Value&)>& each);

  const Program& program;
  Stride<Traced> stride;
  Value stages;
  /// The place among the stops of the limit that it had, or -1 for t1.
  Value stop;
  /// Where it ended, and the first event that crossed there, or -1.
  Value fraction, crossing;
  /// Whether each event fired, and the time that they saw.
  Values fired;
  Value event_time;
  /// Whether the algebraic states were solved for at its end, and at what time.
  Value settled;
  Moment settled_at;
};

/// Changes the state and the parameters as the event does.
void affect(Equations& equations, std::size_t event, Vector& u, const Value& t);

class Trajectory {
 public:
  using Numbers = Traced;

  explicit Trajectory(Equations& equations);

  void load();
  Value is_finite() const { return u.is_finite(); }
  static Value is_finite(const Step& step) { return step.next.is_finite(); }
  void settle(const Stride<Traced>& here);
  Value refresh(const Stride<Traced>& here);
  std::pair<Value, Value> norms() const;
  Value longest_step(const Stride<Traced>& here);

  Step attempt(const Stride<Traced>& stride, const Value& is_interpolated);
  void interpolate(const Stride<Traced>& stride, Step& step, const std::function<void(const Dense&)>& use) const;
  void take(const Stride<Traced>& stride, const Step& step);
  void take(const Stride<Traced>& stride, const Step& step, const Dense& dense,
            const Crossings<Traced>::Search& search);
  /// Takes fixed steps with no check between them, unless they end in a state that is not finite.
  Value burst(int count, const std::function<Stride<Traced>(const Value&)>& stride_of);

  void save(const Dense& dense, const Value& fraction);
  void save_here() { saves.record(u); }
  void miss() { saves.miss(); }

  std::vector<Value> conditions(const Stride<Traced>& stride, const Dense& dense, const Value& fraction) const;
  /// By the fraction of the step, at its start.
  Value rate(std::size_t event, const Stride<Traced>& stride, const Dense& dense) const;
  Value condition(std::size_t event, const Value& time) const;
  Value holds(std::size_t event, const Value& time) const { return condition(event, time); }
  void apply(std::size_t event, const Value& time);

  /// Stores all that is not stored yet.
  void finish(const Solver<Trajectory>& solver);

  /// All that a checkpoint must keep of it, beside the places of `saves` and `stops`.
  void visit(const std::function<void(Value&)>& each_value, const std::function<void(Vector&)>& each_vector);

  const Traced numbers;
  const Scheme& scheme;
  const Bounds<Traced>& bounds;
  Vector u;
  Recorder saves;
  Schedule stops;
  Value events_fired;
  /// Of the last step, or else of the start.
  Passage last;

 private:
  Origin origin(const Stride<Traced>& stride) const;
  Moment moment(const Instant<Value>& time, const Value& drift) const;
  Value is_limited_by_stop() const;
  /// The tangent of the time at which the step ends.
  Value drift_at_end(const Stride<Traced>& stride) const;
  void estimate_radius(const Moment& at);

  Equations& equations_;
  const Program& program_;
  Vector slope_;
  /// The tangent of the present time.
  Value drift_;
  // Of rkc: the Jacobian's spectral radius, and the vector that it stretches most.
  Value radius_;
  std::optional<Vector> stiffest_;
};

}  // namespace weft::ode
