// One step of any method, and the solution within it.
#pragma once

#include "ode/system.hpp"

namespace weft::ode {

/// Where a step starts.
struct Origin {
  const Vector& u;
  const Vector& slope;  // if the method reuses it
  Value t;
  Value h;      // negative where time runs backwards
  Value count;  // of the steps before
};

struct Step {
  Vector next;
  std::vector<Vector> k;
  /// What the tableau's weights are multiplied by.
  Value scale;
  /// From System::error_norm: the step is good if this is at most 1. A fixed step has 0 unless its iteration failed.
  Value error;
};

Step take_step(const System& system, const Origin& from);

/// The same for the families of SDEs.
Step stochastic_step(const System& system, const Origin& from);

/// The dense output of a step. Making it computes any stages that only it needs, so it must not outlive its block.
class Dense {
 public:
  Dense(const System& system, const Origin& from, Step& step);
  Dense(const Dense&) = delete;
  Dense& operator=(const Dense&) = delete;
  ~Dense();

  /// The state at a fraction of the step, and exactly the step's result from 1 on.
  Vector at(const Value& fraction) const;

 private:
  const System& system_;
  const Origin& from_;
  Step& step_;
};

}  // namespace weft::ode
