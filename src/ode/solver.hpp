// The course of one solve: its steps, stops, saves and events, and how it ends. `solve` traces this into a kernel, and
// `integrate` runs it on the host.
//
// The Model holds the state, and does all the arithmetic on it. It has
//   numbers, scheme, bounds     what the solve is given
//   saves, stops                lists whose `due()` is the next time, or infinite or NaN, and which `advance()`
//   load(), is_finite()         the state
//   settle(here)                makes algebraic states consistent
//   refresh(here), norms()      takes the slope anew, and gives whether it is finite; the sizes of the state and slope
//   longest_step(here)          if the scheme `limits_steps`
//   attempt(stride, is_interpolated)   a step, whose `error` is at most 1 if it is good, or else 0 if it is fixed
//   interpolate(stride, step, use)     calls `use` with the step's dense output
//   save(...), save_here(), miss()     each of which advances `saves`
//   conditions(...), rate(...), holds(event, t), condition(event, t), apply(event, t)
//   take(stride, step), take(stride, step, dense, search)   moves to the step's end, or to a crossing
#pragma once

#include "ode/crossings.hpp"
#include "ode/pace.hpp"

namespace weft::ode {

template <class Model>
class Solver {
 public:
  using Numbers = typename Model::Numbers;
  using Real = typename Numbers::Real;
  using Int = typename Numbers::Int;
  using Bool = typename Numbers::Bool;

  explicit Solver(Model& model) : model_(model) {}

  void start() {
    status_ = running;
    steps_ = retakes_ = 0;
    aim_ = infinity;
    now_ = bounds_.t0;
    model_.load();
    stop_if(!model_.is_finite() || !isfinite(bounds_.t1.since(now_)), Status::not_finite);
    const Bool at_stop = pass_stops();
    open_window();
    model_.settle(here());
    while_([&] { return !(model_.saves.due().since(now_) > 0); },
           [&] { if_(model_.saves.due().since(now_) == 0, [&] { model_.save_here(); }, [&] { model_.miss(); }); });
    if (scheme_.has_stops && std::ranges::count(scheme_.events, true, &EventKind::is_discrete) > 0)
      if_(at_stop && is_running(), [&] { if_(fire_discrete(now_.high), [&] { after_events(); }); });
    crossings_.start([&](std::size_t event) { return model_.condition(event, now_.high); });
    stop_if(bounds_.t1.since(now_) == 0, Status::success);
    if (!scheme_.tableau->is_stochastic()) stop_if(!model_.refresh(here()), Status::not_finite);
    const auto [size, speed] = model_.norms();
    pace_.start(size, speed);
  }

  /// Tries one step.
  void advance() {
    Stride<Numbers> stride = here();
    std::optional<Real> longest;
    if (scheme_.limits_steps) longest.emplace(model_.longest_step(stride));
    if (scheme_.may_jump) longest.emplace(smaller(longest.value_or(aim_), aim_));
    pace_.plan(stride, limit(), longest);
    const Bool has_save = scheme_.saves_at_end ? Numbers::truth(false) : model_.saves.due().since(stride.end) < 0;
    auto step = model_.attempt(stride, scheme_.has_crossings() ? Numbers::truth(true) : has_save);
    if (scheme_.adaptive) {
      if_(pace_.judge(stride, step.error), [&] { accept(stride, step); });
      const Bool stalled = pace_.is_stalled(now_) && !is_at_end();
      stop_if(stalled && isnan(step.error), Status::not_finite);
      stop_if(stalled, Status::step_too_small);
    } else {
      stop_if(!model_.is_finite(step), Status::not_finite);
      stop_if(step.error != 0, Status::step_too_small);
      if_(is_running(), [&] { accept(stride, step); });
    }
    stop_if(is_at_end(), Status::success);
    stop_if(steps_ >= bounds_.max_steps, Status::max_steps);
  }

