// Reverse mode through a trajectory's steps, one at a time.
#pragma once

#include "ode/ensemble/trajectory.hpp"

namespace weft::ode {

/// How many saves a trajectory had passed before a step and after it.
struct SavesPassed {
  Value before, after;
};

/// The cotangents of the state, the parameters, the time and a reduction, as they go back from the trajectory's end.
class Adjoint {
 public:
  Adjoint(Equations& equations, const Recorder& saves);

  /// Takes those of the final results.
  void start(const Value& events_fired);
  /// Goes back through a step that began at `u`, with the equations' parameters as they were then.
  void undo_step(const Vector& u, const Passage& passage, const SavesPassed& saves);
  /// Goes back through what happened at t0, and stores the gradients, or else NaN.
  void finish(const Passage& passage, const Moment& at, const Value& saves_passed, const Value& is_known);

 private:
  /// The cotangents that a step is given: of its starting state, its stages times their scale, its time and its `h`.
  struct Gathered {
    Vector u;
    std::vector<Vector> k;
    Value t, h;
  };

  /// Gives the gradient for `u` and for the time, and adds that for the parameters.
  std::pair<Values, Value> pull(const Function& f, const Values& u, const Moment& at, const Values& cotangent);
  Values moving_parameters() const;
  void add_to_parameters(Values::const_iterator first);
  void add_to_time(Slot slot, const Value& position, const Value& cotangent);
  Value has_cotangent(const Passage& passage, const SavesPassed& saves) const;
  Value cotangent_of_event_time(const Value& number) const;

  void undo_settling(const Vector& u, const Moment& at);
  void undo_events(const Vector& before, const Passage& passage);
  void undo_crossing(const Dense& dense, const Vector& there, const Passage& passage);
  /// Gives the cotangent of the state that was saved after so many others, and that of its time.
  std::pair<Vector, Value> undo_save(const Value& passed, const Vector& u);
  /// For the state at a fixed time within the step. Gives the cotangent of that time.
  Value gather(Gathered& to, const Dense& dense, const Value& fraction, const Vector& cotangent) const;
  void undo_stages(Gathered& given, const Origin& from, const Step& step);
  void undo_whole(Gathered& given, const Origin& from);

  Equations& equations_;
  const Program& program_;
  const Arguments& arguments_;
  const Recorder& saves_;
  Vector u_;
  /// Empty unless their gradient is wanted, or events change them.
  Vector p_;
  Values folded_;
  Value time_, t0_, t1_;
  Value events_;
};

}  // namespace weft::ode
