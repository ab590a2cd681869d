// One step of a large system. tableau.hpp has the formulas.
#pragma once

#include "ode/integrate/dynamics.hpp"

namespace weft::ode::large {

struct Origin {
  /// What `f` sees at a fraction of the step.
  double time(double fraction) const;
  double h() const { return dynamics.setting().direction * stride.length; }
  /// `h`, and the time of each stage.
  Array clock() const;

  Dynamics dynamics;
  /// The slope is empty if the method does not reuse one.
  Array u, slope;
  Stride<OnHost> stride;
  /// For `rkc`.
  std::int64_t stages;
};

struct Step {
  Array next;
  Arrays k;
  /// The factor of each `k`: h, or 1.
  double scale;
  /// As for Solver.
  double error = 0;
  /// For ReversibleStep::undo, if that took it.
  Arrays kept = {};
};

/// What is asked of a step's error.
enum class Scrutiny : std::uint8_t { none, at_end, throughout };

/// It has derivatives by the state and what the dynamics capture.
Step take_step(const Origin& from, Scrutiny scrutiny);

/// A stiff method's step.
Step implicit_step(const Origin& from, Scrutiny scrutiny);

/// From (u, slope, clock) to the next state and the k after the first, for an explicit method.
Arrays explicit_stages(const Routine& f, const Tableau& tableau, const Arrays& given, const Arrays& captured);

/// The squared error of such a step, summed over this rank's state. `given` goes on with `abstol` and `reltol`.
Array explicit_error(const Tableau& tableau, const Arrays& given, const Arrays& stages);

/// The sum of `weights[i] * terms[i]`. It is empty if no weight is other than 0.
Array weighted(const Tableau::Row& weights, const Arrays& terms);

/// The states within a step.
class Dense {
 public:
  Dense(const Origin& origin, const Step& its_step) : from(origin), step(its_step), k_(its_step.k) {}

  Array at(double fraction) const;
  Array velocity(double fraction) const;

  const Origin& from;
  const Step& step;

 private:
  Array combine(double fraction, bool is_derivative, double factor) const;

  /// With those that serve the dense output alone, once they are needed.
  mutable Arrays k_;
};

}  // namespace weft::ode::large
