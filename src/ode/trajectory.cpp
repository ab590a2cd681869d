#include "ode/trajectory.hpp"

#include <cmath>

#include "ode/events.hpp"
#include "ode/recorder.hpp"

namespace weft::ode {
namespace {

constexpr int running = -1;

/// Fixed steps with nothing to save, stop for or watch are taken so many at a time, and checked once.
constexpr int burst_steps = 20;

// The step's controller: Gustafsson (1991), ACM Transactions on Mathematical Software 17(4), 533-554.
constexpr double safety = 0.9, least_factor = 0.2, greatest_factor = 10, least_past_error = 1e-4;

Value larger(const Value& a, const Value& b) { return where(a > b, a, b); }  // `b` if `a` is NaN
Value smaller(const Value& a, const Value& b) { return where(a < b, a, b); }

Vector initial_state(const System& system) {
  Vector u = system.vector();
  u.fill([&](const Index& i) { return system.arguments.u0(system.row, i.value()); });
  return u;
}

class Trajectory {
 public:
  explicit Trajectory(const System& system)
      : system_(system),
        plan_(system.plan),
        given_(system.arguments),
        span_(system.span),
        u_(initial_state(system)),
        slope_(system.vector()),
        recorder_(system),
        events_(system, u_) {
    if (!plan_.options.tstops.empty()) stops_.emplace(system, Saves::listed, given_.stops);
  }

  void run() {
    start();
    const bool bursts = !plan_.adaptive && system_.unrolled && !plan_.tableau.is_implicit() && !events_.any();
    while_([&] { return status_ == running; },
           [&] {
             if (bursts) {
               while_([&] { return may_burst(); }, [&] { burst(); });
             }
             plan_.adaptive ? adaptive_step() : fixed_step();
             stop_if(elapsed_ >= span_.length, Status::success);
             stop_if(steps_ >= given_.max_steps, Status::max_steps);
           });
    finish();
  }

 private:
  void stop_if(const Value& condition, Status why) {
    status_ = where(status_ == running && condition, static_cast<int>(why), status_);
  }

  /// Where the next step must end at the latest.
  Value limit() const { return stops_ ? smaller(stops_->due(), span_.length) : span_.length; }
  Value shortest_step() const { return larger(elapsed_ * system_.epsilon, span_.length * 1e-30); }
  Origin origin(const Value& length) const {
    return {u_, slope_, span_.time(elapsed_), span_.direction * length, steps_};
  }

  void pass_stops() {
    if (stops_) while_([&] { return stops_->due() <= elapsed_; }, [&] { stops_->advance(); });
  }

  void start() {
    stop_if(!u_.is_finite() || !isfinite(span_.length), Status::not_finite);
    while_([&] { return recorder_.due() <= 0; },
           [&] { if_(recorder_.due() == 0, [&] { recorder_.record(u_); }, [&] { recorder_.miss(); }); });
    stop_if(span_.length == 0, Status::success);
    pass_stops();
    if (plan_.tableau.is_stochastic()) return;
    system_.slope(u_, span_.t0, slope_);
    stop_if(!slope_.is_finite(), Status::not_finite);
    if (plan_.adaptive) dt_ = larger(where(dt_ > 0, dt_, first_step()), shortest_step());
  }

  /// Hairer, Norsett and Wanner (1993), section II.4, less the trial step, which would be one more copy of `f`.
  Value first_step() const {
    const Value size = system_.error_norm([&](const Index& i) { return u_[i]; }, u_, u_);
    const Value speed = system_.error_norm([&](const Index& i) { return slope_[i]; }, u_, u_);
    const Value by_error = exp2((std::log2(1e-4) - log2(speed)) * (0.5 / (plan_.tableau.order + 1)));
    const Value fallback = span_.length * 1e-4, guess = system_.number(smaller(sqrt(size / speed), by_error));
    return where(size > 1e-10 && speed > 1e-10 && guess > 0, guess, fallback);
  }

  void adaptive_step() {
    // A step that would leave a sliver stretches to cover it.
    const Value clipped = elapsed_ + dt_ * 1.01 >= limit(), end = where(clipped, limit(), elapsed_ + dt_);
    const Value length = end - elapsed_;
    const Origin from = origin(length);
    Step step = take_step(system_, from);

    const Value accepted = step.error <= 1, log_error = log2(step.error);  // of the square
    const double gain = 0.5 / (plan_.tableau.error_order + 1);
    const Value proposed = safety * exp2(where(accepted, 0.4 * gain * past_error_, 0) - 0.7 * gain * log_error);
    const Value factor = system_.number(smaller(larger(proposed, least_factor), greatest_factor));
    past_error_ = where(accepted, larger(log_error, 2 * std::log2(least_past_error)), past_error_);
    // A step that was cut short says little against the length that was planned.
    dt_ = where(accepted && clipped, larger(length * factor, dt_), smaller(length, dt_) * factor);

    if_(accepted, [&] { accept(from, step, length, end); });
    const Value stalled = dt_ < shortest_step() && elapsed_ < span_.length;
    stop_if(stalled && isnan(step.error), Status::not_finite);
    stop_if(stalled, Status::step_too_small);
  }

