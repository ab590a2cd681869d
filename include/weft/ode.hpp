// Ordinary and stochastic differential equations. `solve` takes an ensemble of small systems, with a trajectory to each
// work item of one kernel. `integrate` spreads one large system over the device. Both have derivatives.
#pragma once

#include <cstdint>
#include <functional>
#include <memory>
#include <optional>
#include <span>
#include <string_view>
#include <utility>
#include <vector>
#include <weft/weft.hpp>

namespace weft::ode {

/// A function of the state, the parameters and the time, in the kernel language. It is traced, not run.
using Rhs = std::function<Values(const Values& u, const Values& p, const Value& t)>;

/// One time for all trajectories, or an array of one for each.
struct Time {
  Time(double for_all) : value(for_all) {}
  Time(Array per_trajectory) : values(std::move(per_trajectory)) {}

  double value = 0;
  std::optional<Array> values;
};

/// One tolerance for all states, or one for each.
struct Tolerance {
  Tolerance(double for_all) : values{for_all} {}
  Tolerance(std::vector<double> per_component) : values(std::move(per_component)) {}
  Tolerance(std::initializer_list<double> per_component) : values(per_component) {}

  std::vector<double> values;
};

/// `mass * du/dt = f(u, p, t)` from `u0` at `t0` to `t1`, which may lie before it.
/// The solve runs on `u0`'s device, wholly in `u0`'s type, which is f32 or f64.
struct Problem {
  Rhs f;
  Array u0;  ///< [states] or [trajectories, states]
  Array p;   ///< [parameters] or [trajectories, parameters]; `{}` if there are none
  Time t0;
  Time t1;
  /// A constant [states, states] matrix in row-major order, for the Rosenbrock methods; empty for the identity.
  /// It may be singular if the system has index 1. The algebraic states of `u0` are then only a first guess.
  std::vector<double> mass = {};
};

/// The first three are explicit. The next five are for stiff problems, and differentiate `f` themselves. `rkc` is
/// explicit, and stable for the stiffness of diffusion.
enum class Method { tsit5, vern7, vern9, rosenbrock23, rodas4, rodas5p, kvaerno3, kvaerno5, rkc };

/// If `condition` gives a number, the event fires where that crosses zero: downwards (-1), upwards (+1) or both (0),
/// as the solver travels. If it gives a truth value, the event fires after each step at whose end that holds,
/// and at `t0` if that is among the stops.
struct Event {
  std::function<Value(const Values& u, const Values& p, const Value& t)> condition;
  Rhs affect = {};  ///< returns the new state
  int direction = 0;
  bool terminate = false;
  Rhs affect_parameters = {};  ///< returns the trajectory's new parameters, from the same arguments as `affect`
};

/// Folds each trajectory's states at the save times, in the order that it reaches them, into a few numbers.
/// These are kept in the states' place.
struct Reduction {
  std::vector<double> initial;
  std::function<Values(const Values& so_far, const Values& u, const Values& p, const Value& t)> step;
};

/// How to step, what to save, and how to divide the ensemble among launches.
struct Options {
  bool adaptive = true;
  double dt = 0;  ///< the length of a step, or of the first one; 0: chosen
  Tolerance abstol = 1e-6;
  Tolerance reltol = 1e-3;
  std::vector<double> saveat = {};  ///< in any order; empty: t1 alone
  double save_every = 0;            ///< or t0, t0 + save_every, ..., t1
  std::vector<double> tstops = {};  ///< times at which a step must end
  std::vector<Event> events = {};
  std::int64_t max_steps = 100'000;  ///< accepted ones
  std::optional<Reduction> reduce = {};
  /// The trajectories in one launch. 0: all that fit, or as many as take about a quarter of a second where there is a
  /// callback, a watchdog or a second device.
  std::int64_t batch = 0;
  /// Called after each batch with the trajectories done and their total. Returning false cancels the rest.
  std::function<bool(std::int64_t done, std::int64_t total)> progress = {};
  /// Where the solution goes, if not to `u0`'s device, which then holds one batch at a time. `p` may be there too.
  std::optional<Device> results_on = {};
  double max_dt = 0;                 ///< the longest step; 0: no bound
  Array saveat_each = {};            ///< [trajectories, saves] in place of `saveat`; NaN pads a row, and saves NaN
  Array tstops_each = {};            ///< [trajectories, stops], beside `tstops`; NaN pads a row
  int record_events = 0;             ///< the solution lists so many of each trajectory's first events
  std::vector<Device> devices = {};  ///< which share the ensemble out, in place of `u0`'s
  /// Called between the batches of an ensemble, also for its derivatives, and between the steps of `integrate`. What it
  /// throws ends the solve. Unlike `progress`, it lets a short solve stay one launch.
  std::function<void()> check_interrupt = {};
};

/// How a trajectory ended: at `t1`, by an event, with one of three failures, or unstarted since `progress` said so.
enum class Status { success = 0, terminated = 1, max_steps = 2, step_too_small = 3, not_finite = 4, cancelled = 5 };

/// Which trajectories ended so, or did not.
Array operator==(const Array& status, Status which);
Array operator!=(const Array& status, Status which);

/// Times and states have `u0`'s type.
struct Solution {
  Array t;        ///< [saves], or [trajectories, saves] where each has its own span or saves
  Array u;        ///< [trajectories, saves, states]; NaN at times that a trajectory did not reach; no saves if reduced
  Array status;   ///< [trajectories] i32, a Status each
  Array steps;    ///< [trajectories] i32, accepted steps
  Array t_final;  ///< [trajectories], where each one stopped
  Array u_final;  ///< [trajectories, states]
  Array reduced;  ///< [trajectories, initial.size()]

