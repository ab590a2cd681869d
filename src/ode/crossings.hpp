// Where the conditions of continuous events cross zero.
#pragma once

#include "ode/scheme.hpp"

namespace weft::ode {

template <class Numbers>
class Crossings {
 public:
  using Real = typename Numbers::Real;
  using Int = typename Numbers::Int;
  using Bool = typename Numbers::Bool;

  struct Watch {
    std::size_t event;
    /// The condition at the last point that was passed; 0 gives no side to cross from.
    Real before;
    /// The sign that it last crossed from, and its value just after that.
    Real side, level;
    /// The time since t0 at which it last fired.
    Real last_fired;
    Bool crossed;
    /// It has fired, and no step has yet shown where its affect sends the condition.
    Bool is_fresh;
    /// That was back, and the condition has yet to be seen there. If it sinks past `level` first, the event is one of
    /// many that pile up.
    Bool is_returning;
  };

  /// What a step holds.
  struct Search {
    Bool found;
    /// At which the first crossing has just happened, or 1.
    Real fraction;
    std::vector<Watch> watches;
  };

  Crossings(const Numbers& numbers, const Scheme& scheme) : numbers_(numbers), scheme_(scheme) {
    const Real zero = numbers.real(0);
    const Bool no = Numbers::truth(false);
    for (std::size_t i = 0; i < scheme.events.size(); ++i) {
      if (!scheme.events[i].is_discrete) watches.push_back({i, zero, zero, zero, zero, no, no, no});
    }
  }

  /// `condition` takes an event's place in the list.
  void start(const auto& condition) {
    for (Watch& watch : watches) {
      watch.before = condition(watch.event);
      watch.last_fired = -infinity;
      watch.crossed = watch.is_fresh = watch.is_returning = false;
    }
  }

  /// The same after events have fired.
  void rearm(const auto& condition) {
    for (Watch& watch : watches) {
      const Real now = condition(watch.event);
      const Bool has_sunk = (now - watch.level) * watch.side < 0;
      if (scheme_.events[watch.event].acts && !scheme_.tableau->is_stochastic())
        watch.is_fresh = watch.crossed && now * watch.side >= -2 * abs(watch.level);
      watch.is_returning = watch.is_returning && !watch.crossed && now * watch.side <= 0;
      watch.level = where(watch.crossed || has_sunk, now, watch.level);
      watch.before = where(watch.crossed || watch.is_returning, 0, now);
      watch.crossed = false;
    }
  }

  /// Looks up to the fraction `reach`, which is 1 or a little more. `conditions` gives those of all the watches at a
  /// fraction, and `rate` the derivative of one at the start. One loop walks the samples and then bisects, so that the
  /// dense output and the conditions are in a kernel once.
  Search search(const Real& reach, const auto& conditions, const auto& rate) const {
    Search out{Numbers::truth(false), numbers_.real(1), watches};
    std::vector<Bool> rests;
    rests.reserve(watches.size());
    for (Watch& watch : out.watches) rests.push_back(take_bearing(watch, rate));
    Real low = numbers_.real(0);
    Int sample = Numbers::integer(0);
    const Int last = Numbers::integer(where(reach > 1, samples + 1, samples));
    while_([&] { return where(out.found, out.fraction - low > scheme_.epsilon(), sample <= last); },
           [&] {
             const Real ahead =
                 where(sample == 0, nudge, where(sample > samples, reach, numbers_.real(sample) / samples));
             const Real fraction = where(out.found, (low + out.fraction) / 2, ahead);
             const Bool any = look(out, conditions(fraction), out.found || sample <= samples);
             low = where(any, low, fraction);
             out.fraction = where(any, fraction, out.fraction);
             out.found = out.found || any;
             sample += 1;
           });
    for (std::size_t i = 0; i < rests.size(); ++i) {
      Watch& watch = out.watches[i];
      watch.is_returning = watch.is_returning && (watch.crossed || !rests[i]);
    }
    return out;
  }

  void visit(const auto& each) {
    for (Watch& watch : watches) {
      for (auto* field :
           {&watch.before, &watch.side, &watch.level, &watch.last_fired, &watch.is_fresh, &watch.is_returning})
        each(*field);
    }
  }

  std::vector<Watch> watches;

 private:
  /// A step is searched at so many points, so that two crossings within it seldom hide each other.
  static constexpr int samples = 8;
  /// And first just after its start, where a condition that has fired shows which side it went to.
  static constexpr double nudge = 1e-3;

  /// Gives whether the affect has left the condition at rest. One that then stays so for a step has not piled up.
  Bool take_bearing(Watch& watch, const auto& rate) const {
    Bool rests = Numbers::truth(false);
    if (!scheme_.events[watch.event].acts || scheme_.tableau->is_stochastic()) return rests;
    if_(watch.is_fresh, [&] {
      const Real back = rate(watch.event) * watch.side, height = watch.level * watch.side;
      const Bool is_clear = height > 0 && height > -back * std::sqrt(scheme_.epsilon());
      watch.before = where(is_clear, watch.level, 0);
      watch.is_returning = back >= 0 && !is_clear;
      watch.is_fresh = false;
      rests = back == 0;
    });
    return rests;
  }

  /// Gives whether any condition has crossed. If none has, and the point `is_passed`, it is the new one to cross from.
  Bool look(Search& search, const std::vector<Real>& now, const Bool& is_passed) const {
    // Where `f` switches, the next step must start on the other side, and not on the edge.
    const Bool counts_zero = scheme_.may_jump ? !search.found : Numbers::truth(true);
    std::vector<Bool> crossed;
    Bool any = Numbers::truth(false);
    for (std::size_t i = 0; i < now.size(); ++i) {
      const Watch& watch = search.watches[i];
      const int direction = scheme_.events[watch.event].direction;
      const Bool touches = now[i] == 0 && counts_zero;
      const Bool down = watch.before > 0 && (now[i] < 0 || touches), up = watch.before < 0 && (now[i] > 0 || touches);
      const Bool sinks = watch.is_returning && (now[i] - watch.level) * watch.side < 0;
      crossed.push_back((direction == 0 ? down || up : direction < 0 ? down : up) || sinks);
      any = any || crossed.back();
    }
    for (std::size_t i = 0; i < now.size(); ++i) {
      Watch& watch = search.watches[i];
      const Bool& has_crossed = crossed[i];
      const Bool moves_on = !any && is_passed, is_over = has_crossed && !watch.is_returning;
      watch.crossed = where(any, has_crossed, watch.crossed);
      watch.side = where(is_over, where(watch.before > 0, 1, numbers_.real(-1)), watch.side);
      watch.level = where(is_over, now[i], watch.level);
      watch.is_returning = watch.is_returning && !(moves_on && now[i] * watch.side > 0);
      watch.before = where(moves_on && now[i] != 0 && !watch.is_returning, now[i], watch.before);
    }
    return any;
  }

  Numbers numbers_;
  const Scheme& scheme_;
};

}  // namespace weft::ode
