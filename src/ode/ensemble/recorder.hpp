// The times at which a trajectory stops or is saved, and what becomes of the saved states.
#pragma once

#include "ode/ensemble/equations.hpp"

namespace weft::ode {

/// Walks through the times of `saves` or `stops` in the order that the trajectory meets them. Without an array of saves
/// there is one, at t1.
class Schedule {
 public:
  Schedule(const Equations& equations, Slot list);

  /// Goes to the first time of the equations' trajectory, or to a later one.
  void go_to(const Value& passed);
  void advance() { go_to(passed_ + 1); }

  /// Infinite if none is left.
  const Instant<Value>& due() const { return due_; }
  const Value& passed() const { return passed_; }
  const Value& count() const { return count_; }

  /// The input that holds the times, and the place there of the one that comes after so many.
  Slot slot() const { return is_listed_ ? list_ : Slot::span; }
  Value position(const Value& passed) const;
  Instant<Value> time(const Value& passed) const { return equations_.instant(slot(), position(passed)); }
  /// Where the solution has that save.
  Value place(const Value& passed) const;
  /// The tangent of the time that is due.
  Value drift() const { return equations_.tangent(equations_.input(slot(), {position(passed_), 0})); }

 private:
  const Equations& equations_;
  Slot list_;
  bool is_listed_;
  Value count_, passed_;
  Instant<Value> due_;
};

class Recorder : public Schedule {
 public:
  explicit Recorder(const Equations& equations);

  void start();
  /// Stores or folds the state at the time that is due.
  void record(const Vector& u);
  /// Passes that time, which the trajectory does not reach.
  void miss();
  /// Misses all that are left, and stores a reduction.
  void finish();

  /// A reduction's values.
  Values folded;

 private:
  void store(const std::function<Value(const Index&)>& state);

  const Equations& equations_;
};

}  // namespace weft::ode
