// All that decides the code of a solver's kernel, and the kernel's arguments.
#pragma once

#include <weft/detail/recorded.hpp>

#include "ode/scheme.hpp"

namespace weft::ode {

using weft::detail::RecordedFunction;

enum class Mass : std::uint8_t { identity, regular, singular };

/// The user's functions take the state, the parameters and the time, and a reduction's takes its own values before
/// those.
struct Program : Scheme {
  struct Handler {
    RecordedFunction condition;
    std::optional<RecordedFunction> affect, affect_parameters;
  };

  int states = 0, parameters = 0;
  int noises = 0;  // 0 where the noise is diagonal
  int folded = 0;  // the values of a reduction
  Mass mass = Mass::identity;
  std::optional<RecordedFunction> f = {}, g = {}, reduce = {};
  std::vector<Handler> handlers = {};

  bool changes_parameters() const {
    return std::ranges::any_of(handlers, [](const Handler& each) { return each.affect_parameters.has_value(); });
  }
};

/// The arrays of a launch. Any may be absent. All but `settings` have a row for each trajectory, which an input may
/// lack if all share it. A time is two numbers, as an Instant is, but not multiplied by the direction.
enum class Slot : std::uint8_t {
  // Inputs.
  u0,
  p,
  span,   // t0 and t1
  saves,  // increasing, with any NaN last
  stops,  // likewise
  order,  // where the user's list has each save
  // Outputs.
  u,
  u_final,
  t_final,
  reduced,
  event_times,
  status,
  steps,
  event_indices,
  event_count,
  // abstol and reltol for each state, a reduction's initial values, the mass matrix, and the projection on its
  // constraints.
  settings,
  // Of reverse mode. They have an axis for the work items, and none for the trajectories.
  tape,
  checkpoints,
  folds,
  count
};

inline constexpr std::size_t input_count = static_cast<std::size_t>(Slot::u);
inline constexpr std::size_t output_count = static_cast<std::size_t>(Slot::settings) - input_count;
inline constexpr std::size_t slot_count = static_cast<std::size_t>(Slot::count);

/// Something for each slot, and for its tangent or cotangent.
template <class T>
struct BySlot {
  T& operator[](Slot slot) { return all[static_cast<std::size_t>(slot)]; }
  const T& operator[](Slot slot) const { return all[static_cast<std::size_t>(slot)]; }
  T& derivative(Slot slot) { return all[slot_count + static_cast<std::size_t>(slot)]; }
  const T& derivative(Slot slot) const { return all[slot_count + static_cast<std::size_t>(slot)]; }

  std::array<T, 2 * slot_count> all = {};
};

/// The axes of an input or an output, beside that of the trajectories.
constexpr int rank_of(Slot slot) {
  constexpr std::array ranks{1, 1, 2, 2, 2, 1, 2, 1, 0, 1, 1, 0, 0, 1, 0};
  return ranks.at(static_cast<std::size_t>(slot));
}

enum class Mode : std::uint8_t {
  values,
  /// Likewise, but there may be fewer work items than trajectories, and one that has finished takes the next.
  in_turns,
  forward,
  /// Forward mode in which the tangents count in the control of the step.
  sensitivities,
  reverse
};

struct Arguments : BySlot<std::optional<Ref>> {
  Mode mode;
  /// Each is the points' x, what rounding took from those, and their y.
  std::vector<Ref> tables;
  Value dt, max_dt, max_steps;
  Value seed_low, seed_high, first_low, first_high;  // the words of the seed, and of the batch's first trajectory
  /// If not 0, trajectories so far apart have the same noise.
  Value period;
  /// As in Times. They save a gather each, and are numbers so that new times compile nothing.
  Value has_low_parts, is_shuffled;
  /// The batch's trajectories, which may be more than its work items.
  Value count;
};

/// The kernel's body.
void trace_solver(const Program& program, const Arguments& arguments);

/// The fields of an entry of `tape`, and of `checkpoints`.
int tape_width(const Program& program);
int checkpoint_width(const Program& program);

}  // namespace weft::ode
