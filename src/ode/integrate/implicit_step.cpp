// The steps of the stiff methods. Each stage is found with no derivative, and then given the one that its equation
// implies.
#include "ode/integrate/krylov.hpp"
#include "ode/integrate/step.hpp"

namespace weft::ode::large {
namespace {

/// Residuals, over the tolerance: of a stage, and of an estimate of the error.
constexpr double fine = 1e-3, rough = 0.05;

class Stepper {
 public:
  explicit Stepper(const Origin& from) : from_(from) {}

  Step rosenbrock() {
    Step step{{}, {}, 1};
    const Array time_derivative = dynamics_.by_time(from_.u, from_.time(0), from_.h());
    for (std::size_t i = 0; i < tableau_.stages && !has_failed_; ++i) {
      Array b =
          dynamics_.slope(i == 0 ? from_.u : (from_.u + weighted(tableau_.a[i], step.k)).eval(), time(tableau_.c[i]));
      if (i > 0) b = b + weighted(tableau_.coupling[i], step.k) / from_.h();
      if (tableau_.time_weights[i] != 0) b = b + tableau_.time_weights[i] * from_.h() * time_derivative;
      b = (scale_ * b).eval();
      const Array k = solve(first_, stop_gradient(b), goal_);
      step.k.push_back(is_followed_ ? first_.follow(k, b - k + scale_ * dynamics_.along(from_.u, start_, k)) : k);
    }
    return step;
  }

  Step esdirk() {
    Step step{{}, {from_.slope}, from_.h()};
    for (std::size_t i = 1; i < tableau_.stages && !has_failed_; ++i) {
      const Array base = (from_.u + step.scale * weighted(tableau_.a[i], step.k)).eval(), t = time(tableau_.c[i]);
      // A fixed step may be far too long to extrapolate over, which would lead to a false root. It starts from u.
      const Array guess = scheme_.adaptive ? step.k.back() : (from_.u - base) / scale_;
      Array k = iterate(stop_gradient(base).eval(), t, stop_gradient(guess).eval());
      if (is_followed_) {
        const Array point = base + scale_ * k;
        k = Linearization(dynamics_, point, t, scale_).follow(k, dynamics_.slope(point, t) - k);
      }
      step.k.push_back(k);
    }
    return step;
  }

  void finish(Step& step, Scrutiny scrutiny) {
    step.next = has_failed_ ? from_.u : (from_.u + step.scale * weighted(tableau_.b, step.k)).eval();
    if (scrutiny != Scrutiny::none && !has_failed_) {
      Array error = step.scale * weighted(tableau_.error, step.k);
      // The plain estimate is far too large in stiff components. Hairer and Wanner (1996), IV.8, filter it so.
      if (tableau_.family == Family::esdirk) error = solve(first_, error, rough);
      step.error = dynamics_.error_norm(error, from_.u, step.next);
      if (step.error <= 1) check_defects(step, scrutiny);
    }
    if (has_failed_) step.error = is_finite_ ? halves_the_step : not_a_number;
  }

 private:
  Array time(double fraction) const { return dynamics_.number(from_.time(fraction)); }

  Array solve(const Linearization& linear, const Array& b, double goal) {
    if (std::optional<Array> x = linear.solve(b, goal)) return *x;
    has_failed_ = true;
    is_finite_ = is_finite_ && dynamics_.is_finite(b);
    return b;
  }

