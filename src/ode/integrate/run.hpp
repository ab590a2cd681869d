// A solve of one large system, and the record of it that its derivatives follow.
#pragma once

#include "ode/integrate/reversible_step.hpp"

namespace weft::ode::large {

/// What a System and its options ask, with times as the solver travels.
struct Request {
  std::shared_ptr<const Setting> setting;
  Bounds<OnHost> bounds;
  /// Both increase.
  std::vector<double> saves, stops;
  int recorded_events;
  decltype(Options::progress) progress;
  Device results_on;
  std::function<void()> check_interrupt;

  std::vector<Like> results() const;
};

/// The places of a solve's results. The saves are in the order of time. The ticket tells one solve from another.
namespace result {
enum : std::uint8_t { u, u_final, t_final, event_times, status, steps, event_indices, event_count, ticket };
/// Those before it have derivatives.
constexpr std::size_t first_constant = status;
}  // namespace result

/// An accepted step, with its saves and the events at its end. The first leg is the start, and has no length.
struct Leg {
  Stride<OnHost> stride;
  std::int64_t stages = 0;
  std::int64_t first_save = 0;
  /// As fractions of the step.
  std::vector<double> saves = {};
  /// The continuous event that ends it early, and the fraction at which.
  std::optional<std::size_t> crossing = {};
  double fraction = 1;
  std::int64_t first_event = 0;
  std::vector<std::size_t> fired = {};
  double event_time = 0;
  /// What `Path::reversible` needs to undo it, or nothing.
  Arrays kept = {};
};

struct Path {
  /// If there is one, it takes the first steps, so that reverse mode need not repeat them.
  std::optional<ReversibleStep> reversible;
  std::vector<Leg> legs;
  /// The state before every `interval`-th leg. Both the interval and their number grow with the root of the legs.
  Arrays checkpoints;
  std::size_t interval = 1;
};

/// Gives all results but the ticket, and fills `path` if there is one.
Arrays run(const Request& request, const Dynamics& dynamics, const Array& u0, Path* path);

// The inputs are `u0` and then what the dynamics capture. Tangents and cotangents may be empty, for 0.
Arrays push(const Request& request, const Path& path, const Arrays& inputs, const Arrays& tangents);
Arrays pull(const Request& request, const Path& path, const Arrays& inputs, const Arrays& cotangents,
            const std::vector<bool>& wanted);

}  // namespace weft::ode::large
