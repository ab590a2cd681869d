// An explicit step and its pullback, each compiled.
#pragma once

#include "ode/integrate/step.hpp"

namespace weft::ode::large {

class ReversibleStep {
 public:
  /// `wanted` says which of the captured arrays get gradients. Throws ValueError if `f` has no such derivative.
  ReversibleStep(const Dynamics& dynamics, const std::vector<bool>& wanted);

  /// The cotangents of the state and its slope, and the gradients so far for the `places`.
  struct Cotangents {
    Array u, slope;
    Arrays gradients;
  };

  /// As `take_step`, and keeps so many `bytes` for `undo`.
  Step take(const Origin& from, Scrutiny scrutiny) const;
  std::int64_t bytes() const { return halves_->bytes; }

  /// Goes back through a step. `spread` has a row for each further cotangent: of its start, its end and each k.
  Cotangents undo(const Arrays& kept, const Cotangents& after, const Array& spread) const;
  /// Goes back through the slope at `u`, which leaves that no cotangent.
  Cotangents undo_slope(const Origin& from, const Cotangents& after) const;

  /// Among the captured arrays.
  std::vector<std::size_t> places;

 private:
  std::string key_;
  std::shared_ptr<const weft::detail::Halves> halves_;
};

/// `all`, with the entries at the `places` replaced in turn.
Arrays replaced(Arrays all, const std::vector<std::size_t>& places, const Arrays& by);
Arrays picked(const Arrays& all, const std::vector<std::size_t>& places);

}  // namespace weft::ode::large
