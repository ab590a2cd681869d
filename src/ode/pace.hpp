// How long each step is: adaptive, fixed, or for an adaptive SDE a half of a half.
#pragma once

#include "ode/scheme.hpp"

namespace weft::ode {

/// The times of one step.
template <class Numbers>
struct Stride {
  using Real = typename Numbers::Real;
  using Int = typename Numbers::Int;

  Instant<Real> start, end;
  Real length;
  /// `f` sees no time outside these, which lie just within the last break and the next stop.
  Real earliest, latest;
  /// How far its end follows when the next stop or `t1` moves. It is 1 just if it ends there.
  Real share;
  /// For its noise: it is part `index` of the 2^level parts of the interval number `root`.
  Int root, level, index;

  Instant<Real> at(const Real& fraction) const { return choose(fraction == 1, end, start.after(fraction * length)); }
  Real within(const Real& time) const { return smaller(larger(time, earliest), latest); }

  /// What `f` sees at a stage. One that lies past its step's end is held back like any other, at a cost in accuracy
  /// that an adaptive step counts. Fixed steps pay it only if there are stops.
  Real seen_at(const Real& fraction, const Scheme& scheme) const {
    const Real time = start.high + (start.low + fraction * length);
    const bool may_pass = !scheme.adaptive && !scheme.has_stops && scheme.tableau->overshoot();
    return may_pass ? where(fraction > 1, time, within(time)) : within(time);
  }

  /// By how much such a stage is held back, as a fraction of the step.
  Real held_back(double fraction) const { return smaller(fraction - (latest - start.high) / length, fraction - 1); }
};

/// What a trajectory is given, as numbers.
template <class Numbers>
struct Bounds {
  Instant<typename Numbers::Real> t0, t1;
  /// `max_dt` is infinite if there is none.
  typename Numbers::Real dt, max_dt;
  typename Numbers::Int max_steps;
};

template <class Numbers>
class Pace {
 public:
  using Real = typename Numbers::Real;
  using Int = typename Numbers::Int;
  using Bool = typename Numbers::Bool;

  Pace(const Numbers& numbers, const Scheme& scheme, const Bounds<Numbers>& bounds)
      : numbers_(numbers), scheme_(scheme), bounds_(bounds) {}

  /// `size` and `speed` are the squared norms of the state and its slope.
  void start(const Real& size, const Real& speed) {
    past_error_ = 2 * std::log2(least_past_error);
    ticks_ = root_ = index_ = 0;
    on_tick_ = starts_root_ = true;
    dt_ = smaller(bounds_.dt, bounds_.max_dt);
    if (scheme_.adaptive) dt_ = where(bounds_.dt > 0, dt_, first_step(size, speed));
  }

  /// Sets the end of a step that has its start. It goes no further than `limit`, nor than `longest` if that is given.
  void plan(Stride<Numbers>& stride, const Instant<Real>& limit, const std::optional<Real>& longest) {
    const Real left = limit.since(stride.start);
    Bool at_limit = scheme_.is_dyadic() ? plan_half(stride, left)
                    : scheme_.adaptive  ? plan_freely(stride, left)
                                        : plan_to_tick(stride, limit);
    stride.length = where(at_limit, left, stride.length);
    if (longest) {
      const Bool is_cut = *longest < stride.length * (1 - 1e-4);
      stride.length = where(is_cut, *longest, stride.length);
      stride.end = choose(is_cut, stride.start.after(stride.length), stride.end);
      at_limit = at_limit && !is_cut;
    }
    stride.end = choose(at_limit, limit, stride.end);
    stride.share = where(at_limit, 1, scheme_.is_dyadic() ? stride.length / left : numbers_.real(0));
  }

  /// Learns from a step's squared error, and gives whether the step is good.
  Bool judge(const Stride<Numbers>& stride, const Real& error) {
    const Bool accepted = error <= 1;
    if (scheme_.is_dyadic()) {
      judge_half(stride, error, accepted);
      return accepted;
    }
    // Gustafsson (1991), ACM Transactions on Mathematical Software 17(4), 533-554.
    constexpr double least_factor = 0.2, greatest_factor = 10;
    const Real log_error = rough_log2(error);
    const double gain = 0.5 / (scheme_.tableau->error_order + 1);
    const Real proposed =
        scheme_.safety * rough_exp2(where(accepted, 0.4 * gain * past_error_, 0) - 0.7 * gain * log_error);
    const Real factor = numbers_.real(smaller(larger(proposed, least_factor), greatest_factor));
    past_error_ = where(accepted, larger(log_error, 2 * std::log2(least_past_error)), past_error_);
    // A step that was cut short says little against the length that was planned.
    dt_ = where(accepted && stride.length < dt_, larger(stride.length * factor, dt_),
                smaller(stride.length, dt_) * factor);
    dt_ = smaller(dt_, bounds_.max_dt);
    return accepted;
  }

  /// A step has brought the trajectory to `now`.
  void arrive(const Instant<Real>& now, const Instant<Real>& limit) {
    if (scheme_.adaptive) return;
    const Real past = now.since(tick(ticks_ + 1));
    on_tick_ = abs(past) <= slack(limit);
    ticks_ += where(past >= -slack(limit), 1, 0);
  }