  Value tick(const Value& count) const { return system_.number(count) * dt_; }
  /// Times this close are one, so that rounding adds no step.
  Value slack() const { return smaller(limit() * (4 * system_.epsilon), dt_ / 4); }

  /// Steps end on multiples of dt, which do not drift as a running sum does, and at the stops between them.
  void fixed_step() {
    const Value next_tick = tick(ticks_ + 1), clipped = next_tick >= limit() - slack();
    const Value end = where(clipped, limit(), next_tick);
    const Value length = where(on_tick_ && !clipped, dt_, end - elapsed_);
    const Origin from = origin(length);
    Step step = take_step(system_, from);
    stop_if(!step.next.is_finite(), Status::not_finite);
    stop_if(step.error != 0, Status::step_too_small);
    const Value near_tick = next_tick - slack();
    if_(status_ == running, [&] {
      accept(from, step, length, end);
      on_tick_ = elapsed_ >= near_tick;
      ticks_ += on_tick_.astype(i32);
    });
  }

  Value may_burst() const {
    return healthy_ && on_tick_ && given_.max_steps - steps_ > burst_steps &&
           tick(ticks_ + burst_steps) < smaller(recorder_.due(), limit() - slack());
  }

  /// Its loop is the same in every work item, and its weights are the same in every round.
  void burst() {
    Vector u = system_.vector(), slope = system_.vector();
    u.assign(u_);
    slope.assign(slope_);
    for_(0, burst_steps, [&](const Value& i) {
      const Step step = take_step(system_, {u, slope, span_.time(tick(ticks_ + i)), span_.direction * dt_, steps_ + i});
      u.assign(step.next);
      if (plan_.tableau.reuses_slope()) slope.assign(step.k.back());
    });
    healthy_ = u.is_finite();  // if not, single steps find where it went wrong
    if_(healthy_, [&] {
      u_.assign(u);
      slope_.assign(slope);
      ticks_ += burst_steps;
      steps_ += burst_steps;
      elapsed_ = tick(ticks_);
    });
  }

  /// Moves to `end`, or to an event before it, and saves what lies on the way.
  void accept(const Origin& from, Step& step, const Value& length, const Value& end) {
    Value reached = end;
    const auto save = [&](const Dense& dense) {
      while_(
          [&] { return recorder_.due() <= reached; },
          [&] { recorder_.record(dense.at(where(recorder_.due() < end, (recorder_.due() - elapsed_) / length, 1))); });
    };
    if (events_.any_continuous()) {
      const Dense dense(system_, from, step);
      const Value fraction = events_.locate(from, dense);
      reached = where(fraction < 1, smaller(elapsed_ + fraction * length, end), end);
      save(dense);
      u_.assign(dense.at(fraction));
    } else {
      if_(recorder_.due() <= end,
          [&] { plan_.saves == Saves::at_end ? recorder_.record(step.next) : save(Dense(system_, from, step)); });
      u_.assign(step.next);
    }
    if (plan_.tableau.reuses_slope()) slope_.assign(step.k.back());
    elapsed_ = reached;
    steps_ += 1;
    if (events_.any()) fire_events();
    pass_stops();
  }

  /// At a stop or at the end it is the very number that the user gave, so that an event can test for it.
  Value now() const {
    Value t = where(elapsed_ >= span_.length, span_.t1, span_.time(elapsed_));
    if (stops_) if_(stops_->due() == elapsed_, [&] { t = stops_->time(); });
    return t;
  }

  void fire_events() {
    const Value t = now();
    const Events::Outcome outcome = events_.fire(u_, t, elapsed_);
    if_(outcome.fired, [&] {
      stop_if(outcome.terminated, Status::terminated);
      stop_if(outcome.interval <= 16 * shortest_step(), Status::step_too_small);  // events that pile up at one time
      // Events that come ever faster need steps that do too.
      if (plan_.adaptive) dt_ = smaller(dt_, larger(outcome.interval, 256 * shortest_step()));
      if (plan_.tableau.reuses_slope()) system_.slope(u_, t, slope_);
    });
  }

  void finish() {
    const Value& row = system_.row;
    recorder_.finish();
    given_.status(row) = where(u_.is_finite(), status_, static_cast<int>(Status::not_finite));
    given_.steps(row) = steps_;
    given_.t_final(row) = now();
    system_.each_state([&](const Index& i) { given_.u_final(row, i.value()) = u_[i]; });
  }

  const System& system_;
  const Plan& plan_;
  const Arguments& given_;
  const Span& span_;
  Vector u_;
  Vector slope_;
  Recorder recorder_;
  Events events_;
  std::optional<Schedule> stops_;
  Value status_{running, i32};
  Value steps_{0, i32};
  Value elapsed_ = system_.number(0);
  Value dt_ = system_.number(given_.dt);

  // Of adaptive steps: the base-2 logarithm of the last accepted one's squared error.
  Value past_error_{2 * std::log2(least_past_error), f32};

  // Of fixed steps.
  Value ticks_{0, i32};
  Value on_tick_{true, boolean};
  Value healthy_{true, boolean};
};

}  // namespace

void trace_trajectory(const Plan& plan, const Arguments& arguments) {
  const System system(plan, arguments);
  Trajectory(system).run();
}

}  // namespace weft::ode