  /// Newton's iteration for the `k` that is the slope at `base + scale * k`.
  Array iterate(const Array& base, const Array& t, Array k) {
    // Norms are squared. A fixed step has no estimate to catch what is left, so it goes on until rounding stops it.
    const double goal = scheme_.adaptive ? 1e-4 : 0, acceptable = scheme_.adaptive ? goal : 1;
    const Dynamics constant = dynamics_.frozen();
    double change = infinity;
    for (int round = 0; round < (scheme_.adaptive ? 8 : 40) && !has_failed_; ++round) {
      const Array point = (base + scale_ * k).eval();
      const Array correction = solve({constant, point, t, scale_}, scale_ * (constant.slope(point, t) - k), goal_);
      k = (k + correction / scale_).eval();
      const double last = std::exchange(change, constant.error_norm(correction, point, point));
      if (!(change > goal && (change < last || (scheme_.adaptive ? round < 2 : change > acceptable)))) break;
    }
    has_failed_ = has_failed_ || !(change <= acceptable);
    return k;
  }

  /// As for an ensemble's step, whose code gives the reasons. The solves here are rough, so a turn must be larger to
  /// count.
  void check_defects(Step& step, Scrutiny scrutiny) {
    const Dense dense(from_, step);
    const auto defect_at = [&](double fraction) {
      return (scale_ * (dynamics_.slope(dense.at(fraction).eval(), time(fraction)) - dense.velocity(fraction))).eval();
    };
    const auto count = [&](const Array& error, double weight) {
      step.error = larger(step.error, dynamics_.error_norm(error, from_.u, step.next) * weight * weight);
    };
    const auto holds = [&](const Array& anywhere) { return dynamics_.total(any(anywhere).astype(f32)) > 0; };
    const Array defect = defect_at(1), tolerance = dynamics_.tolerance(from_.u, step.next);
    const Linearization last(dynamics_, step.next, time(1), scale_);
    if (tableau_.family == Family::esdirk) count(solve(last, step.scale * weighted(tableau_.error, step.k), rough), 1);
    if (const std::optional<std::size_t> stage = tableau_.overshoot()) {
      if (const double held = from_.stride.held_back(tableau_.c[*stage]); held > 0) {
        const Array missed = dynamics_.slope(step.next, time(1 - held)) - dynamics_.slope(step.next, time(1));
        count(solve(last, from_.h() * tableau_.b[*stage] * missed, rough), 1);
      }
    }
    const Array by_new = weft::abs(solve(last, defect, rough));
    const Array by_old = weft::abs(solve(first_, defect, rough)) + rough * tolerance;
    count(by_new, 0.1);
    const Array change = step.next - from_.u;
    const Array has_slipped = by_new > maximum(2 * by_old, 0.1 * weft::abs(change)) && weft::abs(defect) > tolerance;
    const Array has_turned = real(conj(from_.u) * step.next) < 0 && step.scale * real(conj(step.k[0]) * change) < 0 &&
                             weft::abs(change) > tolerance;
    if (holds(has_slipped || has_turned)) step.error = larger(step.error, halves_the_step);
    if (step.error > 1 || (scrutiny != Scrutiny::throughout && !holds(by_new > 8 * by_old))) return;
    for (const double fraction : {0.3, 0.7}) {
      const Array within = defect_at(fraction);
      for (const Linearization* each : {&first_, &last}) count(solve(*each, within, rough), 1);
    }
  }

  const Origin& from_;
  const Dynamics& dynamics_ = from_.dynamics;
  const Scheme& scheme_ = dynamics_.setting().scheme;
  const Tableau& tableau_ = dynamics_.tableau();
  const double scale_ = from_.h() * tableau_.gamma, goal_ = scheme_.adaptive ? fine : 0;
  const bool is_followed_ = weft::detail::is_transformed({from_.u}) || weft::detail::is_transformed(dynamics_.captured);
  const Array start_ = time(0);
  const Linearization first_{dynamics_, from_.u, start_, scale_};
  bool has_failed_ = false, is_finite_ = true;
};

}  // namespace

Step implicit_step(const Origin& from, Scrutiny scrutiny) {
  Stepper stepper(from);
  Step step = from.dynamics.tableau().family == Family::rosenbrock ? stepper.rosenbrock() : stepper.esdirk();
  stepper.finish(step, scrutiny);
  return step;
}

}  // namespace weft::ode::large
