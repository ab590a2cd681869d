// The times of an ensemble, as the arrays that its kernel reads. It is array code, so derivatives pass through it.
#pragma once

#include "ode/scheme.hpp"

namespace weft::ode {

/// The first four are those of the slots, where there are any.
struct Times {
  Array span, saves, stops, order;
  /// `Solution::t`.
  Array shown;
  /// Whether any time has a second part, and whether `order` changes anything.
  bool has_low_parts = false, is_shuffled = false;
};

/// With `stops_at_saves`, each save after t0 is a stop too. The arrays are on `home`, or if shared on `u0`'s device.
Times times_of(const Problem& problem, const Options& options, std::int64_t trajectories, bool stops_at_saves,
               Device home);

}  // namespace weft::ode
