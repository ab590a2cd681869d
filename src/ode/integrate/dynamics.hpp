// The equations of one large system: the user's functions, and the arithmetic that is compiled around them.
#pragma once

#include <weft/detail/operation.hpp>

#include "ode/pace.hpp"

namespace weft::ode::large {

using weft::detail::Arrays;
using weft::detail::Identity;
using weft::detail::Like;

/// A function of its own arguments, and of the arrays that the system's functions capture.
using Routine = std::function<Arrays(const Arrays& arguments, const Arrays& captured)>;

/// Compiled, for so many arguments.
Routine compiled(Routine routine, std::size_t arguments);

/// All of a system that is no input of its derivatives.
struct Setting {
  struct Handler {
    Routine condition, affect;
  };

  Scheme scheme;
  /// In which the solver computes. It is `u0`'s, but f32 for 16 bits.
  Like state;
  double direction;
  /// Of (u, t), and (b, u, t, scale). The second may be empty.
  Routine f, precondition;
  std::vector<Handler> handlers;
  /// So many of the captured arrays, from the first, are `f`'s.
  std::size_t captured_by_f;
  /// Of `f` and `precondition`, if every function could be captured. If not, they are called each time.
  std::optional<Identity> identity;
  Array abstol, reltol;
  double finest_reltol;
  std::function<void(std::span<double>)> sum_over_ranks;
  /// The state's elements on all ranks, and at least 1.
  double size;
  /// In place of `jvp`, which `f` lacks, as one with a Kernel does.
  bool takes_differences = false;
};

/// Checks the system and captures its functions. Gives what they capture too.
std::pair<std::shared_ptr<const Setting>, Arrays> prepare(const System& system, Method method, const Options& options);

/// The same event in array code, for a state like this.
ArrayEvent as_array_event(const Event& event, const Like& state);

/// A Setting with the arrays that it captures. A cheap handle.
class Dynamics {
 public:
  Dynamics(std::shared_ptr<const Setting> its_setting, Arrays its_captured)
      : captured(std::move(its_captured)), setting_(std::move(its_setting)) {}

  const Setting& setting() const { return *setting_; }
  const Tableau& tableau() const { return *setting_->scheme.tableau; }
  Dynamics with(Arrays other) const { return {setting_, std::move(other)}; }
  /// No derivative follows what it captures.
  Dynamics frozen() const;

  /// What `make` gives, once for this `f`, this method and the `key`. `f` must have been captured.
  std::shared_ptr<const void> remembered(std::string_view key,
                                         const std::function<std::shared_ptr<const void>()>& make) const;
  /// What `make` gives, compiled once for this `f`, this method and the `key`. It must own all that it needs.
  Routine routine(std::string_view key, std::size_t arguments, const std::function<Routine()>& make) const;

  /// Real numbers of the state's precision, on its device.
  Array numbers(const std::vector<double>& values) const;
  Array number(double value) const { return numbers({value})(0); }
  /// The time that the user's functions see for one of the solver's.
  Array time(double travelled) const { return number(setting_->direction * travelled); }

  Array slope(const Array& u, const Array& t) const;
  /// The derivative of `f` along `du`. Where it is not finite, it is 0.
  Array along(const Array& u, const Array& t, const Array& du) const;
  /// The same by the time, at the start of a step of `h`.
  Array by_time(const Array& u, double t, double h) const;
  /// The same for the Jacobian's transpose.
  Array against(const Array& u, const Array& t, const Array& cotangent) const;

  /// The sums over all ranks of these real numbers.
  std::vector<double> totals(const Array& numbers) const;
  double total(const Array& number) const { return totals(number)[0]; }
  double length(const Array& x) const;
  bool is_finite(const Array& x) const;
  Array tolerance(const Array& a, const Array& b) const;
  /// The mean square of `error` over the tolerance of the states `a` and `b`.
  double error_norm(const Array& error, const Array& a, const Array& b) const;

  Arrays captured;

 private:
  std::shared_ptr<const Setting> setting_;
};

/// The sum of the squares, real for a complex `x` too.
Array sum_of_squares(const Array& x);
Array tolerance_of(const Array& abstol, const Array& reltol, const Array& a, const Array& b);

}  // namespace weft::ode::large