  // Only with `record_events`.
  Array event_times = {};    ///< [trajectories, record_events]; NaN after a trajectory's last
  Array event_indices = {};  ///< the same shape, i32: each one's place in the list of events, or -1
  Array event_count = {};    ///< [trajectories] i32, of all that fired
};

/// Bad input throws before anything is launched, and names the field. A trajectory that fails only gets its Status.
///
/// The solution has derivatives by `u0`, `p` and all the times that are arrays. They are those of the steps taken,
/// whose ends stay where they are unless an event or a given time moves them. A cotangent of 0 adds 0, also for a NaN
/// save or a failed trajectory.
Solution solve(const Problem& problem, Method method, const Options& options = {});

/// What that solve's kernel becomes on `target`, as for `Kernel::inspect`.
KernelReport inspect(std::string_view target, const Problem& problem, Method method, const Options& options = {});

/// What derivatives are taken with respect to.
enum class By { parameters, initial_values };

/// A solution, and the derivatives of its `u`.
struct Sensitivities {
  Solution solution;
  Array du;  ///< [trajectories, saves, states, parameters or states]
};

/// The solution, and the derivatives of its saved states, from the variational equations. They count in the control
/// of the step, and pass through events. Throws ValueError for a Reduction.
Sensitivities sensitivities(const Problem& problem, Method method, By by, const Options& options = {});

/// Ito's `du = f dt + g dW`, with fields as in Problem. The noise depends on `seed` and the trajectory's position
/// alone.
struct SdeProblem {
  Rhs f;
  Rhs g;  ///< one value for each state or, with `noises`, a [states, noises] matrix in row-major order
  Array u0;
  Array p;
  Time t0;
  Time t1;
  std::uint64_t seed = 0;
  int noises = 0;  ///< the Wiener processes that the states share; 0: each has its own
};

/// The first two have weak order 1 and 2, and `sriw1` has strong order 1.5. The last two take diagonal noise only, in
/// which `g[i]` depends on no state but `u[i]`.
enum class SdeMethod { euler_maruyama, siea, sriw1 };

/// The first two methods take fixed steps of `options.dt`, whatever `options.adaptive` says, and interpolate linearly
/// between them. `sriw1` ends a step at each save. Derivatives are taken along the path.
Solution solve(const SdeProblem& problem, SdeMethod method, const Options& options);

/// What that solve's kernel becomes on `target`.
KernelReport inspect(std::string_view target, const SdeProblem& problem, SdeMethod method, const Options& options);

/// Measured data for a right-hand side, an event or a reduction to capture. New data compiles nothing.
class Table {
 public:
  /// Throws ValueError unless there is a `y` for each `x`, and `x` is finite, increasing and not empty.
  Table(std::vector<double> x, std::vector<double> y);

  /// While traced by `solve`: linear between the points, and constant beyond the first and the last. Where `f` reads it
  /// at a function of the time, an ODE's steps end at its points.
  Value operator()(const Value& x) const;

 private:
  std::shared_ptr<const std::vector<double>> points_;  // all the x, then all the y
};

/// Ordinary array code: stencils, FFTs, products, `nn::apply`. `t` has rank 0. It is captured once, and gradients reach
/// the arrays that it captures. One that needs its arguments' elements on the host is called for each stage instead.
using ArrayRhs = std::function<Array(const Array& u, const Array& t)>;

/// An Event of array code. `condition` gives one number, or one truth value.
struct ArrayEvent {
  ArrayRhs condition;
  ArrayRhs affect = {};
  int direction = 0;
  bool terminate = false;
};

/// One system `du/dt = f(u, t)`, whose state is an array of any shape and any floating or complex type.
struct System {
  ArrayRhs f;
  Array u0;
  double t0;
  double t1;
  /// They follow those of the options, which see the state's elements in row-major order.
  std::vector<ArrayEvent> events = {};
  /// For the stiff methods: an approximate solution x of `x - scale * J x = b`, where J is the Jacobian at `u` and `t`.
  /// It must be linear in `b`.
  std::function<Array(const Array& b, const Array& u, const Array& t, const Array& scale)> precondition = {};
  /// Where `u0` is one process's block of a larger state: replaces each number by its sum over the processes, as
  /// `MPI_Allreduce` does. All then take the same steps, and `f` is called for each stage, so it may communicate.
  std::function<void(std::span<double>)> sum_over_ranks = {};
};

/// Spreads one system over the whole device. All of the state takes the same steps, and their error is the root mean
/// square over all of it. `u` is [saves, u0's axes...] and `u_final` has `u0`'s shape; `status`, `steps` and `t_final`
/// have rank 0. The stiff methods form no Jacobian. `progress` is called after each step, with thousandths of the span.
Solution integrate(const System& system, Method method, const Options& options = {});

}  // namespace weft::ode
