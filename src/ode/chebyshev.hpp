// The stages of the Runge-Kutta-Chebyshev method of Sommeijer, Shampine and Verwer (1998).
//
// With d_j the change of the state at stage j, d_0 = 0, d_1 = h first() f(u), and then
//   d_j = last d_(j-1) + before_last d_(j-2) + h (slope f(u + d_(j-1)) + first_slope f(u)).
#pragma once

#include "ode/scheme.hpp"

namespace weft::ode {

template <class Numbers>
class Chebyshev {
 public:
  using Real = typename Numbers::Real;
  using Int = typename Numbers::Int;

  struct Stage {
    Real last, before_last, slope, first_slope;
    /// The fraction of the step at which d_(j-1) holds.
    Real time;
  };

  /// Rounding errors grow with the square of the stages. A fixed step cannot shrink, so it may have more.
  static int most_stages(const Scheme& scheme) {
    return (scheme.type == f32 ? 100 : 1000) * (scheme.adaptive ? 1 : 10);
  }
  /// The estimate of the spectral radius is raised by this, since it approaches from below.
  static constexpr double margin = 1.2;

  /// The product of a step and the spectral radius up to which so many stages are stable.
  static constexpr double reach(double stages) { return (stages * stages - 2) / 1.54; }

  /// For a step that is `stiffness` times the inverse of the spectral radius.
  static Int stages_for(const Real& stiffness, int most) {
    return Numbers::integer(smaller(1 + sqrt(1 + 1.54 * stiffness), most));
  }

  Chebyshev(const Numbers& numbers, const Int& stages)
      : w0_(1 + 2 / (13 * numbers.real(stages) * numbers.real(stages))),
        w1_(w0_),
        older_{numbers.real(1), numbers.real(0), numbers.real(0)},
        old_{w0_, numbers.real(1), numbers.real(0)},
        b_older_(0.25 / (w0_ * w0_)),
        b_old_(b_older_),
        c_older_(numbers.real(0)),
        c_old_(c_older_) {
    Polynomial older = older_, old = old_;
    Int degree = Numbers::integer(1);
    while_([&] { return degree < stages; },
           [&] {
             advance(older, old);
             degree += 1;
           });
    w1_ = old.slope / old.curvature;
    c_old_ = b_old_ * w1_;
  }

  /// Before `next` is first called.
  Real first() const { return c_old_; }

  Stage next() {
    const Real a = 1 - b_old_ * old_.value;
    advance(older_, old_);
    const Real b = old_.curvature / (old_.slope * old_.slope), slope = 2 * w1_ * b / b_old_;
    const Stage stage{2 * w0_ * b / b_old_, -b / b_older_, slope, -a * slope, c_old_};
    c_old_ = stage.last * stage.time + stage.before_last * c_older_ + slope * (1 - a);
    c_older_ = stage.time;
    b_older_ = b_old_;
    b_old_ = b;
    return stage;
  }

 private:
  /// A Chebyshev polynomial at w0.
  struct Polynomial {
    Real value, slope, curvature;
  };

  void advance(Polynomial& older, Polynomial& old) const {
    const Polynomial next{2 * w0_ * old.value - older.value, 2 * (old.value + w0_ * old.slope) - older.slope,
                          4 * old.slope + 2 * w0_ * old.curvature - older.curvature};
    older = old;
    old = next;
  }

  Real w0_, w1_;
  Polynomial older_, old_;
  Real b_older_, b_old_, c_older_, c_old_;
};

}  // namespace weft::ode