  /// An event has fired. Those that come ever faster need steps that do too.
  void restart(const Real& longest) {
    starts_root_ = true;
    if (scheme_.adaptive) dt_ = smaller(dt_, longest);
  }

  Bool is_stalled(const Instant<Real>& now) const {
    if (scheme_.is_dyadic()) return level_ > deepest_level;
    // It is never 0, which no step could fall below, so that rejections always end.
    const Real scale = smaller(abs(now.high), now.high - bounds_.t0.high);
    return dt_ < larger(scale * (scheme_.epsilon() * scheme_.epsilon()), least_normal(scheme_.type));
  }

  // Fixed steps end on multiples of dt, which do not drift as a running sum does, and at the stops between them.
  Instant<Real> tick(const Int& count) const { return bounds_.t0.after(numbers_.real(count) * dt_); }
  Instant<Real> tick_after(const Int& steps) const { return tick(ticks_ + steps); }
  const Real& dt() const { return dt_; }
  /// Whether so many whole steps from here end before `limit`.
  Bool has_room_for(int steps, const Instant<Real>& limit) const {
    return on_tick_ && limit.since(tick(ticks_ + steps)) > slack(limit);
  }
  void skip(int steps) { ticks_ += steps; }

  void visit(const auto& each) {
    for (auto* field : {&dt_, &past_error_, &ticks_, &on_tick_, &root_length_, &root_, &level_, &index_, &starts_root_})
      each(*field);
  }

 private:
  static constexpr double least_past_error = 1e-4;
  static constexpr int deepest_level = 29;

  /// Hairer, Norsett and Wanner (1993), section II.4, less the trial step, which would be one more copy of `f`.
  Real first_step(const Real& size, const Real& speed) const {
    const Real span = bounds_.t1.since(bounds_.t0);
    if (scheme_.is_dyadic()) return smaller(span / 16, bounds_.max_dt);
    const Real by_error = exp2((std::log2(1e-4) - log2(speed)) * (0.5 / (scheme_.tableau->order + 1)));
    const Real guess = numbers_.real(smaller(sqrt(size / speed), by_error));
    const Real chosen = where(size > 1e-10 && speed > 1e-10 && guess > 0, guess, span * 1e-4);
    return smaller(larger(chosen, least_normal(scheme_.type)), bounds_.max_dt);
  }

  /// Times this close are one, so that rounding adds no step.
  Real slack(const Instant<Real>& limit) const {
    return smaller(limit.since(bounds_.t0) * (4 * scheme_.epsilon()), dt_ / 4);
  }

  /// A step that would leave a sliver stretches to cover it.
  Bool plan_freely(Stride<Numbers>& stride, const Real& left) const {
    stride.length = dt_;
    stride.end = stride.start.after(dt_);
    return smaller(dt_ * 1.01, bounds_.max_dt) >= left;
  }

  Bool plan_to_tick(Stride<Numbers>& stride, const Instant<Real>& limit) const {
    stride.end = tick(ticks_ + 1);
    stride.length = where(on_tick_, dt_, stride.end.since(stride.start));
    return limit.since(stride.end) <= slack(limit);
  }

  /// The root is all the way to the limit.
  Bool plan_half(Stride<Numbers>& stride, const Real& left) {
    if_(starts_root_, [&] {
      root_ += 1;
      root_length_ = left;
      level_ = Numbers::integer(smaller(larger(ceil(log2(left / dt_)), 0), deepest_level));
      index_ = 0;
      starts_root_ = false;
    });
    stride.length = root_length_ / numbers_.real(Numbers::integer(1) << level_);
    stride.end = stride.start.after(stride.length);
    stride.root = root_;
    stride.level = level_;
    stride.index = index_;
    return index_ + 1 == Numbers::integer(1) << level_;
  }

  void judge_half(const Stride<Numbers>& stride, const Real& error, const Bool& accepted) {
    const Bool doubles = error < 1.0 / 32 && (index_ & 1) == 1 && 2 * stride.length <= bounds_.max_dt;
    starts_root_ = accepted && stride.share == 1;
    dt_ = smaller(where(level_ == 0 && accepted, larger(dt_, 2 * stride.length), stride.length), bounds_.max_dt);
    level_ += where(accepted, where(doubles, -1, 0), 1);
    index_ = where(accepted, where(doubles, (index_ + 1) >> 1, index_ + 1), 2 * index_);
  }

  Numbers numbers_;
  const Scheme& scheme_;
  const Bounds<Numbers>& bounds_;
  Real dt_ = numbers_.real(0);
  /// The base-2 logarithm of the last accepted step's squared error.
  Real past_error_ = Numbers::rough(0);

  Int ticks_ = Numbers::integer(0);
  Bool on_tick_ = Numbers::truth(true);

  Real root_length_ = numbers_.real(0);
  Int root_ = ticks_, level_ = ticks_, index_ = ticks_;
  Bool starts_root_ = on_tick_;
};

}  // namespace weft::ode
