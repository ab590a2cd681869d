// What `solve` and `integrate` both know of a request before they start.
#pragma once

#include <weft/ode.hpp>

#include "ode/numbers.hpp"
#include "ode/tableau.hpp"

namespace weft::ode {

constexpr double epsilon_of(DType type) {
  return type == f64 ? 0x1p-52 : type == f32 ? 0x1p-23 : type == f16 ? 0x1p-10 : 0x1p-7;
}

constexpr double least_normal(DType type) { return type == f32 ? 0x1p-126 : 0x1p-1022; }

struct EventKind {
  bool is_discrete;
  int direction;
  bool terminates;
  /// It changes the state or the parameters.
  bool acts;
};

struct Scheme {
  const Tableau* tableau;
  /// In which `f` sees the time: f32 or f64.
  DType type;
  bool adaptive;
  bool has_stops = false;
  /// The only save is at `t1`.
  bool saves_at_end = false;
  /// Something beside the error may cut a step short.
  bool limits_steps = false;
  /// `f` may switch where an event's condition crosses zero.
  bool may_jump = false;
  std::vector<EventKind> events = {};
  /// The controller's margin. With this one, a fifth-order method's error settles at 0.17 of the tolerance.
  double safety = 0.9;

  double epsilon() const { return epsilon_of(type); }
  /// Its steps are halves of halves, so that a rejected one leaves the noise as it was.
  bool is_dyadic() const { return adaptive && tableau->is_stochastic(); }
  bool has_crossings() const { return std::ranges::count(events, false, &EventKind::is_discrete) > 0; }
  /// The events' places in the order in which they fire at one time: the continuous ones first.
  std::vector<std::size_t> firing_order() const;
};

/// Throws ValueError for a number that names no method. The result lives for ever.
const Tableau& tableau_of(Method method);

// Each of these throws for bad input, and names the field.
void check_finite(std::string_view field, double value, DType type);
void check_span(double t0, double t1, DType type);
void check_event(std::size_t place, bool has_condition, int direction);
void check_options(const Scheme& scheme, const Options& options, std::int64_t states);

/// No step can meet a finer relative tolerance in this type.
double least_reltol(const Tableau& tableau, DType type);

/// How near a save must come to an end of the span, as a part of its length, to count as that end.
constexpr double save_slack(DType type) { return type == f32 ? 5e-7 : 1e-12; }

/// How many intervals of `save_every`, the last perhaps shorter, cover a span. Throws ValueError for too many.
int intervals_in(const Options& options, double length, DType type);

/// Those of `saveat` or `save_every`, or none. Throws ValueError for one outside the span.
std::vector<double> save_times(const Options& options, double t0, double t1, DType type);

/// The positions of the times in increasing order.
std::vector<std::int32_t> order_of(const std::vector<double>& times);

/// As f32 or f64. They are rounded on the host, so that an f32 problem brings no f64 to its device.
Array upload(const std::vector<double>& values, const Shape& shape, DType type, Device where);

}  // namespace weft::ode