  /// Takes fixed steps `count` at a time, for as long as there is nothing to save, stop for or check among them.
  /// `run(stride_of)` takes them, and gives whether all went well. If not, single steps must find where it went wrong.
  void hurry(int count, Bool& is_healthy, const auto& run) {
    const auto stride_of = [&](const Int& i) {
      Stride<Numbers> stride = here();
      stride.start = pace_.tick_after(i);
      stride.length = pace_.dt();
      stride.root = steps_ + i;
      return stride;
    };
    while_(
        [&] {
          return is_healthy && bounds_.max_steps - steps_ > count && pace_.has_room_for(count, limit()) &&
                 !(model_.saves.due().since(pace_.tick_after(count)) <= 0);
        },
        [&] {
          is_healthy = run(stride_of);
          if_(is_healthy, [&] {
            now_ = pace_.tick_after(count);
            pace_.skip(count);
            steps_ += count;
          });
        });
  }

  void stop_if(const Bool& condition, Status why) {
    status_ = where(is_running() && condition, static_cast<int>(why), status_);
  }

  Bool is_running() const { return status_ == running; }
  Bool is_started() const { return status_ != unstarted; }
  const Int& status() const { return status_; }
  const Int& steps() const { return steps_; }
  const Instant<Real>& now() const { return now_; }

  /// All that a checkpoint must keep of it.
  void visit(const auto& each) {
    for (auto* field : {&status_, &steps_, &retakes_, &aim_, &now_.high, &now_.low, &earliest_, &latest_}) each(*field);
    pace_.visit(each);
    crossings_.visit(each);
  }

 private:
  static constexpr int running = -1, unstarted = -2;
  /// Where `f` may switch at a crossing, the step is taken again to end just before it, and its dense output is
  /// followed this much further. So no stage sees the other side.
  static constexpr double overhang = 1.0 / 32;
  static constexpr int most_retakes = 6;

  Bool is_at_end() const { return bounds_.t1.since(now_) <= 0; }

  /// Where the next step must end at the latest.
  Instant<Real> limit() const {
    return scheme_.has_stops ? choose(model_.stops.due().since(bounds_.t1) < 0, model_.stops.due(), bounds_.t1)
                             : bounds_.t1;
  }

  /// A step of no length.
  Stride<Numbers> here() const {
    const Int zero = Numbers::integer(0);
    return {now_, now_, numbers_.real(0), earliest_, latest_, numbers_.real(0), steps_, zero, zero};
  }

  /// Gives whether one of them is now.
  Bool pass_stops() {
    Bool at_stop = Numbers::truth(false);
    if (!scheme_.has_stops) return at_stop;
    while_([&] { return !(model_.stops.due().since(now_) > 0); },
           [&] {
             at_stop = model_.stops.due().since(now_) == 0;
             model_.stops.advance();
           });
    return at_stop;
  }

  /// From now to the limit `f` sees times that lie strictly between the two, so it is taken from the right side of
  /// both.
  void open_window() {
    const Instant<Real> end = limit();
    const Real gap = end.since(now_);
    const auto margin = [&](const Real& time) {
      return smaller(where(time == 0, gap * scheme_.epsilon(), abs(time)) * scheme_.epsilon(), gap / 4);
    };
    earliest_ = now_.high + margin(now_.high);
    latest_ = end.high - margin(end.high);
  }

  void accept(const Stride<Numbers>& stride, auto& step) {
    if (!scheme_.has_crossings()) {
      if (!scheme_.saves_at_end) {
        if_(model_.saves.due().since(stride.end) <= 0, [&] {
          model_.interpolate(stride, step, [&](const auto& dense) { save_until(stride.end, stride, dense); });
        });
      }
      model_.take(stride, step);
      arrive(stride.end, stride.share == 1);
      return;
    }
    model_.interpolate(stride, step, [&](const auto& dense) {
      const Real room = limit().since(stride.start) / stride.length;
      const Real reach =
          scheme_.may_jump ? where(room > 1 + 2 * overhang, 1 + overhang, numbers_.real(1)) : numbers_.real(1);
      const auto search = crossings_.search(
          reach, [&](const Real& fraction) { return model_.conditions(stride, dense, fraction); },
          [&](std::size_t event) { return model_.rate(event, stride, dense); });
      const Bool at_limit = stride.share == 1 && search.fraction == 1;
      const auto move_on = [&] {
        crossings_.watches = search.watches;
        const Instant<Real> reached = stride.at(search.fraction);
        if (!scheme_.saves_at_end) save_until(reached, stride, dense);
        model_.take(stride, step, dense, search);
        arrive(reached, at_limit);
      };
      if (!scheme_.may_jump) return move_on();
      if_(
          search.found && search.fraction <= 1 && !at_limit && retakes_ < most_retakes && search.fraction > 0x1p-20,
          [&] {
            aim_ = search.fraction * stride.length / (1 + overhang / 2);
            retakes_ += 1;
          },
          move_on);
    });
  }

