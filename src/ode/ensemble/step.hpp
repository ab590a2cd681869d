// One step of any method, and the solution within it.
#pragma once

#include "ode/ensemble/equations.hpp"

namespace weft::ode {

/// Where a step starts.
struct Origin {
  /// Zeros, whose derivatives are those of its starting time and of `h`.
  struct Drift {
    Value t, h;
  };

  Origin(const Equations& its_equations, const Vector& state, const Vector& its_slope, const Stride<Traced>& times,
         const Value& its_stages, const std::optional<Drift>& its_drift = {});

  /// The time of a stage, at a fraction of the step.
  Moment at(const Value& fraction) const;

  const Equations& equations;
  const Vector& u;
  const Vector& slope;  // if the method reuses it
  const Stride<Traced>& stride;
  Value stages;  // of rkc
  std::optional<Drift> drift;
  Value h;  // negative where time runs backwards
};

struct Step {
  Vector next;
  std::vector<Vector> k;
  /// What the tableau's weights are multiplied by.
  Value scale;
  /// From Equations::error_norm: the step is good if this is at most 1. A fixed step has 0 unless it failed.
  Value error;
};

/// `is_interpolated` says whether the error must cover the dense output too. Without it the step is known to be good.
Step take_step(const Origin& from, const std::optional<Value>& is_interpolated);

/// The same for the families of SDEs.
Step stochastic_step(const Origin& from);

/// The dense output of a step. Making it computes any stages that only it needs, so it must not outlive its block.
class Dense {
 public:
  Dense(const Origin& origin, Step& its_step);
  Dense(const Dense&) = delete;
  Dense& operator=(const Dense&) = delete;
  ~Dense();

  /// The state at a fraction of the step, and exactly the step's result at 1.
  Vector at(const Value& fraction) const;
  /// Its derivative by the time.
  Vector velocity(const Value& fraction) const;

  const Origin& from;
  Step& step;
};

}  // namespace weft::ode
