// One trajectory's equations, as the kernel sees them.
#pragma once

#include "ode/ensemble/lu.hpp"
#include "ode/ensemble/program.hpp"
#include "ode/pace.hpp"

namespace weft::ode {

/// A time as the user's functions see it, and what that lacks of the true one, which a Table takes in.
struct Moment {
  Value t, rest;
};

using Function = std::function<Values(const Values& u, const Values& p, const Moment& at)>;

/// A matrix `mass / scale - jacobian`, factored, and what else one point's derivatives give.
struct Linearization {
  Lu matrix;
  Vector slope;
  Vector time_derivative;
};

class Equations {
 public:
  Equations(const Program& solved, const Arguments& given, const Value& its_row);

  /// Makes them those of another trajectory.
  void move_to(const Value& next_row);
  /// The same with these parameters, and with vectors that are Values whatever their size.
  Equations unrolled_with(const Values& p) const;

  Vector vector() const { return {program.states, program.type, unrolled}; }
  std::vector<Vector> vectors(std::size_t count) const;
  void each_state(const std::function<void(const Index&)>& body) const { each(unrolled, 0, program.states, body); }
  Value number(const Value& value) const { return value.astype(program.type); }

  /// The trajectory's element of an array, which may have no axis for the trajectories.
  Ref::Element element(const std::optional<Ref>& array, const Values& index) const;
  /// The same, or 0 if there is no such array.
  Value element_or_zero(const std::optional<Ref>& array, const Values& index) const;
  /// An input, with its tangent.
  Value input(Slot slot, const Values& index) const;
  /// Stores an output and its tangent, where the launch has arrays for them.
  void output(Slot slot, const Values& index, const Value& value) const;
  /// Time number `position` of an input.
  Instant<Value> instant(Slot slot, const Value& position) const;

  // Outside forward mode there are no tangents.
  Value with_tangent(const Value& x, const Value& tangent) const { return tangents_ ? tangents_->with(x, tangent) : x; }
  Value tangent(const Value& x) const { return tangents_ ? tangents_->of(x) : number(0); }
  bool has_tangents() const { return tangents_.has_value(); }

  Values parameters() const { return held_parameters ? *held_parameters : load_parameters(); }
  Values load_parameters() const;
  Value initial_of_reduction(int i) const { return (*arguments[Slot::settings])(2 * program.states + i); }

  /// One of the user's, with its tables.
  Function function(const RecordedFunction& recorded) const;
  void evaluate(const RecordedFunction& recorded, const Vector& u, const Moment& at, Vector& out) const;
  void slope(const Vector& u, const Moment& at, Vector& out) const { evaluate(*program.f, u, at, out); }
  /// The derivative of `f` along a change of the state and of the time.
  static std::pair<Values, Values> along(const Function& f, const Values& u, const Values& p, const Moment& at,
                                         const Values& du, const Value& dt);
  /// How long it is until `f` next reads a Table at one of its points.
  Value time_to_next_point(const Vector& u, const Moment& at) const;

  /// With `of_constraints`, `f` is projected on the equations that have no derivative.
  Linearization linearize(const Vector& u, const Moment& at, const Value& scale, bool of_constraints = false) const;
  /// Row `i` of the mass matrix, or of its transpose, times `x`.
  Value mass_times(const Vector& x, const Index& i, bool transposed = false) const;
  void project_on_constraints(Vector& x) const;
  /// Solves the constraints, and leaves `mass * u` as it is. Where Newton's iteration fails, it changes nothing.
  void settle(Vector& u, const Moment& at) const;

  /// The error that state `i` may have, at the larger of two values of it.
  Value tolerance(const Index& i, const Value& a, const Value& b) const;
  /// The mean square, as f32, of `error` in units of the tolerance at `a` and `b`.
  Value error_norm(const std::function<Value(const Index&)>& error, const Vector& a, const Vector& b) const;

  const Program& program;
  const Arguments& arguments;
  const Tableau& tableau;
  bool unrolled;
  /// Whether each stage has its own copy of `f`.
  bool unrolls_stages;
  Value row;
  /// 1 or -1.
  Value direction;
  Bounds<Traced> bounds;
  /// Where they are few, or events change them.
  std::optional<Values> held_parameters;

 private:
  void load_span();
  Value matrix_entry(int which, const Index& i, const Index& j) const;
  Value finite_or_zero(const Value& x) const;

  std::optional<weft::detail::Tangents> tangents_;
  Values held_tolerances_;  // where they are few
};

}  // namespace weft::ode