  void save_until(const Instant<Real>& reached, const Stride<Numbers>& stride, const auto& dense) {
    while_([&] { return model_.saves.due().since(reached) <= 0; },
           [&] {
             const Instant<Real> due = model_.saves.due();
             model_.save(dense, where(due.since(stride.end) == 0, 1, due.since(stride.start) / stride.length));
           });
  }

  void arrive(const Instant<Real>& reached, const Bool& at_limit) {
    now_ = reached;
    steps_ += 1;
    retakes_ = 0;
    aim_ = infinity;
    pace_.arrive(now_, limit());
    if (scheme_.saves_at_end) if_(is_at_end(), [&] { model_.save_here(); });
    if (scheme_.events.empty() && !scheme_.has_stops) return;

    // Events see a stop's own number only there, however short the steps beside it are.
    const Real time = where(at_limit, now_.high, here().within(now_.high));
    const Bool crossed = fire_crossings(time), fired = fire_discrete(time) || crossed;
    const Bool at_stop = pass_stops();
    if_(fired || (at_stop && !is_at_end()), [&] {
      open_window();
      after_events();
      if_(fired, [&] { crossings_.rearm([&](std::size_t event) { return model_.condition(event, now_.high); }); });
      if (scheme_.tableau->reuses_slope()) model_.refresh(here());
    });
  }

  void after_events() {
    model_.settle(here());
    // This outranks an event's wish to end the trajectory.
    status_ = where(model_.is_finite(), status_, static_cast<int>(Status::not_finite));
  }

  void fire(std::size_t event, const Real& time) {
    model_.apply(event, time);
    if (scheme_.events[event].terminates) stop_if(Numbers::truth(true), Status::terminated);
  }

  Bool fire_crossings(const Real& time) {
    const Real elapsed = now_.since(bounds_.t0), resolution = elapsed * scheme_.epsilon();
    Bool fired = Numbers::truth(false);
    for (auto& watch : crossings_.watches) {
      if_(watch.crossed, [&] {
        fire(watch.event, time);
        const Real interval = elapsed - watch.last_fired;
        stop_if(watch.is_returning || interval <= 16 * resolution, Status::step_too_small);  // they pile up at one time
        pace_.restart(larger(interval, 256 * resolution));
        watch.last_fired = elapsed;
        fired = true;
      });
    }
    return fired;
  }

  Bool fire_discrete(const Real& time) {
    Bool fired = Numbers::truth(false);
    for (std::size_t event = 0; event < scheme_.events.size(); ++event) {
      if (!scheme_.events[event].is_discrete) continue;
      if_(model_.holds(event, time), [&] {
        fire(event, time);
        fired = true;
      });
    }
    return fired;
  }

  Model& model_;
  const Numbers& numbers_ = model_.numbers;
  const Scheme& scheme_ = model_.scheme;
  const Bounds<Numbers>& bounds_ = model_.bounds;
  Pace<Numbers> pace_{numbers_, scheme_, bounds_};
  Crossings<Numbers> crossings_{numbers_, scheme_};

  Int status_ = Numbers::integer(unstarted);
  Int steps_ = Numbers::integer(0);
  Instant<Real> now_{numbers_.real(0), numbers_.real(0)};
  Real earliest_ = now_.low, latest_ = now_.low;
  /// The length of a step that is taken again, and how often that has been.
  Real aim_ = now_.low;
  Int retakes_ = steps_;
};

}  // namespace weft::ode
